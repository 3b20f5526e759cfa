use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use coracle_clock::Clock;
use parking_lot::{Mutex, RwLock};

use crate::sequencer::{self, Queue};
use crate::snapshot::Objects;
use crate::state::State;
use crate::watch::Inbox;
use crate::{
    Backend, BackendError, Census, Change, CollectionId, Delivery, Fence, Mirror, Object, Remote, Revision, Snapshot,
    Topic, Watch, Write, WriteError,
};

/// The changes since some revision are no longer known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too old resource version: {asked} ({oldest})")]
pub struct Expired {
    pub asked: Revision,
    pub oldest: Revision,
}

/// Dropping it closes it.
pub struct Store {
    state: Arc<RwLock<State>>,
    queue: Arc<Queue>,
    sequencer: Mutex<Option<JoinHandle<()>>>,
    /// If there is one, there is no sequencer.
    remote: Option<Box<dyn Remote>>,
    /// Snapshots that someone is paging through, newest last. They outlast the history that could rebuild them.
    pinned: Mutex<VecDeque<(CollectionId, Snapshot)>>,
}

impl Store {
    /// How many bytes of changes may wait for a client's watch before it is ended.
    pub const CLIENT_LAG: usize = 32 << 20;
    /// The same for a controller, which then starts over.
    pub const CONTROLLER_LAG: usize = 512 << 20;
    const PINNED: usize = 16;

    pub fn open(mut backend: impl Backend) -> Result<Self, BackendError> {
        let mut state = State::default();
        let revision = backend.load(&mut |kept| {
            let mut object = Object::new(state.collection_named(kept.collection), kept.header, kept.body);
            (object.revision, object.is_stale) = (kept.revision, kept.is_stale);
            state.restore(object);
        })?;
        state.open_at(revision);

        let (state, queue) = (Arc::new(RwLock::new(state)), Arc::<Queue>::default());
        let (own_state, own_queue) = (state.clone(), queue.clone());
        let sequencer = thread::Builder::new().name("sequencer".into());
        let sequencer = sequencer.spawn(move || sequencer::run(&own_queue, &own_state, Box::new(backend)));
        let sequencer = sequencer.map_err(|error| BackendError(format!("cannot start a thread: {error}")))?;
        Ok(Self { state, queue, sequencer: Mutex::new(Some(sequencer)), remote: None, pinned: Mutex::default() })
    }

    /// A store that shows what `remote` puts in `mirror`, and hands it every write.
    pub fn shared(mirror: Mirror, remote: impl Remote + 'static) -> Self {
        let (queue, sequencer, pinned) = Default::default();
        Self { state: mirror.0, queue, sequencer, remote: Some(Box::new(remote)), pinned }
    }

    /// A store in memory that starts with what this one has now.
    pub fn copy(&self) -> Result<Self, BackendError> {
        let (copy, all) = (Self::open(crate::Memory)?, self.everything());
        let objects = all.iter().flat_map(|(id, snapshot)| {
            let id = copy.collection(&self.name_of(*id));
            snapshot.iter(None).map(move |it| Object::new(id, (***it).clone(), it.body()).with_revision(it.revision()))
        });
        let objects = Vec::from_iter(objects.map(Arc::new));
        copy.state.write().begin_again(&objects, self.revision());
        Ok(copy)
    }

    /// Whether others write to it too, so that it may be behind.
    pub fn is_shared(&self) -> bool {
        self.remote.is_some()
    }

    /// See [`Remote::catch_up`].
    pub async fn catch_up(&self) -> Result<(), BackendError> {
        let Some(remote) = &self.remote else { return Ok(()) };
        remote.catch_up().await
    }

