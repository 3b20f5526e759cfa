use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::Pod;
use coracle_api::policy::v1::EvictionDraft;
use coracle_api::policy::v1::shape::PodDisruptionBudget as Budget;
use coracle_control::{Action, Identity, Name};
use coracle_object::map;
use coracle_registry::Request;

use crate::widgets::{WIDGETS, create_widget};
use crate::{World, cluster, events, names, run_pods, workload};

async fn budgeted(spec: &str) -> World {
    let world = cluster().await;
    world.start(coracle_controllers::disruption_budgets(&world.registry)).await;
    let budget = format!("{{metadata: {{name: b}}, spec: {{selector: {{matchLabels: {{app: web}}}}, {spec}}}}}");
    world.create::<Budget>(&budget).await;
    world
}

/// How many pods are expected and how many may go, and why.
fn standing(world: &World) -> String {
    let budget = world.get::<Budget>("b").unwrap();
    let status = budget.view().status();
    assert!(status.disrupted_pods().is_empty());
    format!(
        "{} {} {}",
        status.expected_pods(),
        status.disruptions_allowed(),
        status.conditions().first().unwrap().reason()
    )
}

async fn evict(world: &World, name: &str) -> bool {
    let (catalog, user) = (world.registry.catalog(), Identity::api_server().user);
    let request = Request::new(catalog.of::<Pod>(), "default", name, &user, "test").to_subresource("eviction").unwrap();
    let eviction = EvictionDraft::build(|eviction| eviction.metadata().name().set(name));
    let outcome = world.registry.create(&request, eviction.into_map()).await;
    world.advance(0).await;
    outcome.is_ok()
}

#[tokio::test]
async fn a_deployment_is_drained_no_faster_than_it_heals() {
    let world = budgeted("maxUnavailable: 1").await;
    assert_eq!((&*standing(&world), events(&world, "NoPods").len()), ("0 0 InsufficientPods", 1));
    world.create::<Deployment>(&workload("replicas: 3")).await;
    run_pods(&world).await;
    assert_eq!(standing(&world), "3 1 SufficientPods");

    let pods = names::<Pod>(&world);
    assert_eq!([evict(&world, &pods[0]).await, evict(&world, &pods[1]).await], [true, false]);
    assert_eq!(standing(&world), "3 0 InsufficientPods");
    run_pods(&world).await;
    assert_eq!(standing(&world), "3 1 SufficientPods");

    world.create::<Budget>("{metadata: {name: all}, spec: {selector: {}}}").await;
    world.edit::<Deployment>("web", |deployment| deployment.spec().replicas().set(4)).await;
    assert_eq!((&*standing(&world), events(&world, "MultiplePodDisruptionBudgets").len()), ("4 0 InsufficientPods", 1));
}

#[tokio::test]
async fn a_custom_owner_is_asked_for_its_scale() {
    let world = budgeted("minAvailable: 50%").await;
    world.start(coracle_controllers::definitions(&world.registry)).await;
    world.create::<CustomResourceDefinition>(&WIDGETS.replace("subresources", "# subresources")).await;
    let (kind, uid) = create_widget(&world, "w", 2).await.unwrap();
    let owner = format!("{{apiVersion: example.com/v1, kind: Widget, name: w, uid: {uid}, controller: true}}");
    let metadata = format!("{{name: p, labels: {{app: web}}, ownerReferences: [{owner}]}}");
    world.create::<Pod>(&format!("{{metadata: {metadata}, spec: {{containers: [{{name: c, image: i}}]}}}}")).await;
    assert_eq!(standing(&world), "0 0 SyncFailed");

    let scalable = coracle_api::Draft::<CustomResourceDefinition>::from_yaml(WIDGETS).unwrap();
    let add_scale = |it: &mut coracle_api::Draft<CustomResourceDefinition>| {
        it.spec().versions().set(scalable.view().spec().versions())
    };
    world.edit("widgets.example.com", add_scale).await;
    assert_eq!(standing(&world), "2 0 InsufficientPods");
    let patch = map! { "spec": map! { "size": 7 } };
    world.perform(Action::Patch { kind, name: Name::new("default", "w"), patch }).await.unwrap();
    assert_eq!(standing(&world), "7 0 InsufficientPods");
}

#[tokio::test]
async fn a_pod_that_was_marked_and_then_spared_is_unmarked() {
    let world = World::new().await;
    world.start(coracle_controllers::stale_disruption_marks(&world.registry)).await;
    world.create::<Pod>("{metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}").await;
    let now = world.registry.clock().now();
    world.edit_status::<Pod>("p", |pod| pod.set_condition("DisruptionTarget", true, "Any", "", now)).await;
    for (seconds, is_marked) in [(119, true), (1, false)] {
        world.advance(seconds).await;
        assert_eq!(world.get::<Pod>("p").unwrap().view().status().conditions().is_true("DisruptionTarget"), is_marked);
    }
}
