//! The one thread that writes. While it waits for a sync, the next batch gathers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use coracle_object::Text;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::oneshot;

use crate::replacement::Replacement;
use crate::state::State;
use crate::{Backend, BackendError, Change, CollectionId, Mutation, Object, Revision, gather};

pub enum Write {
    /// Needs the name to be free.
    Create(Object),
    /// Needs the stored object to be at this revision.
    Replace(Object, Revision),
    /// Needs the stored object to be this one.
    Delete(Arc<Object>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the object is not as the write expected")]
    Conflict,
    #[error("the write could not be saved: {0}")]
    Backend(BackendError),
    /// It may have been stored all the same, or may yet be.
    #[error(transparent)]
    Remote(BackendError),
    #[error("the writer's lease has gone")]
    Fenced,
    #[error("the store has closed")]
    Closed,
}

type Writes = Vec<(Write, Reply)>;
type Reply = oneshot::Sender<Result<Change, WriteError>>;

/// Writes that wait for the sequencer. Each has a caller waiting on it, and that bounds their number.
#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    bell: Condvar,
}

#[derive(Default)]
struct Waiting {
    writes: VecDeque<(Write, Reply)>,
    replacement: Option<Replacement>,
    is_closed: bool,
}

impl Queue {
    /// The most writes that share a sync. It bounds how long a batch keeps readers and later writers waiting.
    const BATCH: usize = 1024;

    pub(crate) async fn submit(&self, write: Write) -> Result<Change, WriteError> {
        struct RingOnDrop<'a>(&'a Condvar);
        impl Drop for RingOnDrop<'_> {
            fn drop(&mut self) {
                self.0.notify_one();
            }
        }

        let (reply, result) = oneshot::channel();
        match &mut *self.waiting.lock() {
            Waiting { is_closed: true, .. } => return Err(WriteError::Closed),
            Waiting { writes, .. } => writes.push_back((write, reply)),
        }
        // Writers that are ready to run, such as the rest of a controller's batch, get to queue before the bell rings.
        let ring = RingOnDrop(&self.bell);
        tokio::task::yield_now().await;
        drop(ring);
        result.await.unwrap_or(Err(WriteError::Closed))
    }

    pub(crate) async fn submit_replacement(&self, objects: Vec<Object>) -> Result<(), WriteError> {
        let (reply, result) = oneshot::channel();
        match &mut *self.waiting.lock() {
            Waiting { is_closed: true, .. } => return Err(WriteError::Closed),
            Waiting { replacement: Some(_), .. } => return Err(WriteError::Conflict),
            Waiting { replacement, .. } => *replacement = Some(Replacement { objects, reply }),
        }
        self.bell.notify_one();
        result.await.unwrap_or(Err(WriteError::Closed))
    }

    /// What is already queued is still written.
    pub(crate) fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.bell.notify_one();
    }

    fn len(&self) -> usize {
        self.waiting.lock().writes.len()
    }

    /// A replacement follows every write that waits with it, so that none of an earlier time lands after it.
    fn next_batch(&self) -> Option<(Writes, Option<Replacement>)> {
        let mut waiting = self.waiting.lock();
        let is_empty = |waiting: &Waiting| waiting.writes.is_empty() && waiting.replacement.is_none();
        self.bell.wait_while(&mut waiting, |waiting| is_empty(waiting) && !waiting.is_closed);
        let count = waiting.writes.len().min(if waiting.replacement.is_some() { usize::MAX } else { Self::BATCH });
        (!is_empty(&waiting)).then(|| (waiting.writes.drain(..count).collect(), waiting.replacement.take()))
    }
}

/// A write that has passed its precondition.
struct Accepted {
    id: CollectionId,
    collection: Text,
    change: Change,
}

pub(crate) fn run(queue: &Queue, state: &RwLock<State>, mut backend: Box<dyn Backend>) {
    /// If the backend panics, writers get an error and do not wait for ever.
    struct Refuse<'a>(&'a Queue);
    impl Drop for Refuse<'_> {
        fn drop(&mut self) {
            *self.0.waiting.lock() = Waiting { is_closed: true, ..Waiting::default() };
        }
    }

    let _refuse = Refuse(queue);
    while let Some((batch, replacement)) = queue.next_batch() {
        let (writes, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let verdicts = judge(writes, &state.read());
        let accepted = || verdicts.iter().flatten();
        let mutations: Vec<_> = accepted().map(Accepted::mutation).collect();
        let (mut saved, mut is_crowded) = (Ok(()), false);
        if !mutations.is_empty() {
            let began = Instant::now();
            saved = backend.commit(&mutations);
            is_crowded = gather::is_worthwhile(began.elapsed(), queue.len());
            let had_failed = {
                let mut state = state.write();
                accepted().filter(|_| saved.is_ok()).for_each(|write| state.publish(write.id, write.change.clone()));
                std::mem::replace(&mut state.has_last_sync_failed, saved.is_err())
            };
            match (&saved, had_failed) {
                (Err(cause), false) => tracing::error!("writes cannot be saved, and are refused: {cause}"),
                (Ok(()), true) => tracing::info!("writes are saved again"),
                _ => {}
            }
        }
        // A refusal waits for the sync too, since it may rest on another write of this batch.
        for (verdict, reply) in verdicts.into_iter().zip(replies) {
            let judged = verdict.map(|write| write.change).ok_or(WriteError::Conflict);
            let _ = reply.send(saved.clone().map_err(WriteError::Backend).and(judged));
        }
        if let Some(replacement) = replacement {
            replacement.carry_out(state, &mut *backend);
        }
        if is_crowded {
            gather::gather(|| queue.len(), std::thread::sleep);
        }
    }
}

/// Checks each write against what is published and the writes before it, and numbers those that pass.
fn judge(writes: Vec<Write>, state: &State) -> Vec<Option<Accepted>> {
    let mut pending: HashMap<(CollectionId, Text, Text), Option<Arc<Object>>> = HashMap::default();
    let mut revision = state.revision;
    let verdicts = writes.into_iter().map(|write| {
        let ((id, namespace, name), expected) = match &write {
            Write::Create(object) => (object.key(), None),
            Write::Replace(object, expected) => (object.key(), Some(*expected)),
            Write::Delete(object) => (object.key(), Some(object.revision())),
        };
        let collection = state.collection(id);
        let published = || collection.objects.get(namespace, name).cloned();
        let current = pending.entry((id, namespace.into(), name.into())).or_insert_with(published);
        if current.as_ref().map(|current| current.revision()) != expected {
            return None;
        }
        revision += 1;
        let new = match write {
            Write::Create(object) | Write::Replace(object, _) => Some(Arc::new(object.with_revision(revision))),
            Write::Delete(_) => None,
        };
        let old = std::mem::replace(current, new.clone());
        Some(Accepted { id, collection: collection.name.clone(), change: Change { revision, old, new } })
    });
    verdicts.collect()
}

impl Accepted {
    fn mutation(&self) -> Mutation<'_> {
        let Change { revision, old, new } = &self.change;
        Mutation { collection: &self.collection, revision: *revision, supersedes: old.as_ref(), object: new.as_deref() }
    }
}
