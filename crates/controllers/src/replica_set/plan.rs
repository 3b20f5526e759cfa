use coracle_api::View;
use coracle_api::apps::v1::{ReplicaSet, ReplicaSetConditionDraft, ReplicaSetStatusDraft, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Plan};
use coracle_registry::Stored;
use jiff::Timestamp;

use super::deletion_order;
use crate::BURST;
use crate::claims::{Claim, Claimant, claim};
use crate::pace::{Failure, Pace};
use crate::pods;

pub(super) fn plan<S: Claimant>(
    owner: View<'_, S>,
    mut candidates: Vec<Stored<Pod>>,
    relatives: impl FnOnce() -> Vec<Stored<Pod>>,
    pace: &Pace,
    now: Timestamp,
) -> Plan {
    candidates.retain(pods::is_active);
    let mut pods = match claim(owner, candidates) {
        Claim::Settled(pods) => pods,
        Claim::Pending(changes) => return Plan::from_iter(changes),
    };

    let set: ReplicaSet<'_> = owner.cast();
    let wanted = usize::try_from(set.spec().replicas().unwrap_or(1)).unwrap_or(0);
    let mut plan = if set.metadata().is_being_deleted() || pods.len() == wanted {
        Plan::default()
    } else if pods.len() < wanted {
        let create = Action::create(pods::pod_from::<S>(set.spec().template(), set.metadata()));
        std::iter::repeat_n(create, pace.batch.min(wanted - pods.len())).collect()
    } else {
        if wanted > 0 {
            deletion_order::sort(&mut pods, &relatives(), now);
        }
        pods.iter().take(BURST.min(pods.len() - wanted)).map(|pod| Action::delete::<Pod>(pod)).collect()
    };

    let is_settled = plan.actions.is_empty();
    if pace.is_status_due(&plan) {
        let status = status(set, &pods, pace.failure.as_ref().filter(|_| !is_settled), now);
        if status.view() != set.status() {
            let mut updated = owner.to_draft();
            *updated.cast::<shape::ReplicaSet>().status() = status;
            plan.actions.push(Action::update_status(updated));
        }
    }
    plan.again_at = available_times(set, &pods).filter(|time| *time > now).min();
    plan
}

fn available_times(set: ReplicaSet<'_>, pods: &[Stored<Pod>]) -> impl Iterator<Item = Timestamp> {
    let min_ready_seconds = *set.spec().min_ready_seconds();
    pods.iter().filter_map(move |pod| pods::summary(pod).available_at(min_ready_seconds))
}

fn status(
    set: ReplicaSet<'_>,
    pods: &[Stored<Pod>],
    failure: Option<&Failure>,
    now: Timestamp,
) -> ReplicaSetStatusDraft {
    let labels: Vec<_> = set.spec().template().metadata().labels().iter().collect();
    let is_fully_labeled = |pod: &&Stored<Pod>| labels.iter().all(|(key, value)| pod.label(key) == Some(**value));
    let mut status = set.status().to_draft();
    status.observed_generation().set(set.metadata().generation());
    status.replicas().set(pods.len() as i32);
    status.fully_labeled_replicas().set(pods.iter().filter(is_fully_labeled).count() as i32);
    status.ready_replicas().set(pods.iter().filter(|pod| pods::summary(pod).is_ready()).count() as i32);
    status.available_replicas().set(available_times(set, pods).filter(|time| *time <= now).count() as i32);

    match failure {
        None => status.conditions().remove_type("ReplicaFailure"),
        // Messages name generated pods, so to follow them would be to write for ever.
        Some(_) if set.status().conditions().of_type("ReplicaFailure").is_some() => {}
        Some(failure) => {
            let mut condition = ReplicaSetConditionDraft::new();
            condition.type_().set("ReplicaFailure");
            condition.status().set("True");
            condition.reason().set(failure.reason);
            condition.message().set(failure.message.as_str());
            status.conditions().report(condition, now);
        }
    }
    status
}

#[cfg(test)]
mod tests {
    use coracle_api::apps::v1::ReplicaSetDraft;
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;
    use crate::testing::{NOW, ago, steps, written};

    const GOING: &str = "deletionTimestamp: '2020-01-01T00:00:00Z'";
    const STATUS: &str = "update/status ReplicaSet web";

    fn set(metadata: &str, spec: &str, status: &str) -> ReplicaSetDraft {
        let text = format!(
            "metadata: {{name: web, namespace: ns, uid: u, generation: 2, {metadata}}}\nstatus: {{{status}}}\n\
             spec: {{selector: {{matchLabels: {{app: web}}}}, template: {{metadata: {{name: unused, finalizers: [a/b],\n  \
               labels: {{app: web, tier: a}}, annotations: {{c: d}}}}, spec: {{hostname: h}}}}, {spec}}}"
        );
        ReplicaSetDraft::from_yaml(&text).unwrap()
    }

