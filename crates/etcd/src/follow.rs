//! Copies etcd into the mirror: all of it once, and then each change.
//!
//! The watch is of every key, and not only of the prefix. Each revision changes some key, so the mirror hears of them
//! all. It therefore knows when it has caught up, with no need of progress requests, which are not to be trusted before
//! etcd 3.4.31. And a revision that is skipped proves that an event was lost.
//!
//! A watch that is made anew must first repeat the last event heard. Numbers alone would not show an etcd that has been
//! restored from a backup, and has since used the same revisions for other writes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_store::{BackendError, Content, Place, Revision};
use itertools::Itertools;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::Flaw;
use crate::barrier::gone_back;
use crate::client::{Failure, PATIENCE};
use crate::pages::Pages;
use crate::replica::{Replica, content};
use crate::rpc::{Event, KeyValue, Watch, WatchReply};

/// A watch that says nothing for so long, while it is known to be behind, is made anew. Each time, it is given longer.
const SILENCE: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(64);
const PAUSE: Duration = Duration::from_millis(100);
/// How many values that cannot be read, and how many unknown folders, a load names in the log.
const NAMED: usize = 20;

struct Follower {
    replica: Arc<Replica>,
    /// Of the last event heard. During a restore the mirror stays behind it.
    revision: Revision,
    /// That event, unless none has come since all was read.
    last: Option<KeyValue>,
    patience: Duration,
}

enum Interruption {
    /// Changes have been missed, so everything has to be read again.
    Gap(&'static str),
    Failure(BackendError),
}

impl From<Failure> for Interruption {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure.into())
    }
}

fn refusal(reply: &WatchReply) -> BackendError {
    let why = &reply.cancel_reason;
    BackendError(format!("etcd refuses a watch of all its keys, which its user must be allowed to read: {why}"))
}

impl Replica {
    /// A user who may read only the prefix could load it and take Leases, but would never hear of a change.
    pub(crate) async fn require_watchable(&self) -> Result<(), BackendError> {
        let mut replies = self.client.stream(&self.client.member(), Watch::of_every_key(0)).await?;
        match timeout(PATIENCE, replies.message()).await {
            Ok(Ok(Some(reply))) if reply.is_cancelled => Err(refusal(&reply)),
            _ => Ok(()),
        }
    }

    pub(crate) async fn follow(self: Arc<Self>, revision: Revision) {
        let mut follower = Follower { replica: self.clone(), revision, last: None, patience: SILENCE };
        loop {
            match follower.watch().await {
                Ok(()) => {}
                Err(Interruption::Failure(cause)) => {
                    self.barrier.explain_lag(Some(cause));
                    sleep(PAUSE).await;
                }
                Err(Interruption::Gap(why)) => {
                    tracing::warn!("{why}, so all is read from etcd again, and every watch starts over");
                    (follower.revision, follower.last) = (self.reload().await, None);
                }
            }
        }
    }

    async fn reload(self: &Arc<Self>) -> Revision {
        loop {
            match self.load(false).await {
                Ok(revision) => return revision,
                Err(cause) => self.barrier.explain_lag(Some(cause)),
            }
            sleep(PAUSE).await;
        }
    }

    /// A server that lacks a key does not start, since it would also write what the others must not read so.
    pub(crate) async fn load(self: &Arc<Self>, is_first: bool) -> Result<Revision, BackendError> {
        let (mut pages, mut found) = (Pages::of(&self.client, self.prefix.clone().into(), 0), Found::default());
        while let Some(page) = pages.next().await? {
            let replica = self.clone();
            let decoding =
                tokio::task::spawn_blocking(move || page.iter().fold(found, |all, it| all.with(&replica, it)));
            found = decoding.await.map_err(|cause| BackendError(cause.to_string()))?;
        }
        if let Some(why) = found.locked.take().filter(|_| is_first) {
            return Err(BackendError(why));
        } else if pages.revision() < self.barrier.reached() {
            return Err(gone_back(self.barrier.reached(), pages.revision()));
        } else if found.is_restoring {
            self.barrier.begin_restore();
        } else {
            found.report(&self.prefix);
            self.mirror.reset(pages.revision(), found.contents);
            self.barrier.end_restore(pages.revision());
        }
        Ok(pages.revision())
    }
}

#[derive(Default)]
struct Found {
    contents: Vec<(Place, Content)>,
    /// How many keys are no object's, by the first folder of their path.
    unknown: BTreeMap<String, usize>,
    locked: Option<String>,
    is_restoring: bool,
}

