//! A file whose writes can be held back. Opening a database writes to it, and one that turns out to be damaged must be
//! left as it was.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Clone, Debug)]
pub(super) struct StagedFile(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    file: Box<dyn StorageBackend>,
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
    pub(super) fn new(file: impl StorageBackend) -> io::Result<Self> {
        let length = file.len()?;
        let staged = Staged { real_length: length, length, steps: Vec::new() };
        Ok(Self(Arc::new(Shared { file: Box::new(file), staged: Mutex::new(Some(staged)) })))
    }

    /// Does all that was held back, in order, and holds back no more.
    pub(super) fn release(&self) -> io::Result<()> {
        let Shared { file, staged } = &*self.0;
        for step in staged.lock().take().into_iter().flat_map(|staged| staged.steps) {
            match step {
                Step::Write(offset, data) => file.write(offset, &data)?,
                Step::Resize(length) => file.set_len(length)?,
                Step::Sync => file.sync_data()?,
            }
        }
        Ok(())
    }

    /// The same with one sync, at the end. It is for a file that a crash before then leaves of no use anyway.
    pub(super) fn release_at_once(&self) -> io::Result<()> {
        if let Some(Staged { steps, .. }) = &mut *self.0.staged.lock() {
            steps.retain(|step| !matches!(step, Step::Sync));
            steps.push(Step::Sync);
        }
        self.release()
    }

    fn stage_or(
        &self,
        step: impl FnOnce() -> Step,
        now: impl FnOnce(&dyn StorageBackend) -> Result<(), BackendError>,
    ) -> Result<(), BackendError> {
        let Some(staged) = &mut *self.0.staged.lock() else { return now(&*self.0.file) };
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
            None => self.0.file.len(),
        }
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let Some(staged) = &*self.0.staged.lock() else { return self.0.file.read(offset, out) };
        let end = offset.saturating_add(out.len() as u64);
        if end > staged.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let within = |position: u64| (position.clamp(offset, end) - offset) as usize;
        let (real, beyond) = out.split_at_mut(within(staged.real_length));
        if !real.is_empty() {
            self.0.file.read(offset, real)?;
        }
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
        self.stage_or(|| Step::Sync, |file| file.sync_data())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.stage_or(|| Step::Write(offset, data.to_vec()), |file| file.write(offset, data))
    }
}