    /// Why a value cannot be read, if there is such a one there. `None` stands for any namespace, or any name.
    pub fn unreadable(&self, id: CollectionId, namespace: Option<&str>, name: Option<&str>) -> Option<BackendError> {
        let state = self.is_shared().then(|| self.state.read())?;
        let fits = |wanted: Option<&str>, found: &str| wanted.is_none_or(|wanted| wanted == found);
        let from = crate::Place::new(id, namespace.unwrap_or_default(), namespace.and(name).unwrap_or_default());
        let near = state.unreadable.range(from..);
        let mut near = near.take_while(|(place, _)| place.collection == id && fits(namespace, &place.namespace));
        near.find(|(place, _)| fits(name, &place.name)).map(|(_, why)| why.clone())
    }

    pub fn unreadable_collections(&self) -> Vec<CollectionId> {
        if !self.is_shared() || self.state.read().unreadable.is_empty() {
            return Vec::new();
        }
        let all = self.state.read().ids();
        all.filter(|id| self.unreadable(*id, None, None).is_some()).collect()
    }

    /// The collection of this name, which starts empty if it is new.
    pub fn collection(&self, name: &str) -> CollectionId {
        self.state.write().collection_named(name)
    }

    pub fn name_of(&self, collection: CollectionId) -> coracle_object::Text {
        self.state.read().collection(collection).name.clone()
    }

    pub fn revision(&self) -> Revision {
        self.state.read().revision
    }

    /// The revision of the last change to a collection, or 0 if it has had none since the store was opened.
    pub fn last_change(&self, collection: CollectionId) -> Revision {
        self.state.read().collection(collection).changed_at
    }

    pub fn is_writable(&self) -> bool {
        let state = self.state.read();
        !state.is_closed && !state.has_last_sync_failed && self.remote.as_ref().is_none_or(|it| it.is_reachable())
    }

    pub fn get(&self, collection: CollectionId, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.state.read().collection(collection).objects.get(namespace, name).cloned()
    }

    pub fn census(&self, collection: CollectionId) -> Census {
        self.state.read().collection(collection).census.clone()
    }

    pub fn snapshot(&self, collection: CollectionId) -> Snapshot {
        self.state.read().snapshot(collection)
    }

    /// Every collection, at one revision.
    pub fn everything(&self) -> Vec<(CollectionId, Snapshot)> {
        let state = self.state.read();
        state.ids().map(|id| (id, state.snapshot(id))).collect()
    }

    /// The collection as it was at `revision`, which must not lie ahead.
    pub fn snapshot_at(&self, collection: CollectionId, revision: Revision) -> Result<Snapshot, Expired> {
        let is_wanted = |(id, snapshot): &&(CollectionId, Snapshot)| (*id, snapshot.revision) == (collection, revision);
        if let Some((_, snapshot)) = self.pinned.lock().iter().find(is_wanted) {
            return Ok(snapshot.clone());
        }
        let (mut objects, later) = {
            let state = self.state.read();
            let collection = state.collection(collection);
            (collection.objects.clone(), collection.history.after(revision)?.cloned().collect::<Vec<_>>())
        };
        later.iter().rev().for_each(|change| objects.replace(change.new.as_ref(), change.old.as_ref()));
        Ok(Snapshot { revision, objects })
    }

    /// The same from a remote, whose memory may be longer.
    pub async fn recall(&self, collection: CollectionId, revision: Revision) -> Result<Option<Snapshot>, BackendError> {
        let Some(remote) = &self.remote else { return Ok(None) };
        Ok(remote.recall(collection, revision).await?.map(|recalled| {
            let mut objects = Objects::default();
            recalled.into_iter().for_each(|object| objects.replace(None, Some(&Arc::new(object))));
            Snapshot { revision, objects }
        }))
    }

    /// The changes to a collection after `revision`, in order.
    pub fn changes_since(&self, collection: CollectionId, revision: Revision) -> Result<Vec<Change>, Expired> {
        Ok(self.state.read().collection(collection).history.after(revision)?.cloned().collect())
    }

