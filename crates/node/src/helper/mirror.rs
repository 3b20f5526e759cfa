//! A copy of one kind's objects, each cut down to what the node uses. A change to the rest of one wakes no one.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::{Shape, View};
use coracle_object::Text;
use futures_util::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::Complaint;
use crate::api;

/// A connection that has silently died is noticed after this many seconds.
const WATCH_SECONDS: u32 = 60;

pub(super) struct Mirror<T>(watch::Receiver<Objects<T>>);

#[derive(PartialEq)]
pub(super) struct Objects<T> {
    /// Until it is, an object that is missing may well exist.
    pub(super) is_listed: bool,
    by_name: BTreeMap<(Text, Text), T>,
}

impl<T> Objects<T> {
    pub(super) fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.by_name.get(&(namespace.into(), name.into()))
    }

    /// Each with its name.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &T)> + Clone {
        self.by_name.iter().map(|((_, name), object)| (name.as_str(), object))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.by_name.values()
    }
}

impl<T: PartialEq + Send + Sync + 'static> Mirror<T> {
    /// Follows the objects that have `labels`, and keeps those that `summarize` makes something of.
    pub(super) fn of<S: Shape>(
        client: &Client,
        labels: &str,
        summarize: impl Fn(View<'_, S>) -> Option<T> + Send + 'static,
    ) -> Self {
        let (sender, receiver) = watch::channel(Objects { is_listed: false, by_name: BTreeMap::new() });
        let mut listing = BTreeMap::new();
        let apply = move |event: Event<DynamicObject>| {
            let key =
                |object: &DynamicObject| (object.namespace().unwrap_or_default().into(), object.name_any().into());
            let summary = |object: &DynamicObject| summarize(api::draft::<S>(object).view());
            let (key, new) = match event {
                Event::Init => return listing.clear(),
                Event::InitApply(object) => return listing.extend(summary(&object).map(|it| (key(&object), it))),
                Event::InitDone => {
                    sender.send_replace(Objects { is_listed: true, by_name: std::mem::take(&mut listing) });
                    return;
                }
                Event::Apply(object) => (key(&object), summary(&object)),
                Event::Delete(object) => (key(&object), None),
            };
            sender.send_if_modified(|objects| {
                let is_changed = objects.by_name.get(&key) != new.as_ref();
                match new {
                    Some(new) => objects.by_name.insert(key, new),
                    None => objects.by_name.remove(&key),
                };
                is_changed
            });
        };
        let config = watcher::Config::default().labels(labels).timeout(WATCH_SECONDS);
        tokio::spawn(follow(api::objects::<S>(client, ""), config, S::TYPE.kind, Box::new(apply)));
        Self(receiver)
    }
}

impl<T> Mirror<T> {
    /// It must not be held across an `await`.
    pub(super) fn now(&self) -> watch::Ref<'_, Objects<T>> {
        self.0.borrow()
    }

    /// Resolves at the first change after this call, even one that comes before it is awaited.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> + use<T> {
        next_change(&self.0)
    }

    pub(super) async fn until(&self, holds: impl FnMut(&Objects<T>) -> bool) {
        if self.0.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}

pub(super) fn next_change<T>(receiver: &watch::Receiver<T>) -> impl Future<Output = ()> + use<T> {
    let mut receiver = receiver.clone();
    receiver.mark_unchanged();
    async move {
        if receiver.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

async fn follow(
    objects: Api<DynamicObject>,
    config: watcher::Config,
    kind: &'static str,
    mut apply: Box<dyn FnMut(Event<DynamicObject>) + Send>,
) {
    let (mut events, mut complaint) = (watcher(objects, config).boxed(), Complaint::default());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => apply(Event::Init),
            Ok(event) => {
                complaint.note(Ok(()));
                apply(event);
            }
            Err(error) => {
                // One mirror is enough to say that the control plane is away.
                if let watcher::Error::InitialListFailed(why) | watcher::Error::WatchStartFailed(why) = error
                    && (kind == "Node" || matches!(why, kube::Error::Api(_)))
                {
                    complaint.note(Err(api::plain(why).context(format!("cannot follow the cluster's {kind} objects"))));
                }
                // Uneven, so that nodes do not all come back at once.
                tokio::time::sleep(Duration::from_millis(fastrand::u64(500..2000))).await;
            }
        }
    }
}
