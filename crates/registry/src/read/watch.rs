//! Turns the store's changes into the events that one filter sees.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::vec;

use coracle_api::AnyObjectDraft;
use coracle_object::{Reason, Status};
use coracle_store::{Delivery, Object, Revision, Watch, WatchEnded};

use crate::{Filter, Freshness, ListOptions, Registry, Served};

#[derive(Clone, Copy, Debug)]
pub enum WatchStart {
    /// An `ADDED` for each object that matches now, which is no earlier than this revision; then every change.
    WithState(Revision),
    After(Revision),
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
}

pub struct Event {
    pub type_: EventType,
    pub object: Arc<Object>,
    /// The resourceVersion to show, which for a deletion is not the object's own.
    pub revision: Revision,
    /// Where other watchers of the same change keep their encodings of it.
    pub shared: Option<Arc<Delivery>>,
}

pub struct Watching {
    served: Arc<Served>,
    filter: Filter,
    state: vec::IntoIter<Arc<Object>>,
    state_revision: Revision,
    changes: Watch,
}

impl Registry {
    pub fn watch(&self, served: &Arc<Served>, filter: Filter, start: WatchStart) -> Result<Watching, Status> {
        let (revision, state) = match start {
            WatchStart::After(revision) => (revision, Vec::new()),
            WatchStart::Now => (self.store.revision(), Vec::new()),
            WatchStart::WithState(revision) => {
                let freshness = Freshness::NotOlderThan(revision);
                let all = ListOptions { filter: filter.clone(), freshness, limit: None, continue_token: String::new() };
                self.list(served, &all).map(|listing| (listing.revision, listing.items))?
            }
        };
        let changes = self.store.watch(served.collection, filter.topic(), revision);
        let changes = changes.map_err(|expired| Status::new(Reason::Expired, expired))?;
        Ok(Watching { served: served.clone(), filter, state: state.into_iter(), state_revision: revision, changes })
    }
}

impl Watching {
    /// About how many bytes of objects one poll gives.
    const BYTES: usize = 64 << 10;

    /// The next event of the state that the watch began with. Take them all before polling for changes.
    pub fn next_of_state(&mut self) -> Option<Event> {
        self.state.next().map(|object| Event {
            type_: EventType::Added,
            revision: object.revision(),
            object,
            shared: None,
        })
    }

    /// The revision that the watch began at.
    pub fn state_revision(&self) -> Revision {
        self.state_revision
    }

    /// Some events, or `None` once the store has closed.
    pub fn poll_changes(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Vec<Event>, Status>>> {
        loop {
            let batch = match ready!(self.changes.poll_next(context, Self::BYTES)) {
                Ok(batch) => batch,
                Err(WatchEnded::Closed) => return Poll::Ready(None),
                Err(lagged) => {
                    let message = format!("too old resource version: {lagged}");
                    return Poll::Ready(Some(Err(Status::new(Reason::Expired, message))));
                }
            };
            let events: Vec<_> = batch.deliveries.into_iter().filter_map(|delivery| self.event(delivery)).collect();
            if !events.is_empty() {
                return Poll::Ready(Some(Ok(events)));
            }
        }
    }

    /// An object that comes to match is added, and one that stops matching is deleted.
    fn event(&self, delivery: Arc<Delivery>) -> Option<Event> {
        let change = &delivery.change;
        let seen = |side: &Option<Arc<Object>>| side.clone().filter(|object| self.filter.matches(&self.served, object));
        let (type_, object) = match (seen(&change.old), seen(&change.new)) {
            (None, Some(new)) => (EventType::Added, new),
            (Some(_), Some(new)) => (EventType::Modified, new),
            (Some(old), None) => (EventType::Deleted, old),
            (None, None) => return None,
        };
        Some(Event { type_, object, revision: change.revision, shared: Some(delivery) })
    }

    /// What a bookmark carries: an object of the watched kind with nothing in it.
    pub fn bookmark(&self, revision: Revision, ends_state: bool) -> Event {
        let mut object = AnyObjectDraft::new();
        object.metadata().annotations().extend(ends_state.then_some(("k8s.io/initial-events-end", "true")));
        Event {
            type_: EventType::Bookmark,
            object: Arc::new(self.served.encode(object.as_map_mut())),
            revision,
            shared: None,
        }
    }

    /// The revision for a bookmark, if every event up to it has been taken.
    pub fn caught_up_to(&self) -> Option<Revision> {
        self.changes.caught_up_to().filter(|_| self.state.len() == 0)
    }
}
