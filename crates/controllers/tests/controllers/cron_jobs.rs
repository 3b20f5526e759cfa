use coracle_api::batch::v1::shape::{CronJob, Job};

use crate::jobs::{active, end, job_spec};
use crate::{World, cluster, events, names, run_pods};

/// It runs 40 seconds from now, and each minute after that.
async fn each_minute(fields: &str) -> World {
    let world = cluster().await;
    let spec = format!("{{schedule: '* * * * *', jobTemplate: {{spec: {}}}, {fields}}}", job_spec(""));
    world.create::<CronJob>(&format!("{{metadata: {{name: c}}, spec: {spec}}}")).await;
    world
}

/// The last two digits of each Job's minute.
fn minutes(world: &World) -> String {
    names::<Job>(world).join(" ").replace("c-283333", "")
}

#[tokio::test]
async fn it_runs_on_time_and_keeps_the_last_few() {
    let world = each_minute("successfulJobsHistoryLimit: 2").await;
    world.advance(39).await;
    assert_eq!(minutes(&world), "");
    for (seconds, code) in [(1, 1), (60, 0), (60, 0), (60, 0)] {
        world.advance(seconds).await;
        let pod = active(&world).into_iter().next_back().unwrap();
        end(&world, &pod, code).await;
    }
    assert_eq!(minutes(&world), "34 36 37");
    let (cron, now) = (world.get::<CronJob>("c").unwrap(), Some(world.registry.clock().now()));
    let status = cron.view().status();
    assert_eq!((status.active().len(), *status.last_schedule_time(), *status.last_successful_time()), (1, now, now));
    assert_eq!((events(&world, "SawCompletedJob").len(), events(&world, "UnexpectedJob").len()), (3, 0));
}

#[tokio::test]
async fn forbid_holds_a_run_until_the_last_has_finished() {
    let world = each_minute("concurrencyPolicy: Forbid").await;
    world.advance(170).await;
    assert_eq!((&*minutes(&world), events(&world, "JobAlreadyActive").len()), ("34", 1));
    end(&world, &active(&world)[0], 0).await;
    assert_eq!(minutes(&world), "34 36");
}

#[tokio::test]
async fn replace_gives_up_the_last_run() {
    let world = each_minute("concurrencyPolicy: Replace").await;
    world.advance(100).await;
    run_pods(&world).await;
    assert_eq!((&*minutes(&world), active(&world).len(), events(&world, "MissingJob").len()), ("35", 1, 0));
}

#[tokio::test]
async fn a_run_that_was_missed_while_suspended_starts_only_before_its_deadline() {
    for (deadline, want) in [(29, ""), (30, "36")] {
        let world = each_minute(&format!("suspend: true, startingDeadlineSeconds: {deadline}")).await;
        world.advance(190).await;
        world.edit::<CronJob>("c", |cron| cron.spec().suspend().set(false)).await;
        assert_eq!(minutes(&world), want);
    }
}
