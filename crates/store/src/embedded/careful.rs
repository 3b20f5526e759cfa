//! A file whose sync can be tried again. When one fails, Linux takes the pages that it could not write for clean: reads
//! still show them, and the next sync succeeds without them. So they are written again first.

use std::ops::Range;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub(super) struct CarefulFile<F> {
    file: F,
    unsynced: Mutex<Unsynced>,
}

#[derive(Debug, Default)]
struct Unsynced {
    ranges: Vec<Range<u64>>,
    has_sync_failed: bool,
}

impl<F: StorageBackend> CarefulFile<F> {
    pub(super) fn new(file: F) -> Self {
        Self { file, unsynced: Mutex::default() }
    }

    fn write_again(&self, range: &Range<u64>) -> Result<(), BackendError> {
        let mut data = vec![0; range.end.min(self.file.len()?).saturating_sub(range.start) as usize];
        if data.is_empty() {
            return Ok(());
        }
        self.file.read(range.start, &mut data)?;
        self.file.write(range.start, &data)
    }
}

impl<F: StorageBackend> StorageBackend for CarefulFile<F> {
    fn len(&self) -> Result<u64, BackendError> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.file.read(offset, out)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.file.set_len(length)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut unsynced = self.unsynced.lock();
        if unsynced.has_sync_failed {
            unsynced.ranges.iter().try_for_each(|range| self.write_again(range))?;
        }
        self.file.sync_data().inspect_err(|_| unsynced.has_sync_failed = true)?;
        *unsynced = Unsynced::default();
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.unsynced.lock().ranges.push(offset..offset + data.len() as u64);
        self.file.write(offset, data)
    }
}
