use coracle_api::apps::v1::shape::Deployment;
use coracle_api::autoscaling::{v1, v2};
use coracle_api::core::v1::shape::{ConfigMap, Pod};
use coracle_api::{AnyObject, Draft, Shape};
use coracle_registry::{Patch, Request};

use crate::{Api, DEPLOYMENT, POD, code};

/// The operation and subresource of each entry that names `field`.
fn owners<S: Shape>(object: &Draft<S>, field: &str) -> Vec<String> {
    let entries = AnyObject::of(object.view().as_map()).metadata().managed_fields().iter();
    let entries = entries.filter(|entry| format!("{:?}", entry.as_map().get("fieldsV1")).contains(field));
    entries.map(|entry| format!("{}/{}", entry.operation().get(), entry.subresource().get())).collect()
}

#[tokio::test]
async fn an_apply_to_a_scale_meets_the_owners_of_its_parent() {
    let api = Api::new().await;
    api.create::<Deployment>(DEPLOYMENT).await.unwrap();
    let scale = |count: &str| {
        let heading = r#""apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}"#;
        format!(r#"{{{heading}, "spec": {{"replicas": {count}}}}}"#)
    };
    assert_eq!(code(api.patch::<Deployment>("web/scale", Patch::APPLY, &scale("2")).await), 409);
    api.registry
        .patch(
            &api.request::<Deployment>("web/scale"),
            &Patch::parse(Patch::APPLY, scale("2.0").as_bytes(), true).unwrap(),
        )
        .await
        .unwrap();
    api.patch::<Deployment>("web/scale", Patch::MERGE, r#"{"metadata": {"managedFields": [{}]}}"#).await.unwrap();
    let web = api.get::<Deployment>("web").unwrap();
    assert_eq!((web.view().spec().replicas().unwrap(), owners(&web, "f:replicas")), (2, vec!["Apply/scale".into()]));
}

#[tokio::test]
async fn a_writer_to_a_pods_resize_or_ephemeral_containers_owns_all_that_it_sent() {
    for subresource in ["resize", "ephemeralcontainers"] {
        let api = Api::new().await;
        api.create::<Pod>(POD).await.unwrap();
        let labelled = r#"{"metadata": {"labels": {"a": "b"}}}"#;
        let pod = api.patch::<Pod>(&format!("p/{subresource}"), Patch::MERGE, labelled).await.unwrap();
        assert_eq!(owners(&pod, "f:labels"), [format!("Update/{subresource}")]);
    }
}

#[tokio::test]
async fn a_patch_that_repeats_an_owner_reference_owns_it_as_a_whole() {
    let api = Api::new().await;
    api.create::<ConfigMap>("metadata: {name: a}").await.unwrap();
    let applied = "{apiVersion: v1, kind: ConfigMap, \
        metadata: {name: a, ownerReferences: [{apiVersion: v1, kind: K, name: k, uid: u}]}}";
    api.patch::<ConfigMap>("a", Patch::APPLY, applied).await.unwrap();
    let repeat = r#"[{"op": "copy", "from": "/metadata/ownerReferences/0", "path": "/metadata/ownerReferences/0"}]"#;
    let patched = api.patch::<ConfigMap>("a", Patch::JSON, repeat).await.unwrap();
    assert_eq!(patched.view().metadata().owner_references().len(), 1);
    assert_eq!(owners(&patched, "f:ownerReferences"), ["Update/"]);
}

#[tokio::test]
async fn an_unknown_member_of_a_json_patch_is_warned_of() {
    let api = Api::new().await;
    api.create::<ConfigMap>("metadata: {name: a}").await.unwrap();
    let (request, patch) = (api.request::<ConfigMap>("a"), br#"[{"op": "add", "path": "/data", "valu": {}}]"#);
    api.registry.patch(&request, &Patch::parse(Patch::JSON, patch, false).unwrap()).await.unwrap();
    assert!(format!("{:?}", request.warnings.lock()).contains("[0].valu"));
}

#[tokio::test]
async fn what_is_atomic_in_the_writers_version_stays_in_parts_for_an_owner_in_another() {
    let api = Api::new().await;
    let config = |version| {
        format!(
            "{{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler, metadata: {{name: a}}, \
             spec: {{maxReplicas: 2, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}}}}}"
        )
    };
    api.patch::<v2::shape::HorizontalPodAutoscaler>("a", Patch::APPLY, &config("v2")).await.unwrap();
    let request = Request { manager: "older", ..api.request::<v1::shape::HorizontalPodAutoscaler>("a") };
    api.registry.patch(&request, &Patch::parse(Patch::APPLY, config("v1").as_bytes(), false).unwrap()).await.unwrap();
    assert_eq!(owners(&api.get::<v2::shape::HorizontalPodAutoscaler>("a").unwrap(), "f:kind"), ["Apply/"]);
}
