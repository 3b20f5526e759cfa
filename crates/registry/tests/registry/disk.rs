//! A data folder whose syncs can be counted, and whose power can be cut.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use coracle_registry::Settings;
use coracle_store::{Backend, BackendError, Embedded, Encryption, Folder, Found, Mutation, Revision, Store};
use tempfile::TempDir;

use crate::Api;

pub(crate) struct Disk {
    folder: TempDir,
    meter: Arc<Meter>,
}

#[derive(Default)]
struct Meter {
    syncs: AtomicUsize,
    limit: AtomicUsize,
}

struct Metered(Embedded, Arc<Meter>);

impl Disk {
    pub(crate) fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), meter: Arc::default() }
    }

    /// Whatever ran on it before must have been dropped.
    pub(crate) async fn start(&self, settings: Settings) -> Api {
        self.meter.syncs.store(0, SeqCst);
        self.meter.limit.store(usize::MAX, SeqCst);
        let backend =
            Embedded::open(Arc::new(Folder::lock(self.folder.path()).unwrap()), Encryption::default()).unwrap();
        Api::over(Store::open(Metered(backend, self.meter.clone())).unwrap(), settings).await
    }

    /// Since the last start.
    pub(crate) fn syncs(&self) -> usize {
        self.meter.syncs.load(SeqCst)
    }

    pub(crate) fn fail_after(&self, syncs: usize) {
        self.meter.limit.store(self.syncs() + syncs, SeqCst);
    }
}

impl Backend for Metered {
    fn load(&mut self, found: &mut Found<'_>) -> Result<Revision, BackendError> {
        self.0.load(found)
    }

    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError> {
        let has_power = self.1.syncs.fetch_add(1, SeqCst) < self.1.limit.load(SeqCst);
        if has_power { self.0.commit(batch) } else { Err(BackendError("no power".into())) }
    }
}
