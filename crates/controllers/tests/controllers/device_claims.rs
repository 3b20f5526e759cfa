use coracle_api::core::v1::shape::Pod;
use coracle_api::resource::v1::shape::{ResourceClaim, ResourceClaimTemplate};

use crate::{cluster, events, names};

const REQUEST: &str = "{devices: {requests: [{name: gpu, exactly: {deviceClassName: gpus}}]}}";

fn pod(name: &str, source: &str) -> String {
    let spec =
        format!("{{nodeName: a, containers: [{{name: c, image: i}}], resourceClaims: [{{name: gpu, {source}}}]}}");
    format!("{{metadata: {{name: {name}}}, spec: {spec}}}")
}

#[tokio::test]
async fn a_templates_claim_lasts_until_its_pod_ends() {
    let world = cluster().await;
    world.start(coracle_controllers::device_claims(&world.registry)).await;
    world.create::<Pod>(&pod("p", "resourceClaimTemplateName: t")).await;
    assert_eq!(events(&world, "FailedResourceClaimCreation").len(), 1);
    world.create::<ResourceClaimTemplate>(&format!("{{metadata: {{name: t}}, spec: {{spec: {REQUEST}}}}}")).await;
    let pod = world.get::<Pod>("p").unwrap();
    let recorded = pod.view().status().resource_claim_statuses().first().unwrap().resource_claim_name().unwrap();
    assert_eq!((names::<ResourceClaim>(&world), &recorded[..6]), (vec![recorded.into()], "p-gpu-"));

    world.edit_status::<Pod>("p", |pod| pod.status().phase().set("Succeeded")).await;
    assert_eq!(names::<ResourceClaim>(&world), [""; 0]);
}

#[tokio::test]
async fn a_shared_claim_is_freed_when_its_last_pod_goes() {
    let world = cluster().await;
    world.start(coracle_controllers::device_claims(&world.registry)).await;
    let metadata = "{name: c, finalizers: [resource.kubernetes.io/delete-protection]}";
    world.create::<ResourceClaim>(&format!("{{metadata: {metadata}, spec: {REQUEST}}}")).await;
    let state = || {
        let claim = world.get::<ResourceClaim>("c").unwrap();
        let status = claim.view().status();
        (status.reserved_for().len(), status.allocation().is_some(), claim.view().metadata().finalizers().len())
    };
    world.create::<Pod>(&pod("p", "resourceClaimName: c")).await;
    world.edit_status::<ResourceClaim>("c", |claim| claim.status().allocation().set(coracle_api::Draft::new())).await;
    world.create::<Pod>(&pod("q", "resourceClaimName: c")).await;
    assert_eq!(state(), (2, true, 1));
    world.delete::<Pod>("p", "gracePeriodSeconds: 0").await;
    assert_eq!(state(), (1, true, 1));
    world.delete::<Pod>("q", "gracePeriodSeconds: 0").await;
    assert_eq!(state(), (0, false, 0));
}
