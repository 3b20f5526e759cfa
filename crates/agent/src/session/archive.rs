//! The tar archives that `cp` sends and takes. They hold only folders and ordinary files, all under one name.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tar::{Archive, Builder, EntryType, Header};
use walkdir::WalkDir;

use crate::disk;
use crate::error::{Code, Error, Result, at_file};

const MAX_FILES: usize = 100;
const MAX_ENTRIES: usize = 1000;
const MAX_FILE_BYTES: u64 = 100 << 20;
pub(super) const MAX_TOTAL_BYTES: u64 = 250 << 20;

#[derive(Debug)]
pub struct Copied {
    pub path: PathBuf,
    pub bytes: usize,
    pub sha256: String,
}

#[derive(Default)]
struct Tally {
    files: Vec<Copied>,
    entries: usize,
    bytes: u64,
}

impl Tally {
    /// `size` is `None` for a folder.
    fn admit(&mut self, size: Option<u64>) -> Result<()> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size.unwrap_or(0));
        let is_too_much = self.entries > MAX_ENTRIES
            || size.is_some_and(|size| size > MAX_FILE_BYTES || self.files.len() == MAX_FILES)
            || self.bytes > MAX_TOTAL_BYTES;
        if is_too_much { Err(too_much()) } else { Ok(()) }
    }

    fn note(&mut self, path: PathBuf, content: &[u8]) {
        self.files.push(Copied { path, bytes: content.len(), sha256: disk::sha256(content) });
    }
}

pub(super) fn too_much() -> Error {
    Code::TransferLimit.says("a copy takes up to 100 files of 100 MiB each, and 250 MiB and 1,000 entries in all")
}

/// The same files always give the same bytes.
pub fn pack(source: &Path, name: &str) -> Result<(Vec<u8>, Vec<Copied>)> {
    let (mut archive, mut tally) = (Builder::new(Vec::new()), Tally::default());
    for entry in WalkDir::new(source).follow_root_links(false).sort_by_file_name() {
        let entry = entry.map_err(|cause| Code::InputNotFound.says(cause))?;
        let (path, facts) = (entry.path(), entry.metadata().map_err(at_file(entry.path()))?);
        if !facts.is_file() && !facts.is_dir() {
            return Err(Code::PathRefused.says(format_args!("{} is no ordinary file or folder", path.display())));
        }
        tally.admit(facts.is_file().then_some(facts.len()))?;
        let content = if facts.is_file() { fs::read(path).map_err(at_file(path))? } else { Vec::new() };
        let mut header = Header::new_gnu();
        header.set_entry_type(if facts.is_file() { EntryType::Regular } else { EntryType::Directory });
        header.set_mode(if facts.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
        header.set_size(content.len() as u64);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        let inside = PathBuf::from_iter(Path::new(name).iter().chain(path.strip_prefix(source).unwrap_or(path)));
        archive.append_data(&mut header, &inside, &content[..]).map_err(at_file(path))?;
        if facts.is_file() {
            tally.note(inside, &content);
        }
    }
    Ok((archive.into_inner().map_err(at_file(source))?, tally.files))
}

/// Puts what the archive has under `name` at `destination`, which must be new. If any of it is refused, none appears.
pub fn unpack(archive: impl Read, name: &str, destination: &Path) -> Result<Vec<Copied>> {
    let refused =
        |why: &dyn std::fmt::Display| Code::ArchiveRefused.says(format_args!("the archive is refused: {why}"));
    let stage = tempfile::tempdir_in(destination.parent().unwrap_or(destination)).map_err(at_file(destination))?;
    let (mut archive, mut tally) = (Archive::new(archive), Tally::default());
    for entry in archive.entries().map_err(|why| refused(&why))? {
        let mut entry = entry.map_err(|why| refused(&why))?;
        let path = entry.path().map_err(|why| refused(&why))?;
        let path = PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir));
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        let inside = path.strip_prefix(name).ok().filter(|_| is_plain);
        let inside =
            inside.ok_or_else(|| refused(&format_args!("{} is outside what was asked for", path.display())))?;
        let (staged, sort) = (stage.path().join(&path), entry.header().entry_type());
        if sort.is_dir() {
            tally.admit(None)?;
            disk::make_folder(&staged).map_err(|why| refused(&why))?;
            continue;
        } else if !sort.is_file() {
            return Err(refused(&format_args!("{} is a link or a device", path.display())));
        }
        tally.admit(Some(entry.size()))?;
        let mut content = Vec::new();
        if entry.read_to_end(&mut content).map_err(|why| refused(&why))? as u64 != entry.size() {
            return Err(refused(&"it is cut short"));
        }
        let write = || {
            disk::make_folder(staged.parent().unwrap_or(&staged))?;
            std::io::Write::write_all(
                &mut File::options().write(true).create_new(true).mode(0o600).open(&staged)?,
                &content,
            )
        };
        write().map_err(|why| refused(&format_args!("{}: {why}", path.display())))?;
        tally.note(PathBuf::from_iter(destination.iter().chain(inside)), &content);
    }
    if tally.entries == 0 {
        return Err(refused(&"it is empty"));
    }
    renameat_with(CWD, stage.path().join(name), CWD, destination, RenameFlags::NOREPLACE)
        .map_err(at_file(destination))?;
    Ok(tally.files)
}
