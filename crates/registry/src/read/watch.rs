//! Turns the store's changes into the events that one filter sees.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::vec;

use coracle_api::AnyObjectDraft;
use coracle_object::{Reason, Status};
use coracle_store::{Delivery, Object, Revision, Watch, WatchEnded};
use futures_util::future::BoxFuture;

use crate::custom::{Custom, Redefinition};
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
    registry: Arc<Registry>,
    redefinition: Option<Redefinition>,
    /// Changes that have been taken, and are with a conversion webhook.
    converting: Option<BoxFuture<'static, Result<Vec<Arc<Delivery>>, Status>>>,
}

impl Registry {
    pub async fn watch(
        self: &Arc<Self>,
        served: &Arc<Served>,
        filter: Filter,
        start: WatchStart,
    ) -> Result<Watching, Status> {
        let (revision, state) = match start {
            WatchStart::After(revision) => (revision, Vec::new()),
            WatchStart::Now => (self.store.revision(), Vec::new()),
            WatchStart::WithState(revision) => {
                let freshness = Freshness::NotOlderThan(revision);
                let all = ListOptions { filter: filter.clone(), freshness, limit: None, continue_token: String::new() };
                self.list(served, &all).await.map(|listing| (listing.revision, listing.items))?
            }
        };
        let changes = self.store.watch(served.collection, filter.topic(), revision);
        let changes = changes.map_err(|expired| Status::new(Reason::Expired, expired))?;
        Ok(Watching {
            served: served.clone(),
            filter,
            state: state.into_iter(),
            state_revision: revision,
            changes,
            registry: self.clone(),
            redefinition: served.custom.as_ref().map(|custom| Redefinition::of(custom, self)),
            converting: None,
        })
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

    /// Some events, or `None` once the store has closed or the kind's definition has changed.
    pub fn poll_changes(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Vec<Event>, Status>>> {
        loop {
            let deliveries = match ready!(self.poll_presented(context)) {
                Some(Ok(deliveries)) => deliveries,
                Some(Err(status)) => return Poll::Ready(Some(Err(status))),
                None => return Poll::Ready(None),
            };
            let events: Vec<_> = deliveries.into_iter().filter_map(|delivery| self.event(delivery)).collect();
            if !events.is_empty() {
                return Poll::Ready(Some(Ok(events)));
            }
        }
    }

    fn poll_presented(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Vec<Arc<Delivery>>, Status>>> {
        loop {
            if let Some(converting) = &mut self.converting {
                let converted = ready!(converting.as_mut().poll(context));
                self.converting = None;
                return Poll::Ready(Some(converted));
            }
            // In this order, the deletions that came before a definition's own are all sent.
            let is_over = self.redefinition.as_mut().is_some_and(|redefinition| redefinition.poll(context).is_ready());
            let deliveries = match self.changes.poll_next(context, Self::BYTES) {
                Poll::Pending if !is_over => return Poll::Pending,
                Poll::Pending | Poll::Ready(Err(WatchEnded::Closed)) => return Poll::Ready(None),
                Poll::Ready(Err(lagged)) => {
                    let message = format!("too old resource version: {lagged}");
                    return Poll::Ready(Some(Err(Status::new(Reason::Expired, message))));
                }
                Poll::Ready(Ok(batch)) => batch.deliveries,
            };
            // What was written under the new schema is not to be shown under the old.
            if is_over && self.redefinition.as_ref().is_some_and(Redefinition::has_successor) {
                return Poll::Ready(None);
            }
            if !self.served.custom.as_ref().is_some_and(Custom::has_webhook) {
                return Poll::Ready(Some(Ok(deliveries)));
            }
            let (registry, served) = (self.registry.clone(), self.served.clone());
            self.converting = Some(Box::pin(async move {
                let objects: Vec<_> = deliveries.iter().flat_map(|delivery| delivery.change.sides()).cloned().collect();
                registry.present(&served, &objects).await.map(|()| deliveries)
            }));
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
        self.served.hub().label(object.as_map_mut());
        Event {
            type_: EventType::Bookmark,
            object: Arc::new(self.served.encode(object.as_map_mut())),
            revision,
            shared: None,
        }
    }

    /// The revision for a bookmark, if every event up to it has been taken.
    pub fn caught_up_to(&self) -> Option<Revision> {
        self.changes.caught_up_to().filter(|_| self.state.len() == 0 && self.converting.is_none())
    }
}
