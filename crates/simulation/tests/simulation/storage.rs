use coracle_api::core::v1::shape::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::v1::shape::{StorageClass, VolumeAttachment, VolumeAttributesClass};
use coracle_control::testing::World;
use coracle_controllers as controllers;
use coracle_simulation::{Disks, LateStorageClass, provide_storage_class};

use crate::world_of;

#[tokio::test]
async fn a_claim_gets_a_volume_that_attaches_grows_and_goes() {
    let world = world_of(1).await;
    let registry = &world.registry;
    provide_storage_class(registry, 1).await.unwrap();
    world.start(Disks::new(registry)).await;
    world.start(controllers::volume_binder(registry)).await;
    world.start(controllers::volume_attachment(registry)).await;
    world.start(controllers::claim_protection(registry)).await;
    world.start(controllers::volume_protection(registry)).await;
    let state = || {
        let claim = world.get::<PersistentVolumeClaim>("data").unwrap();
        let status = claim.view().status();
        let moving = status.modify_volume_status().map(|moving| *moving.status());
        let class = moving.or(*status.current_volume_attributes_class_name()).unwrap_or("-");
        format!("{} {} {class}", status.phase(), *status.capacity().get("storage").unwrap())
    };
    let listed = || world.get::<Node>("node-1").unwrap().view().status().volumes_attached().len();

    let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    world.create::<PersistentVolumeClaim>(&format!("{{metadata: {{name: data}}, spec: {spec}}}")).await;
    let spec = "containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
    world.create::<Pod>(&format!("{{metadata: {{name: p}}, spec: {{nodeName: node-1, {spec}}}}}")).await;
    assert_eq!((state(), listed()), ("Bound 1Gi -".into(), 1));

    let revise = |claim: &mut coracle_api::core::v1::PersistentVolumeClaimDraft| {
        claim.spec().resources().requests().insert("storage", "2Gi".parse::<coracle_object::Quantity>().unwrap());
        claim.spec().volume_attributes_class_name().set("gold");
    };
    world.edit("data", revise).await;
    assert_eq!(state(), "Bound 2Gi Pending");
    world
        .create::<VolumeAttributesClass>("{metadata: {name: gold}, driverName: disk.coracle.sim, parameters: {a: b}}")
        .await;
    assert_eq!(state(), "Bound 2Gi gold");

    world.delete::<PersistentVolumeClaim>("data", "{}").await;
    world.delete::<Pod>("p", "{}").await;
    assert_eq!([world.all::<PersistentVolume>().len(), world.all::<VolumeAttachment>().len(), listed()], [0; 3]);
}

#[tokio::test]
async fn the_class_is_there_only_if_it_is_wanted_and_no_other_is_the_default() {
    let world = World::new().await;
    let after = async |is_wanted: bool| {
        provide_storage_class(&world.registry, is_wanted.into()).await.unwrap();
        world.get::<StorageClass>("standard").is_some()
    };
    assert_eq!(
        [after(false).await, after(true).await, after(true).await, after(false).await],
        [false, true, true, false]
    );
    let annotations = "{storageclass.kubernetes.io/is-default-class: 'true'}";
    world
        .create::<StorageClass>(&format!("{{metadata: {{name: own, annotations: {annotations}}}, provisioner: a.b/c}}"))
        .await;
    assert!(!after(true).await);
    world.create::<StorageClass>("{metadata: {name: standard}, provisioner: a.b/c}").await;
    assert!(after(false).await);
}

#[tokio::test]
async fn the_first_added_node_brings_the_class_and_keeps_it_through_a_restart() {
    let world = world_of(0).await;
    world.start(LateStorageClass::new(&world.registry)).await;
    let has_class = || world.get::<StorageClass>("standard").is_some();
    let simulated = |name: &str| format!("metadata: {{name: {name}, annotations: {{coracle.sim/node: 'true'}}}}");
    world.create::<Node>("metadata: {name: real}").await;
    assert!(!has_class());
    world.create::<Node>(&simulated("a")).await;
    assert!(has_class());
    provide_storage_class(&world.registry, 0).await.unwrap();
    assert!(has_class());
    world.delete::<StorageClass>("standard", "{}").await;
    world.create::<Node>(&simulated("b")).await;
    assert!(!has_class());
}
