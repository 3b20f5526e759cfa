//! Puts back what a default role or binding has lost. What has been added to one stays.

use coracle_api::rbac::v1::{ClusterRole, ClusterRoleBinding, ClusterRoleDraft, PolicyRule, PolicyRuleDraft};
use coracle_api::{AnyObject, AnyObjectDraft, Draft, Items, Shape, View};
use coracle_object::Map;
use coracle_policy::rbac::first_not_held;
use itertools::iproduct;

use super::Repair;

/// A Role is read as a ClusterRole, which has all its fields.
pub(super) fn repair_role(old: &Map, wanted: &Map) -> Option<Repair> {
    let mut role = ClusterRoleDraft::from_map(with_metadata(old, wanted)?);
    let (has, wants) = (ClusterRole::of(old), ClusterRole::of(wanted));
    if has.rules() != wants.rules() {
        let held: Vec<_> = has.rules().iter().collect();
        let single = wants.rules().iter().flat_map(single_permissions);
        role.rules().extend(single.filter(|rule| first_not_held(&held, rule.view()).is_some()));
    }
    match *wants.aggregation_rule() {
        Some(rule) => {
            let present = has.aggregation_rule().or_blank().cluster_role_selectors();
            role.aggregation_rule()
                .edit()
                .cluster_role_selectors()
                .extend(missing(rule.cluster_role_selectors(), present));
        }
        None => role.aggregation_rule().clear(),
    }
    update_if_changed(role, old)
}

/// A RoleBinding is read as a ClusterRoleBinding, which has the same fields.
pub(super) fn repair_binding(old: &Map, wanted: &Map) -> Option<Repair> {
    let mut binding = ClusterRoleBinding::of(&with_metadata(old, wanted)?).to_draft();
    let (has, wants) = (ClusterRoleBinding::of(old), ClusterRoleBinding::of(wanted));
    if has.role_ref() != wants.role_ref() {
        return Some(Repair::Recreate);
    }
    binding.subjects().extend(missing(wants.subjects(), has.subjects()));
    update_if_changed(binding, old)
}

/// `old` with the labels and annotations that it lacks, or `None` if it asks to be left alone.
fn with_metadata(old: &Map, wanted: &Map) -> Option<Map> {
    let (has, wants, mut object) = (AnyObject::of(old).metadata(), AnyObject::of(wanted).metadata(), old.clone());
    if has.annotations().text("rbac.authorization.kubernetes.io/autoupdate") == Some("false") {
        return None;
    }
    let metadata = AnyObjectDraft::over(&mut object).metadata();
    metadata.labels().extend(wants.labels().iter().filter(|(key, _)| !has.labels().contains_key(key)));
    metadata.annotations().extend(wants.annotations().iter().filter(|(key, _)| !has.annotations().contains_key(key)));
    Some(object)
}

fn missing<'a, S: Shape>(
    wanted: Items<'a, View<'a, S>>,
    present: Items<'a, View<'a, S>>,
) -> impl Iterator<Item = View<'a, S>> {
    wanted.iter().filter(move |item| !present.iter().any(|own| own == *item))
}

fn update_if_changed<S: Shape>(object: Draft<S>, old: &Map) -> Option<Repair> {
    (object.view() != View::of(old)).then(|| Repair::Update(object.into_map()))
}

/// A rule for each verb on each thing, which is the form in which upstream puts permissions back.
fn single_permissions(rule: PolicyRule<'_>) -> Vec<PolicyRuleDraft> {
    let names: Vec<_> =
        rule.resource_names().texts().map(Some).chain(rule.resource_names().is_empty().then_some(None)).collect();
    let on_resources = iproduct!(rule.api_groups().texts(), rule.resources().texts(), rule.verbs().texts(), &names);
    let on_resources = on_resources.map(|(group, resource, verb, name)| {
        PolicyRuleDraft::build(|single| {
            single.verbs().set([verb]);
            single.api_groups().set([group]);
            single.resources().set([resource]);
            single.resource_names().extend(*name);
        })
    });
    let on_paths = iproduct!(rule.non_resource_urls().texts(), rule.verbs().texts()).map(|(path, verb)| {
        PolicyRuleDraft::build(|single| {
            single.verbs().set([verb]);
            single.non_resource_urls().set([path]);
        })
    });
    on_resources.chain(on_paths).collect()
}
