//! Pods whose place depends on other objects.

use coracle_api::apps::v1::shape::ReplicaSet;
use coracle_api::core::v1::shape::{Namespace, PersistentVolume, PersistentVolumeClaim, Pod, Service};
use coracle_control::testing::World;

use crate::{add_node, add_pod, fate, start};

async fn two_nodes() -> World {
    let world = World::new().await;
    add_node(&world, "n1", 100).await;
    add_node(&world, "n2", 1).await;
    start(&world).await;
    world
}

#[tokio::test]
async fn a_pod_waits_for_its_claim_and_then_follows_the_volume() {
    let (world, size) = (two_nodes().await, "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}");
    let mounting = |claim| format!("volumes: [{{name: v, persistentVolumeClaim: {{claimName: {claim}}}}}]");
    add_pod(&world, "p", "0", &mounting("data")).await;
    assert_eq!(fate(&world, "p"), r#"0/2 nodes are available: persistentvolumeclaim "data" not found."#);
    world.create::<PersistentVolumeClaim>(&format!("{{metadata: {{name: data}}, spec: {{{size}}}}}")).await;
    assert_eq!(fate(&world, "p"), "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.");
    let bind = |claim: &mut coracle_api::core::v1::PersistentVolumeClaimDraft| {
        claim.spec().volume_name().set("disk");
        claim.metadata().annotations().insert("pv.kubernetes.io/bind-completed", "yes");
    };
    world.edit("data", bind).await;
    assert!(fate(&world, "p").ends_with("bound to non-existent pv(s)."));
    let volume = "
        metadata: {name: disk}
        spec:
          accessModes: [ReadWriteOnce]
          capacity: {storage: 1}
          local: {path: /disk}
          nodeAffinity:
            required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]}]}";
    world.create::<PersistentVolume>(volume).await;
    assert_eq!(fate(&world, "p"), "n2");
}

#[tokio::test]
async fn affinity_wakes_on_the_pod_or_the_namespace_label_that_it_lacked() {
    let world = two_nodes().await;
    let seeking = |more| {
        let term =
            format!("{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: d}}}}, {more}}}");
        format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    add_pod(&world, "p", "0", &seeking("")).await;
    add_pod(&world, "q", "0", &seeking("namespaceSelector: {matchLabels: {team: a}}")).await;
    add_pod(&world, "db", "0", "nodeSelector: {kubernetes.io/hostname: n2}").await;
    assert_eq!(
        ["p", "q"].map(|pod| fate(&world, pod)),
        ["n2", "0/2 nodes are available: 2 node(s) didn't match pod affinity rules."]
    );
    world.edit::<Namespace>("default", |namespace| namespace.metadata().labels().insert("team", "a")).await;
    assert_eq!(fate(&world, "q"), "n2");
}

#[tokio::test]
async fn the_pods_of_a_service_or_a_replica_set_spread_by_default() {
    let world = two_nodes().await;
    world.create::<Service>("{metadata: {name: s}, spec: {selector: {app: s}, clusterIP: None, clusterIPs: [None], ports: [{port: 80}]}}").await;
    let (labels, spec) = ("{app: r}", "{containers: [{name: c, image: i}]}");
    let template = format!("{{metadata: {{labels: {labels}}}, spec: {spec}}}");
    world
        .create::<ReplicaSet>(&format!(
            "{{metadata: {{name: r}}, spec: {{selector: {{matchLabels: {labels}}}, template: {template}}}}}"
        ))
        .await;
    for number in 1..=2 {
        let owner = "{apiVersion: apps/v1, kind: ReplicaSet, name: r, uid: u, controller: true}";
        let metadata = format!("{{name: r{number}, labels: {labels}, ownerReferences: [{owner}]}}");
        world.create::<Pod>(&format!("{{metadata: {metadata}, spec: {spec}}}")).await;
        add_pod(&world, &format!("lone{number}"), "100m", "").await;
        add_pod(&world, &format!("s{number}"), "100m", "").await;
    }
    assert_eq!(
        ["lone1", "lone2", "r1", "r2", "s1", "s2"].map(|pod| fate(&world, pod)),
        ["n1", "n1", "n1", "n2", "n1", "n2"]
    );
}
