//! The one write that is a transaction: all objects go, and others take their place.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::oneshot;

use crate::state::State;
use crate::{Backend, Mutation, Object, WriteError};

pub(crate) struct Replacement {
    /// No two have the same name.
    pub(crate) objects: Vec<Object>,
    pub(crate) reply: oneshot::Sender<Result<(), WriteError>>,
}

impl Replacement {
    /// Only the sequencer calls this, so nothing changes between its steps.
    pub(crate) fn carry_out(self, state: &RwLock<State>, backend: &mut dyn Backend) {
        let (before, collections) = {
            let state = state.read();
            let named = |id| (state.collection(id).name.clone(), state.snapshot(id));
            (state.revision, state.ids().map(named).collect::<Vec<_>>())
        };
        let old = collections.iter().flat_map(|(name, all)| all.iter(None).map(move |object| (name, object)));
        let deletes = (before + 1..).zip(old).map(|(revision, (collection, old))| Mutation {
            collection,
            revision,
            supersedes: Some(old),
            object: None,
        });
        let mut mutations: Vec<_> = deletes.collect();
        let numbered = (before + 1 + mutations.len() as u64..).zip(self.objects);
        let new: Vec<_> = numbered.map(|(revision, object)| Arc::new(object.with_revision(revision))).collect();
        mutations.extend(new.iter().map(|object| Mutation {
            collection: &collections[object.collection().0 as usize].0,
            revision: object.revision(),
            supersedes: None,
            object: Some(object),
        }));

        let saved = backend.commit(&mutations).map_err(WriteError::Backend);
        if saved.is_ok() {
            state.write().begin_again(&new, before + mutations.len() as u64);
        }
        let _ = self.reply.send(saved);
    }
}
