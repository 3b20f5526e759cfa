use coracle_api::Draft;
use coracle_api::batch::v1::shape::Job;
use coracle_api::core::v1::PodDraft;
use coracle_api::core::v1::shape::{ConfigMap, Pod};
use coracle_control::Action;
use itertools::Itertools;

use crate::{World, cluster, events, holding, name_of, names, run_pods};

const TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// Its pods are bound to a node, so they take time to stop.
pub(crate) fn job_spec(fields: &str) -> String {
    format!(
        "{{template: {{spec: {{nodeName: node, restartPolicy: Never, containers: [{{name: c, image: i}}]}}}}, {fields}}}"
    )
}

async fn started(fields: &str) -> World {
    let world = cluster().await;
    world.create::<Job>(&format!("{{metadata: {{name: sum}}, spec: {}}}", job_spec(fields))).await;
    world
}

pub(crate) fn active(world: &World) -> Vec<String> {
    let pods = world.all::<Pod>();
    let active =
        pods.iter().filter(|pod| !pod.view().status().is_finished() && !pod.view().metadata().is_being_deleted());
    active.map(|pod| name_of(pod).into()).collect()
}

fn ended(world: &World, name: &str, code: i32) -> Action {
    let mut pod = world.get::<Pod>(name).unwrap();
    pod.status().phase().set(if code == 0 { "Succeeded" } else { "Failed" });
    let container = pod.status().container_statuses().append();
    container.name().set("c");
    container.state().terminated().edit().exit_code().set(code);
    container.state().terminated().edit().finished_at().set(world.registry.clock().now());
    Action::update_status(pod)
}

pub(crate) async fn end(world: &World, name: &str, code: i32) {
    world.perform(ended(world, name, code)).await.unwrap();
}

/// Active, terminating, succeeded and failed, and the reasons of the conditions that hold.
fn standing(world: &World) -> ([i32; 4], String) {
    let job = world.get::<Job>("sum").unwrap();
    let status = job.view().status();
    let counts = [*status.active(), status.terminating().unwrap(), *status.succeeded(), *status.failed()];
    (counts, holding(status.conditions()))
}

fn tracked(world: &World) -> usize {
    world.all::<Pod>().iter().filter(|pod| pod.view().metadata().finalizers().contains(TRACKING)).count()
}

#[tokio::test]
async fn a_job_backs_off_after_failures_and_expires_after_its_success() {
    let world = started("ttlSecondsAfterFinished: 60").await;
    for seconds in [10, 20] {
        end(&world, &active(&world)[0], 1).await;
        world.advance(seconds - 1).await;
        assert_eq!(active(&world).len(), 0);
        world.advance(1).await;
    }
    end(&world, &active(&world)[0], 0).await;
    assert_eq!(standing(&world), ([0, 0, 1, 2], "CompletionsReached CompletionsReached".into()));
    assert_eq!((tracked(&world), events(&world, "Completed").len()), (0, 1));
    world.advance(59).await;
    assert_eq!(names::<Pod>(&world).len(), 3);
    world.advance(1).await;
    assert_eq!((names::<Job>(&world).len(), names::<Pod>(&world).len()), (0, 0));
}

#[tokio::test]
async fn a_job_that_runs_out_of_time_has_failed_once_its_pods_have_stopped() {
    let world = started("parallelism: 2, activeDeadlineSeconds: 30").await;
    world.advance(30).await;
    assert_eq!(standing(&world), ([0, 2, 0, 2], "DeadlineExceeded".into()));
    run_pods(&world).await;
    assert_eq!(standing(&world), ([0, 0, 0, 2], "DeadlineExceeded DeadlineExceeded".into()));
    assert_eq!(events(&world, "DeadlineExceeded").len(), 1);
}

#[tokio::test]
async fn suspending_stops_pods_without_counting_them_and_resuming_starts_the_clock_again() {
    let world = started("parallelism: 2, activeDeadlineSeconds: 30").await;
    world.edit::<Job>("sum", |job| job.spec().suspend().set(true)).await;
    assert_eq!(standing(&world), ([0, 2, 0, 0], "JobSuspended".into()));
    run_pods(&world).await;
    world.advance(20).await;
    world.edit::<Job>("sum", |job| job.spec().suspend().set(false)).await;
    world.advance(29).await;
    assert_eq!((standing(&world), events(&world, "Resumed").len()), (([2, 0, 0, 0], String::new()), 1));
}

#[tokio::test]
async fn each_index_has_its_own_retries() {
    let world = started("completionMode: Indexed, completions: 2, parallelism: 2, backoffLimitPerIndex: 1").await;
    end(&world, &active(&world)[0], 1).await;
    assert_eq!((standing(&world).0, tracked(&world)), ([1, 0, 0, 0], 2), "the failed pod is held");
    world.advance(10).await;
    assert_eq!(standing(&world).0, [2, 0, 0, 1]);
    end(&world, &active(&world)[0], 1).await;
    end(&world, &active(&world)[0], 0).await;
    assert_eq!(standing(&world), ([0, 0, 1, 2], "FailedIndexes FailedIndexes".into()));
    let job = world.get::<Job>("sum").unwrap();
    assert_eq!((*job.view().status().completed_indexes(), *job.view().status().failed_indexes()), ("1", Some("0")));
}

