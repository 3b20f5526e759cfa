//! OwnerReferencesPermissionEnforcement: owners decide when an object is deleted, and a blocking reference delays its
//! owner's deletion. So setting either takes the permission to do the same directly.

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::core::v1::shape::Pod;
use coracle_api::meta::v1::OwnerReference;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Status};
use coracle_policy::rbac::{Access, Resource, Target};
use foldhash::HashSet;

use super::{Attempt, Operation, Plugin};

pub(super) struct OwnerPermissions;

#[async_trait]
impl Plugin for OwnerPermissions {
    /// A pod's status cannot change its owners, whatever a kubelet sends.
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.operation != Operation::Delete && !attempt.updates_part::<Pod>("status")
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let [owners, old_owners] =
            [object, attempt.old].map(|side| AnyObject::of(side.unwrap_or(Map::empty())).metadata().owner_references());
        if owners == old_owners {
            return Ok(());
        }
        let request = attempt.request;
        let itself = Resource {
            group: request.served.group(),
            resource: request.served.plural(),
            subresource: request.subresource(),
            namespace: request.namespace,
            name: request.name,
        };
        if attempt.operation == Operation::Update && !may(attempt, "delete", itself) {
            return Err(attempt.forbid(object, "cannot set an ownerRef on a resource you can't delete"));
        }
        let blocks = |owner: &OwnerReference<'_>| owner.block_owner_deletion() == Some(true);
        let blocked: HashSet<&str> = old_owners.iter().filter(blocks).map(|owner| *owner.uid()).collect();
        let mut newly_blocked = owners.iter().filter(blocks).filter(|owner| !blocked.contains(*owner.uid()));
        newly_blocked.try_for_each(|owner| check_may_block(attempt, owner)).map_err(|why| attempt.forbid(object, why))
    }
}

fn check_may_block(attempt: &Attempt<'_>, owner: OwnerReference<'_>) -> Result<(), String> {
    let anything = Resource { group: "*", resource: "*", subresource: "finalizers", namespace: "", name: "*" };
    if may(attempt, "update", anything) {
        return Ok(());
    }
    let (api_version, kind, catalog) = (*owner.api_version(), *owner.kind(), attempt.registry.catalog());
    let unknown = || format!("cannot set blockOwnerDeletion: the kind {kind} is not served in {api_version}");
    let served = catalog.by_type(TypeMeta { api_version, kind }).ok_or_else(unknown)?;
    let (group, resource, name) = (served.group(), served.plural(), *owner.name());
    let namespace = if served.resource.namespaced { attempt.request.namespace } else { "" };
    if may(attempt, "update", Resource { group, resource, namespace, name, ..anything }) {
        return Ok(());
    }
    Err(format!("cannot set blockOwnerDeletion without permission to update {resource}/finalizers of {name:?}"))
}

fn may(attempt: &Attempt<'_>, verb: &str, resource: Resource<'_>) -> bool {
    attempt.registry.allows(attempt.request.user, &Access { verb, target: Target::Resource(resource) })
}
