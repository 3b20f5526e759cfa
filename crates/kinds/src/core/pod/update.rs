//! The little that an update may change in a pod.

use coracle_api::Items;
use coracle_api::core::v1::{
    Container, NodeAffinity, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Toleration,
};

use crate::Problems;
use crate::seen::Seen;
use crate::shared::pod::{APPARMOR_PREFIX, MIRROR};
use crate::table::joined;

pub(super) fn refuse_annotation_changes<'a>(pod: Pod<'a>, old: Pod<'a>, problems: &mut Problems) {
    let (annotations, old) = (pod.metadata().annotations(), old.metadata().annotations());
    let is_fixed = |key: &&str| *key == MIRROR || key.starts_with(APPARMOR_PREFIX);
    let keys = old.keys().chain(annotations.keys().filter(|key| !old.contains_key(key))).filter(is_fixed);
    for key in keys.filter(|key| annotations.text(key) != old.text(key)) {
        problems.forbidden(annotations.place().key(key), "may not be added, changed or removed");
    }
}

pub(super) fn validate_spec_changes<'a>(spec: PodSpec<'a>, old: PodSpec<'a>, problems: &mut Problems) {
    for (containers, old) in [(spec.containers(), old.containers()), (spec.init_containers(), old.init_containers())] {
        if containers.len() != old.len() {
            return problems.forbidden(containers, "a pod keeps the containers that it was created with");
        }
    }
    let deadline = spec.active_deadline_seconds();
    match (*deadline, *old.active_deadline_seconds()) {
        // This has been reported, and upstream looks no further.
        (Some(seconds), _) if !(0..=i32::MAX.into()).contains(&seconds) => return,
        (Some(seconds), Some(before)) if seconds > before => {
            return problems.invalid(deadline, "can be shortened, but not lengthened");
        }
        (None, Some(_)) => problems.invalid(deadline, "may not be removed once it is set"),
        _ => {}
    }
    refuse_lost_tolerations(spec, old, problems);
    refuse_new_gates(spec, old, problems);

    // Until its gates are lifted, a pod's choice of nodes may still be narrowed.
    let is_gated = !old.scheduling_gates().is_empty();
    if is_gated {
        refuse_widening(spec, old, problems);
    }
    let may_differ = |field: &str| match field {
        "activeDeadlineSeconds" | "schedulingGates" | "tolerations" => true,
        "containers" => differ_only_in_images(spec.containers(), old.containers()),
        "initContainers" => differ_only_in_images(spec.init_containers(), old.init_containers()),
        "nodeSelector" => is_gated,
        "affinity" => {
            is_gated && spec.affinity().or_blank().differences(old.affinity().or_blank()).eq(["nodeAffinity"])
        }
        _ => false,
    };
    let changed = joined(spec.differences(old).filter(|field| !may_differ(field)));
    if !changed.is_empty() {
        // Clients match on the start of this.
        let detail = "pod updates may not change fields other than `spec.containers[*].image`, \
                      `spec.initContainers[*].image`, `spec.activeDeadlineSeconds` and `spec.tolerations`";
        problems.forbidden(spec.place(), format_args!("{detail}, but this one changes {changed}"));
    }
}

fn differ_only_in_images<'a>(containers: Items<'a, Container<'a>>, old: Items<'a, Container<'a>>) -> bool {
    containers.iter().zip(old.iter()).all(|(container, old)| container.differences(old).all(|field| field == "image"))
}

fn refuse_lost_tolerations<'a>(spec: PodSpec<'a>, old: PodSpec<'a>, problems: &mut Problems) {
    let identity = |one: Toleration<'a>| (*one.key(), *one.operator(), *one.value(), *one.effect());
    let kept: Seen<_> = spec.tolerations().iter().map(identity).collect();
    if old.tolerations().iter().any(|toleration| !kept.contains(identity(toleration))) {
        problems.forbidden(spec.tolerations(), "a toleration can be added, but only its tolerationSeconds can change");
    }
}

fn refuse_new_gates<'a>(spec: PodSpec<'a>, old: PodSpec<'a>, problems: &mut Problems) {
    // Of new gates with one name, upstream reports the last.
    let mut known: Seen<_> = old.scheduling_gates().iter().map(|gate| *gate.name()).collect();
    for name in spec.scheduling_gates().iter().rev().map(|gate| gate.name()).filter(|name| known.insert(**name)) {
        problems.forbidden(name, format_args!("only deletion is allowed, but {name:?} is a new scheduling gate"));
    }
}

fn refuse_widening<'a>(spec: PodSpec<'a>, old: PodSpec<'a>, problems: &mut Problems) {
    if old.node_selector().iter().any(|(label, value)| spec.node_selector().text(label) != Some(*value)) {
        problems.invalid(spec.node_selector(), "only additions are allowed");
    }
    let required_terms = |spec: PodSpec<'a>| {
        let affinity: NodeAffinity<'a> = spec.affinity().or_blank().node_affinity().or_blank();
        affinity.required_during_scheduling_ignored_during_execution().or_blank().node_selector_terms()
    };
    let (terms, old_terms) = (required_terms(spec), required_terms(old));
    if !old_terms.is_empty() && terms.len() != old_terms.len() {
        return problems.invalid(terms, "terms may not be added or removed once there are any");
    }
    for (term, _) in terms.iter().zip(old_terms.iter()).filter(|(term, old)| !narrows(*term, *old)) {
        problems.invalid(term, "only additions are allowed, at the end of a term that is not empty");
    }
}

