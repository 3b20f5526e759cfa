use coracle_api::apps::v1::StatefulSetDraft;
use coracle_api::apps::v1::shape::{ControllerRevision, StatefulSet};
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use itertools::Itertools;

use crate::{World, cluster, images, names, run_pods, tend, workload};

const CLAIMS: &str = "volumeClaimTemplates: [{metadata: {name: data}, \
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";

async fn running(spec: &str) -> World {
    let world = cluster().await;
    world.create::<StatefulSet>(&workload(spec)).await;
    run_pods(&world).await;
    world
}

async fn edit(world: &World, change: impl FnOnce(&mut StatefulSetDraft)) {
    world.edit("web", change).await;
    run_pods(world).await;
}

fn set_image(image: &str) -> impl FnOnce(&mut StatefulSetDraft) {
    move |web| web.spec().template().spec().for_each_container(|container| container.image().set(image))
}

fn revisions(world: &World) -> Vec<i64> {
    world.all::<ControllerRevision>().iter().map(|each| *each.view().revision()).sorted().collect()
}

/// The names of those that are not being deleted.
fn claims(world: &World) -> String {
    let claims = world.registry.objects::<PersistentVolumeClaim>().all();
    claims.iter().filter(|claim| !claim.is_being_deleted()).map(|claim| claim.name()).join(" ")
}

#[tokio::test]
async fn each_pod_waits_until_the_one_before_is_available() {
    let world = running(&format!("replicas: 2, minReadySeconds: 5, {CLAIMS}")).await;
    world.advance(4).await;
    assert_eq!((names::<Pod>(&world).len(), &*claims(&world)), (1, "data-web-0"));
    world.advance(1).await;
    assert_eq!((names::<Pod>(&world).len(), &*claims(&world)), (2, "data-web-0 data-web-1"));
}

#[tokio::test]
async fn a_partition_holds_the_old_revision_and_going_back_reuses_it() {
    let world = running("replicas: 3, revisionHistoryLimit: 1, updateStrategy: {rollingUpdate: {partition: 2}}").await;
    edit(&world, set_image("two")).await;
    world.delete::<Pod>("web-0", "{}").await;
    run_pods(&world).await;
    assert_eq!(images(&world), "one one two");

    edit(&world, |web| web.spec().update_strategy().rolling_update().edit().partition().set(0)).await;
    let web = world.get::<StatefulSet>("web").unwrap();
    assert_eq!(
        (&*images(&world), web.view().status().current_revision()),
        ("two two two", web.view().status().update_revision())
    );
    edit(&world, set_image("one")).await;
    assert_eq!((&*images(&world), revisions(&world)), ("one one one", vec![2, 3]));
    edit(&world, set_image("three")).await;
    assert_eq!(revisions(&world), [3, 4]);
}

#[tokio::test]
async fn claims_go_as_the_retention_policy_says() {
    for (policy, scaled, deleted) in [
        ("", "data-web-0 data-web-1", "data-web-0 data-web-1"),
        ("whenScaled: Delete", "data-web-0", "data-web-0"),
        ("whenDeleted: Delete", "data-web-0 data-web-1", ""),
        ("whenScaled: Delete, whenDeleted: Delete", "data-web-0", ""),
    ] {
        let world =
            running(&format!("replicas: 2, {CLAIMS}, persistentVolumeClaimRetentionPolicy: {{{policy}}}")).await;
        edit(&world, |web| web.spec().replicas().set(1)).await;
        assert_eq!(claims(&world), scaled, "{policy}");
        world.delete::<StatefulSet>("web", "{}").await;
        assert_eq!(claims(&world), deleted, "{policy}");
    }
}

#[tokio::test]
async fn a_pod_waits_for_its_name_and_for_its_last_claim_to_go() {
    let world =
        running(&format!("replicas: 1, {CLAIMS}, persistentVolumeClaimRetentionPolicy: {{whenScaled: Delete}}")).await;
    edit(&world, |web| web.spec().replicas().set(0)).await;
    world.create::<Pod>("{metadata: {name: web-0}, spec: {containers: [{name: c, image: other}]}}").await;
    edit(&world, |web| web.spec().replicas().set(1)).await;
    world.delete::<Pod>("web-0", "{}").await;
    assert_eq!(images(&world), "");
    world.edit::<PersistentVolumeClaim>("data-web-0", |claim| claim.metadata().finalizers().clear()).await;
    assert_eq!((&*images(&world), &*claims(&world)), ("one", "data-web-0"));
}

#[tokio::test]
async fn orphaned_pods_and_revisions_are_adopted_as_they_are() {
    let world = running("replicas: 2").await;
    let uids = || world.registry.objects::<Pod>().all().iter().map(|pod| pod.uid().to_owned()).collect_vec();
    let before = uids();
    world.delete::<StatefulSet>("web", "propagationPolicy: Orphan").await;
    world.create::<StatefulSet>(&workload("replicas: 2")).await;
    let updated = *world.get::<StatefulSet>("web").unwrap().view().status().updated_replicas();
    assert_eq!((uids(), revisions(&world), updated), (before, vec![1], 2));
}

#[tokio::test]
async fn random_edits_never_take_down_two_pods_at_once() {
    for seed in 0..4 {
        let (mut random, world, mut image) = (fastrand::Rng::with_seed(seed), running("replicas: 4").await, "one");
        for _ in 0..40 {
            if random.u8(..5) == 0 {
                image = random.choice(["one", "two", "three"]).unwrap();
                world.edit("web", set_image(image)).await;
            } else {
                tend(&world, &format!("web-{}", random.u8(..4))).await;
            }
            let pods = world.all::<Pod>();
            let up = pods.iter().map(|pod| pod.view()).filter(|pod| pod.status().phase() == "Running");
            assert!(up.filter(|pod| !pod.metadata().is_being_deleted()).count() >= 3, "seed {seed}");
        }
        run_pods(&world).await;
        assert_eq!(images(&world), [image; 4].join(" "), "seed {seed}");
    }
}

#[tokio::test]
async fn a_change_of_retention_policy_is_told_for_each_pod() {
    let world = running(&format!("replicas: 2, {CLAIMS}")).await;
    edit(&world, |web| web.spec().persistent_volume_claim_retention_policy().edit().when_deleted().set("Delete")).await;
    assert_eq!(crate::events(&world, "SuccessfulUpdate"), ["Updated pod: web-0", "Updated pod: web-1"]);
}
