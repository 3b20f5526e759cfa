//! Plugins that may change or refuse a write. Every plugin mutates before the object is validated, and judges after.

mod capacity;
mod certificates;
mod claim_resize;
mod default_classes;
mod default_toleration_seconds;
mod extension;
mod limit_ranger;
mod namespace_lifecycle;
mod node_restriction;
mod node_taint;
mod owner_references;
mod plugins;
mod pod_security;
mod priority;
mod readable_rules;
mod resource_quota;
mod runtime_class;
mod service_account;
mod simulation;
mod storage_protection;
mod unsettled;

use std::fmt::Display;

use async_trait::async_trait;
pub use capacity::Capacity;
use coracle_api::{AnyObject, Shape, View};
use coracle_object::schema::Record;
use coracle_object::{Map, Status};
pub use plugins::AdmissionPlugins;
pub(crate) use readable_rules::ReadableRules;
pub use service_account::ROOT_CERTIFICATES;
pub(crate) use simulation::SimulationWarnings;
pub(crate) use unsettled::Unsettled;
pub use unsettled::{Charge, Receipt};

use crate::{Registry, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
    /// An exec, an attach, a port forward or a proxy. Its options stand for an object.
    Connect,
}

impl Operation {
    fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// A write that is asking to be let in.
pub(crate) struct Attempt<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) request: &'a Request<'a>,
    pub(crate) operation: Operation,
    /// What is replaced or deleted.
    pub(crate) old: Option<&'a Map>,
    pub(crate) delete_options: Option<&'a Map>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(
        registry: &'a Registry,
        request: &'a Request<'a>,
        operation: Operation,
        old: Option<&'a Map>,
    ) -> Self {
        Self { registry, request, operation, old, delete_options: None }
    }

    /// The record of the object that plugins are given.
    fn record(&self) -> &Record {
        let Request { served, endpoint, .. } = self.request;
        if endpoint.type_ == served.type_ { served.hub().record() } else { endpoint.type_.record() }
    }

    /// Whether this creates an `S`.
    fn creates<S: Shape>(&self) -> bool {
        self.operation == Operation::Create && self.writes::<S>()
    }

    /// Whether this creates or updates an `S`, and not through a subresource.
    fn writes<S: Shape>(&self) -> bool {
        self.request.served.is::<S>() && self.operation != Operation::Delete && self.request.subresource().is_empty()
    }

    fn updates_part<S: Shape>(&self, subresource: &str) -> bool {
        self.request.served.is::<S>()
            && self.operation == Operation::Update
            && self.request.subresource() == subresource
    }

    fn refuse<S: Shape>(&self, object: View<'_, S>, why: impl Display) -> Status {
        self.forbid(Some(object.as_map()), why)
    }

    /// A refusal that names the object, or the start of its name if that is yet to be generated.
    pub(crate) fn forbid(&self, object: Option<&Map>, why: impl Display) -> Status {
        let metadata = AnyObject::of(object.unwrap_or(Map::empty())).metadata();
        let names = [self.request.name, *metadata.name(), *metadata.generate_name()];
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or("Unknown");
        Status::forbidden(self.request.served.qualified_resource(), name, why)
    }
}

/// `object` is of the endpoint's kind, and is `None` for a delete.
#[async_trait]
#[expect(unused_variables, reason = "a default that does nothing still names what it is given")]
pub(crate) trait Plugin: Send + Sync {
    /// Whether the other two are worth calling.
    fn handles(&self, attempt: &Attempt<'_>) -> bool;

    fn sees_connections(&self) -> bool {
        false
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        Ok(())
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        Ok(())
    }
}

impl Attempt<'_> {
    fn plugins(&self) -> impl Iterator<Item = &Box<dyn Plugin>> {
        let is_write = self.operation != Operation::Connect;
        self.registry
            .admission
            .iter()
            .filter(move |plugin| (is_write || plugin.sees_connections()) && plugin.handles(self))
    }

    /// Runs again the plugins that come before `last`.
    async fn mutate_before(&self, last: &dyn Plugin, object: &mut Map) -> Result<(), Status> {
        let plugins: Vec<_> = self.plugins().take_while(|plugin| !std::ptr::addr_eq(plugin.as_ref(), last)).collect();
        for plugin in plugins {
            plugin.mutate(self, Some(object)).await?;
        }
        Ok(())
    }

    pub(crate) async fn mutate(&self, mut object: Option<&mut Map>) -> Result<(), Status> {
        for plugin in self.plugins() {
            plugin.mutate(self, object.as_deref_mut()).await?;
        }
        Ok(())
    }

    pub(crate) async fn validate(&self, object: Option<&Map>) -> Result<(), Status> {
        for plugin in self.plugins() {
            plugin.validate(self, object).await?;
        }
        Ok(())
    }
}
