//! Waiting for the mirror to catch up, and knowing when it cannot.
//!
//! A reader needs etcd's revision as of some moment after its own arrival. One call is under way at a time, and all who
//! arrive meanwhile share the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use coracle_store::{BackendError, Revision};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::client::PATIENCE;
use crate::replica::Replica;
use crate::rpc::Range;

/// How long one member has to answer, and how long all are tried for. That is enough for etcd to elect a leader.
const ATTEMPT: Duration = Duration::from_secs(2);
const ROUND: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(200);
/// Nothing else would notice a member that has gone silent while no one reads.
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Barrier {
    progress: watch::Sender<Progress>,
    /// The latest revision that anyone has waited for.
    awaited: AtomicU64,
    readers: Mutex<Vec<oneshot::Sender<Result<Revision, BackendError>>>>,
    bell: Notify,
    /// While there is one, readers fail at once, and only the heartbeat tries again.
    outage: Mutex<Option<BackendError>>,
    /// What last went wrong with the watch.
    lag: Mutex<Option<BackendError>>,
}

#[derive(Default)]
struct Progress {
    revision: Revision,
    is_restoring: bool,
    /// Why it will never go on.
    end: Option<BackendError>,
}

impl Progress {
    fn check(&self) -> Result<(), BackendError> {
        const RESTORING: &str = "a snapshot is being restored into etcd; if that was cut short, restore it again";
        self.end.clone().or_else(|| self.is_restoring.then(|| BackendError(RESTORING.into()))).map_or(Ok(()), Err)
    }
}

pub(crate) fn gone_back(from: Revision, to: Revision) -> BackendError {
    BackendError(format!("etcd has gone back from revision {from} to {to}: restart coracle"))
}

impl Barrier {
    pub(crate) fn reached(&self) -> Revision {
        self.progress.borrow().revision
    }

    pub(crate) fn awaited(&self) -> Revision {
        self.awaited.load(Ordering::Relaxed)
    }

    pub(crate) fn is_restoring(&self) -> bool {
        self.progress.borrow().is_restoring
    }

    pub(crate) fn advance(&self, revision: Revision) {
        self.explain_lag(None);
        self.progress.send_modify(|progress| progress.revision = revision);
    }

    pub(crate) fn begin_restore(&self) {
        self.progress.send_modify(|progress| progress.is_restoring = true);
    }

    pub(crate) fn end_restore(&self, revision: Revision) {
        self.progress.send_modify(|progress| (progress.revision, progress.is_restoring) = (revision, false));
    }

    pub(crate) fn halt(&self, why: BackendError) {
        self.progress.send_modify(|progress| progress.end = Some(why));
        self.readers.lock().clear();
    }

    pub(crate) fn explain_lag(&self, cause: Option<BackendError>) {
        *self.lag.lock() = cause;
    }

    /// Fails if it is known that neither a write nor a current read can be had.
    pub(crate) fn check(&self) -> Result<(), BackendError> {
        self.progress.borrow().check()?;
        self.check_reachable()
    }

    pub(crate) fn check_reachable(&self) -> Result<(), BackendError> {
        self.outage.lock().clone().map_or(Ok(()), Err)
    }

    /// Waits until the mirror shows `revision`.
    pub(crate) async fn reach(&self, revision: Revision) -> Result<(), BackendError> {
        self.wait(revision, PATIENCE, |progress| progress.check().is_err()).await
    }

    /// The same for the one who ends a restore, after which everything has to be read again.
    pub(crate) async fn reach_past_restore(&self, revision: Revision) -> Result<(), BackendError> {
        self.wait(revision, Duration::from_secs(600), |progress| progress.end.is_some()).await
    }

    async fn wait(
        &self,
        revision: Revision,
        most: Duration,
        gives_up: fn(&Progress) -> bool,
    ) -> Result<(), BackendError> {
        self.awaited.fetch_max(revision, Ordering::Relaxed);
        let mut progress = self.progress.subscribe();
        match timeout(most, progress.wait_for(|progress| progress.revision >= revision || gives_up(progress))).await {
            Ok(Ok(progress)) if progress.revision >= revision => Ok(()),
            Ok(Ok(progress)) => progress.check(),
            _ => Err(self.lag.lock().clone().unwrap_or_else(|| {
                BackendError(format!("etcdserver: request timed out, as its watch has not reached revision {revision}"))
            })),
        }
    }
}

impl Replica {
    pub(crate) async fn catch_up(&self) -> Result<(), BackendError> {
        self.barrier.check()?;
        self.confirm().await
    }

    /// Catches up, and notes whether that could be done.
    pub(crate) async fn confirm(&self) -> Result<(), BackendError> {
        let (barrier, (reader, answer)) = (&self.barrier, oneshot::channel());
        barrier.readers.lock().push(reader);
        barrier.bell.notify_one();
        barrier.progress.borrow().check()?;
        let result = match answer.await {
            Ok(Ok(revision)) => barrier.reach(revision).await,
            Ok(Err(cause)) => Err(cause),
            Err(_) => Err(BackendError("the server is shutting down".into())),
        };
        barrier.progress.borrow().check()?;
        match (std::mem::replace(&mut *barrier.outage.lock(), result.clone().err()), &result) {
            (None, Err(cause)) => tracing::error!("etcd is out of reach, so writes and current reads fail: {cause}"),
            (Some(_), Ok(())) => tracing::info!("etcd is within reach again"),
            _ => {}
        }
        result
    }

    pub(crate) async fn serve_readers(self: Arc<Self>) {
        let take = || std::mem::take(&mut *self.barrier.readers.lock());
        loop {
            self.barrier.bell.notified().await;
            let mut readers = take();
            if readers.is_empty() {
                continue;
            }
            let answer = self.ask_revision().await;
            if answer.is_err() {
                readers.extend(take());
            }
            readers.into_iter().for_each(|reader| drop(reader.send(answer.clone())));
        }
    }

    pub(crate) async fn keep_in_touch(self: Arc<Self>) {
        loop {
            sleep(if self.barrier.check().is_ok() { HEARTBEAT } else { PAUSE }).await;
            if self.confirm().await.is_err() && !self.barrier.is_restoring() {
                self.mirror.dismiss_clients();
            }
        }
    }

    /// By a read that a quorum confirms. It fails with all that the members have said.
    pub(crate) async fn ask_revision(&self) -> Result<Revision, BackendError> {
        let (client, reached, deadline) = (&self.client, self.barrier.reached(), Instant::now() + ROUND);
        let (mut failures, mut lower) = (Vec::new(), None);
        while failures.len() < client.size() || Instant::now() < deadline {
            let (member, range) = (client.member(), Range { key: self.restore_marker.clone(), ..Range::default() });
            let reply = client.call_on(&member, range, ATTEMPT).await.map_err(BackendError::from);
            match reply.and_then(|reply| client.revision_in(&member, reply.header)) {
                Ok(revision) if revision >= reached => return Ok(revision),
                Ok(revision) => {
                    client.give_up_on(&member);
                    failures.push(lower.insert(gone_back(reached, revision)).clone());
                }
                Err(cause) => failures.push(cause),
            }
            if failures.len() % client.size() == 0 {
                sleep(PAUSE).await;
            }
        }
        // It has been restored from a backup. Once it has made up the revisions, nothing would show that they differ.
        if let Some(why) = lower.filter(|lower| failures.last() == Some(lower)) {
            tracing::error!("{why}");
            self.barrier.halt(why);
        }
        Err(BackendError(
            failures.iter().rev().map(|failure| &failure.0).unique().take(client.size().max(2)).join("; "),
        ))
    }
}
