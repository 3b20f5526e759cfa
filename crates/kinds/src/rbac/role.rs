use coracle_api::meta::v1::LabelSelector;
use coracle_api::rbac::v1::{ClusterRole, PolicyRule, Role, shape};
use coracle_object::names;

use crate::shared::label_selector::validate_label_selector;
use crate::shared::metadata::validate_metadata;
use crate::{Problems, Resource, Strategy};

pub(super) struct Roles;

impl Strategy for Roles {
    type Shape = shape::Role;

    const RESOURCE: Resource = Resource { creates_on_update: true, ..Resource::namespaced("roles") };

    fn validate(&self, role: Role<'_>, problems: &mut Problems) {
        validate_metadata(role.metadata(), names::path_segment, problems);
        for rule in role.rules().iter() {
            validate_rule(rule, problems);
            if !rule.non_resource_urls().is_empty() {
                problems.invalid(rule.non_resource_urls(), "only a ClusterRole can grant non-resource URLs");
            }
        }
    }
}

pub(super) struct ClusterRoles;

impl Strategy for ClusterRoles {
    type Shape = shape::ClusterRole;

    const RESOURCE: Resource = Resource { creates_on_update: true, ..Resource::cluster_wide("clusterroles") };

    fn validate(&self, role: ClusterRole<'_>, problems: &mut Problems) {
        validate_metadata(role.metadata(), names::path_segment, problems);
        problems.optional(role.rules()).each(validate_rule);
        if let Some(aggregation) = *role.aggregation_rule() {
            problems.require(aggregation.cluster_role_selectors()).each(validate_role_selector);
        }
    }
}

fn validate_rule(rule: PolicyRule<'_>, problems: &mut Problems) {
    problems.require(rule.verbs());
    if rule.non_resource_urls().is_empty() {
        problems.require(rule.api_groups());
        problems.require(rule.resources());
    } else if [rule.api_groups(), rule.resources(), rule.resource_names()].iter().any(|list| !list.is_empty()) {
        problems.invalid(rule.non_resource_urls(), "one rule may not name both resources and non-resource URLs");
    }
}

fn validate_role_selector(selector: LabelSelector<'_>, problems: &mut Problems) {
    validate_label_selector(selector, problems);
    problems.always(selector.place().holding(selector)).check(LabelSelector::parse);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn a_rule_names_verbs_and_either_resources_or_urls() {
        let urls = "rules: [{verbs: [get], nonResourceURLs: [/healthz]}]";
        Trial::of(ClusterRoles).judges(&[
            ("{metadata: {name: 'system:A'}, rules: [{verbs: [get], apiGroups: [''], resources: [pods]}]}", &[]),
            ("rules: [{}]", &["Required rules[0].apiGroups", "Required rules[0].resources", "Required rules[0].verbs"]),
            (urls, &[]),
            ("rules: [{verbs: [a], nonResourceURLs: [/], resourceNames: [a]}]", &["Invalid rules[0].nonResourceURLs"]),
        ]);
        Trial::of(Roles).judges(&[(urls, &["Invalid rules[0].nonResourceURLs"])]);
    }

    #[test]
    fn aggregation_needs_valid_selectors() {
        Trial::of(ClusterRoles).judges(&[
            ("aggregationRule: {clusterRoleSelectors: [{}]}", &[]),
            ("aggregationRule: {}", &["Required aggregationRule.clusterRoleSelectors"]),
            (
                "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: '!'}}]}",
                &[
                    "Invalid aggregationRule.clusterRoleSelectors[0]",
                    "Invalid aggregationRule.clusterRoleSelectors[0].matchLabels",
                ],
            ),
        ]);
    }
}
