use coracle_api::core::v1::shape::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::v1::shape::{CSIDriver, StorageClass, VolumeAttachment, VolumeAttributesClass};
use coracle_control::testing::World;
use coracle_controllers as controllers;

use crate::{cluster, events, names};

async fn start(world: &World) {
    let registry = &world.registry;
    world.start(controllers::claim_protection(registry)).await;
    world.start(controllers::volume_protection(registry)).await;
    world.start(controllers::attributes_class_protection(registry)).await;
    world.start(controllers::volume_binder(registry)).await;
    world.start(controllers::volume_attachment(registry)).await;
    world.start(controllers::ephemeral_volumes(registry)).await;
}

async fn with_volumes() -> World {
    let world = cluster().await;
    start(&world).await;
    world
}

async fn add_volume(world: &World, name: &str, size: u32, spec: &str) {
    let source =
        if spec.contains("hostPath") { String::new() } else { format!("csi: {{driver: d, volumeHandle: {name}}},") };
    let spec = format!("{{accessModes: [ReadWriteOnce], capacity: {{storage: {size}}}, {source} {spec}}}");
    world.create::<PersistentVolume>(&format!("{{metadata: {{name: {name}}}, spec: {spec}}}")).await;
}

fn claim_spec(size: u32, more: &str) -> String {
    format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}, {more}}}")
}

async fn add_claim(world: &World, name: &str, size: u32, spec: &str) {
    let claim = format!("{{metadata: {{name: {name}}}, spec: {}}}", claim_spec(size, spec));
    world.create::<PersistentVolumeClaim>(&claim).await;
}

async fn add_pod(world: &World, name: &str, node: &str, volume: &str) {
    let spec = format!("{{nodeName: {node}, containers: [{{name: c, image: i}}], volumes: [{{name: v, {volume}}}]}}");
    world.create::<Pod>(&format!("{{metadata: {{name: {name}}}, spec: {spec}}}")).await;
}

async fn add_node(world: &World, name: &str) {
    let annotations = "{volumes.kubernetes.io/controller-managed-attach-detach: 'true'}";
    world.create::<Node>(&format!("metadata: {{name: {name}, annotations: {annotations}}}")).await;
}

const DATA: &str = "persistentVolumeClaim: {claimName: data}";

fn claim_state(world: &World, name: &str) -> String {
    let claim = world.get::<PersistentVolumeClaim>(name).unwrap();
    format!("{} {}", claim.view().status().phase(), claim.view().spec().volume_name()).trim().into()
}

fn phases(world: &World) -> String {
    Vec::from_iter(world.all::<PersistentVolume>().iter().map(|volume| *volume.view().status().phase())).join(" ")
}

