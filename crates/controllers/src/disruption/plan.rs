use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::v1::shape::Pod;
use coracle_api::meta::v1::ConditionDraft;
use coracle_api::policy::v1::shape::PodDisruptionBudget as Budget;
use coracle_api::policy::v1::{PodDisruptionBudgetSpec, PodDisruptionBudgetStatusDraft};
use coracle_api::{IntOrText, Shape};
use coracle_control::{Action, Notice, Plan};
use coracle_object::Text;
use coracle_registry::Stored;
use coracle_store::Header;
use itertools::Itertools;
use jiff::Timestamp;

use super::owners::Scale;
use crate::pods;

/// How long a pod whose eviction was granted counts as gone while it has not begun to go.
const EVICTION_SECONDS: i64 = 120;

/// `departed` are the evictions that are known to have happened.
pub(super) fn plan(
    stored: &Stored<Budget>,
    pods: &[Stored<Pod>],
    departed: &BTreeSet<Text>,
    scale_behind: impl FnMut(&Header) -> Result<Scale, String>,
    now: Timestamp,
) -> Plan {
    let (budget, mut updated, mut plan) = (stored.view(), stored.view().to_draft(), Plan::default());
    let warning = |reason, message| Notice::warning(Budget::TYPE, stored, reason, message);
    if pods.is_empty() {
        plan.notices.push(Notice::normal(Budget::TYPE, stored, "NoPods", "No matching pods found"));
    } else if let Some(pod) = pods.iter().find(|pod| pod.controller().is_none()).filter(|_| is_relative(budget.spec()))
    {
        let message = format!("Pods with no controller, such as {}, count only with a whole minAvailable", pod.name());
        plan.notices.push(warning("UnmanagedPods", message));
    }

    let status = updated.status();
    match expectation(budget.spec(), pods, scale_behind) {
        Ok((expected, desired)) => {
            let mut healthy = 0;
            status.disrupted_pods().clear();
            for pod in pods.iter().filter(|pod| !pod.is_being_deleted()) {
                let evicted =
                    budget.status().disrupted_pods().get(pod.name()).filter(|_| !departed.contains(pod.name()));
                let awaited = evicted.map(|evicted| (*evicted, coracle_clock::after(*evicted, EVICTION_SECONDS)));
                if let Some((evicted, until)) = awaited.filter(|(_, until)| now < *until) {
                    status.disrupted_pods().insert(pod.name(), evicted);
                    plan.again_at = plan.again_at.into_iter().chain([until]).min();
                    continue;
                }
                let message = || format!("The budget {} allowed its eviction, but it was not deleted", stored.name());
                plan.notices.extend(awaited.map(|_| Notice::warning(Pod::TYPE, pod, "NotDeleted", message())));
                healthy += i32::from(pods::summary(pod).is_ready());
            }
            status.observed_generation().set(budget.metadata().generation());
            status.expected_pods().set(expected);
            status.desired_healthy().set(desired);
            status.current_healthy().set(healthy);
            let spare = if expected > 0 { (healthy - desired).max(0) } else { 0 };
            allow(status, spare, if spare > 0 { "SufficientPods" } else { "InsufficientPods" }, "", now);
        }
        Err(why) => {
            allow(status, 0, "SyncFailed", &why, now);
            let message = format!("It cannot be told how many pods there should be: {why}");
            plan.notices.push(warning("CalculateExpectedPodCountFailed", message));
        }
    }
    plan.actions.extend((updated.view() != budget).then(|| Action::update_status(updated)));
    plan
}

/// Whether the budget is in terms of how many pods there should be, which only their owners can say.
fn is_relative(spec: PodDisruptionBudgetSpec<'_>) -> bool {
    spec.max_unavailable().is_some() || matches!(*spec.min_available(), Some(IntOrText::Text(_)))
}

/// How many pods there should be, and how many of them must be healthy.
fn expectation(
    spec: PodDisruptionBudgetSpec<'_>,
    pods: &[Stored<Pod>],
    mut scale_behind: impl FnMut(&Header) -> Result<Scale, String>,
) -> Result<(i32, i32), String> {
    let expected = if is_relative(spec) {
        let owned = pods.iter().filter_map(|pod| Some((pod, pod.controller()?.uid))).unique_by(|(_, owner)| *owner);
        let scales: BTreeMap<_, _> = owned.map(|(pod, _)| scale_behind(pod)).try_collect()?;
        scales.into_values().fold(0, i32::saturating_add)
    } else {
        spec.min_available().map_or(0, |_| pods.len() as i32)
    };
    let share = |amount: IntOrText<'_>| amount.of_total_rounded_up(expected).unwrap_or(0);
    let desired = match *spec.max_unavailable() {
        Some(most) => expected.saturating_sub(share(most)),
        None => spec.min_available().map_or(0, share),
    };
    Ok((expected, desired.max(0)))
}

