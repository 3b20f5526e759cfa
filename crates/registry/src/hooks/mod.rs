//! The parts of a kind's behaviour that need I/O, and so cannot be in its strategy.

mod binding;
mod escalation;
mod eviction;

use async_trait::async_trait;
use coracle_api::Shape;
use coracle_api::core::v1::shape;
use coracle_api::policy::v1::shape::Eviction;
use coracle_kinds::Kind;
use coracle_object::{Map, Status};

use crate::{Endpoint, Registry, Reply, Request, Verb};

pub(crate) fn hook(kind: &Kind) -> Option<Box<dyn Hook>> {
    match (kind.group(), kind.resource.plural) {
        ("rbac.authorization.k8s.io", _) => Some(Box::new(escalation::Escalation)),
        _ => None,
    }
}

pub(crate) fn operations(kind: &Kind) -> Vec<Endpoint> {
    match (kind.group(), kind.resource.plural) {
        ("", "pods") => vec![
            endpoint::<shape::Binding>("binding", binding::Bind),
            endpoint::<Eviction>("eviction", eviction::Evict),
        ],
        _ => Vec::new(),
    }
}

fn endpoint<S: Shape>(subresource: &'static str, operation: impl Operation + 'static) -> Endpoint {
    let operation: Option<Box<dyn Operation>> = Some(Box::new(operation));
    Endpoint { subresource, type_meta: S::TYPE, record: S::RECORD, verbs: vec![Verb::Create], operation }
}

/// Work around the writes of one kind, to the resource itself.
#[async_trait]
#[expect(unused_variables, reason = "a default that does nothing still names what it is given")]
pub(crate) trait Hook: Send + Sync {
    /// Runs after mutating admission, and before the strategy prepares and validates.
    async fn before_write(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &mut Map,
        old: Option<&Map>,
    ) -> Result<Option<Box<dyn Reservation>>, Status>;

    /// Runs once the object is gone, except in a dry run.
    async fn after_delete(&self, registry: &Registry, old: &Map) {}
}

/// Something that a hook has set aside for a write that may yet fail.
#[async_trait]
pub(crate) trait Reservation: Send {
    /// `is_written` is false after a failure or a dry run.
    async fn settle(self: Box<Self>, registry: &Registry, is_written: bool);
}

/// A subresource that takes a request of its own kind, and acts on it.
#[async_trait]
pub(crate) trait Operation: Send + Sync {
    /// Other API versions that the body may be in. Each must have the same fields.
    fn older_versions(&self) -> &'static [&'static str] {
        &[]
    }

    /// `body` has passed admission.
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status>;
}