#[tokio::test]
async fn a_claim_takes_the_smallest_volume_and_releases_it() {
    let world = with_volumes().await;
    for size in [1, 5, 9] {
        add_volume(&world, &format!("v{size}"), size, "").await;
    }
    add_claim(&world, "data", 2, "").await;
    assert_eq!((claim_state(&world, "data"), phases(&world)), ("Bound v5".into(), "Available Bound Available".into()));
    let claim = world.get::<PersistentVolumeClaim>("data").unwrap();
    let annotations = Vec::from_iter(claim.view().metadata().annotations().keys());
    assert_eq!(annotations, ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"]);
    assert_eq!(claim.view().status().capacity().get("storage").unwrap().units(), 5);

    world.delete::<PersistentVolumeClaim>("data", "{}").await;
    assert_eq!(phases(&world), "Available Released Available");
    add_claim(&world, "data", 2, "volumeName: v5").await;
    assert_eq!(claim_state(&world, "data"), "Pending v5");
    world.edit::<PersistentVolume>("v5", |volume| volume.spec().claim_ref().clear()).await;
    assert_eq!(claim_state(&world, "data"), "Bound v5");

    world.delete::<PersistentVolume>("v5", "{}").await;
    assert_eq!(claim_state(&world, "data"), "Bound v5");
    world.edit::<PersistentVolume>("v5", |volume| volume.metadata().finalizers().clear()).await;
    assert_eq!((claim_state(&world, "data"), events(&world, "ClaimLost").len()), ("Lost v5".into(), 1));
}

#[tokio::test]
async fn many_claims_and_volumes_pair_off_whichever_come_first() {
    let world = cluster().await;
    for number in 0..40 {
        add_claim(&world, &format!("c{number}"), 1 + number % 2, "").await;
    }
    for number in 0..20 {
        add_volume(&world, &format!("early{number}"), 2, "").await;
    }
    start(&world).await;
    assert_eq!(phases(&world), ["Bound"; 20].join(" "));
    for number in 0..20 {
        add_volume(&world, &format!("late{number}"), 2, "").await;
    }
    assert_eq!(phases(&world), ["Bound"; 40].join(" "));
    assert!((0..40).all(|number| claim_state(&world, &format!("c{number}")).starts_with("Bound")));
}

#[tokio::test]
async fn a_default_class_that_comes_later_is_asked_to_provision() {
    let world = with_volumes().await;
    add_claim(&world, "data", 1, "").await;
    let annotations = "{storageclass.kubernetes.io/is-default-class: 'true'}";
    world
        .create::<StorageClass>(&format!("{{metadata: {{name: s, annotations: {annotations}}}, provisioner: a.b/c}}"))
        .await;
    let claim = world.get::<PersistentVolumeClaim>("data").unwrap();
    let asked = claim.view().metadata().annotations().text("volume.kubernetes.io/storage-provisioner");
    assert_eq!((*claim.view().spec().storage_class_name(), asked), (Some("s"), Some("a.b/c")));

    let reference = format!("claimRef: {{namespace: default, name: data, uid: {}}}", claim.view().metadata().uid());
    add_volume(&world, "made", 1, &format!("storageClassName: s, {reference}")).await;
    assert_eq!(claim_state(&world, "data"), "Bound made");
}

#[tokio::test]
async fn a_delayed_claim_takes_only_a_volume_that_is_set_aside_for_it() {
    let world = with_volumes().await;
    world
        .create::<StorageClass>("{metadata: {name: s}, provisioner: a.b/c, volumeBindingMode: WaitForFirstConsumer}")
        .await;
    add_volume(&world, "free", 1, "storageClassName: s").await;
    add_claim(&world, "data", 1, "storageClassName: s").await;
    add_pod(&world, "p", "''", DATA).await;
    assert_eq!(claim_state(&world, "data"), "Pending");
    assert_eq!(["WaitForFirstConsumer", "WaitForPodScheduled"].map(|reason| events(&world, reason).len()), [1, 1]);
    add_volume(&world, "kept", 1, "claimRef: {namespace: default, name: data}").await;
    assert_eq!(claim_state(&world, "data"), "Bound kept");
}

#[tokio::test]
async fn a_recycled_volume_is_free_once_its_recycler_has_succeeded() {
    let world = with_volumes().await;
    add_volume(&world, "v", 1, "hostPath: {path: /data}, persistentVolumeReclaimPolicy: Recycle").await;
    add_claim(&world, "data", 1, "").await;
    world.delete::<PersistentVolumeClaim>("data", "{}").await;
    assert_eq!((phases(&world), names::<Pod>(&world)), ("Released".into(), vec!["recycler-for-v".into()]));
    world.edit_status::<Pod>("recycler-for-v", |pod| pod.status().phase().set("Succeeded")).await;
    assert_eq!((phases(&world), names::<Pod>(&world)), ("Available".into(), vec![]));
}

#[tokio::test]
async fn nothing_goes_while_it_is_in_use() {
    let world = with_volumes().await;
    world.create::<VolumeAttributesClass>("{metadata: {name: gold}, driverName: d, parameters: {a: b}}").await;
    add_pod(&world, "p", "a", DATA).await;
    add_volume(&world, "v", 1, "volumeAttributesClassName: gold").await;
    add_claim(&world, "data", 1, "volumeAttributesClassName: gold").await;
    world.delete::<VolumeAttributesClass>("gold", "{}").await;
    world.delete::<PersistentVolume>("v", "{}").await;
    world.delete::<PersistentVolumeClaim>("data", "{}").await;
    let left = || {
        [
            names::<VolumeAttributesClass>(&world),
            names::<PersistentVolume>(&world),
            names::<PersistentVolumeClaim>(&world),
        ]
        .concat()
    };
    assert_eq!(left(), ["gold", "v", "data"]);
    world.delete::<Pod>("p", "gracePeriodSeconds: 0").await;
    assert_eq!(left(), [""; 0]);
}

#[tokio::test]
async fn a_namespace_with_a_claim_goes() {
    let world = with_volumes().await;
    world.create::<Namespace>("metadata: {name: team}").await;
    let claim = format!("{{metadata: {{name: data, namespace: team}}, spec: {}}}", claim_spec(1, ""));
    world.create::<PersistentVolumeClaim>(&claim).await;
    world.delete::<Namespace>("team", "{}").await;
    world.advance(5).await;
    assert!(world.get::<Namespace>("team").is_none());
}

#[tokio::test]
async fn an_ephemeral_volumes_claim_comes_and_goes_with_its_pod() {
    let world = with_volumes().await;
    add_claim(&world, "p-v", 1, "").await;
    add_pod(&world, "p", "a", &format!("ephemeral: {{volumeClaimTemplate: {{spec: {}}}}}", claim_spec(2, ""))).await;
    assert!(events(&world, "FailedBinding").iter().any(|message| message.contains("was not created for this pod")));
    world.delete::<PersistentVolumeClaim>("p-v", "{}").await;
    assert_eq!(world.get::<PersistentVolumeClaim>("p-v").unwrap().view().metadata().controller().unwrap().name(), "p");
    world.delete::<Pod>("p", "{gracePeriodSeconds: 0, propagationPolicy: Foreground}").await;
    assert_eq!([names::<Pod>(&world), names::<PersistentVolumeClaim>(&world)].concat(), [""; 0]);
}

#[tokio::test]
async fn a_volume_moves_to_another_node_once_the_first_has_unmounted_it() {
    let world = cluster().await;
    add_volume(&world, "v", 1, "").await;
    add_claim(&world, "data", 1, "").await;
    add_node(&world, "a").await;
    add_node(&world, "b").await;
    start(&world).await;
    let attached_to =
        || Vec::from_iter(world.all::<VolumeAttachment>().iter().map(|it| it.view().spec().node_name().to_string()));
    let listed =
        || world.get::<Node>("a").unwrap().view().status().volumes_attached().first().map(|it| it.name().to_string());

    add_pod(&world, "p", "a", DATA).await;
    add_pod(&world, "q", "b", DATA).await;
    let name = "csi-6c4aba2966848b426e7ec2fa92bb28862bc0c0985a4e7acd9ae41fe68ea23b0f";
    assert_eq!((names::<VolumeAttachment>(&world), listed()), (vec![name.into()], None));
    assert!(events(&world, "FailedAttachVolume")[0].starts_with("Multi-Attach error"));
    world.edit_status::<VolumeAttachment>(name, |attachment| attachment.status().attached().set(true)).await;
    assert_eq!(listed().as_deref(), Some("kubernetes.io/csi/d^v"));

    world.edit_status::<Node>("a", |node| node.status().volumes_in_use().push("kubernetes.io/csi/d^v")).await;
    world.delete::<Pod>("p", "gracePeriodSeconds: 0").await;
    world.advance(359).await;
    assert_eq!(attached_to(), ["a"]);
    world.advance(1).await;
    assert_eq!((attached_to(), listed()), (vec!["b".into()], None));

    world.create::<CSIDriver>("{metadata: {name: d}, spec: {attachRequired: false}}").await;
    assert_eq!(attached_to(), [""; 0]);
}
