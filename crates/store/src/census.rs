use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How large a collection is, for a hot path that cannot afford the store's lock. It is never behind a reply.
#[derive(Clone, Default)]
pub struct Census(Arc<Sizes>);

#[derive(Default)]
struct Sizes {
    objects: AtomicUsize,
    bytes: AtomicUsize,
}

impl Census {
    pub fn is_empty(&self) -> bool {
        self.objects() == 0
    }

    pub fn objects(&self) -> usize {
        self.0.objects.load(Ordering::Acquire)
    }

    /// About how much memory its objects take up.
    pub fn bytes(&self) -> usize {
        self.0.bytes.load(Ordering::Acquire)
    }

    pub(crate) fn set(&self, objects: usize, bytes: usize) {
        self.0.objects.store(objects, Ordering::Release);
        self.0.bytes.store(bytes, Ordering::Release);
    }
}
