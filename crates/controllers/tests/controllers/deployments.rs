use coracle_api::apps::v1::DeploymentDraft;
use coracle_api::apps::v1::shape::{Deployment, ReplicaSet};
use coracle_api::core::v1::shape::Pod;
use itertools::Itertools;

use crate::{World, cluster, events, holding, names, run_pods, tend, workload};

const DONE: &str = "MinimumReplicasAvailable NewReplicaSetAvailable";

async fn running(spec: &str) -> World {
    let world = cluster().await;
    world.create::<Deployment>(&workload(spec)).await;
    run_pods(&world).await;
    assert_eq!(conditions(&world), DONE);
    world
}

async fn set_image(world: &World, image: &str) {
    let change = |web: &mut DeploymentDraft| {
        web.spec().template().spec().for_each_container(|container| container.image().set(image));
    };
    world.edit("web", change).await;
}

/// Each set's revision and replicas.
fn sizes(world: &World) -> String {
    let sets = world.all::<ReplicaSet>();
    let sizes = sets.iter().map(|set| set.view()).map(|set| {
        let revision = set.metadata().annotations().text("deployment.kubernetes.io/revision").unwrap_or("none");
        format!("{revision}:{}", set.spec().replicas().unwrap())
    });
    sizes.sorted().join(" ")
}

fn conditions(world: &World) -> String {
    holding(world.get::<Deployment>("web").unwrap().view().status().conditions())
}

#[tokio::test]
async fn a_rollout_waits_for_its_pods_and_an_undo_reuses_the_old_set() {
    let world = running("replicas: 4").await;
    let first = names::<ReplicaSet>(&world).remove(0);
    set_image(&world, "two").await;
    assert_eq!((&*sizes(&world), &*conditions(&world)), ("1:3 2:2", "MinimumReplicasAvailable ReplicaSetUpdated"));
    let told = events(&world, "ScalingReplicaSet").into_iter().map(|text| text[text.len() - 6..].to_owned());
    assert_eq!(told.collect_vec(), ["0 to 4", "0 to 1", "4 to 3", "1 to 2"]);
    run_pods(&world).await;
    assert_eq!((&*sizes(&world), &*conditions(&world)), ("1:0 2:4", DONE));

    set_image(&world, "one").await;
    run_pods(&world).await;
    assert_eq!(sizes(&world), "2:0 3:4");
    let (set, web) = (world.get::<ReplicaSet>(&first).unwrap(), world.get::<Deployment>("web").unwrap());
    assert_eq!(set.view().metadata().annotations().text("deployment.kubernetes.io/revision-history"), Some("1"));
    assert_eq!(web.view().metadata().annotations().text("deployment.kubernetes.io/revision"), Some("3"));
}

#[tokio::test]
async fn recreate_waits_until_the_last_old_pod_has_stopped() {
    let world = running("replicas: 2, strategy: {type: Recreate}, revisionHistoryLimit: 0").await;
    set_image(&world, "two").await;
    let old = names::<Pod>(&world);
    tend(&world, &old[0]).await;
    assert_eq!(sizes(&world), "1:0");
    world.edit_status::<Pod>(&old[1], |pod| pod.status().phase().set("Failed")).await;
    assert_eq!(sizes(&world), "1:0 2:2");
    run_pods(&world).await;
    assert_eq!(sizes(&world), "2:2");
}

#[tokio::test]
async fn a_stuck_rollout_scales_in_proportion_and_times_out_but_not_while_paused() {
    let world = running("replicas: 10, strategy: {rollingUpdate: {maxSurge: 3, maxUnavailable: 2}}").await;
    set_image(&world, "two").await;
    world.edit::<Deployment>("web", |web| web.spec().replicas().set(15)).await;
    assert_eq!(sizes(&world), "1:11 2:7");

    let progress = || {
        let web = world.get::<Deployment>("web").unwrap();
        web.view().status().conditions().of_type("Progressing").unwrap().reason().to_string()
    };
    for (is_paused, seconds, want) in
        [(true, 9000, "DeploymentPaused"), (false, 600, "DeploymentResumed"), (false, 1, "ProgressDeadlineExceeded")]
    {
        world.edit::<Deployment>("web", |web| web.spec().paused().set(is_paused)).await;
        world.advance(seconds).await;
        assert_eq!(progress(), want);
    }
}

#[tokio::test]
async fn an_orphaned_set_is_adopted_unless_its_template_differs_and_then_its_name_is_avoided() {
    let world = running("replicas: 2").await;
    let (pods, set) = (names::<Pod>(&world), names::<ReplicaSet>(&world).remove(0));
    world.delete::<Deployment>("web", "propagationPolicy: Orphan").await;
    world.create::<Deployment>(&workload("replicas: 2")).await;
    assert_eq!((names::<Pod>(&world), &*sizes(&world), &*conditions(&world)), (pods, "1:2", DONE));

    world.edit::<ReplicaSet>(&set, |set| set.spec().template().spec().hostname().set("other")).await;
    run_pods(&world).await;
    assert_eq!(sizes(&world), "1:0 2:2");
    assert_eq!(world.get::<Deployment>("web").unwrap().view().status().collision_count(), Some(1));
}

#[tokio::test]
async fn the_longest_names_still_give_pods() {
    let world = cluster().await;
    for name in ["a".repeat(253), "b.".repeat(126) + "b", "cc".to_owned() + &".c".repeat(125)] {
        let label = format!("app: {}", &name[..1]);
        world.create::<Deployment>(&workload("").replace("app: web", &label).replace("web", &name)).await;
    }
    assert_eq!(names::<Pod>(&world).len(), 3);
}

#[tokio::test]
async fn a_selector_that_pins_the_hash_makes_no_sets() {
    let world = cluster().await;
    world.create::<Deployment>(&workload("").replace("app: web", "pod-template-hash: x")).await;
    let web = world.get::<Deployment>("web").unwrap();
    assert_eq!(web.view().status().conditions().of_type("Progressing").unwrap().reason(), "ReplicaSetCreateError");
    assert_eq!(sizes(&world), "");
}

#[tokio::test]
async fn random_edits_never_take_a_rollout_out_of_its_bounds() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (replicas, surge) = (random.usize(2..7), random.usize(..3));
        let gap = random.usize(usize::from(surge == 0)..3);
        let strategy = format!("strategy: {{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {gap}}}}}");
        let (world, mut image) = (running(&format!("replicas: {replicas}, {strategy}")).await, "one");
        let pods_by_last_write =
            || world.registry.objects::<Pod>().all().into_iter().sorted_by_key(|pod| pod.revision());
        for _ in 0..40 {
            if random.u8(..6) == 0 {
                image = random.choice(["one", "two", "three"]).unwrap();
                set_image(&world, image).await;
            } else if let Some(pod) = random.choice(pods_by_last_write()) {
                tend(&world, pod.name()).await;
            }
            let pods = world.all::<Pod>();
            let live = pods.iter().map(|pod| pod.view()).filter(|pod| !pod.metadata().is_being_deleted()).collect_vec();
            let ready = live.iter().filter(|pod| pod.status().phase() == "Running").count();
            assert!(live.len() <= replicas + surge && ready + gap >= replicas, "seed {seed}: {}", sizes(&world));
        }
        run_pods(&world).await;
        let pods = world.all::<Pod>();
        let images = pods.iter().map(|pod| *pod.view().spec().containers().first().unwrap().image());
        assert_eq!((images.collect_vec(), &*conditions(&world)), (vec![image; replicas], DONE), "seed {seed}");
    }
}