fn narrows<'a>(term: NodeSelectorTerm<'a>, old: NodeSelectorTerm<'a>) -> bool {
    type Requirements<'a> = Items<'a, NodeSelectorRequirement<'a>>;
    let extends = |new: Requirements<'a>, old: Requirements<'a>| new.iter().take(old.len()).eq(old.iter());
    // An empty term matches no node, so any addition to it widens.
    (term.is_blank() || !old.is_blank())
        && extends(term.match_expressions(), old.match_expressions())
        && extends(term.match_fields(), old.match_fields())
}

#[cfg(test)]
mod tests {
    use crate::core::pod::Pods;
    use crate::shared::pod::testing::with_spec;
    use crate::testing::Trial;

    #[track_caller]
    fn judges_changes(old: &str, cases: &[(&str, &[&str])]) {
        for (new, problems) in cases {
            assert_eq!(Trial::of(Pods).update(&with_spec(old), &with_spec(new)).problems, *problems, "for {new}");
        }
    }

    #[test]
    fn images_may_change_and_little_else() {
        judges_changes(
            "",
            &[
                (
                    "containers: [{name: a, image: 'c:2'}], activeDeadlineSeconds: 5, tolerations: [{operator: Exists}]",
                    &[],
                ),
                ("containers: [{name: a, image: 'b:1', tty: true}]", &["Forbidden spec"]),
                ("initContainers: [{name: c, image: d}], nodeName: m", &["Forbidden spec.initContainers"]),
                ("nodeSelector: {a: b}", &["Forbidden spec"]),
                ("schedulingGates: [{name: a}]", &["Forbidden spec.schedulingGates[0].name"]),
            ],
        );
    }

    #[test]
    fn a_deadline_only_shrinks_and_a_toleration_stays() {
        judges_changes(
            "activeDeadlineSeconds: 5, tolerations: [{key: a, effect: NoExecute}]",
            &[
                (
                    "activeDeadlineSeconds: 4, tolerations: [{key: b}, {key: a, effect: NoExecute, tolerationSeconds: 1}]",
                    &[],
                ),
                ("activeDeadlineSeconds: 6", &["Invalid spec.activeDeadlineSeconds"]),
                ("", &["Forbidden spec.tolerations", "Invalid spec.activeDeadlineSeconds"]),
            ],
        );
    }

    #[test]
    fn a_gated_pod_may_narrow_its_nodes() {
        let requiring = |terms| {
            format!(
                "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
            )
        };
        let terms =
            "Invalid spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
        let one = requiring("[{matchExpressions: [{key: a, operator: Exists}]}]");
        judges_changes(
            "schedulingGates: [{name: g}], nodeSelector: {a: b}",
            &[
                (&format!("nodeSelector: {{a: b, c: d}}, {one}"), &[]),
                ("nodeSelector: {a: c}", &["Invalid spec.nodeSelector"]),
                ("nodeSelector: {a: b}, affinity: {podAffinity: {}}", &["Forbidden spec"]),
            ],
        );
        judges_changes(
            &format!("schedulingGates: [{{name: g}}], {one}"),
            &[
                (&requiring("[{matchExpressions: [{key: a, operator: Exists}, {key: b, operator: Exists}]}]"), &[]),
                (&requiring("[{matchExpressions: [{key: b, operator: Exists}]}]"), &[&format!("{terms}[0]")]),
                ("", &[terms]),
            ],
        );
    }

    #[test]
    fn a_mirror_pod_stays_one() {
        let mirror =
            format!("metadata: {{annotations: {{kubernetes.io/config.mirror: a}}}}\n{}", with_spec("nodeName: m"));
        let (plain, refusal) =
            (with_spec("nodeName: m"), ["Forbidden metadata.annotations[kubernetes.io/config.mirror]"]);
        assert_eq!(Trial::of(Pods).update(&mirror, &plain).problems, refusal);
        assert_eq!(Trial::of(Pods).update(&plain, &mirror).problems, refusal);
    }

    #[test]
    fn a_changed_spec_is_a_new_generation_with_the_same_status() {
        let old = format!("metadata: {{generation: 3}}\nstatus: {{phase: Running}}\n{}", with_spec(""));
        let update = |spec| Trial::of(Pods).update(&old, &with_spec(spec));
        assert_eq!(update("hostnameOverride: dropped").at("metadata.generation"), "3");
        assert_eq!(update("activeDeadlineSeconds: 1").at("metadata.generation"), "4");
        assert_eq!(update("").at("status.phase"), r#""Running""#);
    }
}
