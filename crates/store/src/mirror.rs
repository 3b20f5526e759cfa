//! The means by which a [`Remote`](crate::Remote) tells a store what has happened.

use std::sync::Arc;

use coracle_object::Text;
use parking_lot::RwLock;

use crate::state::State;
use crate::{BackendError, Change, CollectionId, Object, Revision};

/// Where an object is, or would be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub collection: CollectionId,
    pub namespace: Text,
    pub name: Text,
}

impl Place {
    pub fn new(collection: CollectionId, namespace: &str, name: &str) -> Self {
        Self { collection, namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Object) -> Self {
        Self::new(object.collection(), object.namespace(), object.name())
    }
}

pub enum Content {
    Object(Object),
    Nothing,
    /// What was there before stays in view, since to a controller a missing object is one that has been deleted.
    Unreadable(BackendError),
}

#[derive(Clone, Default)]
pub struct Mirror(pub(crate) Arc<RwLock<State>>);

impl Mirror {
    pub fn collection(&self, name: &str) -> CollectionId {
        let known = self.0.read().id_of(name);
        known.unwrap_or_else(|| self.0.write().collection_named(name))
    }

    pub fn name_of(&self, collection: CollectionId) -> Text {
        self.0.read().collection(collection).name.clone()
    }

    /// An error if the value that is there cannot be read.
    pub fn get(&self, place: &Place) -> Result<Option<Arc<Object>>, BackendError> {
        let state = self.0.read();
        state.unreadable.get(place).cloned().map_or_else(|| Ok(state.object_at(place)), Err)
    }

    /// Shows all that one revision did, at once.
    pub fn publish(&self, revision: Revision, changes: Vec<(Place, Content)>) {
        let mut state = self.0.write();
        for (place, content) in changes {
            let (id, old) = (place.collection, state.object_at(&place));
            if state.unreadable.remove(&place).is_some() || matches!(content, Content::Unreadable(_)) {
                state.break_off(id, revision);
            }
            match content {
                Content::Object(new) => state.publish(id, Change { revision, old, new: Some(Arc::new(new)) }),
                Content::Nothing if old.is_some() => state.publish(id, Change { revision, old, new: None }),
                Content::Nothing => {}
                Content::Unreadable(why) => drop(state.unreadable.insert(place, why)),
            }
        }
        state.revision = revision;
    }

    /// Ends clients' watches, so that they can resume at a server that still hears of changes.
    pub fn dismiss_clients(&self) {
        let state = self.0.read();
        state.ids().for_each(|id| state.collection(id).watchers.dismiss_clients());
    }

    /// Shows just `contents` from now on. Every watch ends as one that lagged.
    pub fn reset(&self, revision: Revision, contents: Vec<(Place, Content)>) {
        let (mut objects, mut unreadable) = (Vec::new(), Vec::new());
        for (place, content) in contents {
            match content {
                Content::Object(object) => objects.push(Arc::new(object)),
                Content::Nothing => {}
                Content::Unreadable(why) => unreadable.push((place, why)),
            }
        }
        let mut state = self.0.write();
        state.unreadable = unreadable.into_iter().collect();
        state.begin_again(&objects, revision);
    }
}
