//! What a change to its definition does to a kind's creates and watches.

use std::task::{Context, Poll, ready};

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_object::{Map, Status, Text};
use coracle_store::{CollectionId, Topic, Watch, Write};

use super::{Custom, Standing};
use crate::hooks::{Hook, Reservation};
use crate::{Objects, Registry, Request};

/// Keeps objects from outliving their definition.
pub(crate) struct Creation;

#[async_trait]
impl Hook for Creation {
    async fn before_write(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &mut Map,
        old: Option<&Map>,
    ) -> Result<Option<Box<dyn Reservation>>, Status> {
        let Some(custom) = request.served.custom.as_ref().filter(|_| old.is_none()) else { return Ok(None) };
        let metadata = AnyObject::of(object).metadata();
        let [namespace, name, uid] =
            [metadata.namespace(), metadata.name(), metadata.uid()].map(|text| Text::new(*text));
        let definition = (custom.type_.definition.name.clone(), custom.standing.uid.clone());
        let newcomer = Newcomer { collection: request.served.collection, namespace, name, uid, definition };
        if newcomer.is_late(registry) {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(Status::forbidden(request.served.qualified_resource(), &newcomer.name, why));
        }
        Ok(Some(Box::new(newcomer)))
    }
}

struct Newcomer {
    collection: CollectionId,
    namespace: Text,
    name: Text,
    uid: Text,
    /// Its name and uid.
    definition: (Text, Text),
}

impl Newcomer {
    fn is_late(&self, registry: &Registry) -> bool {
        let definition = registry.objects::<CustomResourceDefinition>().get("", &self.definition.0);
        definition.is_none_or(|definition| definition.uid() != self.definition.1 || definition.is_being_deleted())
    }
}

#[async_trait]
impl Reservation for Newcomer {
    /// If the definition's deletion began meanwhile, its objects may have been counted without this one.
    async fn settle(self: Box<Self>, registry: &Registry, is_written: bool) {
        if is_written
            && self.is_late(registry)
            && let Some(stored) = registry.store.get(self.collection, &self.namespace, &self.name)
            && stored.uid() == self.uid
        {
            // If it has been written again, someone who saw it will see to it.
            let _ = registry.store.write(Write::Delete(stored)).await;
        }
    }
}

/// Tells when a kind is no longer served as it was. Its watches then end, and their clients start again.
pub(crate) struct Redefinition {
    definitions: Objects<CustomResourceDefinition>,
    name: Text,
    standing: Standing,
    changes: Option<Watch>,
}

impl Redefinition {
    pub(crate) fn of(custom: &Custom, registry: &Registry) -> Self {
        let (definitions, name) = (registry.objects(), custom.type_.definition.name.clone());
        let changes =
            registry.store.watch(definitions.collection(), Topic::Name(name.clone()), registry.store.revision());
        let mut redefinition = Self { definitions, name, standing: custom.standing.clone(), changes: changes.ok() };
        redefinition.look();
        redefinition
    }

    fn look(&mut self) {
        let definition = self.definitions.get("", &self.name);
        if definition.is_none_or(|definition| !definition.summary::<Standing>().serves_as(&self.standing)) {
            self.changes = None;
        }
    }

    pub(crate) fn has_successor(&self) -> bool {
        self.definitions.get("", &self.name).is_some_and(|definition| definition.uid() == self.standing.uid)
    }

    pub(crate) fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let Some(changes) = &mut self.changes {
            match ready!(changes.poll_next(context, usize::MAX)) {
                Ok(_) => self.look(),
                Err(_) => self.changes = None,
            }
        }
        Poll::Ready(())
    }
}
