//! Affinity and topology spread.

use std::collections::HashMap;

use coracle_api::core::v1::{PodAffinity, PodAffinityTerm, PodSpec, TopologySpreadConstraint};
use coracle_api::meta::v1::LabelSelector;
use coracle_api::{At, Items, Place};
use coracle_object::names;

use crate::seen::Seen;
use crate::shared::label_selector::validate_label_selector;
use crate::shared::node_selector::{
    validate_node_preference, validate_node_selector, warn_node_label, warn_node_selector, warn_node_selector_term,
};
use crate::{Problems, Warnings};

type Keys<'a> = Items<'a, At<'a, &'a str>>;
type Selector<'a> = At<'a, Option<LabelSelector<'a>>>;

/// Affinity and anti-affinity, which have the same fields.
fn pod_affinities(spec: PodSpec<'_>) -> impl Iterator<Item = PodAffinity<'_>> {
    let both = spec.affinity().map(|all| [*all.pod_affinity(), all.pod_anti_affinity().map(|anti| anti.cast())]);
    both.into_iter().flatten().flatten()
}

fn terms(affinity: PodAffinity<'_>) -> impl Iterator<Item = PodAffinityTerm<'_>> {
    let preferred = affinity.preferred_during_scheduling_ignored_during_execution().iter();
    let required = affinity.required_during_scheduling_ignored_during_execution().iter();
    required.chain(preferred.map(|preference| preference.pod_affinity_term()))
}

pub(super) fn validate_affinity(spec: PodSpec<'_>, problems: &mut Problems) {
    if let Some(nodes) = spec.affinity().and_then(|affinity| *affinity.node_affinity()) {
        if let Some(required) = *nodes.required_during_scheduling_ignored_during_execution() {
            validate_node_selector(required, problems);
        }
        for preferred in nodes.preferred_during_scheduling_ignored_during_execution().iter() {
            problems.always(preferred.weight()).within(1..=100);
            validate_node_preference(preferred.preference(), problems);
        }
    }
    for affinity in pod_affinities(spec) {
        for preferred in affinity.preferred_during_scheduling_ignored_during_execution().iter() {
            problems.always(preferred.weight()).within(1..=100);
        }
        terms(affinity).for_each(|term| validate_term(term, problems));
    }
}

fn validate_term(term: PodAffinityTerm<'_>, problems: &mut Problems) {
    let selector = term.label_selector();
    for selector in [*selector, *term.namespace_selector()].into_iter().flatten() {
        validate_label_selector(selector, problems);
    }
    for namespace in term.namespaces().iter() {
        // Upstream's path is in the singular, with no index.
        problems.always(namespace.at(term.place().child("namespace"))).check(names::dns_label);
    }
    problems.require(term.topology_key());
    problems.always(term.topology_key()).check(names::qualified_name);

    let (matched, mismatched) = (term.match_label_keys(), term.mismatch_label_keys());
    validate_label_keys(matched, selector, problems);
    validate_label_keys(mismatched, selector, problems);
    refuse_keys_selected_twice(matched, selector, term.place(), problems);
    let mismatched: Seen<_> = mismatched.texts().collect();
    for key in matched.iter().filter(|key| mismatched.contains(**key)) {
        problems.invalid(key, "is in matchLabelKeys, and in mismatchLabelKeys too");
    }
}

fn validate_label_keys(keys: Keys<'_>, selector: Selector<'_>, problems: &mut Problems) {
    if selector.is_none() {
        return problems.forbid(keys, "needs a labelSelector to add to");
    }
    for key in keys.iter() {
        problems.always(key).check(names::qualified_name);
    }
}

/// A new pod's selector gains an expression for each of these keys, so that only a second one is a clash.
fn refuse_keys_selected_twice<'a>(keys: Keys<'a>, selector: Selector<'a>, owner: Place<'a>, problems: &mut Problems) {
    let Some(selector) = selector.filter(|_| !keys.is_empty()) else { return };
    let indexes: HashMap<_, _> = keys.texts().zip(0..).collect();
    let mut selected: Seen<_> = selector.match_labels().keys().collect();
    for key in selector.match_expressions().iter().map(|expression| *expression.key()) {
        if let (false, Some(index)) = (selected.insert(key), indexes.get(key)) {
            // Upstream leaves `matchLabelKeys` out of this path.
            problems
                .invalid(owner.index(*index).holding(key), "is in matchLabelKeys, and labelSelector already has it");
        }
    }
}

pub(super) fn validate_spread(spec: PodSpec<'_>, problems: &mut Problems) {
    problems.optional(spec.topology_spread_constraints()).each(validate_constraint);
    // Of two alike, upstream reports the earlier, at a path that names both fields.
    let mut later = Seen::new();
    for constraint in spec.topology_spread_constraints().iter().rev() {
        if !later.insert((*constraint.topology_key(), *constraint.when_unsatisfiable())) {
            problems
                .duplicate(constraint.topology_key().at(constraint.place().child("{topologyKey, whenUnsatisfiable}")));
        }
    }
}

fn validate_constraint(constraint: TopologySpreadConstraint<'_>, problems: &mut Problems) {
    problems.always(constraint.max_skew()).positive();
    problems.require(constraint.topology_key());
    problems.always(constraint.when_unsatisfiable()).one_of(&["DoNotSchedule", "ScheduleAnyway"]);
    let is_required = |_| constraint.when_unsatisfiable() == "DoNotSchedule";
    problems
        .optional(constraint.min_domains())
        .positive()
        .must(is_required, "needs `whenUnsatisfiable: DoNotSchedule`");
    for policy in [constraint.node_affinity_policy(), constraint.node_taints_policy()] {
        problems.optional(policy).one_of(&["Honor", "Ignore"]);
    }
    let (keys, selector) = (constraint.match_label_keys(), constraint.label_selector());
    validate_label_keys(keys, selector, problems);
    refuse_keys_selected_twice(keys, selector, constraint.place(), problems);
    if let Some(selector) = *selector {
        validate_label_selector(selector, problems);
    }
}

pub(super) fn warn_placement(spec: PodSpec<'_>, warnings: &mut Warnings) {
    for (label, value) in spec.node_selector().iter() {
        warn_node_label(label, value, warnings);
    }
    if let Some(nodes) = spec.affinity().and_then(|affinity| *affinity.node_affinity()) {
        warn_node_selector(nodes.required_during_scheduling_ignored_during_execution().or_blank(), warnings);
        for preferred in nodes.preferred_during_scheduling_ignored_during_execution().iter() {
            warn_node_selector_term(preferred.preference(), warnings);
        }
    }
    let constraints = spec.topology_spread_constraints().iter();
    for key in constraints.clone().map(TopologySpreadConstraint::topology_key) {
        warn_node_label(&key, key, warnings);
    }
    let selectors = pod_affinities(spec).flat_map(terms).map(PodAffinityTerm::label_selector);
    for selector in selectors.chain(constraints.map(TopologySpreadConstraint::label_selector)) {
        if selector.is_none() {
            warnings.about(selector, "is not set, so it matches no pod");
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, warned_paths, with_spec};

    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

    #[test]
    fn a_node_term_suits_its_operators() {
        let pod = |term: &str| {
            with_spec(&format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{{{term}}}]}}}}}}"))
        };
        judges(
            &format!("spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[0]"),
            pod,
            &[
                ("matchExpressions: [{key: a, operator: Gt, values: ['1']}]", &[]),
                ("matchExpressions: [{key: a, operator: Lt}]", &["Required _.matchExpressions[0].values"]),
                (
                    "matchExpressions: [{key: a, operator: Exists, values: ['!']}]",
                    &["Forbidden _.matchExpressions[0].values", "Invalid _.matchExpressions[0].values[0]"],
                ),
                (
                    "matchFields: [{key: a, operator: Exists}]",
                    &["Invalid _.matchFields[0].key", "Invalid _.matchFields[0].operator"],
                ),
            ],
        );
    }

    #[test]
    fn a_pod_term_selects_each_key_once() {
        let pod = |term: &str| {
            let spec =
                with_spec(&format!("affinity: {{podAntiAffinity: {{{REQUIRED}: [{{topologyKey: z, {term}}}]}}}}"));
            format!("metadata: {{labels: {{a: b}}}}\n{spec}")
        };
        judges(
            &format!("spec.affinity.podAntiAffinity.{REQUIRED}[0]"),
            pod,
            &[
                ("labelSelector: {matchLabels: {b: c}}, matchLabelKeys: [a, b]", &[]),
                ("labelSelector: {matchLabels: {a: c}}, matchLabelKeys: [a]", &["Invalid _[0]"]),
                ("labelSelector: {}, matchLabelKeys: [b], mismatchLabelKeys: [b]", &["Invalid _.matchLabelKeys[0]"]),
                ("matchLabelKeys: [a], namespaces: [A]", &["Forbidden _.matchLabelKeys", "Invalid _.namespace"]),
            ],
        );
    }

    #[test]
    fn spread_is_constrained_once_for_each_key() {
        let pod = |fields: &str| {
            let last = "{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule}";
            with_spec(&format!("topologySpreadConstraints: [{{{fields}}}, {last}]"))
        };
        judges(
            "spec.topologySpreadConstraints[0]",
            pod,
            &[
                ("", &["Invalid _.maxSkew", "Required _.topologyKey", "NotSupported _.whenUnsatisfiable"]),
                (
                    "maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule",
                    &["Duplicate _.{topologyKey, whenUnsatisfiable}"],
                ),
                (
                    "maxSkew: 1, topologyKey: z, whenUnsatisfiable: ScheduleAnyway, minDomains: 1, nodeTaintsPolicy: a",
                    &["Invalid _.minDomains", "NotSupported _.nodeTaintsPolicy"],
                ),
            ],
        );
    }

    #[test]
    fn what_can_match_nothing_is_warned_of() {
        let cases: &[(&str, &[&str])] = &[
            (
                "nodeSelector: {beta.kubernetes.io/os: a, kubernetes.io/os: a}",
                &["spec.nodeSelector[beta.kubernetes.io/os]"],
            ),
            (
                "topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule}]",
                &["spec.topologySpreadConstraints[0].labelSelector"],
            ),
        ];
        for (fields, paths) in cases {
            assert_eq!(warned_paths(&with_spec(fields)), *paths, "for {fields}");
        }
    }
}
