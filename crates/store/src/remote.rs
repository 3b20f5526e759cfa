//! A store whose objects are kept by another program, which numbers the writes and takes them from others too.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{BackendError, Change, CollectionId, Fence, Object, Revision, Write, WriteError};

/// It takes the sequencer's place, and keeps the store's [`Mirror`](crate::Mirror) up to date.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Returns once the mirror shows the write, or the one that it lost to.
    async fn write(&self, write: Write, fence: Option<Arc<Fence>>) -> Result<Change, WriteError>;

    async fn replace_all(&self, objects: Vec<Object>) -> Result<(), WriteError>;

    /// Returns once the mirror shows every write that had finished, anywhere, before this call.
    async fn catch_up(&self) -> Result<(), BackendError>;

    /// A collection as it was, or `None` if that is no longer known.
    async fn recall(&self, collection: CollectionId, revision: Revision) -> Result<Option<Vec<Object>>, BackendError>;

    fn is_reachable(&self) -> bool;

    fn close(&self);
}
