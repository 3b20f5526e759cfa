//! Finds the roles that a user holds. What a rule allows is for `coracle_policy::rbac` to say.

use coracle_api::rbac::v1::{ClusterRoleBinding, RoleRef, shape};
use coracle_api::{Draft, Shape};
use coracle_object::{Qualified, Status};
use coracle_policy::User;
use coracle_policy::rbac::{self, Access, Target};

use crate::{Registry, Stored};

/// A Role or a ClusterRole. They share the field that matters, `rules`.
pub(crate) type AnyRole = Draft<shape::ClusterRole>;

impl Registry {
    pub fn allows(&self, user: &User, access: &Access<'_>) -> bool {
        let grants = |role: &AnyRole| role.view().rules().iter().any(|rule| rbac::allows(rule, access));
        user.is_in(User::MASTERS) || self.roles_of(user, access.namespace()).iter().any(grants)
    }

    /// Refuses, in the words that clients know, unless `user` may do it.
    pub fn authorize(&self, user: &User, access: &Access<'_>) -> Result<(), Status> {
        if self.allows(user, access) { Ok(()) } else { Err(refusal(user, access)) }
    }

    /// The roles that are bound to `user` everywhere, and in `namespace`.
    pub(crate) fn roles_of(&self, user: &User, namespace: &str) -> Vec<AnyRole> {
        let mut roles = self.bound(user, &self.objects::<shape::ClusterRoleBinding>().all());
        if !namespace.is_empty() {
            roles.extend(self.bound(user, &self.objects::<shape::RoleBinding>().in_namespace(namespace)));
        }
        roles
    }

    fn bound<S: Shape>(&self, user: &User, bindings: &[Stored<S>]) -> Vec<AnyRole> {
        let role_for_user = |stored: &Stored<S>| {
            let binding: ClusterRoleBinding<'_> = stored.view().cast();
            let applies = binding.subjects().iter().any(|subject| rbac::names_user(subject, stored.namespace(), user));
            applies.then(|| self.role(binding.role_ref(), stored.namespace()))?
        };
        bindings.iter().filter_map(role_for_user).collect()
    }

    /// The role that a binding in `namespace` refers to.
    pub(crate) fn role(&self, reference: RoleRef<'_>, namespace: &str) -> Option<AnyRole> {
        match *reference.kind() {
            "Role" => Some(self.objects::<shape::Role>().get(namespace, &reference.name())?.view().cast().to_draft()),
            "ClusterRole" => Some(self.objects().get("", &reference.name())?.view().to_draft()),
            _ => None,
        }
    }
}

fn refusal(user: &User, access: &Access<'_>) -> Status {
    let start = format!("User {:?} cannot {}", user.name.as_str(), access.verb);
    match access.target {
        Target::Path(path) => {
            Status::forbidden(Qualified { name: "", group: "" }, "", format!("{start} path {path:?}"))
        }
        Target::Resource(rbac::Resource { group, resource, subresource, namespace, name }) => {
            let path = if subresource.is_empty() { resource.to_owned() } else { format!("{resource}/{subresource}") };
            let scope = match namespace {
                "" => "at the cluster scope".to_owned(),
                _ => format!("in the namespace {namespace:?}"),
            };
            let why = format!("{start} resource {path:?} in API group {group:?} {scope}");
            Status::forbidden(Qualified { name: resource, group }, name, why)
        }
    }
}
