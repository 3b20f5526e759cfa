use coracle_api::Draft;
use coracle_api::apps::v1::ReplicaSet;
use coracle_control::testing::stored;

use super::*;
use crate::testing::{NOW, ago, steps, written};

const STATUS: &str = "update/status Deployment web";
const GOING: &str = "deletionTimestamp: '2020-01-01T00:00:00Z'";
const RECREATE: &str = "strategy: {type: Recreate}";
const COMPLETE: &str = "observedGeneration: 5, replicas: 4, updatedReplicas: 4, readyReplicas: 4, availableReplicas: 4";

/// A Deployment of four pods of the image `new`, which may have one more or one fewer.
#[derive(Clone, Copy, Default)]
struct Case<'a> {
    metadata: &'a str,
    spec: &'a str,
    status: &'a str,
    /// Each is its name and image, its revision, its replicas and how many of them are available.
    sets: &'a [(&'a str, i32, i32, i32)],
    set_status: &'a str,
    is_name_taken: bool,
    has_running_pods: bool,
    creation: Option<&'a Creation>,
}

fn pods_of(image: &str) -> String {
    format!(
        "selector: {{matchLabels: {{app: web}}}}, \
         template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: c, image: {image}}}]}}}}"
    )
}

impl Case<'_> {
    fn plan(self) -> Plan {
        let Self { metadata, spec, status, set_status, .. } = self;
        let deployment = stored(&format!(
            "{{metadata: {{name: web, uid: u, generation: 5, {metadata}}}, status: {{{status}}}, \
             spec: {{replicas: 4, {}, {spec}}}}}",
            pods_of("new")
        ));
        let sets = self.sets.iter().map(|(name, revision, replicas, available)| {
            stored(&format!(
                "{{metadata: {{name: {name}, labels: {{app: web}}, ownerReferences: [{{uid: u, controller: true}}], \
                 annotations: {{{REVISION}: '{revision}', note: {name}}}}}, spec: {{replicas: {replicas}, {}}}, \
                 status: {{replicas: {replicas}, readyReplicas: {available}, availableReplicas: {available}, {set_status}}}}}",
                pods_of(name)
            ))
        });
        let surroundings = Surroundings {
            is_name_taken: &|_| self.is_name_taken,
            has_running_pods: &|_| self.has_running_pods,
            creation: self.creation,
        };
        plan(&deployment, sets.collect(), &surroundings, NOW)
    }

    /// Its steps, with the size of each set that is written. A new set's hash is left out.
    fn steps(self) -> Vec<String> {
        let plan = self.plan();
        let sized = steps(&plan).into_iter().zip(&plan.actions).map(|(step, action)| match action {
            Action::Create { object, .. } => format!("create {}", sets::replicas(ReplicaSet::of(object))),
            Action::Update { kind, object, .. } if kind.meta().kind == "ReplicaSet" => {
                format!("{} {}", ReplicaSet::of(object).metadata().name(), sets::replicas(ReplicaSet::of(object)))
            }
            _ => step,
        });
        sized.collect()
    }

    fn conditions(self) -> String {
        let plan = self.plan();
        let conditions = written::<shape::Deployment>(&plan).unwrap().status().conditions().iter();
        conditions.map(|condition| format!("{} {}", condition.status(), condition.reason())).join(", ")
    }
}

