//! Slows an owner whose pods are lost as fast as it makes them, say to a node that evicts each one. Upstream's is held
//! back only by its client's rate limit, which this keeps to once an owner has been through its size several times.

use jiff::Timestamp;

const PODS_A_SECOND: usize = 20;
const FREE_TURNS: usize = 3;
const FREE_PODS: usize = 100;

/// The pods that an owner has lately made. They are forgotten as time passes, and all at once when its spec changes.
#[derive(Default)]
pub(super) struct Turnover {
    pub(super) made: usize,
    generation: i64,
    counted_at: Timestamp,
}

impl Turnover {
    /// How many more pods an owner that wants `size` may make now.
    pub(super) fn allowance(&mut self, generation: i64, size: i32, now: Timestamp) -> usize {
        let seconds = usize::try_from(now.as_second() - self.counted_at.as_second()).unwrap_or(0);
        let kept = if generation == self.generation { self.made.saturating_sub(seconds * PODS_A_SECOND) } else { 0 };
        *self = Self { made: kept, generation, counted_at: now };
        (usize::try_from(size).unwrap_or(0) * FREE_TURNS + FREE_PODS).saturating_sub(kept)
    }
}
