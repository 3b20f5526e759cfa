//! Puts other objects in the place of all, which is far more than one of etcd's transactions can hold.
//!
//! A marker key stands for as long as that takes. Every write is conditional on there being none, and a mirror shows
//! nothing from its coming until it has gone. So to each coracle the restore is one step, or else plainly unfinished.

use bytes::Bytes;
use coracle_store::{BackendError, Object, Place, Revision};
use foldhash::HashSet;
use futures_util::stream::{self, StreamExt, TryStreamExt};

use crate::client::PATIENCE;
use crate::pages::Pages;
use crate::replica::Replica;
use crate::rpc::{Compare, Operation, Txn};

const IN_FLIGHT: usize = 64;

pub(crate) fn marker(prefix: &str) -> Bytes {
    format!("{prefix}coracle/restoring").into()
}

impl Replica {
    pub(crate) async fn restore(&self, objects: Vec<Object>) -> Result<(), BackendError> {
        let encode = |object: Object| {
            let (collection, key) = (self.mirror.name_of(object.collection()), self.key_of(&Place::of(&object)));
            let value = self.layout.encode(&collection, &key, &object).map_err(BackendError)?;
            Ok((collection, key, Bytes::from(value)))
        };
        let new: Vec<_> = objects.into_iter().map(encode).collect::<Result<_, BackendError>>()?;
        if let Some((_, key, value)) = new.iter().max_by_key(|(_, key, value)| key.len() + value.len()) {
            self.require_fit(key, value).await?;
        }
        let begin = Txn { then: vec![Operation::put(self.restore_marker.clone(), Bytes::new(), 0)], ..Txn::default() };
        let begun = self.client.call(begin, PATIENCE).await?.header.revision;

        let rest = async {
            let leaving = self.leaving(new.iter().map(|(_, key, _)| key.clone()).collect()).await?;
            // No object is ever without its definition, or the next restore would take it for another program's.
            let (defined, others): (Vec<_>, _) = leaving.into_iter().partition(|key| self.needs_definition(key));
            for keys in [defined, others] {
                let deletes = stream::iter(keys).map(|key| self.step(begun, Operation::delete(key)));
                deletes.buffer_unordered(IN_FLIGHT).map_ok(drop).try_collect::<()>().await?;
            }
            let (defined, others): (Vec<_>, _) = new.into_iter().partition(|(_, key, _)| self.needs_definition(key));
            for entries in [others, defined] {
                let puts = stream::iter(entries).map(|(collection, key, value)| async move {
                    self.step(begun, Operation::put(key, value, self.lease_for(&collection).await?)).await
                });
                puts.buffer_unordered(IN_FLIGHT).map_ok(drop).try_collect::<()>().await?;
            }
            self.step(begun, Operation::delete(self.restore_marker.clone())).await
        };
        let ended = rest
            .await
            .map_err(|cause| BackendError(format!("the restore was cut short, and must be redone: {cause}")))?;
        self.barrier.reach_past_restore(ended).await
    }

    /// A value that etcd refuses would cut every restore short. etcd measures even a step whose condition is false.
    async fn require_fit(&self, key: &Bytes, value: &Bytes) -> Result<(), BackendError> {
        let never = Compare::on_revision(self.restore_marker.clone(), i64::MAX.unsigned_abs());
        let txn =
            Txn { when: vec![never], then: vec![Operation::put(key.clone(), value.clone(), 0)], ..Txn::default() };
        self.client.call(txn, PATIENCE).await.map(drop).map_err(|failure| {
            let (key, size, cause) = (key.escape_ascii(), value.len(), BackendError::from(failure));
            BackendError(format!("nothing was restored, since etcd does not take {key}, of {size} bytes: {cause}"))
        })
    }

    fn needs_definition(&self, key: &[u8]) -> bool {
        self.locate(key).is_some_and(|at| !self.layout.is_restored(&at.collection, &|_| false))
    }

    /// The keys that are to go.
    async fn leaving(&self, new: HashSet<Bytes>) -> Result<Vec<Bytes>, BackendError> {
        let (mut pages, mut old) =
            (Pages::of(&self.client, self.prefix.clone().into(), 0).without_values(), Vec::new());
        while let Some(page) = pages.next().await? {
            old.extend(page.into_iter().map(|entry| entry.key));
        }
        let has = |path: &str| {
            let key = Bytes::from(format!("{}{path}", self.prefix));
            new.contains(&key) || old.binary_search(&key).is_ok()
        };
        let is_restored =
            |key: &Bytes| self.locate(key).is_some_and(|at| self.layout.is_restored(&at.collection, &has));
        Ok(old.iter().filter(|key| !new.contains(*key) && is_restored(key)).cloned().collect())
    }

    async fn step(&self, begun: Revision, operation: Operation) -> Result<Revision, BackendError> {
        let when = vec![Compare::on_revision(self.restore_marker.clone(), begun)];
        let reply = self.client.call(Txn { when, then: vec![operation], otherwise: Vec::new() }, PATIENCE).await?;
        reply.has_succeeded.then_some(reply.header.revision).ok_or_else(|| BackendError("another has begun".into()))
    }
}
