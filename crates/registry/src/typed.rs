//! Reading the store by type. Nothing is copied or cached apart: these are the objects that the server serves.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use coracle_api::{Draft, Shape, View};
use coracle_object::{Map, Status, Text};
use coracle_store::{Change, CollectionId, Object, Revision, Store};

use crate::{Registry, Served};

/// A few facts about an object, for loops that cannot afford to decode it each time.
pub trait Summary: Send + Sync + 'static {
    type Shape: Shape;

    fn of(object: View<'_, Self::Shape>) -> Self;
}

/// A stored object of the kind `S`. It dereferences to its header, which costs nothing to read.
pub struct Stored<S> {
    object: Arc<Object>,
    served: Arc<Served>,
    shape: PhantomData<fn() -> S>,
}

impl<S: Shape> Stored<S> {
    /// Decodes a copy to read or change. Its resourceVersion makes a write of it conditional.
    pub fn decode(&self) -> Draft<S> {
        // The pipeline encoded these bytes and the backend checksums them. A blank object would fail any write.
        let object = self.served.decode(&self.object).inspect_err(|status| tracing::error!("{status}"));
        Draft::from_map(object.unwrap_or_default())
    }

    /// Decodes once and keeps the result as long as the object, which about triples its size. That suits objects that
    /// are few, seldom written and often read.
    pub fn view(&self) -> View<'_, S> {
        View::of(self.object.memo::<Map>(|| self.decode().into_map()))
    }

    /// Made once for each revision, and shared by all who ask.
    pub fn summary<T: Summary<Shape = S>>(&self) -> &T {
        self.object.memo(|| T::of(self.decode().view()))
    }

    /// One of the kind's selectable fields, such as `status.phase`, which is as a rule in the header.
    pub fn selectable(&self, name: &str) -> Option<Text> {
        let index = self.served.selectable.iter().position(|field| *field == name)?;
        match self.object.field(self.served.fields_stamp, index) {
            Some(value) => Some(value.into()),
            None => self.served.rules.select(&self.decode().into_map()).get(index).cloned(),
        }
    }

    pub fn object(&self) -> &Arc<Object> {
        &self.object
    }

    /// Whether another delete would do nothing. One that a crash cut short leaves it with no grace and no finalizer.
    pub fn waits_only_for_finalizers(&self) -> bool {
        let object = self.served().decode_metadata(self);
        let metadata = object.view().metadata();
        metadata.deletion_grace_period_seconds() == Some(0) && !metadata.finalizers().is_empty()
    }

    pub fn served(&self) -> &Arc<Served> {
        &self.served
    }
}

impl<S> Deref for Stored<S> {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl<S> Clone for Stored<S> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), served: self.served.clone(), shape: PhantomData }
    }
}

impl<S> fmt::Debug for Stored<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

/// All objects of the kind `S`, as they are at the moment of each call.
pub struct Objects<S> {
    store: Arc<Store>,
    served: Arc<Served>,
    shape: PhantomData<fn() -> S>,
}

impl Registry {
    pub fn objects<S: Shape>(&self) -> Objects<S> {
        Objects { store: self.store.clone(), served: self.built_in.of::<S>().clone(), shape: PhantomData }
    }

    pub(crate) fn required<S: Shape>(&self, namespace: &str, name: &str) -> Result<Stored<S>, Status> {
        let missing = || Status::not_found(self.built_in.of::<S>().qualified_resource(), name);
        self.objects().get(namespace, name).ok_or_else(missing)
    }
}

impl<S: Shape> Objects<S> {
    pub fn collection(&self) -> CollectionId {
        self.served.collection
    }

    /// `object`, if it is of this kind.
    pub fn cast(&self, object: &Arc<Object>) -> Option<Stored<S>> {
        let typed = || Stored { object: object.clone(), served: self.served.clone(), shape: PhantomData };
        (object.collection() == self.collection()).then(typed)
    }

    /// `object` with its defaults, as if it were stored just as it is. It is neither checked nor written.
    pub fn stand_in(&self, mut object: Draft<S>) -> Stored<S> {
        self.served.rules.default(object.as_map_mut());
        let object = Arc::new(self.served.encode(object.as_map_mut()));
        Stored { object, served: self.served.clone(), shape: PhantomData }
    }

    /// The object before and after a change, if the change is to this kind.
    pub fn sides(&self, change: &Change) -> Option<[Option<Stored<S>>; 2]> {
        let sides = [&change.old, &change.new].map(|side| self.cast(side.as_ref()?));
        sides.iter().any(Option::is_some).then_some(sides)
    }

    /// `namespace` is empty for a kind that has none.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Stored<S>> {
        self.cast(&self.store.get(self.collection(), namespace, name)?)
    }

    pub fn all(&self) -> Vec<Stored<S>> {
        self.snapshot().1
    }

    /// Whether any passes `test`. It looks no further than the first that does.
    pub fn any(&self, test: impl Fn(&Stored<S>) -> bool) -> bool {
        self.store.snapshot(self.collection()).iter(None).filter_map(|object| self.cast(object)).any(|it| test(&it))
    }

    /// All of them, and the revision up to which they reflect every change.
    pub fn snapshot(&self) -> (Revision, Vec<Stored<S>>) {
        let snapshot = self.store.snapshot(self.collection());
        (snapshot.revision(), self.typed(snapshot.iter(None)))
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Stored<S>> {
        self.typed(self.store.snapshot(self.collection()).iter(Some(namespace)))
    }

    /// Those that name `uid` among their owners, in any namespace.
    pub fn owned_by(&self, uid: &str) -> Vec<Stored<S>> {
        self.typed(&self.store.owned_by(uid))
    }

    /// Whether any of those passes `test`. See [`Store::owns_any`].
    pub fn owns_any(&self, uid: &str, test: impl Fn(&Stored<S>) -> bool) -> bool {
        self.store.owns_any(uid, |object| self.cast(object).is_some_and(|object| test(&object)))
    }

    pub fn on_node(&self, node: &str) -> Vec<Stored<S>> {
        self.typed(&self.store.on_node(self.collection(), node).1)
    }

    fn typed<'a>(&self, objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Vec<Stored<S>> {
        objects.into_iter().filter_map(|object| self.cast(object)).collect()
    }
}
