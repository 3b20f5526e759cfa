//! Plans on disk. Each has a folder, and its steps are in a file elsewhere that is erased when it expires.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Plan, Step};
use crate::disk;
use crate::error::{Code, Result, at_file};
use crate::redact::Redactor;

pub(crate) const LIFETIME: Duration = Duration::from_secs(15 * 60);
const KEPT_IF_UNUSED: Duration = Duration::from_secs(24 * 3600);
const KEPT_IF_CONFIRMED: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn new_id() -> String {
    // With a letter first, no format takes it for a number.
    format!("p{}", &uuid::Uuid::new_v4().simple().to_string()[..8])
}

fn folder(name: &str) -> Result<PathBuf> {
    Ok(disk::state()?.join(name))
}

fn entries(name: &str) -> impl Iterator<Item = PathBuf> {
    let listed = folder(name).ok().and_then(|folder| fs::read_dir(folder).ok());
    listed.into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_older(path: &Path, age: Duration) -> bool {
    fs::metadata(path)
        .and_then(|facts| facts.modified())
        .is_ok_and(|time| time.elapsed().is_ok_and(|since| since > age))
}

/// Every command does this, since nothing runs in between.
pub(crate) fn erase_expired() {
    entries("payloads").filter(|file| is_older(file, LIFETIME)).for_each(|file| drop(fs::remove_file(file)));
}

pub(super) fn save(redactor: &Redactor, mut plan: Plan, steps: &[Step]) -> Result<Plan> {
    for old in entries("plans") {
        if is_older(&old, if old.join("claim").exists() { KEPT_IF_CONFIRMED } else { KEPT_IF_UNUSED }) {
            let _ = fs::remove_dir_all(old);
        }
    }
    let file = folder("payloads")?.join(&plan.id);
    let payload = serde_json::to_vec(steps).map_err(at_file(&file))?;
    plan.digest = plan.seal(redactor, &payload);
    disk::write_new(&file, &payload).map_err(at_file(&file))?;
    let file = plan.file("plan.json")?;
    disk::write_new(&file, &serde_json::to_vec(&plan).map_err(at_file(&file))?).map_err(at_file(&file))?;
    Ok(plan)
}

pub(crate) fn load(id: &str) -> Result<Plan> {
    let missing = || Code::RequestNotFound.says(format_args!("there is no plan {id:?}"));
    let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let text = fs::read(folder("plans")?.join(id).join("plan.json")).ok().filter(|_| is_id).ok_or_else(missing)?;
    serde_json::from_slice(&text).ok().filter(|plan: &Plan| plan.id == id).ok_or_else(|| damaged(id))
}

fn damaged(id: &str) -> crate::error::Error {
    Code::RequestUnreadable.says(format_args!("the files of the plan {id} have been changed or damaged: make it again"))
}

/// Newest first.
pub(crate) fn all() -> Vec<Plan> {
    let mut plans = Vec::from_iter(entries("plans").filter_map(|folder| load(folder.file_name()?.to_str()?).ok()));
    plans.sort_by_key(|plan| std::cmp::Reverse(plan.created));
    plans
}

/// How many plans for this cluster could still be confirmed.
pub(crate) fn pending(cluster: &str) -> usize {
    let live = entries("payloads").filter_map(|file| load(file.file_name()?.to_str()?).ok());
    live.filter(|plan| plan.principal.cluster == cluster && !plan.has("claim")).count()
}

impl Plan {
    fn seal(&self, redactor: &Redactor, payload: &[u8]) -> String {
        let unsealed = serde_json::to_vec(&Self { digest: String::new(), ..self.clone() }).unwrap_or_default();
        format!("d{}", &redactor.sign(&[&unsealed, payload].concat())[..15])
    }

    pub(crate) fn file(&self, name: &str) -> Result<PathBuf> {
        Ok(folder("plans")?.join(&self.id).join(name))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.file(name).is_ok_and(|file| file.exists())
    }

    pub(crate) fn seconds_left(&self) -> i64 {
        self.created.saturating_add_unsigned(LIFETIME.as_secs()).saturating_sub(coracle_clock::wall_time().as_second())
    }

    pub(crate) fn is_live(&self) -> bool {
        self.seconds_left() > 0 && folder("payloads").is_ok_and(|folder| folder.join(&self.id).exists())
    }

    pub(crate) fn steps(&self, redactor: &Redactor) -> Result<Vec<Step>> {
        let expired = || Code::PreviewExpired.says("a plan lasts 15 minutes, and this one has expired: make it again");
        let payload =
            fs::read(folder("payloads")?.join(&self.id)).ok().filter(|_| self.is_live()).ok_or_else(expired)?;
        if self.seal(redactor, &payload) != self.digest {
            return Err(damaged(&self.id));
        }
        let mut reader = serde_json::Deserializer::from_slice(&payload);
        // They were no deeper than any input may be.
        reader.disable_recursion_limit();
        serde::Deserialize::deserialize(&mut reader).map_err(|_| damaged(&self.id))
    }

    /// A lock that ends with its process, or `None` if another has it.
    pub(crate) fn lock(&self, name: &str) -> Result<Option<File>> {
        let path = self.file(name)?;
        let file = File::options().create(true).append(true).open(&path).map_err(at_file(&path))?;
        // Whoever only looks holds it for a moment.
        for _ in 0..5 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(fs::TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(fs::TryLockError::Error(cause)) => return Err(at_file(&path)(cause)),
            }
        }
        Ok(None)
    }

    pub(crate) fn is_locked(&self, name: &str) -> bool {
        self.file(name).is_ok_and(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_err()))
    }

    pub(crate) fn approve(&self, redactor: &Redactor) -> Result<()> {
        disk::write(&self.file("approval")?, self.approval(redactor).as_bytes())
    }

    pub(crate) fn needs_approval(&self, redactor: &Redactor) -> bool {
        let given = self.file("approval").ok().and_then(|file| fs::read_to_string(file).ok());
        !self.risks.is_empty() && given != Some(self.approval(redactor))
    }

    fn approval(&self, redactor: &Redactor) -> String {
        redactor.sign(format!("approved {}", self.digest).as_bytes())
    }

    pub(super) fn remove(&self) -> Result<()> {
        let _ = fs::remove_file(folder("payloads")?.join(&self.id));
        let own = folder("plans")?.join(&self.id);
        fs::remove_dir_all(&own).map_err(at_file(&own))
    }
}
