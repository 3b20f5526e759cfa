//! No one may grant what they do not hold, unless they are allowed to `escalate` or `bind`.

use async_trait::async_trait;
use coracle_api::AnyObjectDraft;
use coracle_api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use coracle_object::{Map, Qualified, Status};
use coracle_policy::User;
use coracle_policy::rbac;

use super::{Hook, Reservation};
use crate::authorize::{AnyRole, May};
use crate::{Registry, Request};

const GROUP: &str = "rbac.authorization.k8s.io";

pub(super) struct Escalation;

#[async_trait]
impl Hook for Escalation {
    async fn before_write(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &mut Map,
        old: Option<&Map>,
    ) -> Result<Option<Box<dyn Reservation>>, Status> {
        let only_collected =
            |old: &Map| request.served.type_.record().same(&without_ownership(object), &without_ownership(old));
        if request.user.is_in(User::MASTERS) || old.is_some_and(only_collected) {
            return Ok(None);
        }
        let granted = registry.consult(request.user, |may| granted(registry, request, object, old, may)).await;
        let Some(granted) = granted? else { return Ok(None) };
        let (held, _) = registry.roles_of(request.user, request.namespace);
        let held: Vec<_> = held.iter().flat_map(|role| role.view().rules().iter()).collect();
        let Some(gap) = granted.view().rules().iter().find_map(|rule| rbac::first_not_held(&held, rule)) else {
            return Ok(None);
        };
        let why = format!(
            "user {:?} is attempting to grant RBAC permissions not currently held: {gap}",
            request.user.name.as_str()
        );
        Err(Status::forbidden(request.served.qualified_resource(), &ClusterRole::of(object).metadata().name(), why))
    }
}

/// All that the write would grant, or `None` if the user may grant anything by it.
fn granted(
    registry: &Registry,
    request: &Request<'_>,
    object: &Map,
    old: Option<&Map>,
    may: May<'_>,
) -> Result<Option<AnyRole>, Status> {
    if request.served.plural().ends_with("bindings") {
        let reference = ClusterRoleBinding::of(object).role_ref();
        let (resource, name) = (if reference.kind() == "Role" { "roles" } else { "clusterroles" }, *reference.name());
        if may("bind", rbac::Resource { resource, name, ..request.resource() }) {
            return Ok(None);
        }
        let missing = || Status::not_found(Qualified { name: resource, group: GROUP }, name);
        return registry.role(reference, request.namespace).map(Some).ok_or_else(missing);
    }
    if may("escalate", request.resource()) {
        return Ok(None);
    }
    // An aggregated role can come to hold anything.
    let aggregates =
        |role: &Map| !ClusterRole::of(role).aggregation_rule().or_blank().cluster_role_selectors().is_empty();
    let mut role = ClusterRole::of(object).to_draft();
    if aggregates(object) || old.is_some_and(aggregates) {
        role.rules().push(rbac::everything());
    }
    Ok(Some(role))
}

/// The garbage collector must be able to release an object whose rules it does not hold.
fn without_ownership(object: &Map) -> Map {
    let mut object = object.clone();
    let metadata = AnyObjectDraft::over(&mut object).metadata();
    metadata.owner_references().clear();
    metadata.finalizers().clear();
    metadata.managed_fields().clear();
    object
}
