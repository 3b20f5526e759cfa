//! Finds the roles that a user holds. What a rule allows is for `coracle_policy::rbac` to say.

use std::fmt;

use coracle_api::rbac::v1::{ClusterRoleBinding, RoleRef, shape};
use coracle_api::{Draft, View};
use coracle_object::text;
use coracle_policy::User;
use coracle_policy::rbac::{self, Access};
use itertools::Itertools;

use super::{Decision, Verdict};
use crate::Registry;

/// A Role or a ClusterRole. They share the field that matters, `rules`.
pub(crate) type AnyRole = Draft<shape::ClusterRole>;

/// A role that a binding gives to one of its subjects. It displays as the reason in an access review.
#[derive(Clone)]
pub(super) struct Grant {
    /// Or a RoleBinding, which has the same fields.
    binding: Draft<shape::ClusterRoleBinding>,
    subject: usize,
    role: AnyRole,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { binding, subject, .. } = self;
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
    pub(super) fn decide_by_roles(&self, user: &User, access: &Access<'_>) -> Decision {
        let mut missing = Vec::new();
        for grant in self.grants(user, access.namespace()) {
            match grant {
                Ok(grant) if grant.role.view().rules().iter().any(|rule| rbac::allows(rule, access)) => {
                    return Decision { grant: Some(grant), ..Verdict::Allow.into() };
                }
                Ok(_) => {}
                Err(absence) => missing.push(absence),
            }
        }
        summarize(missing).map_or_else(Decision::default, |missing| Decision::no_opinion(text!("RBAC: {missing}")))
    }

    /// The roles that are bound to `user` everywhere and in `namespace`, and a remark on those that do not exist.
    pub(crate) fn roles_of(&self, user: &User, namespace: &str) -> (Vec<AnyRole>, Option<String>) {
        let (roles, missing) = self.grants(user, namespace).map_ok(|grant| grant.role).partition_result();
        (roles, summarize(missing))
    }

    /// An error says that a binding's role does not exist.
    fn grants(&self, user: &User, namespace: &str) -> impl Iterator<Item = Result<Grant, String>> {
        let everywhere = self.objects::<shape::ClusterRoleBinding>().all().into_iter();
        let here = Some(namespace).filter(|namespace| !namespace.is_empty()).into_iter();
        let here = here.flat_map(|namespace| self.objects::<shape::RoleBinding>().in_namespace(namespace));
        let everywhere = everywhere.filter_map(|binding| self.grant(binding.view(), user));
        everywhere.chain(here.filter_map(|binding| self.grant(binding.view().cast(), user)))
    }

    fn grant(&self, binding: ClusterRoleBinding<'_>, user: &User) -> Option<Result<Grant, String>> {
        let (namespace, reference) = (*binding.metadata().namespace(), binding.role_ref());
        let subject = binding.subjects().iter().position(|subject| rbac::names_user(subject, namespace, user))?;
        let grant = self.role(reference, namespace).map(|role| Grant { role, binding: binding.to_draft(), subject });
        Some(grant.ok_or_else(|| {
            format!("{}.rbac.authorization.k8s.io {:?} not found", reference.kind().to_lowercase(), *reference.name())
        }))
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

fn summarize(remarks: Vec<String>) -> Option<String> {
    match remarks.into_iter().unique().at_most_one() {
        Ok(only) => only,
        Err(several) => Some(format!("[{}]", several.format(", "))),
    }
}