    /// Keeps `snapshot` for [`Store::snapshot_at`] until it is unpinned, or newer pins crowd it out.
    pub fn pin(&self, collection: CollectionId, snapshot: &Snapshot) {
        self.unpin(collection, snapshot.revision);
        let mut pinned = self.pinned.lock();
        if pinned.len() == Self::PINNED {
            pinned.pop_front();
        }
        pinned.push_back((collection, snapshot.clone()));
    }

    pub fn unpin(&self, collection: CollectionId, revision: Revision) {
        self.pinned.lock().retain(|(id, snapshot)| (*id, snapshot.revision) != (collection, revision));
    }

    /// The objects of every collection that name this owner.
    pub fn owned_by(&self, uid: &str) -> Vec<Arc<Object>> {
        self.state.read().by_owner.get(uid)
    }

    /// Whether any of those passes `test`, which runs under the store's lock and so must not call the store.
    pub fn owns_any(&self, uid: &str, test: impl FnMut(&Arc<Object>) -> bool) -> bool {
        self.state.read().by_owner.iter(uid).any(test)
    }

    /// The objects that are bound to `node`, in order, and the revision at which they were.
    pub fn on_node(&self, collection: CollectionId, node: &str) -> (Revision, Vec<Arc<Object>>) {
        let state = self.state.read();
        (state.revision, state.collection(collection).by_node.get(node))
    }

    /// Returns once the write is durable and visible. It goes ahead even if the caller stops waiting.
    ///
    /// Writes that are awaited together share a sync. They are no transaction: each succeeds or fails alone.
    pub async fn write(&self, write: Write) -> Result<Change, WriteError> {
        match &self.remote {
            None => self.queue.submit(write).await,
            Some(remote) => remote.write(write, Fence::current()).await,
        }
    }

    /// Leaves the store with just `objects`, at new revisions, or else as it was. Every watch ends as one that lagged.
    pub async fn replace_all(&self, objects: Vec<Object>) -> Result<(), WriteError> {
        match &self.remote {
            None => self.queue.submit_replacement(objects).await?,
            Some(remote) => remote.replace_all(objects).await?,
        }
        self.pinned.lock().clear();
        Ok(())
    }

    /// Every change to a topic after `revision`, for a client.
    pub fn watch(&self, collection: CollectionId, topic: Topic, revision: Revision) -> Result<Watch, Expired> {
        let inbox = Inbox::new(revision, Self::CLIENT_LAG, None);
        let mut state = self.state.write();
        for missed in state.collection(collection).history.after(revision)?.filter(|change| topic.covers(change)) {
            inbox.push(&Delivery::new(missed.clone()));
        }
        Ok(self.join(&mut state, inbox, vec![(collection, topic)]))
    }

    /// Every change from now on to these collections, or to all if none is given, for a controller.
    pub fn follow(&self, collections: &[CollectionId], clock: &Clock) -> Watch {
        let inbox = Inbox::new(0, Self::CONTROLLER_LAG, Some(clock.clone()));
        self.join(&mut self.state.write(), inbox, collections.iter().map(|id| (*id, Topic::All)).collect())
    }

    fn join(&self, state: &mut State, inbox: Arc<Inbox>, topics: Vec<(CollectionId, Topic)>) -> Watch {
        if topics.is_empty() {
            state.everywhere.join(&inbox);
        }
        for (collection, topic) in &topics {
            state.collection_mut(*collection).watchers.join(topic, &inbox);
        }
        if state.is_closed {
            inbox.end(crate::WatchEnded::Closed);
        }
        Watch { state: Arc::downgrade(&self.state), inbox, topics }
    }

    /// Finishes the writes that are queued, lets go of the backend and ends every watch. Reads go on working.
    pub fn close(&self) {
        self.queue.close();
        self.remote.iter().for_each(|remote| remote.close());
        if let Some(sequencer) = self.sequencer.lock().take() {
            // A panic there has already been printed, and has failed the writes that it touched.
            let _ = sequencer.join();
        }
        self.state.write().close();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
