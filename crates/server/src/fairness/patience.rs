//! A request keeps its seats while its client sends or reads. One user must not take a level by doing that slowly.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::gate::LaneId;

/// A request is slow once it has waited this long, in all, for its client.
pub(super) const GRACE: Duration = Duration::from_secs(2);
/// So many of one user's may be slow whoever waits, or a flood would shut out a client on a poor line.
pub(super) const MOST_EXCUSED: usize = 4;

/// Whose requests are at a level.
#[derive(Clone, Default)]
pub(super) struct Crowd {
    queued: Headcount,
    excused: Headcount,
}

/// By user. It has no entry for one with none.
#[derive(Clone, Default)]
struct Headcount(Arc<Mutex<HashMap<LaneId, usize>>>);

/// One request in a [`Headcount`], until it is dropped.
pub(super) struct Counted(Headcount, LaneId);

/// What one request has left for its client.
pub(super) struct Patience {
    crowd: Crowd,
    user: LaneId,
    left: Duration,
    excuse: Option<Counted>,
}

impl Crowd {
    pub(super) fn join_queue(&self, user: LaneId) -> Option<Counted> {
        self.queued.add(user, usize::MAX)
    }

    pub(super) fn patience(&self, user: LaneId, left: Duration) -> Patience {
        Patience { crowd: self.clone(), user, left, excuse: None }
    }
}

impl Headcount {
    fn add(&self, user: LaneId, most: usize) -> Option<Counted> {
        let mut counts = self.0.lock();
        let count = Some(counts.entry(user).or_default()).filter(|count| **count < most)?;
        *count += 1;
        Some(Counted(self.clone(), user))
    }

    fn has_other_than(&self, user: LaneId) -> bool {
        self.0.lock().keys().any(|counted| *counted != user)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let Self(headcount, user) = self;
        let mut counts = headcount.0.lock();
        if let Some(count @ 2..) = counts.remove(user) {
            counts.insert(*user, count - 1);
        }
    }
}

impl Patience {
    /// `None` if the request must make way for another user's.
    pub(super) async fn wait_for<T>(&mut self, client: impl Future<Output = T>) -> Option<T> {
        let mut client = pin!(client);
        loop {
            let began = Instant::now();
            if let Ok(output) = timeout(self.left, &mut client).await {
                self.left = self.left.saturating_sub(began.elapsed());
                return Some(output);
            }
            self.left = GRACE;
            self.excuse = self.excuse.take().or_else(|| self.crowd.excused.add(self.user, MOST_EXCUSED));
            if self.excuse.is_none() && self.crowd.queued.has_other_than(self.user) {
                return None;
            }
        }
    }
}
