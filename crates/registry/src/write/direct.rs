//! Writes of the server's own objects that skip admission, hooks and validation, so that they can all share one sync
//! whatever they depend on, and so that no policy can keep the server from starting.

use std::sync::Arc;

use coracle_object::{Map, Status};
use coracle_store::{Object, Write};
use futures_util::future::try_join_all;

use super::metadata;
use crate::{Registry, Served};

pub(crate) struct Batch<'a> {
    pub(crate) registry: &'a Registry,
    writes: Vec<Write>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(registry: &'a Registry) -> Self {
        Self { registry, writes: Vec::new() }
    }

    pub(crate) fn create(&mut self, served: &Served, mut object: Map) {
        self.complete(served, &mut object);
        self.put(served, object, None);
    }

    /// Gives a new object its defaults, owner, uid and all else that a create would.
    pub(crate) fn complete(&self, served: &Served, object: &mut Map) {
        served.type_.label(object);
        served.rules.default(object);
        self.record_change(served, object, None);
        metadata::stamp_new(object, self.registry.clock.now());
        served.rules.prepare_create(object, &self.registry.context(&self.registry.own_request_to(served, "", "")));
        served.rules.finish(object);
    }

    /// Makes the server the owner of what differs from `old`.
    pub(crate) fn record_change(&self, served: &Served, object: &mut Map, old: Option<&Map>) {
        let writer = self.registry.writer(&self.registry.own_request_to(served, "", ""), served.resource.scope);
        coracle_merge::record_update(served.type_.record(), old, object, &writer);
    }

    /// Stores `object` as it is, in the place of `stored` if there is one. A value that cannot be read stays.
    pub(crate) fn put(&mut self, served: &Served, mut object: Map, stored: Option<&Object>) {
        let encoded = served.encode(&mut object);
        if self.registry.require_readable(served.collection, Some(encoded.namespace()), Some(encoded.name())).is_err() {
            return;
        }
        self.writes.push(match stored {
            Some(stored) => Write::Replace(encoded, stored.revision()),
            None => Write::Create(encoded),
        });
    }

    pub(crate) fn delete(&mut self, stored: &Arc<Object>) {
        self.writes.push(Write::Delete(stored.clone()));
    }

    /// Writes in order, unless the store is shared. False if some other write came before one of them.
    pub(crate) async fn commit(self) -> Result<bool, Status> {
        let commits = self.writes.into_iter().map(|write| self.registry.commit(write));
        Ok(try_join_all(commits).await?.iter().all(Option::is_some))
    }
}
