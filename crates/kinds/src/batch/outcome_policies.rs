//! The policies that make a Job fail or succeed before its counts alone would.

use coracle_api::batch::v1::{
    JobSpec, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule, SuccessPolicyRule,
};
use coracle_object::names;

use super::indexes;
use super::spec::is_indexed;
use crate::Problems;
use crate::seen::Seen;

const MAX_RULES: usize = 20;
const MAX_PATTERNS: usize = 20;
const MAX_EXIT_CODES: usize = 255;
const MAX_INDEX_BYTES: usize = 64 << 10;

pub(super) fn validate_failure_policy(spec: JobSpec<'_>, problems: &mut Problems) {
    let Some(policy) = *spec.pod_failure_policy() else { return };
    let pod = spec.template().spec();
    let containers = pod.containers().iter().chain(pod.init_containers().iter());
    let containers: Seen<&str> = containers.map(|container| *container.name()).collect();
    problems.optional(policy.rules()).max_items(MAX_RULES).each(|rule, problems| {
        problems.require(rule.action()).one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
        if rule.action() == "FailIndex" && spec.backoff_limit_per_index().is_none() {
            problems.invalid(rule.action(), "needs `backoffLimitPerIndex`");
        }
        validate_trigger(rule, &containers, problems);
    });
}

fn validate_trigger<'a>(rule: PodFailurePolicyRule<'a>, containers: &Seen<&'a str>, problems: &mut Problems) {
    if rule.on_exit_codes().is_none() == rule.on_pod_conditions().is_empty() {
        problems.invalid(rule.place(), "must have exactly one of `onExitCodes` and `onPodConditions`");
    }
    if let Some(requirement) = *rule.on_exit_codes() {
        let is_known = |name| containers.contains(name);
        problems.optional(requirement.container_name()).must(is_known, "must name a container in the template");
        validate_exit_codes(requirement, problems);
    }
    problems.optional(rule.on_pod_conditions()).max_items(MAX_PATTERNS).each(|pattern, problems| {
        problems.always(pattern.type_()).check(names::qualified_name);
        problems.require(pattern.status()).one_of(&["False", "True", "Unknown"]);
    });
}

fn validate_exit_codes(requirement: PodFailurePolicyOnExitCodesRequirement<'_>, problems: &mut Problems) {
    let (operator, codes) = (requirement.operator(), requirement.values());
    problems.require(operator).one_of(&["In", "NotIn"]);
    if codes.is_empty() || !codes.iter().is_sorted() {
        problems.invalid(codes, "must have at least one value, and be in increasing order");
    }
    problems.unique(codes.iter());
    problems.always(codes).max_items(MAX_EXIT_CODES).each(|code, problems| {
        problems.always(code).must(|code| code != 0 || operator != "In", "is not the code of a failure");
    });
}

pub(super) fn validate_success_policy(spec: JobSpec<'_>, problems: &mut Problems) {
    let Some(policy) = *spec.success_policy() else { return };
    if !is_indexed(spec) {
        return problems.invalid(policy, "requires indexed completion mode");
    }
    let completions = spec.completions().unwrap_or(i32::MAX);
    let validate_rule = |rule, problems: &mut Problems| validate_success_rule(rule, completions, problems);
    problems.require(policy.rules()).max_items(MAX_RULES).each(validate_rule);
}

fn validate_success_rule(rule: SuccessPolicyRule<'_>, completions: i32, problems: &mut Problems) {
    if rule.is_blank() {
        problems.required(rule, "must have `succeededCount` or `succeededIndexes`");
    }
    let listed = rule.succeeded_indexes().map(|text| indexes::count(text, completions));
    let most = listed.clone().map_or(completions, |listed| listed.unwrap_or(0).min(completions));
    problems.optional(rule.succeeded_indexes()).max_bytes(MAX_INDEX_BYTES).check(|_| listed.transpose());
    problems.optional(rule.succeeded_count()).within(0..=most);
}

#[cfg(test)]
mod tests {
    use crate::batch::spec::judge;

    #[test]
    fn a_failure_rule_has_an_action_and_one_trigger() {
        let exiting = |requirement| format!("action: Count, onExitCodes: {{{requirement}}}");
        for (rule, problems) in [
            ("action: Ignore, onPodConditions: [{type: DisruptionTarget}]", ""),
            (&exiting("operator: NotIn, values: [0, 1], containerName: c"), ""),
            ("", "Invalid _, Required _.action"),
            (&(exiting("operator: In, values: [1]") + ", onPodConditions: [{type: a}]"), "Invalid _"),
            ("action: FailIndex, onPodConditions: [{type: a}]", "Invalid _.action"),
            (
                "action: Count, onPodConditions: [{status: a}]",
                "Invalid _.onPodConditions[0].type, NotSupported _.onPodConditions[0].status",
            ),
            (
                &exiting("containerName: d"),
                "Invalid _.onExitCodes.containerName, Invalid _.onExitCodes.values, Required _.onExitCodes.operator",
            ),
            (
                &exiting("operator: In, values: [0, 1, 1]"),
                "Duplicate _.onExitCodes.values[2], Invalid _.onExitCodes.values[0]",
            ),
            (&exiting("operator: In, values: [2, 1]"), "Invalid _.onExitCodes.values"),
        ] {
            let judged = judge(&format!("podFailurePolicy: {{rules: [{{{rule}}}]}}"));
            assert_eq!(judged.replace("podFailurePolicy.rules[0]", "_"), problems, "for {rule}");
        }
    }

    #[test]
    fn a_success_rule_can_be_met() {
        for (rules, problems) in [
            ("{succeededCount: 5}, {succeededIndexes: '0,2-3', succeededCount: 3}, {succeededIndexes: ''}", ""),
            ("", "Required _"),
            ("{}", "Required _[0]"),
            (&"{succeededCount: 0},".repeat(21), "TooMany _"),
            ("{succeededCount: 6}", "Invalid _[0].succeededCount"),
            ("{succeededIndexes: 0-1, succeededCount: 3}", "Invalid _[0].succeededCount"),
            (
                "{succeededIndexes: '5', succeededCount: 1}",
                "Invalid _[0].succeededCount, Invalid _[0].succeededIndexes",
            ),
        ] {
            let judged =
                judge(&format!("completionMode: Indexed, completions: 5, successPolicy: {{rules: [{rules}]}}"));
            assert_eq!(judged.replace("successPolicy.rules", "_"), problems, "for {rules}");
        }
        let policy = "parallelism: 2, successPolicy: {rules: [{succeededCount: 1}]}";
        assert_eq!(judge(policy), "Invalid successPolicy");
        assert_eq!(judge(&format!("{policy}, completionMode: Indexed")), "Required completions");
    }
}
