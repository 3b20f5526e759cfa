//! The group `rbac.authorization.k8s.io`. Each cluster-wide kind shares a file with its namespaced twin.
//!
//! Whether a writer may grant what it writes depends on other objects, so that is not asked here.

mod binding;
mod role;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(binding::ClusterRoleBindings),
        Kind::of(role::ClusterRoles),
        Kind::of(binding::RoleBindings),
        Kind::of(role::Roles),
    ]
}
