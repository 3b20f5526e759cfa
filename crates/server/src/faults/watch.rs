//! What a fault does to a watch: to those that are open when it is added, and to those that open later.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_object::Status;
use coracle_policy::User;
use coracle_policy::rbac::Access;
use futures_util::stream::{self, StreamExt};
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep_until};

use super::{Armed, Faults, Subject, WatchFault};
use crate::response::Chunks;

impl Faults {
    /// `expiry` is the event that tells this watch's client to list again.
    pub(crate) fn expose(&self, access: &Access<'_>, user: &User, chunks: Chunks, expiry: Bytes) -> Chunks {
        let Some(subject) = Subject::of(access, user) else { return chunks };
        let mut faults = self.armed.subscribe();
        faults.mark_changed();
        let watch =
            Exposed { chunks, subject, expiry, faults, newest_seen: 0, lag: None, held: None, has_ended: false };
        stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch))).boxed()
    }
}

struct Exposed {
    chunks: Chunks,
    subject: Subject,
    expiry: Bytes,
    faults: Receiver<Vec<Arc<Armed>>>,
    /// Each fault gets one try at a watch.
    newest_seen: u64,
    /// The fault that makes it lag, and by how much.
    lag: Option<(u64, Duration)>,
    /// A chunk, and when it was ready. Those behind it wait in the store, within its limit for slow readers.
    held: Option<(Result<Bytes, Status>, Instant)>,
    has_ended: bool,
}

impl Exposed {
    async fn next(&mut self) -> Option<Result<Bytes, Status>> {
        while !self.has_ended {
            let due = self.held.as_ref().zip(self.lag).map(|((_, ready), (_, lag))| *ready + lag);
            if self.held.is_some() && due.is_none() {
                return self.held.take().map(|(chunk, _)| chunk);
            }
            tokio::select! {
                biased;
                Ok(()) = self.faults.changed() => if let Some(end) = self.meet_new_faults() {
                    self.has_ended = true;
                    return Some(end);
                },
                chunk = self.chunks.next(), if due.is_none() => self.held = Some((chunk?, Instant::now())),
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {
                    return self.held.take().map(|(chunk, _)| chunk);
                }
            }
        }
        None
    }

    /// Gives the watch's last item, if a fault ends it.
    fn meet_new_faults(&mut self) -> Option<Result<Bytes, Status>> {
        let faults = self.faults.borrow_and_update().clone();
        self.lag.take_if(|(id, _)| faults.iter().all(|armed| armed.id != *id));
        let seen = std::mem::replace(&mut self.newest_seen, faults.last().map_or(0, |armed| armed.id));
        let new = faults.iter().filter(|armed| armed.id > seen && armed.fault.is_for_open_watches());
        for armed in new.filter(|armed| armed.strikes(&self.subject)) {
            match armed.fault.watch {
                Some(WatchFault::Drop) => return Some(Err(Status::internal("a fault dropped the watch"))),
                Some(WatchFault::Expire) => return Some(Ok(self.expiry.clone())),
                None => self.lag = armed.fault.lag_seconds.map(|seconds| (armed.id, Duration::from_secs_f64(seconds))),
            }
        }
        None
    }
}