impl Found {
    fn with(mut self, replica: &Replica, entry: &KeyValue) -> Self {
        match replica.read(entry) {
            Some((place, read)) => {
                if let Err(Flaw::Locked(why)) = &read {
                    self.locked.get_or_insert_with(|| why.clone());
                }
                self.contents.push((place, content(entry, read)));
            }
            None if entry.key == replica.restore_marker => self.is_restoring = true,
            None => {
                let folder = entry.key.iter().skip(replica.prefix.len()).take_while(|byte| **byte != b'/');
                *self.unknown.entry(Vec::from_iter(folder.copied()).escape_ascii().to_string()).or_default() += 1;
            }
        }
        self
    }

    fn report(&self, prefix: &str) {
        self.contents.iter().filter_map(|(_, content)| fault_in(content)).take(NAMED).for_each(report);
        if !self.unknown.is_empty() {
            let folders = self.unknown.iter().take(NAMED).map(|(folder, count)| format!("{count} in {prefix}{folder}"));
            tracing::warn!(
                "some keys in etcd are of no kind that is served, so they are left alone and are in no snapshot: {}",
                folders.format(", ")
            );
        }
    }
}

fn fault_in(content: &Content) -> Option<&BackendError> {
    if let Content::Unreadable(why) = content { Some(why) } else { None }
}

fn report(fault: &BackendError) {
    tracing::error!("{fault}; it is left as it is, and controllers that depend on its kind wait until it is mended");
}

impl Follower {
    /// Returns `Ok` if the watch is to be made anew at once.
    async fn watch(&mut self) -> Result<(), Interruption> {
        let replica = self.replica.clone();
        let (client, member) = (&replica.client, replica.client.member());
        let mut given_up = std::pin::pin!(client.until_given_up(&member));
        let mut repeat = self.last.clone();
        let start = if repeat.is_some() { self.revision } else { self.revision + 1 };
        let mut replies = tokio::select! {
            replies = client.stream(&member, Watch::of_every_key(start)) => replies?,
            () = &mut given_up => return Ok(()),
        };
        loop {
            let is_behind = replica.barrier.awaited() > self.revision;
            let reply = tokio::select! {
                reply = timeout(self.patience, replies.message()) => reply,
                () = &mut given_up => return Ok(()),
            };
            let reply = match reply {
                Ok(Ok(Some(reply))) => reply,
                Ok(Ok(None)) => return Err(client.failure(&member, &Status::unavailable("the watch ended")).into()),
                Ok(Err(status)) => return Err(client.failure(&member, &status).into()),
                Err(_) if is_behind => {
                    self.patience = LONGEST_SILENCE.min(self.patience * 2);
                    client.give_up_on(&member);
                    return Ok(());
                }
                Err(_) => continue,
            };
            client.revision_in(&member, reply.header).map_err(Interruption::Failure)?;
            if reply.compacted_to > 0 {
                return Err(Interruption::Gap("etcd has compacted changes that had not been heard of"));
            } else if reply.is_cancelled {
                return Err(Interruption::Failure(refusal(&reply)));
            }
            for events in reply.events.chunk_by(|a, b| a.subject.mod_revision == b.subject.mod_revision) {
                match repeat.take() {
                    Some(known) if events.iter().any(|event| event.subject == known) => continue,
                    Some(_) => return Err(Interruption::Gap("etcd no longer has the last change that was heard of")),
                    None => self.take(events)?,
                }
                self.patience = SILENCE;
                tokio::task::consume_budget().await;
            }
        }
    }

    /// All the events of one revision.
    fn take(&mut self, events: &[Event]) -> Result<(), Interruption> {
        let (replica, entries) = (&self.replica, || events.iter().map(|event| &event.subject));
        if entries().any(|entry| entry.mod_revision != self.revision + 1) {
            return Err(Interruption::Gap("etcd's watch has skipped a revision"));
        }
        (self.revision, self.last) = (self.revision + 1, entries().next_back().cloned());
        match entries().find(|entry| entry.key == replica.restore_marker) {
            Some(KeyValue { version: 0, .. }) => return Err(Interruption::Gap("a snapshot has been restored")),
            Some(_) => replica.barrier.begin_restore(),
            None if replica.barrier.is_restoring() => {}
            None => {
                let read = |entry| replica.read(entry).map(|(place, read)| (place, content(entry, read)));
                let changes = Vec::from_iter(entries().filter_map(read));
                changes.iter().filter_map(|(_, content)| fault_in(content)).for_each(report);
                replica.mirror.publish(self.revision, changes);
                replica.barrier.advance(self.revision);
            }
        }
        Ok(())
    }
}
