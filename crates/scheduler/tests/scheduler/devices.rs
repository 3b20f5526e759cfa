use coracle_api::core::v1::shape::{Node, Pod};
use coracle_api::resource::v1::AllocationResultDraft;
use coracle_api::resource::v1::shape::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use coracle_control::testing::World;

use crate::{add_node, add_pod, events, fate, full_fate, start};

const ONE: &str = "{requests: [{name: r, exactly: {deviceClassName: gpus}}]}";

/// `n1` has more room than `n2`.
async fn two_nodes() -> World {
    let world = World::new().await;
    add_node(&world, "n1", 4).await;
    add_node(&world, "n2", 1).await;
    let selectors = r#"[{cel: {expression: 'device.driver == "gpu.io"'}}]"#;
    let spec = format!("{{selectors: {selectors}, config: [{{opaque: {{driver: gpu.io, parameters: {{a: 1}}}}}}]}}");
    world.create::<DeviceClass>(&format!("{{metadata: {{name: gpus}}, spec: {spec}}}")).await;
    world.start(coracle_controllers::device_claims(&world.registry)).await;
    world
}

async fn publish(world: &World, pool: &str, reach: &str, devices: usize) {
    let devices = String::from_iter((0..devices).map(|number| format!("{{name: d{number}}},")));
    let spec =
        format!("{{driver: gpu.io, {reach}, pool: {{name: {pool}, resourceSliceCount: 1}}, devices: [{devices}]}}");
    world.create::<ResourceSlice>(&format!("{{metadata: {{name: {pool}}}, spec: {spec}}}")).await;
}

async fn add_claim(world: &World, name: &str, devices: &str) {
    world.create::<ResourceClaim>(&format!("{{metadata: {{name: {name}}}, spec: {{devices: {devices}}}}}")).await;
}

fn claiming(claim: &str) -> String {
    format!("resourceClaims: [{{name: gpu, resourceClaimName: {claim}}}]")
}

#[tokio::test]
async fn pods_get_a_device_each_and_the_next_gets_one_that_comes_free() {
    let world = two_nodes().await;
    publish(&world, "own", "nodeName: n2", 2).await;
    world
        .create::<ResourceClaimTemplate>(&format!("{{metadata: {{name: t}}, spec: {{spec: {{devices: {ONE}}}}}}}"))
        .await;
    for pod in ["p1", "p2", "p3"] {
        add_pod(&world, pod, "0", "resourceClaims: [{name: gpu, resourceClaimTemplateName: t}]").await;
    }
    start(&world).await;
    let devices = || {
        let claims = world.all::<ResourceClaim>();
        let results =
            claims.iter().flat_map(|claim| claim.view().status().allocation().or_blank().devices().results().iter());
        Vec::from_iter(results.map(|result| result.device().to_string()))
    };
    assert_eq!(
        (devices(), ["p1", "p2"].map(|pod| fate(&world, pod))),
        (vec!["d0".into(), "d1".into()], ["n2".into(), "n2".into()])
    );
    assert_eq!(
        full_fate(&world, "p3"),
        "0/2 nodes are available: 2 cannot allocate all claims. still not schedulable, preemption: 0/2 nodes are \
         available: 2 Preemption is not helpful for scheduling."
    );
    world.edit_status::<Pod>("p1", |pod| pod.status().phase().set("Succeeded")).await;
    assert_eq!((devices(), fate(&world, "p3")), (vec!["d1".into(), "d0".into()], "n2".into()));
}

#[tokio::test]
async fn an_allocation_carries_its_reach_and_the_configuration_that_applies() {
    let world = two_nodes().await;
    start(&world).await;
    add_pod(&world, "p", "0", &claiming("c")).await;
    assert_eq!((fate(&world, "p"), events(&world)), (String::new(), vec![]));
    let config = |request| format!("requests: [{request}], opaque: {{driver: gpu.io, parameters: {{b: 2}}}}");
    let listed = "[{name: many, deviceClassName: gpus, count: 9}, {name: one, deviceClassName: gpus}]";
    let configs = format!("[{{{}}}, {{{}}}]", config("r/many"), config("r/one"));
    add_claim(&world, "c", &format!("{{requests: [{{name: r, firstAvailable: {listed}}}], config: {configs}}}")).await;
    let reach = "nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]}]}";
    publish(&world, "rack", reach, 1).await;

    let expected = format!(
        "{{{reach}, devices: {{results: [{{request: r/one, driver: gpu.io, pool: rack, device: d0}}], config: [\
         {{source: FromClass, requests: [r/one], opaque: {{driver: gpu.io, parameters: {{a: 1}}}}}}, \
         {{source: FromClaim, {}}}]}}}}",
        config("r/one")
    );
    let claim = world.get::<ResourceClaim>("c").unwrap();
    assert_eq!(
        claim.view().status().allocation().or_blank(),
        AllocationResultDraft::from_yaml(&expected).unwrap().view()
    );
    assert_eq!(fate(&world, "p"), "n2");
}

#[tokio::test]
async fn a_claim_is_shared_by_as_many_pods_as_it_can_name() {
    let world = two_nodes().await;
    publish(&world, "net", "allNodes: true", 1).await;
    add_claim(&world, "c", ONE).await;
    for number in 100..358 {
        add_pod(&world, &format!("p{number}"), "0", &claiming("c")).await;
    }
    start(&world).await;
    let placed = || world.all::<Pod>().iter().filter(|pod| !pod.view().spec().node_name().is_empty()).count();
    assert_eq!((placed(), fate(&world, "p357")), (256, "0/2 nodes are available: resourceclaim in use.".into()));
    world.delete::<Pod>("p100", "gracePeriodSeconds: 0").await;
    assert_eq!((placed(), world.get::<ResourceClaim>("c").unwrap().view().status().reserved_for().len()), (256, 256));
}

#[tokio::test]
async fn an_unused_allocation_that_is_out_of_reach_is_made_anew() {
    let world = two_nodes().await;
    publish(&world, "own", "nodeName: n1", 1).await;
    add_claim(&world, "c", ONE).await;
    let elsewhere =
        "nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n2]}]}]}";
    let elsewhere = AllocationResultDraft::from_yaml(elsewhere).unwrap();
    world.edit_status::<ResourceClaim>("c", |claim| claim.status().allocation().set(elsewhere)).await;
    world.delete::<Node>("n2", "{}").await;
    start(&world).await;
    add_pod(&world, "p", "0", &claiming("c")).await;
    assert_eq!(fate(&world, "p"), "n1");
}

#[tokio::test]
async fn a_missing_class_or_a_failing_selector_is_named() {
    let world = two_nodes().await;
    publish(&world, "own", "nodeName: n1", 1).await;
    start(&world).await;
    add_claim(&world, "c", &ONE.replace("gpus", "later")).await;
    add_pod(&world, "p", "0", &claiming("c")).await;
    assert_eq!(fate(&world, "p"), "0/2 nodes are available: request r: device class later does not exist.");
    let selectors = r#"[{cel: {expression: 'device.attributes["gpu.io"].fast'}}]"#;
    world.create::<DeviceClass>(&format!("{{metadata: {{name: later}}, spec: {{selectors: {selectors}}}}}")).await;
    assert!(fate(&world, "p").contains("no such key: fast"));
    world.edit::<DeviceClass>("later", |class| class.spec().selectors().clear()).await;
    assert_eq!(fate(&world, "p"), "n1");
}
