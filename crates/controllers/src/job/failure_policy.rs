//! Whether a pod has failed, and what its Job's `podFailurePolicy` makes of that.

use coracle_api::batch::v1::{JobSpec, PodFailurePolicyRule};

use super::attempt::{Attempt, End, Stage};

#[derive(Debug, PartialEq)]
pub(super) enum Ruling {
    Count,
    Ignore,
    FailIndex,
    /// With what the pod did, and which rule that met.
    FailJob(String),
}

/// Whether a pod keeps its place until it has stopped.
pub(super) fn waits_for_stop(spec: JobSpec<'_>) -> bool {
    spec.pod_replacement_policy() == Some("Failed") || spec.pod_failure_policy().is_some()
}

/// A pod that is being deleted may never reach the phase, as when its node is lost.
pub(super) fn has_failed(spec: JobSpec<'_>, pod: &Attempt) -> bool {
    pod.stage == Stage::Failed || pod.stage == Stage::Terminating && !waits_for_stop(spec)
}

/// By the first rule that the pod meets.
pub(super) fn ruling(spec: JobSpec<'_>, end: &End) -> Ruling {
    let mut rules = spec.pod_failure_policy().or_blank().rules().iter().enumerate();
    let ruling = rules.find_map(|(at, rule)| {
        let evidence = evidence(rule, end)?;
        Some(match *rule.action() {
            "Ignore" => Ruling::Ignore,
            "FailIndex" => Ruling::FailIndex,
            "FailJob" => Ruling::FailJob(format!("{evidence}, which meets rule {at} of the failure policy")),
            _ => Ruling::Count,
        })
    });
    ruling.unwrap_or(Ruling::Count)
}

fn evidence(rule: PodFailurePolicyRule<'_>, end: &End) -> Option<String> {
    if let Some(wanted) = *rule.on_exit_codes() {
        let (container, code) = end.exits.iter().find(|(container, code)| {
            wanted.container_name().is_none_or(|name| name == container)
                && wanted.values().iter().any(|value| value == *code) == (wanted.operator() == "In")
        })?;
        return Some(format!("had its container {container} end with exit code {code}"));
    }
    let (type_, _) = end.conditions.iter().find(|(type_, status)| {
        rule.on_pod_conditions().iter().any(|wanted| wanted.type_() == &**type_ && wanted.status() == &**status)
    })?;
    Some(format!("has the condition {type_}"))
}

#[cfg(test)]
mod tests {
    use coracle_api::batch::v1::JobSpecDraft;

    use super::*;

    #[test]
    fn the_first_rule_that_a_pod_meets_decides() {
        let spec = JobSpecDraft::from_yaml(
            "podFailurePolicy: {rules: [\
               {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}, \
               {action: FailIndex, onExitCodes: {containerName: main, operator: In, values: [2]}}, \
               {action: Count, onExitCodes: {operator: In, values: [3]}}, \
               {action: FailJob, onExitCodes: {operator: NotIn, values: [1]}}]}",
        );
        let spec = spec.unwrap();
        let fatal = "had its container side end with exit code 2, which meets rule 3 of the failure policy";
        for (exit, disrupted, want) in [
            (None, "False", Ruling::Count),
            (Some(("main", 2)), "True", Ruling::Ignore),
            (Some(("main", 2)), "False", Ruling::FailIndex),
            (Some(("side", 2)), "False", Ruling::FailJob(fatal.into())),
            (Some(("side", 3)), "False", Ruling::Count),
            (Some(("side", 1)), "False", Ruling::Count),
        ] {
            let exits = exit.map(|(name, code)| (name.into(), code)).into_iter().collect();
            let end = End { exits, conditions: vec![("DisruptionTarget".into(), disrupted.into())], ..End::default() };
            assert_eq!(ruling(spec.view(), &end), want, "{exit:?} {disrupted}");
        }
    }
}
