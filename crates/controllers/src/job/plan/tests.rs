use coracle_api::Draft;
use coracle_control::testing::stored;
use itertools::Itertools;

use super::*;
use crate::job::attempt::{FAILURE_COUNT, IGNORED_FAILURE_COUNT, INDEX, TRACKING};
use crate::testing::{NOW, ago, written};

const INDEXED: &str = "completionMode: Indexed, completions: 4, parallelism: 4";

fn on_exit_1(action: &str) -> String {
    format!("podFailurePolicy: {{rules: [{{action: {action}, onExitCodes: {{operator: In, values: [1]}}}}]}}")
}

fn decided(type_: &str) -> String {
    format!("conditions: [{{type: {type_}, status: 'True', reason: Why}}]")
}

/// Its name, which ends in its index, and then words for how it differs from a tracked pod that ended long ago.
fn pod(text: &str) -> Stored<Pod> {
    let words = text.split(' ').collect_vec();
    let (name, has) = (words[0], |word| words.contains(&word));
    let phase = ["Pending", "Succeeded", "Failed"].into_iter().find(|phase| has(phase)).unwrap_or("Running");
    let finalizers = if has("released") { "" } else { TRACKING };
    let deleted = if has("deleted") { ago(900).to_string() } else { "null".into() };
    let (created, restarts) = (ago(if has("lately") { 4 } else { 900 }), i32::from(has("restarted")) * 2);
    stored(&format!(
        "metadata: {{name: {name}, uid: {name}, labels: {{app: sum}}, ownerReferences: [{{uid: u, controller: true}}], \
           finalizers: [{finalizers}], deletionTimestamp: {deleted}, creationTimestamp: {created}, \
           annotations: {{{INDEX}: '{}', {FAILURE_COUNT}: '{}'}}}}\n\
         status: {{phase: {phase}, \
           containerStatuses: [{{restartCount: {restarts}, state: {{terminated: {{exitCode: 1}}}}}}]}}",
        &name[1..],
        i32::from(has("retry")),
    ))
}

/// The Job started 100 seconds ago.
fn planned(spec: &str, status: &str, pods: &[&str]) -> Plan {
    let job = stored::<shape::Job>(&format!(
        "metadata: {{name: sum, uid: u}}\nstatus: {{startTime: {}, {status}}}\n\
         spec: {{selector: {{matchLabels: {{app: sum}}}}, template: {{metadata: {{labels: {{app: sum}}}}, \
           spec: {{restartPolicy: OnFailure, containers: [{{name: c}}]}}}}, {spec}}}",
        ago(100)
    ));
    let (pods, pace) = (pods.iter().map(|text| pod(text)).collect(), Pace { batch: 64, failure: None });
    plan(&job, job.view(), pods, &mut Streak::default(), &pace, NOW)
}

/// `+` makes a pod, `~` releases one and `-` deletes one.
fn moves(plan: &Plan) -> String {
    let mut moves = plan.actions.iter().filter_map(|action| match action {
        Action::Create { object, .. } => {
            let index = coracle_api::AnyObject::of(object).metadata().labels().text(INDEX);
            Some(format!("+{}", index.unwrap_or_default()))
        }
        Action::Update { subresource: "", object, .. } => {
            Some(format!("~{}", coracle_api::AnyObject::of(object).metadata().name()))
        }
        Action::Delete { name, .. } => Some(format!("-{}", name.name)),
        _ => None,
    });
    moves.join(" ")
}

/// Successes and failures, each as its count, uncounted uids and indexes.
fn ledger(plan: &Plan) -> String {
    let status = written::<shape::Job>(plan).unwrap().status();
    let uncounted = status.uncounted_terminated_pods().or_blank();
    let [succeeded, failed] = [uncounted.succeeded(), uncounted.failed()].map(|uids| uids.texts().join(""));
    let (completed, lost) = (status.completed_indexes(), status.failed_indexes().unwrap_or_default());
    format!("{}{succeeded} [{completed}] {}{failed} [{lost}]", status.succeeded(), status.failed())
}

fn conditions(plan: &Plan) -> String {
    let conditions = written::<shape::Job>(plan).unwrap().status().conditions().iter();
    conditions.map(|condition| format!("{} {}", condition.type_(), condition.reason())).join(", ")
}

