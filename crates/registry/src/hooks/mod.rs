//! The parts of a kind's behaviour that need I/O, and so cannot be in its strategy.

mod access_review;
mod admin_access;
mod binding;
mod component_status;
pub(crate) mod connection;
mod escalation;
mod eviction;
mod identity_review;
mod policy_parameters;
mod rules_review;
pub(crate) mod service;
mod token_request;

use async_trait::async_trait;
use coracle_api::Shape;
use coracle_api::authentication::v1::shape as authentication;
use coracle_api::authorization::v1::shape as authorization;
use coracle_api::core::v1::shape;
use coracle_api::policy::v1::shape::Eviction;
use coracle_kinds::{Kind, Problems};
use coracle_object::{Map, Status};
pub(crate) use identity_review::user_info;

use crate::catalog::Handler;
use crate::{Endpoint, Registry, Reply, Request, Verb};

pub(crate) fn hook(kind: &Kind) -> Option<Box<dyn Hook>> {
    match (kind.group(), kind.plural()) {
        ("", "services") => Some(Box::new(service::Allocator::default())),
        ("rbac.authorization.k8s.io", _) => Some(Box::new(escalation::Escalation)),
        ("resource.k8s.io", "resourceclaims" | "resourceclaimtemplates") => Some(Box::new(admin_access::AdminAccess)),
        (_, "validatingadmissionpolicies" | "validatingadmissionpolicybindings") => {
            Some(Box::new(policy_parameters::ReadableParameters))
        }
        _ => None,
    }
}

/// The endpoints of a kind that the pipeline does not serve by itself.
pub(crate) fn endpoints(kind: &Kind) -> Vec<Endpoint> {
    use access_review::ReviewAccess;
    use identity_review::{ReviewSelf, ReviewToken};
    use rules_review::ReviewRules;
    let mut endpoints = match (kind.group(), kind.plural()) {
        ("", "bindings") => vec![endpoint::<shape::Binding>("", binding::BindByBody)],
        ("", "componentstatuses") => {
            let handler = Handler::Computed(component_status::all);
            vec![Endpoint::of::<shape::ComponentStatus>("", &[Verb::Get, Verb::List], handler)]
        }
        ("", "pods") => vec![
            endpoint::<shape::Binding>("binding", binding::Bind),
            endpoint::<Eviction>("eviction", eviction::Evict),
        ],
        ("", "serviceaccounts") => vec![endpoint::<authentication::TokenRequest>("token", token_request::IssueToken)],
        (_, "selfsubjectreviews") => vec![endpoint::<authentication::SelfSubjectReview>("", ReviewSelf)],
        (_, "tokenreviews") => vec![endpoint::<authentication::TokenReview>("", ReviewToken)],
        (_, "localsubjectaccessreviews") => vec![endpoint::<authorization::LocalSubjectAccessReview>("", ReviewAccess)],
        (_, "selfsubjectaccessreviews") => vec![endpoint::<authorization::SelfSubjectAccessReview>("", ReviewAccess)],
        (_, "selfsubjectrulesreviews") => vec![endpoint::<authorization::SelfSubjectRulesReview>("", ReviewRules)],
        (_, "subjectaccessreviews") => vec![endpoint::<authorization::SubjectAccessReview>("", ReviewAccess)],
        _ => Vec::new(),
    };
    endpoints.extend(connection::endpoints(kind));
    endpoints
}

fn endpoint<S: Shape>(subresource: &'static str, operation: impl Operation + 'static) -> Endpoint {
    Endpoint::of::<S>(subresource, &[Verb::Create], Handler::Operation(Box::new(operation)))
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
    ) -> Result<Option<Box<dyn Reservation>>, Status> {
        Ok(None)
    }

    /// Adds to the problems that the strategy finds. Unlike the others, this runs for `status` too.
    async fn validate(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &Map,
        old: Option<&Map>,
        problems: &mut Problems,
    ) {
    }

    /// Runs once the object is gone, except in a dry run.
    async fn after_delete(&self, registry: &Registry, old: &Map) {}
}

/// Something that a hook has set aside for a write that may yet fail.
#[async_trait]
pub(crate) trait Reservation: Send {
    /// `is_written` is false after a failure, a dry run, or an update that ended in the object's deletion.
    async fn settle(self: Box<Self>, registry: &Registry, is_written: bool);
}

/// An endpoint that acts on what is sent to it, and does not store it.
#[async_trait]
pub(crate) trait Operation: Send + Sync {
    /// Other API versions that the body may be in. Each must have the same fields.
    fn older_versions(&self) -> &'static [&'static str] {
        &[]
    }

    /// `body` has passed admission.
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status>;
}
