//! The two kinds of binding have the same fields, so the rules read both as a RoleBinding.

use coracle_api::rbac::v1::{
    ClusterRoleBinding, ClusterRoleBindingDraft, RoleBinding, RoleBindingDraft, Subject, shape,
};
use coracle_api::{Shape, View};
use coracle_object::names;

use crate::shared::metadata::validate_metadata;
use crate::table::Column;
use crate::{Problems, Resource, Strategy};

const GROUP: &str = "rbac.authorization.k8s.io";

pub(super) struct RoleBindings;

impl Strategy for RoleBindings {
    type Shape = shape::RoleBinding;

    const RESOURCE: Resource = Resource { creates_on_update: true, ..Resource::namespaced("rolebindings") };

    fn default(&self, binding: &mut RoleBindingDraft) {
        default_groups(binding);
    }

    fn validate(&self, binding: RoleBinding<'_>, problems: &mut Problems) {
        validate_binding(binding, &["Role", "ClusterRole"], problems);
    }

    fn validate_update(&self, binding: RoleBinding<'_>, old: RoleBinding<'_>, problems: &mut Problems) {
        self.validate(binding, problems);
        validate_same_role(binding, old, problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns()
    }
}

pub(super) struct ClusterRoleBindings;

impl Strategy for ClusterRoleBindings {
    type Shape = shape::ClusterRoleBinding;

    const RESOURCE: Resource = Resource { creates_on_update: true, ..Resource::cluster_wide("clusterrolebindings") };

    fn default(&self, binding: &mut ClusterRoleBindingDraft) {
        default_groups(binding.cast());
    }

    fn validate(&self, binding: ClusterRoleBinding<'_>, problems: &mut Problems) {
        validate_binding(binding.cast(), &["ClusterRole"], problems);
        for account in binding.subjects().iter().filter(|subject| subject.kind() == "ServiceAccount") {
            problems.require(account.namespace());
        }
    }

    fn validate_update(&self, binding: ClusterRoleBinding<'_>, old: ClusterRoleBinding<'_>, problems: &mut Problems) {
        self.validate(binding, problems);
        validate_same_role(binding.cast(), old.cast(), problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns()
    }
}

fn default_groups(binding: &mut RoleBindingDraft) {
    binding.role_ref().api_group().or(GROUP);
    for subject in binding.subjects().iter_mut().filter(|subject| matches!(*subject.view().kind(), "User" | "Group")) {
        subject.api_group().or(GROUP);
    }
}

fn validate_binding(binding: RoleBinding<'_>, role_kinds: &[&str], problems: &mut Problems) {
    validate_metadata(binding.metadata(), names::path_segment, problems);
    let role = binding.role_ref();
    problems.always(role.api_group()).one_of(&[GROUP]);
    problems.always(role.kind()).one_of(role_kinds);
    problems.require(role.name()).check(names::path_segment);
    problems.optional(binding.subjects()).each(validate_subject);
}

fn validate_subject(subject: Subject<'_>, problems: &mut Problems) {
    problems.require(subject.name());
    match *subject.kind() {
        "ServiceAccount" => {
            problems.optional(subject.name()).check(names::dns_subdomain);
            problems.always(subject.api_group()).one_of(&[""]);
        }
        "User" | "Group" => {
            problems.always(subject.api_group()).one_of(&[GROUP]);
        }
        _ => problems.unsupported(subject.kind(), &["ServiceAccount", "User", "Group"]),
    }
}

fn validate_same_role(binding: RoleBinding<'_>, old: RoleBinding<'_>, problems: &mut Problems) {
    if binding.role_ref() != old.role_ref() {
        problems.invalid(binding.role_ref(), "cannot change roleRef");
    }
}

fn columns<S: Shape>() -> Vec<Column<S>> {
    let role = |binding: View<'_, S>| {
        let role = binding.cast::<shape::RoleBinding>().role_ref();
        format!("{}/{}", role.kind(), role.name())
    };
    let accounts = |binding: View<'_, S>| subjects(binding.cast(), "ServiceAccount");
    vec![
        Column::name(),
        Column::text("Role", "The role that it grants.", role),
        Column::age(),
        Column::text("Users", "The users who get it.", |binding| subjects(binding.cast(), "User")).wide(),
        Column::text("Groups", "The groups that get it.", |binding| subjects(binding.cast(), "Group")).wide(),
        Column::text("ServiceAccounts", "The service accounts that get it.", accounts).wide(),
    ]
}

fn subjects(binding: RoleBinding<'_>, kind: &str) -> String {
    let printed = binding.subjects().iter().filter(|subject| subject.kind() == kind).map(|subject| match kind {
        "ServiceAccount" => format!("{}/{}", subject.namespace(), subject.name()),
        _ => subject.name().to_string(),
    });
    printed.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn binding(role_kind: &str, subjects: &str) -> String {
        format!("{{roleRef: {{kind: {role_kind}, name: r}}, subjects: [{subjects}]}}")
    }

    #[test]
    fn groups_are_filled_in_and_subjects_are_shown_by_kind() {
        let subjects = "{kind: User, name: u}, {kind: User, name: v}, {kind: ServiceAccount, name: s, namespace: ns}";
        let (trial, text) = (Trial::of(ClusterRoleBindings), binding("ClusterRole", subjects));
        let groups = ["roleRef.apiGroup", "subjects.0.apiGroup", "subjects.2.apiGroup"];
        assert_eq!(groups.map(|path| trial.create(&text).at(path).contains(GROUP)), [true, true, false]);
        assert_eq!(trial.row(&text), "a | ClusterRole/r | <unknown> | u, v |  | ns/s");
    }

    #[test]
    fn only_a_namespaced_binding_may_lean_on_its_namespace() {
        let local = binding("Role", "{kind: ServiceAccount, name: s}");
        Trial::of(RoleBindings).judges(&[(&local, &[])]);
        Trial::of(ClusterRoleBindings)
            .judges(&[(&local, &["NotSupported roleRef.kind", "Required subjects[0].namespace"])]);
    }

    #[test]
    fn roles_and_subjects_are_well_named() {
        Trial::of(RoleBindings).judges(&[
            (
                "roleRef: {apiGroup: x, kind: Role, name: a/b}",
                &["Invalid roleRef.name", "NotSupported roleRef.apiGroup"],
            ),
            (&binding("Role", "{kind: Robot}"), &["NotSupported subjects[0].kind", "Required subjects[0].name"]),
            (&binding("Role", "{kind: Group, name: A, apiGroup: x}"), &["NotSupported subjects[0].apiGroup"]),
            (
                &binding("Role", "{kind: ServiceAccount, name: A, apiGroup: x}"),
                &["Invalid subjects[0].name", "NotSupported subjects[0].apiGroup"],
            ),
        ]);
    }

    #[test]
    fn its_role_is_fixed() {
        Trial::of(RoleBindings).judges_updates(
            &binding("Role", ""),
            &[(&binding("Role", "{kind: User, name: u}"), &[]), (&binding("ClusterRole", ""), &["Invalid roleRef"])],
        );
    }
}
