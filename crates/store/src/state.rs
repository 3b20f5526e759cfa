//! All that has been published: objects, indexes, history and who is watching.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_object::Text;
use foldhash::HashMap;

use crate::history::History;
use crate::snapshot::Objects;
use crate::watch::{Audience, Watchers};
use crate::{BackendError, Census, Change, CollectionId, Object, Place, Revision, Snapshot, WatchEnded};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) revision: Revision,
    /// The revision that the store opened at. Nothing is known of the changes before it.
    opened_at: Revision,
    collections: Vec<Collection>,
    ids: HashMap<Text, CollectionId>,
    pub(crate) by_owner: Index,
    /// Those who watch every collection.
    pub(crate) everywhere: Audience,
    /// Only a shared store has any.
    pub(crate) unreadable: BTreeMap<Place, BackendError>,
    pub(crate) is_closed: bool,
    pub(crate) has_last_sync_failed: bool,
}

pub(crate) struct Collection {
    pub(crate) name: Text,
    pub(crate) objects: Objects,
    weight: usize,
    pub(crate) census: Census,
    pub(crate) changed_at: Revision,
    pub(crate) by_node: Index,
    pub(crate) history: History,
    pub(crate) watchers: Watchers,
}

impl State {
    pub(crate) fn collection_named(&mut self, name: &str) -> CollectionId {
        self.id_of(name).unwrap_or_else(|| {
            let id = CollectionId(self.collections.len() as u32);
            self.ids.insert(name.into(), id);
            self.collections.push(Collection {
                name: name.into(),
                objects: Objects::default(),
                weight: 0,
                census: Census::default(),
                changed_at: 0,
                by_node: Index::default(),
                history: History::starting_at(self.opened_at),
                watchers: Watchers::default(),
            });
            id
        })
    }

    pub(crate) fn id_of(&self, name: &str) -> Option<CollectionId> {
        self.ids.get(name).copied()
    }

    pub(crate) fn object_at(&self, place: &Place) -> Option<Arc<Object>> {
        self.collection(place.collection).objects.get(&place.namespace, &place.name).cloned()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = CollectionId> + use<> {
        (0..self.collections.len() as u32).map(CollectionId)
    }

    pub(crate) fn collection(&self, id: CollectionId) -> &Collection {
        &self.collections[id.0 as usize]
    }

    pub(crate) fn collection_mut(&mut self, id: CollectionId) -> &mut Collection {
        &mut self.collections[id.0 as usize]
    }

    pub(crate) fn snapshot(&self, id: CollectionId) -> Snapshot {
        Snapshot { revision: self.revision, objects: self.collection(id).objects.clone() }
    }

    /// Adds an object that the backend had kept.
    pub(crate) fn restore(&mut self, object: Object) {
        self.replace(object.collection(), None, Some(&Arc::new(object)));
    }

    /// Ends the restoring.
    pub(crate) fn open_at(&mut self, revision: Revision) {
        (self.revision, self.opened_at) = (revision, revision);
        self.collections.iter_mut().for_each(|collection| collection.history = History::starting_at(revision));
    }

    /// Holds just `objects` from now on. No history leads here, so every watch has to start over.
    pub(crate) fn begin_again(&mut self, objects: &[Arc<Object>], revision: Revision) {
        self.by_owner = Index::default();
        for collection in &mut self.collections {
            (collection.objects, collection.by_node, collection.weight) = Default::default();
            collection.census.set(0, 0);
            collection.changed_at = revision;
        }
        objects.iter().for_each(|object| self.replace(object.collection(), None, Some(object)));
        self.open_at(revision);
        self.end_watches(WatchEnded::Lagged);
    }

    /// Something has happened to one collection that no change can tell of, so whoever follows it has to start over.
    pub(crate) fn break_off(&mut self, id: CollectionId, revision: Revision) {
        self.collection_mut(id).history = History::starting_at(revision);
        self.collection(id).watchers.end(WatchEnded::Lagged);
        self.everywhere.end(WatchEnded::Lagged);
    }

    /// Makes a durable change visible, to reads and watches at once.
    pub(crate) fn publish(&mut self, id: CollectionId, change: Change) {
        self.revision = change.revision;
        self.replace(id, change.old.as_ref(), change.new.as_ref());
        let collection = &mut self.collections[id.0 as usize];
        collection.changed_at = change.revision;
        collection.watchers.deliver(&change, &self.everywhere);
        collection.history.push(change, collection.weight);
    }

    fn replace(&mut self, id: CollectionId, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let collection = &mut self.collections[id.0 as usize];
        collection.objects.replace(old, new);
        if let Some(old) = old {
            collection.weight -= old.weight();
            collection.by_node.remove(old.node(), old);
            old.owners().for_each(|owner| self.by_owner.remove(owner.uid, old));
        }
        if let Some(new) = new {
            collection.weight += new.weight();
            collection.by_node.insert(new.node(), new);
            new.owners().for_each(|owner| self.by_owner.insert(owner.uid, new));
        }
        collection.census.set(collection.objects.count, collection.weight);
    }

    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        self.end_watches(WatchEnded::Closed);
    }

    fn end_watches(&self, why: WatchEnded) {
        self.everywhere.end(why);
        self.collections.iter().for_each(|collection| collection.watchers.end(why));
    }
}

/// Live objects by some string of their headers. The empty string is not indexed.
#[derive(Default)]
pub(crate) struct Index(HashMap<Text, BTreeSet<ByKey>>);

impl Index {
    pub(crate) fn get(&self, key: &str) -> Vec<Arc<Object>> {
        self.iter(key).cloned().collect()
    }

    pub(crate) fn iter(&self, key: &str) -> impl Iterator<Item = &Arc<Object>> {
        self.0.get(key).into_iter().flatten().map(|entry| &entry.0)
    }

    fn insert(&mut self, key: &str, object: &Arc<Object>) {
        if let Some(objects) = self.0.get_mut(key) {
            objects.insert(ByKey(object.clone()));
        } else if !key.is_empty() {
            self.0.insert(key.into(), BTreeSet::from([ByKey(object.clone())]));
        }
    }

    fn remove(&mut self, key: &str, object: &Arc<Object>) {
        if self.0.get_mut(key).is_some_and(|objects| objects.remove(&ByKey(object.clone())) && objects.is_empty()) {
            self.0.remove(key);
        }
    }
}

/// Orders objects by collection, and then as a snapshot does.
struct ByKey(Arc<Object>);

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (&self.0, &other.0);
        a.collection()
            .cmp(&b.collection())
            .then_with(|| crate::snapshot::compare_namespaces(a.namespace(), b.namespace()))
            .then_with(|| a.name().cmp(b.name()))
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for ByKey {}
