use coracle_api::Shape;
use coracle_api::apps::v1::{DaemonSet, DaemonSetDraft, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Notice, Plan};
use coracle_store::Object;

use super::fleet::{Duties, Fleet, has_failed};
use super::pod::create_on;
use super::post::{Counts, Rules};
use crate::BURST;
use crate::pace::Pace;

pub(super) fn plan(stored: &Object, rules: &Rules<'_>, fleet: &Fleet, duties: Duties, pace: &Pace) -> Plan {
    let Duties { mut vacant_nodes, mut unwanted, finished, again_at } = duties;
    let (set, totals) = (rules.set, fleet.totals());
    let turns = fleet.outdated.iter().take(allowance(rules, totals).min(BURST));
    if rules.surges {
        vacant_nodes.extend(turns.map(|(node, _)| node.clone()));
        // Such a pod is given up only once another node has one in its stead.
        let spare = usize::try_from(totals.serving - totals.desired).unwrap_or(0);
        unwanted.extend(fleet.retiring.values().take(spare.min(BURST)).cloned());
    } else {
        unwanted.extend(turns.map(|(_, pod)| pod.clone()));
    }

    let mut plan = Plan { again_at, ..Plan::default() };
    plan.actions.extend(vacant_nodes.iter().take(pace.batch).map(|node| create_on(&rules.model, node)));
    plan.actions.extend(unwanted.iter().take(BURST).map(|pod| Action::delete::<Pod>(pod)));
    for pod in finished.iter().take(BURST) {
        let (is_warning, message) = (has_failed(pod), format!("The pod {} on {} has ended.", pod.name(), pod.node()));
        let reason = if is_warning { "FailedDaemonPod" } else { "SucceededDaemonPod" };
        let notice = Notice { is_warning, ..Notice::normal(shape::DaemonSet::TYPE, stored, reason, message) };
        plan.announce(Action::delete::<Pod>(pod), notice);
    }
    if pace.is_status_due(&plan) {
        let updated = with_status(set, totals);
        plan.actions.extend((updated.view().status() != set.status()).then(|| Action::update_status(updated)));
    }
    plan
}

/// How many more nodes may begin to change pods.
fn allowance(rules: &Rules<'_>, totals: &Counts) -> usize {
    let rolling = rules.set.spec().update_strategy().rolling_update().or_blank();
    let limit = if rules.surges { rolling.max_surge() } else { rolling.max_unavailable() };
    let limit = limit.and_then(|limit| limit.of_total_rounded_up(totals.desired)).unwrap_or(0);
    usize::try_from(limit.max(1) - totals.in_transit).unwrap_or(0)
}

fn with_status(set: DaemonSet<'_>, totals: &Counts) -> DaemonSetDraft {
    let mut updated = set.to_draft();
    let status = updated.status();
    status.observed_generation().set(set.metadata().generation());
    status.desired_number_scheduled().set(totals.desired);
    status.current_number_scheduled().set(totals.scheduled);
    status.number_misscheduled().set(totals.misscheduled);
    status.number_ready().set(totals.ready);
    status.updated_number_scheduled().set(totals.updated);
    status.number_available().set(totals.available);
    status.number_unavailable().set(totals.desired - totals.available);
    updated
}

#[cfg(test)]
mod tests {
    use foldhash::HashMap;
    use itertools::Itertools;

    use super::*;
    use crate::daemon_set::post::tests::{SURGE, pod, set, site};
    use crate::testing::{NOW, steps, written};

    /// Each node is its pods, with commas between them. One that begins with `#` may have no new pod.
    fn planned(spec: &str, nodes: &[&str]) -> Plan {
        let (mut sites, mut pods) = (HashMap::default(), Vec::new());
        for (at, text) in nodes.iter().enumerate() {
            let (name, taint) =
                (format!("n{at}"), if text.starts_with('#') { "{key: a, effect: NoSchedule}" } else { "" });
            pods.extend(text.trim_start_matches('#').split_terminator(',').map(|text| pod(&name, text)));
            sites.insert(name.as_str().into(), site(&name, taint));
        }
        let set = set(spec);
        let rules = Rules::new(set.view(), "new");
        let mut fleet = Fleet::new(&rules, sites.keys(), &pods);
        let duties = fleet.review(&rules, &sites, pods, NOW);
        plan(&set, &rules, &fleet, duties, &Pace { batch: 3, failure: None })
    }

    #[test]
    fn a_rollout_keeps_within_its_allowance() {
        let half = "updateStrategy: {rollingUpdate: {maxUnavailable: 50%}}";
        let cases: &[(&str, &[&str], &str)] = &[
            ("", &["", "", "", ""], "+ + +"),
            ("", &["new0", "old1", "old2"], "-old1"),
            ("", &["new0 Pending", "old1"], ""),
            ("", &["old0", "old1 Pending", "old2 Pending"], "-old1 -old2"),
            (half, &["old0", "old1", "old2"], "-old0 -old1"),
            (half, &["", "old1", "old2"], "+ -old1"),
            (SURGE, &["old0", "old1"], "+"),
            (SURGE, &["old0,new0 Pending", "old1"], ""),
            (SURGE, &["old0,new0", "old1"], "+ -old0"),
            (SURGE, &["#old0", "new1 Pending"], ""),
            (SURGE, &["#old0", "new1"], "-old0"),
        ];
        for (spec, nodes, want) in cases {
            let steps = steps(&planned(spec, nodes)).into_iter().filter(|step| step.contains("Pod")).join(" ");
            assert_eq!(steps.replace("create Pod agent-", "+").replace("delete Pod ", "-"), *want, "{spec} {nodes:?}");
        }
    }

    #[test]
    fn the_status_counts_nodes() {
        let plan = planned("", &["new0", "new1 Pending", "old2", "#new3", "#"]);
        let want = "{desiredNumberScheduled: 3, currentNumberScheduled: 3, numberMisscheduled: 1, numberReady: 2, \
                    updatedNumberScheduled: 2, numberAvailable: 2, numberUnavailable: 1}";
        let want = coracle_api::Draft::from_yaml(want).unwrap();
        assert_eq!(written::<shape::DaemonSet>(&plan).unwrap().status(), want.view());
    }
}
