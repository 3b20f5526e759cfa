use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::core::v1::PodDraft;
use coracle_api::core::v1::shape::{Pod, ResourceQuota, Secret};
use coracle_control::{Action, Identity, Name, Type};
use coracle_registry::Request;
use itertools::Itertools;

use crate::World;
use crate::widgets::{WIDGETS, create_widget};

async fn limited_to(hard: &str) -> World {
    let world = World::new().await;
    world.start(coracle_controllers::resource_quotas(&world.registry)).await;
    world.create::<ResourceQuota>(&format!("{{metadata: {{name: q}}, spec: {{hard: {{{hard}}}}}}}")).await;
    world
}

fn used(world: &World) -> String {
    let quota = world.get::<ResourceQuota>("q").unwrap();
    quota.view().status().used().iter().map(|(name, amount)| format!("{name}={amount}")).join(" ")
}

fn pod(metadata: &str) -> PodDraft {
    let spec = "{nodeName: node, containers: [{name: c, image: i, resources: {requests: {memory: 1Gi}}}]}";
    PodDraft::from_yaml(&format!("{{metadata: {{namespace: default, {metadata}}}, spec: {spec}}}")).unwrap()
}

#[tokio::test]
async fn a_pod_gives_back_its_share_when_it_finishes_or_is_long_overdue() {
    let world = limited_to("count/pods: 9, memory: 2Gi, resourcequotas: 9").await;
    assert_eq!(used(&world), "count/pods=0 memory=0 resourcequotas=1");
    for (name, fits) in [("a", true), ("b", true), ("c", false)] {
        assert_eq!(world.perform(Action::create(pod(&format!("name: {name}")))).await.is_ok(), fits);
    }
    world.edit_status::<Pod>("a", |pod| pod.status().phase().set("Succeeded")).await;
    world.delete::<Pod>("b", "gracePeriodSeconds: 10").await;
    world.advance(20).await;
    assert_eq!(used(&world), "count/pods=2 memory=1Gi resourcequotas=1");
    world.advance(1).await;
    assert_eq!(used(&world), "count/pods=2 memory=0 resourcequotas=1");
    world.delete::<Pod>("b", "gracePeriodSeconds: 0").await;
    assert_eq!(used(&world), "count/pods=1 memory=0 resourcequotas=1");

    world.create::<Secret>("metadata: {name: s}").await;
    let only_secrets = |quota: &mut coracle_api::core::v1::ResourceQuotaDraft| {
        quota.spec().hard().clear();
        quota.spec().hard().insert("secrets", coracle_object::Quantity::ZERO);
    };
    world.edit("q", only_secrets).await;
    assert_eq!(used(&world), "secrets=1");
    world.delete::<Secret>("s", "{}").await;
    assert_eq!(used(&world), "secrets=0");
}

#[tokio::test]
async fn a_custom_kind_is_counted_from_when_it_is_defined() {
    let world = limited_to("count/widgets.example.com: 1").await;
    world.start(coracle_controllers::definitions(&world.registry)).await;
    assert_eq!(used(&world), "");
    world.create::<CustomResourceDefinition>(WIDGETS).await;
    assert_eq!(used(&world), "count/widgets.example.com=0");
    let (kind, _) = create_widget(&world, "a", 1).await.unwrap();
    assert!(create_widget(&world, "b", 1).await.unwrap_err().message.contains("exceeded quota"));
    world.perform(Action::Delete { kind, name: Name::new("default", "a"), options: Default::default() }).await.unwrap();
    assert_eq!(used(&world), "count/widgets.example.com=0");
}

#[tokio::test]
async fn a_charge_stands_for_as_long_as_its_request_does() {
    let world = limited_to("pods: 1").await;
    let (catalog, user) = (world.registry.catalog(), Identity::api_server().user);
    let request = Request::new(catalog.of::<Pod>(), "default", "", &user, "test");
    // The version is refused only after admission.
    assert!(world.registry.create(&request, pod("name: a, resourceVersion: '1'").into_map()).await.is_err());
    world.advance(5).await;
    assert_eq!(used(&world), "pods=1");
    drop(request);
    world.advance(1).await;
    assert_eq!(used(&world), "pods=0");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn racing_writers_never_pass_the_limit_and_leave_nothing_charged() {
    let world = limited_to("pods: 3").await;
    let writers = (0..6).map(|_| {
        let (registry, user) = (world.registry.clone(), Identity::api_server().user);
        tokio::spawn(async move {
            let mut most = 0;
            for _ in 0..40 {
                let Ok(Some(made)) = Action::create(pod("generateName: p")).perform(&registry, &user, "test").await
                else {
                    registry.clock().settled().await;
                    continue;
                };
                most = most.max(registry.objects::<Pod>().all().len());
                let delete = Action::delete_with(Type::of::<Pod>(), Name::of(&made), made.uid(), |options| {
                    options.grace_period_seconds().set(0_i64);
                });
                delete.perform(&registry, &user, "test").await.unwrap();
            }
            most
        })
    });
    let mut most = 0;
    for writer in writers.collect_vec() {
        most = most.max(writer.await.unwrap());
    }
    assert!((1..=3).contains(&most), "{most}");
    world.advance(1000).await;
    assert_eq!(used(&world), "pods=0");
}