#[test]
fn it_runs_as_many_pods_as_it_may_and_still_needs() {
    let cases: &[(&str, &str, &[&str], &str)] = &[
        ("", "", &[], "+"),
        ("completions: 5, parallelism: 3", "", &["a"], "+ +"),
        ("completions: 5, parallelism: 3", "succeeded: 3", &["a Succeeded"], "+"),
        ("parallelism: 3", "", &["a"], "+ +"),
        ("parallelism: 3", "succeeded: 1", &["a"], ""),
        ("parallelism: 1", "", &["a", "b Pending"], "~b"),
        ("parallelism: 1", "", &["a released", "b Pending"], "-a"),
        ("suspend: true", "", &["a", "b released"], "~a -b"),
        ("", "", &["a deleted"], "+"),
        ("podReplacementPolicy: Failed", "", &["a deleted"], ""),
        ("", "", &["a Failed lately"], ""),
        ("completions: 2", "", &["a Failed lately", "b Succeeded lately"], "+"),
        (INDEXED, "completedIndexes: '0'", &["a2"], "+1 +3"),
        (INDEXED, "", &["a2 Pending", "b2", "c4", "d"], "~c4 ~d ~a2"),
        (&format!("{INDEXED}, podReplacementPolicy: Failed"), "", &["a0 deleted"], "+1 +2 +3"),
        (&format!("{INDEXED}, backoffLimitPerIndex: 2"), "failedIndexes: '3'", &["a0 Failed lately"], "+1 +2"),
    ];
    for (spec, status, pods, want) in cases {
        assert_eq!(moves(&planned(spec, status, pods)), *want, "{spec} {pods:?}");
    }
}

#[test]
fn a_pod_is_entered_then_released_and_then_counted() {
    let (idle, entered) = ("completions: 9, parallelism: 0", "uncountedTerminatedPods: {succeeded: [a], failed: [b]}");
    let indexed = "completionMode: Indexed, completions: 4, parallelism: 0";
    let per_index = &format!("{indexed}, backoffLimitPerIndex: 1");
    let cases: &[(&str, &str, &[&str], &str, &str)] = &[
        (idle, "", &["a Succeeded", "b Failed", "c deleted", "d Failed released"], "0a [] 0bc []", ""),
        (idle, entered, &["a Succeeded", "b Succeeded"], "0a [] 0b []", "~a ~b"),
        (idle, entered, &["a Succeeded released"], "1 [] 1 []", ""),
        (&format!("{idle}, {}", on_exit_1("Ignore")), "", &["a Failed"], "0 [] 0 []", "~a"),
        (indexed, "completedIndexes: '1'", &["a1 Succeeded", "b2 Succeeded", "c7 Failed"], "2 [1,2] 0 []", "~a1 ~c7"),
        (indexed, "completedIndexes: 2-9, succeeded: 8", &[], "2 [2,3] 0 []", ""),
        (per_index, "", &["a0 Failed", "b1 Failed retry"], "0 [] 0b1 [1]", ""),
        (per_index, "failedIndexes: '1'", &["a1 Succeeded"], "0 [] 0 [1]", "~a1"),
        (&format!("{per_index}, {}", on_exit_1("FailIndex")), "", &["a0 Failed"], "0 [] 0a0 [0]", ""),
        (idle, &decided("FailureTarget"), &["a", "b released"], "0 [] 0a []", "-b"),
        (idle, &decided("SuccessCriteriaMet"), &["a"], "0 [] 0 []", "~a"),
    ];
    for (spec, status, pods, want, steps) in cases {
        let plan = planned(spec, status, pods);
        assert_eq!((&*ledger(&plan), &*moves(&plan)), (*want, *steps), "{spec} {pods:?}");
    }
}

