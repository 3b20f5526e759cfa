//! Keeps a leader that has been replaced from writing, even if it does not know yet.

use std::sync::Arc;

use crate::{Object, Place};

tokio::task_local! {
    static CURRENT: Option<Arc<Fence>>;
}

type Test = dyn Fn(&Arc<Object>) -> bool + Send + Sync;

/// A [`Remote`](crate::Remote) stores a fenced write only if, at that very moment, the object at `place` passes `holds`.
pub struct Fence {
    pub place: Place,
    pub holds: Box<Test>,
}

impl Fence {
    /// Fences every write that `work` makes, however indirectly.
    pub fn around<F: Future>(self: &Arc<Self>, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(Some(self.clone()), work)
    }

    /// For work that is about to be spawned, and would otherwise leave its caller's fence behind.
    pub fn inherit<F: Future>(work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(Self::current(), work)
    }

    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Clone::clone).ok().flatten()
    }
}
