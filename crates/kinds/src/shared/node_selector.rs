//! Selectors of nodes, as in a pod's or a volume's node affinity.

use coracle_api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use coracle_api::{At, Located};
use coracle_object::names;

use crate::{Problems, Warnings};

/// Labels that nodes once had, and what became of each.
pub(crate) const RENAMED_NODE_LABELS: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
];

pub(crate) fn validate_node_selector(selector: NodeSelector<'_>, problems: &mut Problems) {
    problems.require(selector.node_selector_terms()).each(|term, problems| {
        validate_node_preference(term, problems);
        for value in label_values(term) {
            problems.always(value).check(names::label_value);
        }
    });
}

/// A term whose values need not be label values.
pub(crate) fn validate_node_preference(term: NodeSelectorTerm<'_>, problems: &mut Problems) {
    problems.optional(term.match_expressions()).each(validate_label_requirement);
    problems.optional(term.match_fields()).each(validate_field_requirement);
}

fn validate_label_requirement(requirement: NodeSelectorRequirement<'_>, problems: &mut Problems) {
    let values = requirement.values();
    match *requirement.operator() {
        "In" | "NotIn" => drop(problems.require(values)),
        "Exists" | "DoesNotExist" => problems.forbid(values, "this operator takes no values"),
        "Gt" | "Lt" => require_one_value(requirement, problems),
        _ => problems.invalid(requirement.operator(), "not a valid selector operator"),
    }
    problems.always(requirement.key()).check(names::qualified_name);
}

fn validate_field_requirement(requirement: NodeSelectorRequirement<'_>, problems: &mut Problems) {
    match *requirement.operator() {
        "In" | "NotIn" => require_one_value(requirement, problems),
        _ => problems.invalid(requirement.operator(), "not a valid selector operator"),
    }
    if requirement.key() != "metadata.name" {
        return problems.invalid(requirement.key(), "a node can be selected by no field but metadata.name");
    }
    for name in requirement.values().iter() {
        problems.always(name).check(names::dns_subdomain);
    }
}

fn require_one_value(requirement: NodeSelectorRequirement<'_>, problems: &mut Problems) {
    if requirement.values().len() != 1 {
        problems.required(requirement.values(), "this operator takes exactly one value");
    }
}

fn label_values(term: NodeSelectorTerm<'_>) -> impl Iterator<Item = At<'_, &str>> {
    term.match_expressions().iter().flat_map(|requirement| requirement.values().iter())
}

pub(crate) fn warn_node_selector(selector: NodeSelector<'_>, warnings: &mut Warnings) {
    selector.node_selector_terms().iter().for_each(|term| warn_node_selector_term(term, warnings));
}

pub(crate) fn warn_node_selector_term(term: NodeSelectorTerm<'_>, warnings: &mut Warnings) {
    for key in term.match_expressions().iter().map(NodeSelectorRequirement::key) {
        warn_node_label(&key, key, warnings);
    }
    for value in label_values(term) {
        if let Err(flaw) = names::label_value(&value) {
            warnings.about(value, format_args!("no node can have the value {value:?}: {flaw}"));
        }
    }
}

/// Warns if nodes no longer carry `label`.
pub(crate) fn warn_node_label<'a>(label: &str, at: impl Located<'a>, warnings: &mut Warnings) {
    let successor = match label {
        "node-role.kubernetes.io/master" => Some("node-role.kubernetes.io/control-plane"),
        "scheduler.alpha.kubernetes.io/preferAvoidPods" => Some("taints"),
        "app.kubernetes.io/created-by" => return warnings.about(at, format_args!("{label} is deprecated")),
        _ => RENAMED_NODE_LABELS.iter().find(|(old, _)| *old == label).map(|(_, new)| *new),
    };
    if let Some(successor) = successor {
        warnings.about(at, format_args!("{label} is deprecated in favor of {successor}"));
    }
}
