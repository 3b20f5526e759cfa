use coracle_api::AnyObject;
use coracle_control::testing::stored;
use itertools::Itertools;

use super::*;
use crate::history::tests::revision;
use crate::testing::{NOW, ago, written};

const PARALLEL: &str = "podManagementPolicy: Parallel";
const CLAIMS: &str = "volumeClaimTemplates: [{metadata: {name: data}}]";

/// Its ordinal, and then words for how it differs from a pod of the revision `new` that has been ready for 5 seconds.
fn pod(text: &str) -> Stored<Pod> {
    let words = text.split(' ').collect_vec();
    let (name, has) = (format!("db-{}", words[0]), |word| words.contains(&word));
    let phase = ["Pending", "Failed"].into_iter().find(|phase| has(phase)).unwrap_or("Running");
    let deleted = if has("deleted") { NOW.to_string() } else { "null".into() };
    stored(&format!(
        "metadata: {{name: {name}, ownerReferences: [{{uid: u, controller: true}}], deletionTimestamp: {deleted}, \
           labels: {{app: db, {REVISION_LABEL}: {}, statefulset.kubernetes.io/pod-name: {}}}}}\n\
         status: {{phase: {phase}, conditions: [{{type: Ready, status: 'True', lastTransitionTime: {}}}]}}",
        if has("old") { "old" } else { "new" },
        if has("mislabelled") { "other" } else { &name },
        ago(5),
    ))
}

/// The set is moving from the revision `old` to `new`. Only the claims of the ordinals 0 and 9 exist, and the pod
/// `db-8` is someone else's.
fn planned(spec: &str, pods: &[&str]) -> Plan {
    let set = stored::<shape::StatefulSet>(&format!(
        "{{metadata: {{name: db, uid: u}}, status: {{currentRevision: old}}, \
         spec: {{selector: {{matchLabels: {{app: db}}}}, serviceName: all, {spec}}}}}"
    ));
    let surroundings = Surroundings {
        history: &History { latest: revision("new", 3), earlier: vec![revision("older", 1), revision("old", 2)] },
        pace: &Pace { batch: 3, failure: None },
        is_pod_name_taken: &|name| name == "db-8",
        volume_claim: &|name| name.ends_with(['0', '9']).then(|| stored(&format!("metadata: {{name: {name}}}"))),
    };
    plan(&set, set.view(), pods.iter().map(|text| pod(text)).collect(), &surroundings, NOW)
}

/// `+` makes, `~` updates and `-` deletes. A new pod is marked if it is of the old revision.
#[track_caller]
fn check(cases: &[(&str, &[&str], &str)]) {
    for (spec, pods, want) in cases {
        let plan = planned(spec, pods);
        let mut moves = plan.actions.iter().filter_map(|action| match action {
            Action::Create { object, .. } => {
                let metadata = AnyObject::of(object).metadata();
                let is_old = metadata.labels().text(REVISION_LABEL) == Some("old");
                Some(format!("+{}{}", metadata.name(), if is_old { "(old)" } else { "" }))
            }
            Action::Update { subresource: "", object, .. } => {
                Some(format!("~{}", AnyObject::of(object).metadata().name()))
            }
            Action::Delete { name, .. } => Some(format!("-{}", name.name)),
            _ => None,
        });
        assert_eq!(moves.join(" ").replace("db-", ""), *want, "{spec} {pods:?}");
    }
}

#[test]
fn pods_come_and_go_in_order() {
    check(&[
        ("replicas: 3", &[], "+0"),
        ("replicas: 3", &["0 Pending"], ""),
        ("replicas: 3", &["0", "2"], "+1"),
        ("replicas: 3, minReadySeconds: 6", &["0"], ""),
        ("replicas: 3", &["0 deleted"], ""),
        ("replicas: 3", &["0", "1 Failed", "2 Failed"], "-1"),
        ("replicas: 2147483647, ordinals: {start: 2147483647}", &["0"], "+2147483647"),
        ("replicas: 1, ordinals: {start: 8}", &[], ""),
        ("replicas: 1, ordinals: {start: 1}", &["0", "1"], "-0"),
        ("replicas: 1", &["0", "1", "2"], "-2"),
        ("replicas: 1", &["0 Pending", "1"], ""),
        ("replicas: 1", &["0", "1", "2 deleted"], ""),
        ("replicas: 1", &["0", "1", "2 Pending"], "-2"),
        ("replicas: 1", &["0", "1 Pending", "2 Pending"], ""),
        ("replicas: 1", &["0 mislabelled"], "~0"),
        ("replicas: 1", &["0", "01"], "~01"),
    ]);
}

