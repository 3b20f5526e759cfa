//! How fast an autoscaler may move in each direction.

use coracle_api::autoscaling::v2::{
    HPAScalingPolicyDraft, HPAScalingRulesDraft, HorizontalPodAutoscalerBehavior as Behavior,
    HorizontalPodAutoscalerBehaviorDraft as BehaviorDraft,
};

use crate::Problems;

pub(super) fn default_behavior(behavior: &mut BehaviorDraft) {
    behavior.scale_up().edit().stabilization_window_seconds().or(0);
    default_rules(behavior.scale_up().edit(), &[("Pods", 4), ("Percent", 100)]);
    default_rules(behavior.scale_down().edit(), &[("Percent", 100)]);
}

fn default_rules(rules: &mut HPAScalingRulesDraft, policies: &[(&str, i32)]) {
    rules.select_policy().or("Max");
    if !rules.view().policies().is_given() {
        rules.policies().extend(policies.iter().map(|(unit, amount)| {
            HPAScalingPolicyDraft::build(|policy| {
                policy.type_().set(*unit);
                policy.value().set(*amount);
                policy.period_seconds().set(15);
            })
        }));
    }
}

/// The gate HPAConfigurableTolerance is off.
pub(super) fn drop_tolerances(behavior: &mut BehaviorDraft) {
    behavior.scale_up().edit().tolerance().clear();
    behavior.scale_down().edit().tolerance().clear();
}

pub(super) fn validate_behavior(behavior: Behavior<'_>, problems: &mut Problems) {
    for rules in [*behavior.scale_up(), *behavior.scale_down()].into_iter().flatten() {
        problems.optional(rules.stabilization_window_seconds()).within(0..=3600);
        problems.optional(rules.select_policy()).one_of(&["Disabled", "Max", "Min"]);
        problems.require(rules.policies()).each(|policy, problems| {
            problems.always(policy.type_()).one_of(&["Percent", "Pods"]);
            problems.always(policy.value()).positive();
            problems.always(policy.period_seconds()).within(1..=1800);
        });
    }
}
