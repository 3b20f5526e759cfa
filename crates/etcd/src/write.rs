//! A write is one transaction, so that it has a revision to itself. It is never sent twice: after a lost reply, a conflict
//! could be with its own first copy.

use std::sync::Arc;

use bytes::Bytes;
use coracle_store::{BackendError, Change, Fence, Object, Place, Revision, Write, WriteError};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Flaw;
use crate::barrier::gone_back;
use crate::client::PATIENCE;
use crate::replica::Replica;
use crate::rpc::{Compare, KeyValue, Operation, Txn};

pub(crate) struct Writes {
    /// The values under way, by key, with what they stand for. When the watch brings one back, it need not be decoded.
    echoes: Mutex<HashMap<Bytes, (Bytes, Object)>>,
    /// Controllers write in bursts, which must not crowd out clients, nor the renewal of their own lease.
    fenced: Semaphore,
}

impl Default for Writes {
    fn default() -> Self {
        Self { echoes: Mutex::default(), fenced: Semaphore::new(128) }
    }
}

impl Writes {
    pub(crate) fn take_echo(&self, entry: &KeyValue) -> Option<Object> {
        self.take_if(&entry.key, |value| *value == entry.value)
    }

    fn take_if(&self, key: &Bytes, is_wanted: impl Fn(&Bytes) -> bool) -> Option<Object> {
        let mut echoes = self.echoes.lock();
        echoes.get(key).filter(|(value, _)| is_wanted(value))?;
        echoes.remove(key).map(|(_, object)| object)
    }
}

fn remote(cause: impl Into<BackendError>) -> WriteError {
    WriteError::Remote(cause.into())
}

impl Replica {
    pub(crate) async fn write(self: Arc<Self>, write: Write, fence: Option<Arc<Fence>>) -> Result<Change, WriteError> {
        let _permit = if fence.is_some() { self.writes.fenced.acquire().await.ok() } else { None };
        let (place, expected, new) = match write {
            Write::Create(new) => (Place::of(&new), 0, Some(new)),
            Write::Replace(new, expected) => (Place::of(&new), expected, Some(new)),
            Write::Delete(old) => (Place::of(&old), old.revision(), None),
        };
        let (collection, key) = (self.mirror.name_of(place.collection), self.key_of(&place));
        let old = self.mirror.get(&place).map_err(WriteError::Backend)?;
        let Some(new) = new else {
            let revision = self.transact(&place, &key, expected, Operation::delete(key.clone()), fence).await?;
            return Ok(Change { revision, old, new: None });
        };

        let unwritable = |why| WriteError::Backend(BackendError(why));
        let value = Bytes::from(self.layout.encode(&collection, &key, &new).map_err(unwritable)?);
        let lease = self.lease_for(&collection).await.map_err(remote)?;
        self.writes.echoes.lock().insert(key.clone(), (value.clone(), new));
        let put = Operation::put(key.clone(), value.clone(), lease);
        let result = self.transact(&place, &key, expected, put, fence).await;
        self.writes.take_if(&key, |waiting| waiting.as_ptr() == value.as_ptr());
        if lease != 0 && matches!(result, Err(WriteError::Remote(_))) {
            self.leases.forget(lease).await;
        }

        let revision = result?;
        let new = match self.mirror.get(&place).ok().flatten().filter(|shown| shown.revision() == revision) {
            Some(shown) => shown,
            None => match self.layout.decode(&collection, &place, &key, &value) {
                Ok(superseded) => Arc::new(superseded.with_revision(revision)),
                Err(Flaw::Locked(why) | Flaw::Damaged(why)) => return Err(remote(BackendError(why))),
            },
        };
        Ok(Change { revision, old, new: Some(new) })
    }

    /// Goes round again only if etcd has refused it for a lease that has meanwhile been renewed.
    async fn transact(
        &self,
        place: &Place,
        key: &Bytes,
        expected: Revision,
        operation: Operation,
        fence: Option<Arc<Fence>>,
    ) -> Result<Revision, WriteError> {
        loop {
            self.barrier.check().map_err(remote)?;
            let mut when =
                vec![Compare::on_revision(key.clone(), expected), Compare::on_revision(self.restore_marker.clone(), 0)];
            if let Some(fence) = &fence {
                let lease = self.mirror.get(&fence.place).ok().flatten().filter(|lease| (fence.holds)(lease));
                when.push(Compare::on_revision(self.key_of(&fence.place), lease.ok_or(WriteError::Fenced)?.revision()));
            }
            let txn = Txn { when, then: vec![operation.clone()], otherwise: vec![Operation::look_up(key.clone())] };
            let (member, reached) = (self.client.member(), self.barrier.reached());
            let reply = self.client.call_on(&member, txn, PATIENCE).await.map_err(remote)?;
            let revision = self.client.revision_in(&member, reply.header).map_err(remote)?;
            if revision < reached {
                return Err(remote(gone_back(reached, revision)));
            }
            self.barrier.reach(revision).await.map_err(remote)?;
            if reply.has_succeeded {
                return Ok(revision);
            } else if reply.found().map_or(0, |found| found.mod_revision) != expected {
                return Err(self.mirror.get(place).map_or_else(WriteError::Backend, |_| WriteError::Conflict));
            }
        }
    }
}
