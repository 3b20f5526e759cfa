//! OwnerReferencesPermissionEnforcement: owners decide when an object is deleted, and a blocking reference delays its
//! owner's deletion. So setting either takes the permission to do the same directly.

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::core::v1::shape::Pod;
use coracle_api::meta::v1::OwnerReference;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Status};
use coracle_policy::rbac::Resource;
use foldhash::HashSet;

use super::{Attempt, Operation, Plugin};
use crate::authorize::May;

pub(super) struct OwnerPermissions;

#[async_trait]
impl Plugin for OwnerPermissions {
    /// A pod's status cannot change its owners, whatever a kubelet sends.
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.operation != Operation::Delete && !attempt.updates_part::<Pod>("status")
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let checked = attempt.registry.consult(attempt.request.user, |may| check(attempt, object, may)).await;
        checked.map_err(|why| attempt.forbid(object, why))
    }
}

fn check(attempt: &Attempt<'_>, object: Option<&Map>, may: May<'_>) -> Result<(), String> {
    let [owners, old_owners] =
        [object, attempt.old].map(|side| AnyObject::of(side.unwrap_or(Map::empty())).metadata().owner_references());
    if owners == old_owners {
        return Ok(());
    } else if attempt.operation == Operation::Update && !may("delete", attempt.request.resource()) {
        return Err("cannot set an ownerRef on a resource you can't delete".into());
    }
    let blocks = |owner: &OwnerReference<'_>| owner.block_owner_deletion() == Some(true);
    let blocked: HashSet<&str> = old_owners.iter().filter(blocks).map(|owner| *owner.uid()).collect();
    let mut newly_blocked = owners.iter().filter(blocks).filter(|owner| !blocked.contains(*owner.uid()));
    newly_blocked.try_for_each(|owner| check_may_block(attempt, owner, may))
}

fn check_may_block(attempt: &Attempt<'_>, owner: OwnerReference<'_>, may: May<'_>) -> Result<(), String> {
    let finalizers = Resource { subresource: "finalizers", ..Resource::default() };
    if may("update", Resource { group: "*", version: "*", resource: "*", name: "*", ..finalizers }) {
        return Ok(());
    }
    let (api_version, kind, catalog) = (*owner.api_version(), *owner.kind(), attempt.registry.catalog());
    let unknown = || format!("cannot set blockOwnerDeletion: the kind {kind} is not served in {api_version}");
    let served = catalog.by_type(TypeMeta { api_version, kind }).ok_or_else(unknown)?;
    let (group, version, resource, name) = (served.group(), served.version(), served.plural(), *owner.name());
    let namespace = if served.resource.namespaced { attempt.request.namespace } else { "" };
    if may("update", Resource { group, version, resource, namespace, name, ..finalizers }) {
        return Ok(());
    }
    Err(format!("cannot set blockOwnerDeletion without permission to update {resource}/finalizers of {name:?}"))
}
