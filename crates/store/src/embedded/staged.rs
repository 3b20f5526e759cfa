//! A file whose writes can be held back. Opening a database writes to it, and one that turns out to be damaged must be
//! left as it was.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Clone, Debug)]
pub(super) struct StagedFile(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    file: File,
    /// `None` once released.
    staged: Mutex<Option<Staged>>,
}

#[derive(Debug)]
struct Staged {
    real_length: u64,
    length: u64,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Write(u64, Vec<u8>),
    Resize(u64),
    Sync,
}

impl StagedFile {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let staged = Staged { real_length: length, length, steps: Vec::new() };
        Ok(Self(Arc::new(Shared { file, staged: Mutex::new(Some(staged)) })))
    }

    /// Does all that was held back, in order, and holds back no more.
    pub(super) fn release(&self) -> io::Result<()> {
        let file = &self.0.file;
        self.0.staged.lock().take().into_iter().flat_map(|staged| staged.steps).try_for_each(|step| match step {
            Step::Write(offset, data) => file.write_all_at(&data, offset),
            Step::Resize(length) => file.set_len(length),
            Step::Sync => file.sync_data(),
        })
    }

    fn stage_or(
        &self,
        step: impl FnOnce() -> Step,
        now: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<(), BackendError> {
        let Some(staged) = &mut *self.0.staged.lock() else { return Ok(now(&self.0.file)?) };
        staged.length = match staged.steps.push_mut(step()) {
            Step::Write(offset, data) => staged.length.max(*offset + data.len() as u64),
            Step::Resize(length) => *length,
            Step::Sync => staged.length,
        };
        Ok(())
    }
}

impl StorageBackend for StagedFile {
    fn len(&self) -> Result<u64, BackendError> {
        match &*self.0.staged.lock() {
            Some(staged) => Ok(staged.length),
            None => Ok(self.0.file.metadata()?.len()),
        }
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let Some(staged) = &*self.0.staged.lock() else { return Ok(self.0.file.read_exact_at(out, offset)?) };
        let end = offset.saturating_add(out.len() as u64);
        if end > staged.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let within = |position: u64| (position.clamp(offset, end) - offset) as usize;
        let (real, beyond) = out.split_at_mut(within(staged.real_length));
        self.0.file.read_exact_at(real, offset)?;
        beyond.fill(0);
        for step in &staged.steps {
            match step {
                Step::Write(at, data) => {
                    let (from, to) = (within(*at), within(at + data.len() as u64));
                    if from < to {
                        out[from..to].copy_from_slice(&data[offset.saturating_sub(*at) as usize..][..to - from]);
                    }
                }
                Step::Resize(length) => out[within(*length)..].fill(0),
                Step::Sync => {}
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.stage_or(|| Step::Resize(length), |file| file.set_len(length))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.stage_or(|| Step::Sync, File::sync_data)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.stage_or(|| Step::Write(offset, data.to_vec()), |file| file.write_all_at(data, offset))
    }
}
