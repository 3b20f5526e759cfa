//! How a webhook, a policy or a binding says which requests it is for.

use std::collections::HashSet;

use coracle_api::admissionregistration::v1::{
    MatchResources, MatchResourcesDraft, RuleWithOperations, RuleWithOperationsDraft,
};
use coracle_api::{At, Items};
use coracle_object::names;

use crate::Problems;
use crate::shared::label_selector::validate_label_selector;

type Texts<'a> = Items<'a, At<'a, &'a str>>;

pub(super) fn default_matching(matching: &mut MatchResourcesDraft) {
    matching.match_policy().or("Equivalent");
    matching.namespace_selector().edit();
    matching.object_selector().edit();
    matching.resource_rules().iter_mut().for_each(|rule| default_rule(rule.cast()));
    matching.exclude_resource_rules().iter_mut().for_each(|rule| default_rule(rule.cast()));
}

pub(super) fn default_rule(rule: &mut RuleWithOperationsDraft) {
    rule.scope().or("*");
}

pub(super) fn validate_matching(matching: MatchResources<'_>, problems: &mut Problems) {
    problems.optional(matching.match_policy()).one_of(&["Equivalent", "Exact"]);
    validate_label_selector(matching.namespace_selector().or_blank(), problems);
    validate_label_selector(matching.object_selector().or_blank(), problems);
    for rule in matching.resource_rules().iter().chain(matching.exclude_resource_rules().iter()) {
        for name in rule.resource_names().iter() {
            problems.always(name).check(names::path_segment);
        }
        problems.unique(rule.resource_names().iter());
        validate_rule(rule.cast(), problems);
    }
}

pub(super) fn validate_rule(rule: RuleWithOperations<'_>, problems: &mut Problems) {
    for list in [rule.operations(), rule.api_groups(), rule.api_versions()] {
        problems.require(list);
        if list.len() > 1 && list.contains("*") {
            problems.invalid(list, "if '*' is present, nothing else may be");
        }
    }
    for operation in rule.operations().iter() {
        problems.always(operation).one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]);
    }
    for version in rule.api_versions().iter() {
        problems.require(version);
    }
    validate_resources(rule.resources(), problems);
    problems.optional(rule.scope()).one_of(&["*", "Cluster", "Namespaced"]);
}

/// Nothing may be listed that a wildcard covers. As upstream does, this notices only some orders of the two.
fn validate_resources(resources: Texts<'_>, problems: &mut Problems) {
    problems.require(resources);
    let (mut whole_resources, mut whole_subresources) = (HashSet::new(), HashSet::new());
    for listed in resources.iter() {
        problems.require(listed);
        let Some((resource, subresource)) = listed.get().split_once('/') else { continue };
        if whole_resources.contains(resource) || whole_subresources.contains(subresource) {
            problems.invalid(listed, "an earlier wildcard already covers this");
        }
        whole_resources.extend((subresource == "*").then_some(resource));
        whole_subresources.extend((resource == "*").then_some(subresource));
    }
    let last_plain = resources.texts().filter(|listed| !listed.is_empty() && !listed.contains('/')).last();
    if resources.len() > 1 && resources.contains("*/*") {
        problems.invalid(resources, "if '*/*' is present, nothing else may be");
    } else if resources.contains("*") && last_plain != Some("*") {
        problems.invalid(resources, "if '*' is present, only subresources may be listed with it");
    }
}
