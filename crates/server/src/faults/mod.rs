//! Failures that a test asks for. They strike outside clients only, since nothing in the process comes through here.

mod rule;
mod strike;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coracle_object::Status;
use coracle_registry::Catalog;
use parking_lot::Mutex;
use rule::Subject;
pub use rule::{Fault, WatchFault};
pub(crate) use strike::is_lost;

const MOST_FAULTS: usize = 1000;

/// A fault that has been added.
#[derive(Debug)]
pub struct Armed {
    pub id: u64,
    pub fault: Fault,
    hits: AtomicU64,
    dice: Mutex<fastrand::Rng>,
}

impl Armed {
    /// How many requests or watches it has struck.
    pub fn hits(&self) -> u64 {
        self.hits.load(Relaxed)
    }

    /// Counts a hit, if this is one.
    fn strikes(&self, subject: &Subject) -> bool {
        let has_more = |hits| self.fault.times.is_none_or(|times| hits < times);
        self.fault.matches(subject)
            && self.fault.probability.is_none_or(|chance| self.dice.lock().f64() < chance)
            && self.hits.fetch_update(Relaxed, Relaxed, |hits| has_more(hits).then_some(hits + 1)).is_ok()
    }
}

/// A cluster's faults, oldest first. Open watches follow the list.
#[derive(Debug, Default)]
pub struct Faults {
    armed: tokio::sync::watch::Sender<Vec<Arc<Armed>>>,
    added: AtomicU64,
}

impl Faults {
    pub fn add(&self, mut fault: Fault, catalog: &Catalog) -> Result<Arc<Armed>, Status> {
        fault.check().map_err(Status::bad_request)?;
        fault.respell_resource(catalog);
        let mut added = None;
        self.armed.send_if_modified(|all| {
            added = (all.len() < MOST_FAULTS).then(|| {
                let (id, dice) = (self.added.fetch_add(1, Relaxed) + 1, fastrand::Rng::with_seed(fault.seed));
                all.push_mut(Arc::new(Armed { id, fault, hits: AtomicU64::new(0), dice: dice.into() })).clone()
            });
            added.is_some()
        });
        added.ok_or_else(|| Status::bad_request(format_args!("a cluster can have at most {MOST_FAULTS} faults")))
    }

    pub fn list(&self) -> Vec<Arc<Armed>> {
        self.armed.borrow().clone()
    }

    /// Removes one, or all. Gives those that it removed.
    pub fn clear(&self, id: Option<u64>) -> Vec<Arc<Armed>> {
        let mut removed = Vec::new();
        self.armed.send_modify(|all| removed.extend(all.extract_if(.., |armed| id.is_none_or(|id| armed.id == id))));
        removed
    }
}