#[test]
fn each_strategy_takes_its_next_step() {
    let base = Case::default();
    let (recreate, paused) = (Case { spec: RECREATE, ..base }, Case { spec: "paused: true", ..base });
    let cases: &[(Case<'_>, &[&str])] = &[
        (base, &["create 4"]),
        (Case { is_name_taken: true, ..base }, &[STATUS]),
        (Case { sets: &[("old", 1, 4, 4)], ..base }, &["create 1"]),
        (Case { sets: &[("old", 1, 4, 4), ("new", 2, 1, 0)], ..base }, &["old 3"]),
        (Case { sets: &[("old", 1, 3, 3), ("new", 2, 1, 0)], ..base }, &["new 2"]),
        (Case { sets: &[("old", 1, 3, 3), ("new", 2, 2, 0)], ..base }, &[STATUS]),
        // A status that lags behind a cut does not pay for a second one.
        (Case { sets: &[("old", 1, 3, 4), ("new", 2, 2, 0)], ..base }, &[STATUS]),
        (Case { sets: &[("old", 1, 4, 4)], ..recreate }, &["old 0"]),
        (Case { sets: &[("old", 1, 0, 0)], has_running_pods: true, ..recreate }, &[STATUS]),
        (Case { sets: &[("old", 1, 0, 0)], ..recreate }, &["create 4"]),
        (Case { sets: &[("old", 1, 0, 0), ("new", 2, 0, 0)], ..recreate }, &["new 4"]),
        (paused, &[STATUS]),
        (Case { sets: &[("old", 1, 4, 4)], ..paused }, &[STATUS]),
        (Case { sets: &[("old", 1, 2, 2)], ..paused }, &["old 4"]),
        (Case { metadata: GOING, sets: &[("old", 1, 2, 2)], ..base }, &[STATUS]),
    ];
    for (at, (case, want)) in cases.iter().enumerate() {
        assert_eq!(case.steps(), *want, "case {at}");
    }
}

#[test]
fn a_new_set_carries_the_hash_the_revision_and_the_shared_annotations() {
    let metadata =
        "annotations: {kubernetes.io/change-cause: why, kubectl.kubernetes.io/last-applied-configuration: x}";
    let plan = Case { metadata, spec: "minReadySeconds: 3", sets: &[("old", 7, 4, 4)], ..Case::default() }.plan();
    let set = written::<shape::ReplicaSet>(&plan).unwrap();
    let hash = set.metadata().labels().text("pod-template-hash").unwrap();
    let want = format!(
        "{{name: web-{hash}, labels: {{app: web, pod-template-hash: '{hash}'}}, annotations: {{{REVISION}: '8', \
         kubernetes.io/change-cause: why, deployment.kubernetes.io/desired-replicas: '4', \
         deployment.kubernetes.io/max-replicas: '5'}}, ownerReferences: [{{apiVersion: apps/v1, kind: Deployment, \
         name: web, uid: u, controller: true, blockOwnerDeletion: true}}]}}"
    );
    assert_eq!(set.metadata(), Draft::from_yaml(&want).unwrap().view());
    assert_eq!(set.spec().selector().or_blank().match_labels(), set.metadata().labels());
    assert_eq!(set.spec().template().metadata().labels(), set.metadata().labels());
    assert_eq!(set.spec().min_ready_seconds(), 3);
    assert_eq!(plan.notices[0].message, format!("Scaled up replica set web-{hash} from 0 to 1"));
}

#[test]
fn history_is_cut_by_revision_once_the_rollout_is_at_rest() {
    let sets = &[("a", 3, 0, 0), ("b", 1, 0, 0), ("c", 2, 0, 0), ("new", 4, 4, 4)];
    let base = Case { sets, spec: "revisionHistoryLimit: 1", status: COMPLETE, ..Case::default() };
    assert_eq!(base.steps(), [STATUS, "delete ReplicaSet c", "delete ReplicaSet b"]);
    assert_eq!(Case { spec: "revisionHistoryLimit: 3", ..base }.steps(), [STATUS]);
    assert_eq!(Case { status: "", ..base }.steps(), [STATUS]);
    let paused = Case { spec: "revisionHistoryLimit: 0, paused: true", status: "", ..base };
    assert_eq!(Case { sets: &[("a", 1, 0, 0), ("b", 2, 4, 4)], ..paused }.steps(), [STATUS, "delete ReplicaSet a"]);
}

#[test]
fn progress_is_judged_against_the_last_status() {
    let with = |counts: &str, reason: &str, age: i64| {
        let (status, time) = (if reason.contains("Exceeded") { "False" } else { "True" }, ago(age));
        format!(
            "{counts}, conditions: [{{type: Progressing, status: '{status}', reason: {reason}, lastUpdateTime: {time}}}]"
        )
    };
    let stuck = "replicas: 4, updatedReplicas: 4, readyReplicas: 1, availableReplicas: 1";
    let (short, enough) = ("False MinimumReplicasUnavailable", "True MinimumReplicasAvailable");
    for (spec, reason, age, available, want, due_in) in [
        ("", "ReplicaSetUpdated", 600, 1, format!("True ReplicaSetUpdated, {short}"), Some(1)),
        ("", "ReplicaSetUpdated", 601, 1, format!("{short}, False ProgressDeadlineExceeded"), None),
        ("", "ReplicaSetUpdated", 601, 3, format!("{enough}, True ReplicaSetUpdated"), Some(601)),
        ("", "ProgressDeadlineExceeded", 9, 2, format!("{short}, True ReplicaSetUpdated"), Some(601)),
        ("", "ProgressDeadlineExceeded", 9, 4, format!("{enough}, True NewReplicaSetAvailable"), None),
        ("", "NewReplicaSetAvailable", 999, 2, format!("True NewReplicaSetAvailable, {short}"), None),
        ("", "DeploymentPaused", 999, 1, format!("Unknown DeploymentResumed, {short}"), Some(601)),
        ("paused: true", "ReplicaSetUpdated", 999, 1, format!("Unknown DeploymentPaused, {short}"), None),
        ("paused: true", "ProgressDeadlineExceeded", 9, 1, format!("False ProgressDeadlineExceeded, {short}"), None),
        ("progressDeadlineSeconds: 2147483647", "ReplicaSetUpdated", 999, 1, short.into(), None),
    ] {
        let case =
            Case { spec, status: &with(stuck, reason, age), sets: &[("new", 1, 4, available)], ..Case::default() };
        assert_eq!(case.conditions(), want, "{spec} {reason} {age}");
        assert_eq!(case.plan().again_at, due_in.map(|seconds: i64| ago(-seconds)), "{spec} {reason} {age}");
    }
}

#[test]
fn a_rollout_shows_progress_even_if_its_first_status_comes_late() {
    let (metadata, sets) = (&format!("annotations: {{{REVISION}: '1'}}"), &[("old", 1, 3, 3), ("new", 2, 2, 0)]);
    let status =
        &format!("{COMPLETE}, conditions: [{{type: Progressing, status: 'True', reason: NewReplicaSetAvailable}}]");
    let case = Case { metadata, status, sets, ..Case::default() };
    assert_eq!(case.conditions(), "True MinimumReplicasAvailable, True ReplicaSetUpdated");
    assert_eq!(case.plan().again_at, Some(ago(-601)));
    let all_at_once = Case { sets: &[("old", 1, 0, 0), ("new", 2, 4, 0)], ..case };
    assert_eq!(all_at_once.conditions(), "False MinimumReplicasUnavailable, True ReplicaSetUpdated");
    let draining = Case { spec: RECREATE, sets: &[("old", 1, 0, 0)], has_running_pods: true, ..case };
    assert_eq!(draining.conditions(), "True NewReplicaSetAvailable, False MinimumReplicasUnavailable");
}

#[test]
fn its_conditions_tell_how_its_set_came_to_be_and_what_fails() {
    let (made, refused) = (Creation::Made("new".into()), Creation::Refused("no".into()));
    let base = Case { status: "replicas: 4, updatedReplicas: 4", sets: &[("new", 1, 4, 0)], ..Case::default() };
    let set_status = "conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate}]";
    for (case, want) in [
        (base, "True FoundNewReplicaSet, SHORT"),
        (Case { creation: Some(&made), ..base }, "True NewReplicaSetCreated, SHORT"),
        (Case { creation: Some(&refused), sets: &[], ..base }, "False ReplicaSetCreateError, SHORT"),
        (Case { creation: Some(&refused), ..base }, "True FoundNewReplicaSet, SHORT"),
        (Case { set_status, ..base }, "True FoundNewReplicaSet, SHORT, True FailedCreate"),
    ] {
        assert_eq!(case.conditions(), want.replace("SHORT", "False MinimumReplicasUnavailable"));
    }
}

#[test]
fn the_rollback_annotation_is_served_once() {
    for (revision, image, reason) in [
        (0, "b", "DeploymentRollback"),
        (1, "a", "DeploymentRollback"),
        (3, "new", "DeploymentRollbackTemplateUnchanged"),
        (9, "new", "DeploymentRollbackRevisionNotFound"),
    ] {
        let metadata = &format!("annotations: {{{ROLLBACK_TO}: '{revision}', note: new}}");
        let plan =
            Case { metadata, sets: &[("a", 1, 0, 0), ("b", 2, 0, 0), ("new", 3, 4, 4)], ..Case::default() }.plan();
        let deployment = written::<shape::Deployment>(&plan).unwrap();
        assert_eq!(deployment.spec().template().spec().containers().first().unwrap().image(), image);
        let annotations = deployment.metadata().annotations().iter().map(|(key, value)| (key, *value));
        assert_eq!((annotations.collect_vec(), plan.notices[0].reason), (vec![("note", image)], reason));
    }
}