#[tokio::test]
async fn no_pod_keeps_the_finalizer_without_a_job() {
    for (policy, left) in [("Background", 0), ("Foreground", 0), ("Orphan", 2)] {
        let world = started("parallelism: 2").await;
        world.delete::<Job>("sum", &format!("propagationPolicy: {policy}")).await;
        run_pods(&world).await;
        assert_eq!((names::<Job>(&world).len(), names::<Pod>(&world).len(), tracked(&world)), (0, left, 0), "{policy}");
    }
    let world = cluster().await;
    let stray =
        format!("{{metadata: {{name: p, finalizers: [{TRACKING}]}}, spec: {{containers: [{{name: c, image: i}}]}}}}");
    world.create::<Pod>(&stray).await;
    assert_eq!(tracked(&world), 0);
}

#[tokio::test]
async fn the_finalizer_comes_and_goes_with_a_pods_labels() {
    let world = started("parallelism: 1").await;
    let name = &active(&world)[0];
    let labels = world.get::<Pod>(name).unwrap().view().metadata().to_draft();
    world.edit(name, |pod: &mut PodDraft| pod.metadata().labels().clear()).await;
    assert_eq!((active(&world).len(), tracked(&world)), (2, 1));
    world.edit::<Job>("sum", |job| job.spec().parallelism().set(2)).await;
    end(&world, name, 0).await;
    world.edit(name, |pod: &mut PodDraft| pod.metadata().labels().set(labels.view().labels())).await;
    assert_eq!(standing(&world).0, [2, 0, 1, 0]);
}

#[tokio::test]
async fn a_job_that_another_controller_manages_is_left_alone() {
    let world = started("managedBy: example.com/queue").await;
    assert!(world.get::<Job>("sum").unwrap().view().status().is_blank() && names::<Pod>(&world).is_empty());
}

#[tokio::test]
async fn more_pods_than_a_status_can_list_may_end_at_once() {
    let world = started("completions: 520, parallelism: 520").await;
    let user = coracle_policy::User::authenticated("kubelet", []);
    let writes = active(&world).iter().map(|name| ended(&world, name, 0)).collect_vec();
    futures_util::future::join_all(writes.iter().map(|write| write.perform(&world.registry, &user, "test"))).await;
    world.advance(0).await;
    assert_eq!(standing(&world), ([0, 0, 520, 0], "CompletionsReached CompletionsReached".into()));
}

/// The controller is stopped at a random point in its work on each change, and another takes over.
#[tokio::test]
async fn restarts_and_deletions_never_make_a_job_miscount() {
    for (seed, mode) in (0..6).zip(["NonIndexed", "Indexed", "Indexed, backoffLimitPerIndex: 99"].into_iter().cycle()) {
        let (mut random, world) = (fastrand::Rng::with_seed(seed), World::new().await);
        let (registry, user) = (&world.registry, coracle_policy::User::authenticated("kubelet", []));
        let spec = job_spec(&format!("completions: 8, parallelism: 3, backoffLimit: 99, completionMode: {mode}"));
        world.create::<Job>(&format!("{{metadata: {{name: sum}}, spec: {spec}}}")).await;
        let (mut succeeded, mut failed) = (0, 0);
        while succeeded < 8 {
            let running = tokio::spawn(coracle_control::run(coracle_controllers::jobs(registry), registry));
            world.advance(600).await;
            let (name, code) = (random.choice(active(&world)).unwrap(), random.i32(0..2));
            *(if code == 0 { &mut succeeded } else { &mut failed }) += 1;
            ended(&world, &name, code).perform(registry, &user, "test").await.unwrap();
            // Each write of this takes as long as a round of the controller's.
            let filler = Draft::<ConfigMap>::from_yaml("metadata: {generateName: a, namespace: default}").unwrap();
            let filler = Action::create(filler);
            for _ in 0..random.usize(..4) {
                filler.perform(registry, &user, "test").await.unwrap();
            }
            running.abort();
            drop(running.await);
            // After a real crash, no write of the old controller's lands once the new one has started.
            filler.perform(registry, &user, "test").await.unwrap();
            if random.bool() {
                world.delete::<Pod>(&name, "{}").await;
            }
        }
        world.start(coracle_controllers::jobs(registry)).await;
        let want = ([0, 0, 8, failed], "CompletionsReached CompletionsReached".into());
        assert_eq!((standing(&world), tracked(&world)), (want, 0), "seed {seed}");
    }
}