fn allow(status: &mut PodDisruptionBudgetStatusDraft, count: i32, reason: &str, message: &str, now: Timestamp) {
    let mut condition = ConditionDraft::new();
    condition.type_().set("DisruptionAllowed");
    condition.status().set(if count > 0 { "True" } else { "False" });
    condition.reason().set(reason);
    condition.message().set(message);
    condition.observed_generation().set(status.view().observed_generation());
    status.conditions().report(condition, now);
    status.disruptions_allowed().set(count);
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago, written};

    /// A letter is a ready pod of that owner. `-` has none, `u` is unready and `g` is going.
    fn pods(marks: &str) -> Vec<Stored<Pod>> {
        let pod = |(index, mark): (usize, char)| {
            let owner = if mark == '-' { String::new() } else { format!("{{uid: '{mark}', controller: true}}") };
            let going = if mark == 'g' { "deletionTimestamp: '2020-01-01T00:00:00Z'" } else { "" };
            let ready = if mark == 'u' { "False" } else { "True" };
            stored(&format!(
                "metadata: {{name: p{index}, ownerReferences: [{owner}], {going}}}\n\
                 status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}"
            ))
        };
        marks.chars().enumerate().map(pod).collect()
    }

    /// Every owner but `b` stands for one workload of four.
    fn scale_behind(pod: &Header) -> Result<Scale, String> {
        match pod.controller().unwrap().uid {
            "?" => Err("lost".into()),
            "b" => Ok(("b".into(), 3)),
            _ => Ok(("a".into(), 4)),
        }
    }

    fn outline(plan: &Plan) -> String {
        let status = written::<Budget>(plan).unwrap().status();
        let counts =
            [status.expected_pods(), status.desired_healthy(), status.current_healthy(), status.disruptions_allowed()];
        let reasons = [*status.conditions().first().unwrap().reason()].into_iter();
        let words =
            reasons.chain(status.disrupted_pods().keys()).chain(plan.notices.iter().map(|notice| notice.reason));
        format!("{counts:?} {}", words.format(" "))
    }

    #[test]
    fn a_budget_spares_the_healthy_pods_that_it_does_not_need() {
        for (spec, marks, want) in [
            ("minAvailable: 1", "--ug", "[4, 1, 2, 1] SufficientPods"),
            ("minAvailable: 3", "a?", "[2, 3, 2, 0] InsufficientPods"),
            ("minAvailable: 0", "", "[0, 0, 0, 0] InsufficientPods NoPods"),
            ("minAvailable: 30%", "aac", "[4, 2, 3, 1] SufficientPods"),
            ("maxUnavailable: 1", "aaaabbu", "[7, 6, 6, 0] InsufficientPods"),
            ("maxUnavailable: 30%", "aaaa", "[4, 2, 4, 2] SufficientPods"),
            ("maxUnavailable: 9", "a", "[4, 0, 1, 1] SufficientPods"),
            ("maxUnavailable: 1", "--", "[0, 0, 2, 0] InsufficientPods UnmanagedPods"),
            ("maxUnavailable: 1", "a?", "[0, 0, 0, 0] SyncFailed CalculateExpectedPodCountFailed"),
            ("", "aa", "[0, 0, 2, 0] InsufficientPods"),
        ] {
            let budget = stored(&format!("{{spec: {{{spec}}}, status: {{disruptionsAllowed: 5}}}}"));
            assert_eq!(outline(&plan(&budget, &pods(marks), &BTreeSet::new(), scale_behind, NOW)), want, "{spec}");
        }
    }

    #[test]
    fn an_evicted_pod_counts_as_gone_until_it_goes_or_plainly_will_not() {
        for (marks, age, departed, want, again_at) in [
            ("aaa", 119, "", "[3, 1, 2, 1] SufficientPods p0", Some(ago(-1))),
            ("aaa", 120, "", "[3, 1, 3, 2] SufficientPods NotDeleted", None),
            ("gaa", 0, "", "[3, 1, 2, 1] SufficientPods", None),
            ("aaa", 0, "p0", "[3, 1, 3, 2] SufficientPods", None),
        ] {
            let disrupted = format!("disruptedPods: {{p0: '{0}', absent: '{0}'}}", ago(age));
            let budget = stored(&format!("{{spec: {{minAvailable: 1}}, status: {{{disrupted}}}}}"));
            let plan = plan(&budget, &pods(marks), &[departed.into()].into(), scale_behind, NOW);
            assert_eq!((&*outline(&plan), plan.again_at), (want, again_at));
        }
    }
}
