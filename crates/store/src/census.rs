use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many objects a collection has, for a hot path that cannot afford the store's lock. It is never behind a reply.
#[derive(Clone, Default)]
pub struct Census(Arc<AtomicUsize>);

impl Census {
    pub fn is_empty(&self) -> bool {
        self.0.load(Ordering::Acquire) == 0
    }

    pub(crate) fn set(&self, count: usize) {
        self.0.store(count, Ordering::Release);
    }
}
