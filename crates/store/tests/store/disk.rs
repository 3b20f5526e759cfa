//! A disk that can fail, and that keeps a trace of all it was asked, from which a loss of power can be played out.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Clone, Debug, Default)]
pub(crate) struct Disk(Arc<Mutex<Inner>>);

#[derive(Debug, Default)]
struct Inner {
    /// What reads see.
    cache: Vec<u8>,
    trace: Vec<Step>,
    /// The steps that fail, by their place in the trace.
    outage: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Write(usize, Vec<u8>),
    Resize(usize),
    Sync,
    /// As on Linux, the writes before it stay readable, and no later sync saves them.
    FailedSync,
}

/// What becomes of the steps that were not synced.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Lost,
    Kept,
    /// Each is kept or lost on its own, as when the disk takes them in another order.
    Sifted,
    /// Each write keeps only its beginning or its end.
    Torn,
}

impl Disk {
    pub(crate) fn holding(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(Inner { cache: bytes, ..Inner::default() })))
    }

    pub(crate) fn steps(&self) -> usize {
        self.0.lock().trace.len()
    }

    pub(crate) fn trace(&self) -> Vec<Step> {
        self.0.lock().trace.clone()
    }

    pub(crate) fn fail_during(&self, steps: Range<usize>) {
        self.0.lock().outage = steps;
    }

    fn take(&self, step: Step) -> Result<(), BackendError> {
        let mut inner = self.0.lock();
        let (step, result) = match step {
            step if !inner.outage.contains(&inner.trace.len()) => (step, Ok(())),
            Step::Write(at, data) => (Step::Write(at, data[..data.len() / 2].to_vec()), Err(ErrorKind::StorageFull)),
            Step::Resize(_) => (Step::Resize(inner.cache.len()), Err(ErrorKind::StorageFull)),
            Step::Sync | Step::FailedSync => (Step::FailedSync, Err(ErrorKind::Other)),
        };
        step.apply(&mut inner.cache);
        inner.trace.push(step);
        result.map_err(|kind| io::Error::new(kind, "the disk is unwell").into())
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().cache.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let range = offset as usize..offset as usize + out.len();
        out.copy_from_slice(self.0.lock().cache.get(range).ok_or(io::Error::from(ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.take(Step::Resize(length as usize))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.take(Step::Sync)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.take(Step::Write(offset as usize, data.to_vec()))
    }
}

impl Step {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Write(at, data) => {
                resize(bytes, bytes.len().max(at + data.len()));
                bytes[*at..][..data.len()].copy_from_slice(data);
            }
            Self::Resize(length) => resize(bytes, *length),
            Self::Sync | Self::FailedSync => {}
        }
    }
}

/// Unlike `Vec::resize`, it is quick in a debug build.
fn resize(bytes: &mut Vec<u8>, length: usize) {
    bytes.truncate(length);
    bytes.extend_from_slice(&vec![0; length - bytes.len()]);
}

/// What a disk that began empty holds if its power is cut after these steps.
pub(crate) fn after_power_cut(trace: &[Step], fate: Fate, random: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    for run in trace.split_inclusive(|step| matches!(step, Step::Sync | Step::FailedSync)) {
        for step in run {
            match (run.last(), step, fate) {
                (Some(Step::Sync), _, _) | (Some(Step::FailedSync), Step::Resize(_), _) | (_, _, Fate::Kept) => {
                    step.apply(&mut bytes);
                }
                (_, _, Fate::Lost) => {}
                (_, Step::Write(at, data), Fate::Torn) => {
                    let (beginning, end) = data.split_at(random.usize(..=data.len()));
                    let (at, part) = if random.bool() { (*at, beginning) } else { (at + beginning.len(), end) };
                    Step::Write(at, part.to_vec()).apply(&mut bytes);
                }
                _ if random.bool() => step.apply(&mut bytes),
                _ => {}
            }
        }
    }
    bytes
}
