//! One server's copy of what etcd holds, and the tasks that keep it so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use coracle_store::{
    BackendError, Change, CollectionId, Content, Fence, Mirror, Object, Place, Remote, Revision, Store, Write,
    WriteError,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::barrier::Barrier;
use crate::client::Failure;
use crate::leases::Leases;
use crate::pages::Pages;
use crate::rpc::KeyValue;
use crate::write::Writes;
use crate::{Client, Flaw, Layout, Location};

pub struct Options {
    /// Such as `/registry`.
    pub prefix: String,
    /// Zero leaves compaction to others.
    pub compaction_interval: Duration,
}

pub(crate) struct Replica {
    pub(crate) client: Client,
    pub(crate) layout: Box<dyn Layout>,
    /// It begins and ends with a slash.
    pub(crate) prefix: String,
    pub(crate) restore_marker: Bytes,
    pub(crate) mirror: Mirror,
    pub(crate) barrier: Barrier,
    pub(crate) writes: Writes,
    pub(crate) leases: Leases,
}

/// Returns once all that etcd holds under the prefix has been read.
pub async fn open(client: Client, layout: impl Layout, options: &Options) -> Result<Store, BackendError> {
    let folders = options.prefix.split('/').filter(|folder| !folder.is_empty());
    let prefix = folders.fold("/".to_owned(), |prefix, folder| prefix + folder + "/");
    let (mirror, barrier, writes, leases) = Default::default();
    let (layout, restore_marker) = (Box::new(layout), crate::restore::marker(&prefix));
    let replica = Arc::new(Replica { client, layout, prefix, restore_marker, mirror, barrier, writes, leases });
    replica.ask_revision().await?;
    replica.require_watchable().await?;
    let revision = replica.load(true).await?;

    let mut tasks = JoinSet::new();
    tasks.spawn(replica.clone().follow(revision));
    tasks.spawn(replica.clone().serve_readers());
    tasks.spawn(replica.clone().keep_in_touch());
    if !options.compaction_interval.is_zero() {
        tasks.spawn(replica.clone().compact(options.compaction_interval));
    }
    let (mirror, runtime) = (replica.mirror.clone(), Handle::current());
    Ok(Store::shared(mirror, Running { replica, runtime, tasks: Mutex::new(tasks), is_closed: false.into() }))
}

impl Replica {
    pub(crate) fn key(&self, collection: &str, namespace: &str, name: &str) -> Bytes {
        let slash = if namespace.is_empty() { "" } else { "/" };
        [&*self.prefix, &*self.layout.folder(collection), "/", namespace, slash, name].concat().into()
    }

    pub(crate) fn key_of(&self, place: &Place) -> Bytes {
        self.key(&self.mirror.name_of(place.collection), &place.namespace, &place.name)
    }

    pub(crate) fn locate<'a>(&self, key: &'a [u8]) -> Option<Location<'a>> {
        self.layout.locate(str::from_utf8(key).ok()?.strip_prefix(&self.prefix)?)
    }

    /// `None` if the key is no object's.
    pub(crate) fn read(&self, entry: &KeyValue) -> Option<(Place, Result<Option<Object>, Flaw>)> {
        let Location { collection, namespace, name } = self.locate(&entry.key)?;
        let place = Place::new(self.mirror.collection(&collection), namespace, name);
        let decode = || match self.writes.take_echo(entry) {
            Some(own) => Ok(own),
            None => self.layout.decode(&collection, &place, &entry.key, &entry.value),
        };
        let object = (entry.version > 0).then(|| decode().map(|object| object.with_revision(entry.mod_revision)));
        Some((place, object.transpose()))
    }

    async fn recall(&self, collection: CollectionId, revision: Revision) -> Result<Vec<Object>, Failure> {
        let folder = self.key(&self.mirror.name_of(collection), "", "");
        let (mut pages, mut objects) = (Pages::of(&self.client, folder, revision), Vec::new());
        while let Some(page) = pages.next().await? {
            for entry in &page {
                match self.read(entry).map(|(_, read)| content(entry, read)) {
                    Some(Content::Object(object)) => objects.push(object),
                    Some(Content::Unreadable(why)) => return Err(why.into()),
                    _ => {}
                }
            }
        }
        Ok(objects)
    }
}

pub(crate) fn content(entry: &KeyValue, read: Result<Option<Object>, Flaw>) -> Content {
    match read {
        Ok(object) => object.map_or(Content::Nothing, Content::Object),
        Err(Flaw::Locked(why) | Flaw::Damaged(why)) => Content::Unreadable(BackendError(format!(
            "the value of {} in etcd cannot be read: {why}",
            entry.key.escape_ascii()
        ))),
    }
}

struct Running {
    replica: Arc<Replica>,
    runtime: Handle,
    tasks: Mutex<JoinSet<()>>,
    is_closed: AtomicBool,
}

impl Running {
    /// On a task of its own, so that it goes ahead even if the caller stops waiting.
    async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, WriteError>> + Send + 'static,
    ) -> Result<T, WriteError> {
        if self.is_closed.load(Ordering::Acquire) {
            return Err(WriteError::Closed);
        }
        self.runtime.spawn(work).await.unwrap_or(Err(WriteError::Closed))
    }
}

#[async_trait]
impl Remote for Running {
    async fn write(&self, write: Write, fence: Option<Arc<Fence>>) -> Result<Change, WriteError> {
        self.detach(self.replica.clone().write(write, fence)).await
    }

    async fn replace_all(&self, objects: Vec<Object>) -> Result<(), WriteError> {
        let replica = self.replica.clone();
        self.detach(async move { replica.restore(objects).await.map_err(WriteError::Remote) }).await
    }

    async fn catch_up(&self) -> Result<(), BackendError> {
        self.replica.catch_up().await
    }

    async fn recall(&self, collection: CollectionId, revision: Revision) -> Result<Option<Vec<Object>>, BackendError> {
        match self.replica.recall(collection, revision).await {
            Ok(objects) => Ok(Some(objects)),
            Err(Failure::Compacted) => Ok(None),
            Err(Failure::Other(cause)) => Err(cause),
        }
    }

    fn is_reachable(&self) -> bool {
        self.replica.barrier.check().is_ok()
    }

    fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.replica.barrier.halt(BackendError("the server is shutting down".into()));
        self.tasks.lock().abort_all();
    }
}
