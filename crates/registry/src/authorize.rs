//! Finds the roles that a user holds. What a rule allows is for `coracle_policy::rbac` to say.

use std::fmt;

use coracle_api::rbac::v1::{ClusterRoleBinding, RoleRef, shape};
use coracle_api::{Draft, View};
use coracle_object::{Qualified, Status};
use coracle_policy::User;
use coracle_policy::rbac::{self, Access, Target};

use crate::Registry;

/// A Role or a ClusterRole. They share the field that matters, `rules`.
pub(crate) type AnyRole = Draft<shape::ClusterRole>;

/// Why someone may do something. It displays as the reason in an access review.
pub(crate) enum Permission {
    Privileged,
    Granted(Grant),
}

/// A role that a binding gives to one of its subjects.
pub(crate) struct Grant {
    /// Or a RoleBinding, which has the same fields.
    binding: Draft<shape::ClusterRoleBinding>,
    subject: usize,
    role: AnyRole,
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Granted(Grant { binding, subject, .. }) = self else { return Ok(()) };
        let (metadata, role) = (binding.view().metadata(), binding.view().role_ref());
        let subject = binding.view().subjects().get(*subject).unwrap_or(View::blank());
        let (kind, name) = match *metadata.namespace() {
            "" => ("ClusterRoleBinding", metadata.name().to_string()),
            namespace => ("RoleBinding", format!("{}/{namespace}", metadata.name())),
        };
        let holder = match (*subject.kind(), *subject.namespace(), *metadata.namespace()) {
            ("ServiceAccount", "", namespace) | ("ServiceAccount", namespace, _) => {
                format!("{}/{namespace}", subject.name())
            }
            _ => subject.name().to_string(),
        };
        write!(
            f,
            "RBAC: allowed by {kind} {name:?} of {} {:?} to {} {holder:?}",
            role.kind(),
            *role.name(),
            subject.kind()
        )
    }
}

impl Registry {
    pub fn allows(&self, user: &User, access: &Access<'_>) -> bool {
        self.permission(user, access).is_some()
    }

    /// Refuses, in the words that clients know, unless `user` may do it.
    pub fn authorize(&self, user: &User, access: &Access<'_>) -> Result<(), Status> {
        if self.allows(user, access) { Ok(()) } else { Err(refusal(user, access)) }
    }

    pub(crate) fn permission(&self, user: &User, access: &Access<'_>) -> Option<Permission> {
        if user.is_in(User::MASTERS) {
            return Some(Permission::Privileged);
        }
        let allows = |grant: &Grant| grant.role.view().rules().iter().any(|rule| rbac::allows(rule, access));
        self.grants(user, access.namespace()).find(allows).map(Permission::Granted)
    }

    /// The roles that are bound to `user` everywhere, and in `namespace`.
    pub(crate) fn roles_of(&self, user: &User, namespace: &str) -> Vec<AnyRole> {
        self.grants(user, namespace).map(|grant| grant.role).collect()
    }

    fn grants(&self, user: &User, namespace: &str) -> impl Iterator<Item = Grant> {
        let everywhere = self.objects::<shape::ClusterRoleBinding>().all().into_iter();
        let here = Some(namespace).filter(|namespace| !namespace.is_empty()).into_iter();
        let here = here.flat_map(|namespace| self.objects::<shape::RoleBinding>().in_namespace(namespace));
        let everywhere = everywhere.filter_map(|binding| self.grant(binding.view(), user));
        everywhere.chain(here.filter_map(|binding| self.grant(binding.view().cast(), user)))
    }

    fn grant(&self, binding: ClusterRoleBinding<'_>, user: &User) -> Option<Grant> {
        let namespace = *binding.metadata().namespace();
        let subject = binding.subjects().iter().position(|subject| rbac::names_user(subject, namespace, user))?;
        Some(Grant { role: self.role(binding.role_ref(), namespace)?, binding: binding.to_draft(), subject })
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