    fn pod(metadata: &str, status: &str) -> Stored<Pod> {
        stored(&format!(
            "{{metadata: {{name: p, labels: {{app: web}}, ownerReferences: [{{uid: u, controller: true}}], {metadata}}}, \
             status: {{{status}}}}}"
        ))
    }

    fn ready(since: Option<Timestamp>) -> Stored<Pod> {
        let since = since.map_or("null".into(), |since| since.to_string());
        pod("", &format!("conditions: [{{type: Ready, status: 'True', lastTransitionTime: {since}}}]"))
    }

    fn planned(set: &ReplicaSetDraft, pods: Vec<Stored<Pod>>, pace: &Pace) -> Plan {
        plan(set.view(), pods, Vec::new, pace, NOW)
    }

    #[test]
    fn it_closes_the_gap_a_batch_at_a_time() {
        for (metadata, wanted, present, batch, want) in [
            ("", 9, 0, 1, vec![(1, "create Pod web-")]),
            ("", 9, 3, 4, vec![(4, "create Pod web-")]),
            ("", 9, 7, 8, vec![(2, "create Pod web-")]),
            ("", 900, 63, 64, vec![(64, "create Pod web-"), (1, STATUS)]),
            ("", 2, 2, 1, vec![(1, STATUS)]),
            ("", 2, 5, 1, vec![(3, "delete Pod p")]),
            ("", 0, 501, 1, vec![(500, "delete Pod p")]),
            (GOING, 9, 1, 1, vec![(1, STATUS)]),
            (GOING, 0, 1, 1, vec![(1, STATUS)]),
        ] {
            let set = set(metadata, &format!("replicas: {wanted}"), "");
            let steps = steps(&planned(&set, vec![pod("", ""); present], &Pace { batch, failure: None }));
            assert_eq!(steps.iter().map(String::as_str).dedup_with_count().collect_vec(), want, "{wanted} {present}");
        }
    }

    #[test]
    fn a_pod_that_has_finished_or_is_going_is_replaced_from_the_template() {
        let pods = vec![pod(GOING, ""), pod("", "phase: Failed"), pod("", "phase: Succeeded")];
        let plan = planned(&set("", "replicas: 1", ""), pods, &Pace::default());
        let want = "{spec: {hostname: h}, metadata: {namespace: ns, generateName: web-, labels: {app: web, tier: a}, \
                    annotations: {c: d}, finalizers: [a/b], ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, \
                    name: web, uid: u, controller: true, blockOwnerDeletion: true}]}}";
        assert_eq!(plan.actions, [Action::create(coracle_api::Draft::<Pod>::from_yaml(want).unwrap())]);
    }

    #[test]
    fn a_pod_is_available_once_it_has_been_ready_for_long_enough() {
        let pods = vec![pod("", ""), ready(None), ready(Some(ago(10))), ready(Some(ago(7))), ready(Some(ago(2)))];
        for (seconds, available, again_at) in [(0, 4, None), (10, 1, Some(ago(-3))), (2, 3, None)] {
            let plan = planned(
                &set("", &format!("replicas: 5, minReadySeconds: {seconds}"), ""),
                pods.clone(),
                &Pace::default(),
            );
            let want = format!("observedGeneration: 2, replicas: 5, readyReplicas: 4, availableReplicas: {available}");
            assert_eq!(written::<shape::ReplicaSet>(&plan).unwrap().status(), set("", "", &want).view().status());
            assert_eq!(plan.again_at, again_at);
        }
    }

    #[test]
    fn a_failure_is_shown_once_and_until_nothing_is_missing() {
        let failing = Pace { batch: 1, failure: Some(Failure { reason: "FailedCreate", message: "no".into() }) };
        let shown = "observedGeneration: 2, conditions: [{type: ReplicaFailure, status: 'True', reason: Earlier}]";
        for (replicas, status, pace, want) in [
            (1, "", &failing, Some("FailedCreate")),
            (1, shown, &failing, None),
            (1, shown, &Pace::default(), None),
            (0, shown, &failing, Some("")),
            (0, "observedGeneration: 2", &failing, None),
        ] {
            let plan = planned(&set("", &format!("replicas: {replicas}"), status), Vec::new(), pace);
            let reasons = |set: ReplicaSet<'_>| set.status().conditions().iter().map(|each| each.reason()).join(" ");
            assert_eq!(written(&plan).map(reasons).as_deref(), want, "{replicas} {status}");
        }
    }
}
