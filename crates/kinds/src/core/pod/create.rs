//! What the server adds to a new pod.

use coracle_api::core::v1::{PodAffinityDraft, PodAffinityTermDraft, PodDraft};
use coracle_api::meta::v1::LabelSelectorRequirementDraft;
use coracle_object::{Map, Text, Value};
use coracle_policy::resources::QosClass;
use jiff::Timestamp;

pub(super) fn begin_status(pod: &mut PodDraft, now: Timestamp) {
    let given = pod.view();
    // Upstream keeps a class that the client sent.
    let class = Some(*given.status().qos_class()).filter(|class| !class.is_empty());
    let class = Text::new(class.unwrap_or_else(|| QosClass::of(given.spec()).name()));
    let is_gated = !given.spec().scheduling_gates().is_empty();

    let status = pod.status();
    status.reset();
    status.phase().set("Pending");
    status.qos_class().set(class);
    if is_gated {
        let condition = status.conditions().append();
        condition.type_().set("PodScheduled");
        condition.status().set("False");
        condition.reason().set("SchedulingGated");
        condition.message().set("Scheduling is blocked due to non-empty scheduling gates");
        condition.last_transition_time().set(now);
    }
}

/// Writes `matchLabelKeys` and `mismatchLabelKeys` into their selectors, with the values that the pod has now.
pub(super) fn merge_label_keys(pod: &mut PodDraft) {
    let labels = pod.view().metadata().labels().as_map().clone();
    let spec = pod.spec();
    if let Some(affinity) = spec.affinity().existing() {
        affinity.pod_affinity().if_set(|terms| merge_into_terms(terms, &labels));
        affinity.pod_anti_affinity().if_set(|terms| merge_into_terms(terms.cast(), &labels));
    }
    for constraint in spec.topology_spread_constraints().iter_mut() {
        merge_into_term(constraint.cast(), &labels);
    }
}

fn merge_into_terms(terms: &mut PodAffinityDraft, labels: &Map) {
    for term in terms.required_during_scheduling_ignored_during_execution().iter_mut() {
        merge_into_term(term, labels);
    }
    for preference in terms.preferred_during_scheduling_ignored_during_execution().iter_mut() {
        merge_into_term(preference.pod_affinity_term(), labels);
    }
}

fn merge_into_term(term: &mut PodAffinityTermDraft, labels: &Map) {
    let keys = [("In", term.view().match_label_keys()), ("NotIn", term.view().mismatch_label_keys())];
    let keys = keys.into_iter().flat_map(|(operator, keys)| keys.texts().map(move |key| (operator, key)));
    let expression = |(operator, key): (&str, &str)| {
        let Value::Text(value) = labels.get(key)? else { return None };
        Some(LabelSelectorRequirementDraft::build(|expression| {
            expression.key().set(key);
            expression.operator().set(operator);
            expression.values().set([value]);
        }))
    };
    let expressions: Vec<_> = keys.filter_map(expression).collect();
    if !expressions.is_empty() {
        term.label_selector().if_set(|selector| selector.match_expressions().extend(expressions));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::pod::Pods;
    use crate::testing::Trial;
    use crate::{Problems, Strategy};

    #[test]
    fn a_new_pod_is_pending_in_its_first_generation() {
        let pod =
            "{spec: {containers: [{resources: {limits: {cpu: 1, memory: 1}}}]}, status: {phase: Running, reason: a}}";
        let created = Trial::of(Pods).create(pod);
        assert_eq!(created.at("status"), r#"{"phase":"Pending","qosClass":"Guaranteed"}"#);
        assert_eq!(created.at("metadata.generation"), "1");
    }

    #[test]
    fn a_gated_pod_says_why_it_is_not_scheduled() {
        let created = Trial::of(Pods).create("spec: {schedulingGates: [{name: a}]}");
        assert_eq!(created.at("status.conditions.0.reason"), r#""SchedulingGated""#);
        assert_eq!(created.at("status.conditions.0.lastTransitionTime"), r#""2023-11-14T22:13:20Z""#);
    }

    #[test]
    fn label_keys_become_expressions_with_the_pods_values() {
        let created = Trial::of(Pods).create(
            "
            metadata: {labels: {a: '1', b: '2'}}
            spec:
              containers: [{name: a, image: b}]
              topologySpreadConstraints:
                - {maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [a, c]}
              affinity:
                podAntiAffinity:
                  preferredDuringSchedulingIgnoredDuringExecution:
                    - {weight: 1, podAffinityTerm: {topologyKey: z, labelSelector: {}, mismatchLabelKeys: [b]}}",
        );
        let term = "spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution.0.podAffinityTerm";
        let expressions = |owner| created.at(&format!("{owner}.labelSelector.matchExpressions"));
        assert_eq!(expressions("spec.topologySpreadConstraints.0"), r#"[{"key":"a","operator":"In","values":["1"]}]"#);
        assert_eq!(expressions(term), r#"[{"key":"b","operator":"NotIn","values":["2"]}]"#);
        assert_eq!(created.problems, [""; 0]);
    }

    #[test]
    fn a_refusal_does_not_grow_as_keys_times_a_labels_size() {
        let (label, keys) = ("x".repeat(100_000), "a, ".repeat(2000));
        let term = format!("{{labelSelector: {{}}, matchLabelKeys: [{keys}]}}");
        let spec =
            format!("{{affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}");
        let mut pod = PodDraft::from_yaml(&format!("{{metadata: {{labels: {{a: {label}}}}}, spec: {spec}}}")).unwrap();
        merge_label_keys(&mut pod);
        let mut problems = Problems::default();
        Pods.validate(pod.view(), &mut problems);
        let shown = problems.as_slice().iter().filter_map(|problem| problem.value.as_ref()?.as_str());
        assert_eq!(problems.len(), Problems::LIMIT);
        assert!(shown.map(str::len).all(|length| length < label.len() / 10));
    }
}
