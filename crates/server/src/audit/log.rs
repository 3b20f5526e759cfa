//! Where events go: standard output, or a file that is set aside under another name when it is full.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// In a backup's name, as upstream has it.
const STAMP: &str = "%Y-%m-%dT%H-%M-%S%.3f";

/// A limit of 0 on backups or days is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    pub most_bytes: u64,
    pub most_backups: usize,
    pub most_days: u32,
}

pub struct AuditLog(Option<LogFile>);

struct LogFile {
    file: File,
    path: PathBuf,
    rotation: Rotation,
}

impl AuditLog {
    /// `-` is standard output.
    pub fn open(path: &Path, rotation: Rotation) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self(None));
        }
        let path = std::path::absolute(path)?;
        path.parent().map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
        let log = LogFile { file: open(&path)?, path, rotation };
        log.prune(coracle_clock::wall_time());
        Ok(Self(Some(log)))
    }

    pub(super) fn append(&mut self, line: &[u8], now: Timestamp) -> io::Result<()> {
        let Some(log) = &mut self.0 else { return io::stdout().write_all(line) };
        // Asked each time, since another program may have emptied it. A pipe or a device has no length, and so stays.
        let mut length = log.file.metadata()?.len();
        if length > 0 && length + line.len() as u64 > log.rotation.most_bytes {
            log.rotate(now)?;
            length = 0;
        }
        // Half a line would spoil the next one too.
        log.file.write_all(line).inspect_err(|_| drop(log.file.set_len(length)))
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

impl LogFile {
    /// What a backup's name has before and after its time.
    fn affixes(&self) -> (String, String) {
        let extension = self.path.extension().map(|extension| format!(".{}", extension.display()));
        (format!("{}-", self.path.file_stem().unwrap_or_default().display()), extension.unwrap_or_default())
    }

    fn rotate(&mut self, now: Timestamp) -> io::Result<()> {
        let (prefix, suffix) = self.affixes();
        let times = std::iter::successors(Some(now), |time| time.checked_add(SignedDuration::from_millis(1)).ok());
        let mut names = times.map(|time| self.path.with_file_name(format!("{prefix}{}{suffix}", time.strftime(STAMP))));
        // If another program has moved the log away, that will do.
        if let Some(backup) = names.find(|name| !name.exists()).filter(|_| self.path.exists()) {
            fs::rename(&self.path, backup)?;
        }
        self.file = open(&self.path)?;
        self.prune(now);
        Ok(())
    }

    fn prune(&self, now: Timestamp) {
        let ((prefix, suffix), Rotation { most_backups, most_days, .. }) = (self.affixes(), self.rotation);
        let time_in = |name: &str| {
            let stamp = name.strip_prefix(&prefix)?.strip_suffix(&suffix)?;
            TimeZone::UTC.to_timestamp(DateTime::strptime(STAMP, stamp).ok()?).ok()
        };
        let neighbours =
            self.path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let mut backups =
            Vec::from_iter(neighbours.filter_map(|it| Some((time_in(it.file_name().to_str()?)?, it.path()))));
        backups.sort();
        for (newer, (time, path)) in backups.iter().rev().enumerate() {
            let is_old = most_days > 0 && now.duration_since(*time).as_hours() >= 24 * i64::from(most_days);
            if (is_old || most_backups > 0 && newer >= most_backups)
                && let Err(error) = fs::remove_file(path)
            {
                tracing::warn!(?path, "cannot delete an old audit log: {error}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    /// Each file's name and content, after one line at each of these hours.
    fn written(most_backups: usize, most_days: u32, hours: &[i64]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a-notes.log"), "kept").unwrap();
        let path = folder.path().join("a.log");
        let mut log = AuditLog::open(&path, Rotation { most_bytes: 2, most_backups, most_days }).unwrap();
        for (index, hour) in hours.iter().enumerate() {
            log.append(index.to_string().as_bytes(), Timestamp::from_second(hour * 3600).unwrap()).unwrap();
        }
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o600);
        let files = fs::read_dir(folder.path()).unwrap().map(Result::unwrap);
        let mut files = Vec::from_iter(
            files.map(|file| format!("{} {}", file.file_name().display(), fs::read_to_string(file.path()).unwrap())),
        );
        files.sort();
        files
    }

    #[test]
    fn a_full_log_is_set_aside_and_only_its_own_backups_are_deleted() {
        let hours = [0, 0, 1, 1, 1, 1, 30];
        let all = [
            "a-1970-01-01T01-00-00.000.log 01",
            "a-1970-01-01T01-00-00.001.log 23",
            "a-1970-01-02T06-00-00.000.log 45",
            "a-notes.log kept",
            "a.log 6",
        ];
        assert_eq!(written(0, 0, &hours), all);
        assert_eq!(written(2, 0, &hours), all[1..]);
        assert_eq!(written(0, 1, &hours), all[2..]);
    }
}