#[test]
fn a_verdict_comes_first_and_the_end_once_no_pod_is_left() {
    let per_index = &format!("{INDEXED}, backoffLimitPerIndex: 0");
    let policy = |rule| format!("{INDEXED}, successPolicy: {{rules: [{{{rule}}}]}}");
    let cases: &[(&str, &str, &[&str], &str)] = &[
        ("", "", &["a Succeeded"], "SuccessCriteriaMet CompletionsReached"),
        ("", "succeeded: 1", &[], "SuccessCriteriaMet CompletionsReached, Complete CompletionsReached"),
        ("parallelism: 2", "succeeded: 1", &["a"], ""),
        ("backoffLimit: 1", "", &["a Failed"], ""),
        ("backoffLimit: 1", "failed: 1", &["a Failed", "b Succeeded"], "FailureTarget BackoffLimitExceeded"),
        ("backoffLimit: 2", "", &["a restarted"], "FailureTarget BackoffLimitExceeded"),
        ("backoffLimit: 3", "", &["a restarted"], ""),
        ("activeDeadlineSeconds: 100", "", &["a"], "FailureTarget DeadlineExceeded"),
        ("activeDeadlineSeconds: 100", &decided("Suspended"), &["a"], "Suspended Why, FailureTarget DeadlineExceeded"),
        ("activeDeadlineSeconds: 100, suspend: true", "", &[], "Suspended JobSuspended"),
        (&on_exit_1("FailJob"), "", &["a Failed"], "FailureTarget PodFailurePolicy"),
        (&on_exit_1("FailJob"), "", &["a deleted"], ""),
        (per_index, "", &["a0 Failed"], ""),
        (per_index, "completedIndexes: 1-3", &["a0 Failed"], "FailureTarget FailedIndexes"),
        (&format!("{per_index}, maxFailedIndexes: 0"), "", &["a0 Failed"], "FailureTarget MaxFailedIndexesExceeded"),
        (&policy("succeededIndexes: '0,2'"), "completedIndexes: 0-1", &["a2"], ""),
        (&policy("succeededIndexes: '0,2'"), "completedIndexes: 0-2", &["a3"], "SuccessCriteriaMet SuccessPolicy"),
        (&policy("succeededIndexes: 1-3, succeededCount: 2"), "completedIndexes: 0-1", &["a2"], ""),
        (&policy("succeededCount: 2"), "completedIndexes: 0-1", &["a2"], "SuccessCriteriaMet SuccessPolicy"),
        ("", &decided("FailureTarget"), &["a deleted released"], "FailureTarget Why"),
        ("", &decided("FailureTarget"), &["a Succeeded released"], "FailureTarget Why, Failed Why"),
    ];
    for (spec, status, pods, want) in cases {
        assert_eq!(conditions(&planned(spec, status, pods)), *want, "{spec} {status} {pods:?}");
    }
}

#[test]
fn it_wakes_for_its_deadline_and_for_the_end_of_a_back_off() {
    let per_index = &format!("{INDEXED}, backoffLimitPerIndex: 5");
    let cases: &[(&str, &[&str], i64)] = &[
        ("activeDeadlineSeconds: 130", &["a"], 30),
        ("activeDeadlineSeconds: 130", &["a Failed lately"], 6),
        ("", &["a Failed lately", "b Failed"], 16),
        (per_index, &["a0 Failed lately retry", "b0 Failed lately"], 16),
    ];
    for (spec, pods, seconds) in cases {
        assert_eq!(planned(spec, "", pods).again_at, Some(ago(-seconds)), "{spec} {pods:?}");
    }
}

#[test]
fn an_indexed_pod_knows_its_index_and_how_often_that_has_failed() {
    for (action, counts) in [
        ("Count", format!("{FAILURE_COUNT}: '2'")),
        ("Ignore", format!("{FAILURE_COUNT}: '1', {IGNORED_FAILURE_COUNT}: '1'")),
    ] {
        let spec = format!("{INDEXED}, backoffLimitPerIndex: 5, {}", on_exit_1(action));
        let plan = planned(&spec, "", &["a0 Failed retry"]);
        let pod = written::<Pod>(&plan).unwrap();
        let want = format!(
            "{{generateName: sum-0-, labels: {{app: sum, {INDEX}: '0'}}, annotations: {{{INDEX}: '0', {counts}}}, \
             finalizers: [{TRACKING}], ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: sum, uid: u, \
             controller: true, blockOwnerDeletion: true}}]}}"
        );
        assert_eq!(pod.metadata(), Draft::from_yaml(&want).unwrap().view());
        let variable = pod.spec().containers().first().unwrap().env().first().unwrap();
        assert_eq!((*pod.spec().hostname(), *variable.name()), ("sum-0", "JOB_COMPLETION_INDEX"));
    }
}
