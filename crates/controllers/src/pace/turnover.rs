//! Slows a set whose pods are lost as fast as it makes them, say to a node that evicts each one. Upstream's is held
//! back only by its client's rate limit, which this keeps to once a set has been through its size several times.

use coracle_api::apps::v1::ReplicaSet;
use jiff::{SignedDuration, Timestamp};

const PODS_A_SECOND: usize = 20;
const FREE_TURNS: usize = 3;
const FREE_PODS: usize = 100;

/// When a set that has no allowance left should ask again.
pub(super) const PAUSE: SignedDuration = SignedDuration::from_secs(1);

/// The pods that a set has lately made. They are forgotten as time passes, and all at once when its spec changes.
#[derive(Default)]
pub(super) struct Turnover {
    pub(super) made: usize,
    generation: i64,
    counted_at: Timestamp,
}

impl Turnover {
    /// How many more pods the set may make now.
    pub(super) fn allowance(&mut self, set: ReplicaSet<'_>, now: Timestamp) -> usize {
        let generation = *set.metadata().generation();
        let seconds = usize::try_from(now.as_second() - self.counted_at.as_second()).unwrap_or(0);
        let kept = if generation == self.generation { self.made.saturating_sub(seconds * PODS_A_SECOND) } else { 0 };
        *self = Self { made: kept, generation, counted_at: now };
        let wanted = usize::try_from(set.spec().replicas().unwrap_or(1)).unwrap_or(0);
        (wanted * FREE_TURNS + FREE_PODS).saturating_sub(kept)
    }
}