#[test]
fn parallel_pods_wait_for_no_other() {
    check(&[
        (&format!("{PARALLEL}, replicas: 2147483647"), &["1 Pending", "2 Failed"], "-2 +0 +3 +4"),
        (&format!("{PARALLEL}, replicas: 4, ordinals: {{start: 7}}"), &[], "+7 +9 +10"),
        (&format!("{PARALLEL}, replicas: 1"), &["1 Pending", "2 deleted", "3"], "+0 -3 -1"),
        (&format!("{PARALLEL}, replicas: 3"), &["0 old Pending", "1 old Pending", "2"], "-1"),
        (&format!("{PARALLEL}, replicas: 3"), &["0 old", "1 old", "2 Pending"], ""),
    ]);
}

#[test]
fn an_update_goes_from_the_last_pod_down_to_the_partition() {
    let partition = "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}";
    check(&[
        ("replicas: 3", &["0 old", "1 old", "2"], "-1"),
        ("replicas: 3", &["0 old", "1 old", "2 Pending"], ""),
        ("replicas: 2", &["0 old", "1 old", "2 old deleted"], ""),
        (partition, &["0 old", "1 old", "2 old"], "-2"),
        (partition, &["0 old", "1 old", "2"], ""),
        (partition, &["0 old", "2"], "+1(old)"),
        (&format!("{partition}, ordinals: {{start: 4}}"), &["4 old", "5 old", "6"], ""),
        ("replicas: 3, updateStrategy: {type: RollingUpdate}", &["0 old", "1 old"], "+2"),
        ("replicas: 3, updateStrategy: {type: RollingUpdate}", &["1 old", "2 old"], "+0(old)"),
        ("replicas: 2, updateStrategy: {type: OnDelete}", &["0 old", "1 old"], ""),
        ("replicas: 2, updateStrategy: {type: OnDelete}", &["1 old"], "+0"),
        ("replicas: 1, revisionHistoryLimit: 0", &["0"], "-older"),
        ("replicas: 1, revisionHistoryLimit: -1", &["0"], ""),
    ]);
}

#[test]
fn claims_come_before_their_pod_and_change_owner_before_it_goes() {
    let scaled = &format!("{CLAIMS}, replicas: 0, persistentVolumeClaimRetentionPolicy: {{whenScaled: Delete}}");
    check(&[
        (&format!("{CLAIMS}, {PARALLEL}, replicas: 2"), &[], "+0 +data-1"),
        (&format!("{CLAIMS}, replicas: 2"), &["0", "1 Pending"], "+data-1"),
        (scaled, &["9"], "~data-9"),
    ]);
    let volumes = "template: {spec: {volumes: [{name: data, emptyDir: {}}]}}";
    let plan = planned(&format!("{CLAIMS}, {volumes}"), &[]);
    let pod = written::<Pod>(&plan).unwrap();
    let want =
        "{hostname: db-0, subdomain: all, volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}";
    assert_eq!(pod.spec(), coracle_api::Draft::from_yaml(want).unwrap().view());
    assert_eq!(pod.metadata().labels().text("apps.kubernetes.io/pod-index"), Some("0"));
}

#[test]
fn the_update_becomes_current_when_all_its_pods_are_ready() {
    for (pods, want) in [
        (["0 old deleted", "1"], "replicas: 2, readyReplicas: 2, updatedReplicas: 1, currentRevision: old"),
        (["0 Pending", "1"], "replicas: 2, readyReplicas: 1, updatedReplicas: 2, currentRevision: old"),
        (["0", "1"], "replicas: 2, readyReplicas: 2, updatedReplicas: 2, currentRevision: new, currentReplicas: 2"),
    ] {
        let plan = planned("replicas: 2, minReadySeconds: 9", &pods);
        let want =
            coracle_api::Draft::from_yaml(&format!("{{updateRevision: new, collisionCount: 0, {want}}}")).unwrap();
        assert_eq!(
            (written::<shape::StatefulSet>(&plan).unwrap().status(), plan.again_at),
            (want.view(), Some(ago(-4)))
        );
    }
}
