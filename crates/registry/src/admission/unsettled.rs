//! Writes that have been charged to a quota, and have yet to be stored or to fail. Counting what is stored would miss
//! them, and so hand their share out a second time.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_object::Text;
use coracle_policy::quota::Demand;
use coracle_store::{CollectionId, Revision, Snapshot};
use parking_lot::Mutex;

use crate::Registry;

pub struct Charge {
    pub demand: Arc<Demand>,
    pub collection: CollectionId,
    pub(super) namespace: Text,
    pub(super) name: Text,
    /// `None` for a create.
    pub(super) replaces: Option<Revision>,
}

impl Charge {
    /// Whether the write can still follow `snapshot`. If not, it is in there already or has lost a race.
    pub fn lies_beyond(&self, snapshot: &Snapshot) -> bool {
        snapshot.get(&self.namespace, &self.name).map(|object| object.revision()) == self.replaces
    }
}

/// A namespace, and the address of a charge in it.
type Key = (Text, usize);

#[derive(Clone, Default)]
pub(crate) struct Unsettled(Arc<Mutex<BTreeMap<Key, Arc<Charge>>>>);

/// Keeps a charge among the unsettled for as long as its request lasts.
pub struct Receipt(Unsettled, Key);

impl Unsettled {
    pub(super) fn enter(&self, charge: Charge) -> Receipt {
        let charge = Arc::new(charge);
        let key = (charge.namespace.clone(), Arc::as_ptr(&charge).addr());
        self.0.lock().insert(key.clone(), charge);
        Receipt(self.clone(), key)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Registry {
    /// Read a quota, then these, then the objects. Every write that the quota was charged for is then in one of the two.
    pub fn unsettled_charges(&self, namespace: &str) -> Vec<Arc<Charge>> {
        let keys = (Text::new(namespace), 0)..=(Text::new(namespace), usize::MAX);
        self.unsettled.0.lock().range(keys).map(|(_, charge)| charge.clone()).collect()
    }
}
