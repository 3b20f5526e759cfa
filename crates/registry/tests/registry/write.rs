use std::time::Duration;

use coracle_api::Draft;
use coracle_api::apps::v1::shape::Deployment;
use coracle_api::coordination::v1::shape::Lease;
use coracle_api::core::v1::BindingDraft;
use coracle_api::core::v1::shape::{ConfigMap, Pod};
use coracle_registry::{MAX_OBJECT_BYTES, Patch};
use futures_util::future::join_all;

use crate::{Api, DEPLOYMENT, POD, code};

#[tokio::test]
async fn a_create_sets_what_a_client_may_not() {
    let api = Api::new().await;
    let sent = "metadata: {generateName: a-, uid: mine, deletionTimestamp: '2020-01-01T00:00:00Z', labels: {k: v}}";
    let made = api.create::<ConfigMap>(sent).await.unwrap();
    let metadata = made.view().metadata();
    assert_eq!((metadata.name().len(), metadata.uid().len(), *metadata.namespace()), (7, 36, "default"));
    assert_eq!(
        (*metadata.creation_timestamp(), metadata.is_being_deleted()),
        (Some(api.registry.clock().now()), false)
    );
    let owner = metadata.managed_fields().first().unwrap();
    assert_eq!(
        owner.fields_v1().unwrap().to_string(),
        r#"{"f:metadata":{"f:generateName":{},"f:labels":{".":{},"f:k":{}}}}"#
    );
    assert_eq!(api.get(&metadata.name()), Some(made));
}

#[tokio::test]
async fn a_refused_or_dry_write_changes_nothing() {
    let api = Api::new().await;
    let stored = api.create::<ConfigMap>("metadata: {name: a}").await.unwrap();
    let (revision, dry) = (api.registry.store().revision(), Api { is_dry_run: true, ..api.clone() });
    assert_eq!(code(api.create::<ConfigMap>("metadata: {name: a}").await), 409);
    assert_eq!(code(api.create::<ConfigMap>("metadata: {name: B}").await), 422);
    assert_eq!(code(api.create::<ConfigMap>("metadata: {name: b, namespace: other}").await), 400);
    assert_eq!(code(api.update("b", stored.clone()).await), 400);
    assert_eq!(code(api.patch::<ConfigMap>("a", Patch::MERGE, r#"{"data": 5}"#).await), 422);
    assert_eq!(code(api.patch::<ConfigMap>("a", Patch::MERGE, r#"{"metadata": {"uid": "x"}}"#).await), 422);
    assert_eq!(code(dry.create::<ConfigMap>("metadata: {name: a}").await), 409);
    assert_eq!(code(dry.create::<ConfigMap>("metadata: {name: b}").await), 200);
    assert_eq!(
        dry.patch::<ConfigMap>("a", Patch::MERGE, r#"{"data": {"k": "v"}}"#).await.unwrap().view().data().len(),
        1
    );
    assert_eq!(dry.delete::<ConfigMap>("a", "{}").await, Ok(true));
    assert_eq!((api.registry.store().revision(), api.get("a")), (revision, Some(stored)));
}

#[tokio::test]
async fn what_a_kind_cannot_decode_is_a_bad_request() {
    let api = Api::new().await;
    let mut deployment = Draft::<Deployment>::from_yaml(DEPLOYMENT).unwrap();
    deployment.metadata().annotations().insert("deprecated.deployment.rollback.to", "soon");
    assert_eq!(code(api.create::<Deployment>(&format!("{deployment:?}")).await), 400);
    api.create::<Deployment>(DEPLOYMENT).await.unwrap();
    assert_eq!(code(api.update("web", deployment).await), 400);
}

#[tokio::test]
async fn an_update_needs_the_latest_version_and_one_that_changes_nothing_keeps_it() {
    let api = Api::new().await;
    let first = api.create::<Deployment>(DEPLOYMENT).await.unwrap();
    api.registry.clock().advance(Duration::from_secs(5)).await;
    assert_eq!(api.update("web", first.clone()).await.unwrap(), first);
    assert_eq!(api.update("web", Draft::<Deployment>::from_yaml(DEPLOYMENT).unwrap()).await.unwrap(), first);
    api.patch::<Deployment>("web", Patch::MERGE, r#"{"spec": {"replicas": 2}}"#).await.unwrap();
    assert!(api.update("web", first).await.unwrap_err().message.contains("the object has been modified"));
}

#[tokio::test]
async fn a_lease_is_created_by_an_update_and_then_needs_its_version() {
    let (api, lease) = (Api::new().await, Draft::<Lease>::from_yaml("metadata: {name: a}").unwrap());
    assert_eq!(code(api.update("a", lease.clone()).await), 200);
    assert_eq!(code(api.update("a", lease).await), 422);
    assert_eq!(code(api.update("a", Draft::<ConfigMap>::from_yaml("metadata: {name: a}").unwrap()).await), 404);
}

#[tokio::test]
async fn patches_that_race_all_land() {
    let api = Api::new().await;
    api.create::<ConfigMap>("metadata: {name: a}").await.unwrap();
    let patches: Vec<_> = (0..20).map(|n| format!(r#"{{"data": {{"k{n}": ""}}}}"#)).collect();
    let results = join_all(patches.iter().map(|patch| api.patch::<ConfigMap>("a", Patch::STRATEGIC, patch))).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(api.get::<ConfigMap>("a").unwrap().view().data().len(), 20);
}

#[tokio::test]
async fn a_json_patch_sees_what_json_shows() {
    let api = Api::new().await;
    api.create::<Deployment>(DEPLOYMENT).await.unwrap();
    let patch =
        r#"[{"op": "add", "path": "/spec/template/spec/containers/0/resources/limits", "value": {"cpu": 0.5}}]"#;
    let web = api.patch::<Deployment>("web", Patch::JSON, patch).await.unwrap();
    let container = web.view().spec().template().spec().containers().first().unwrap();
    assert_eq!(format!("{:?}", container.resources().limits()), r#"{"cpu":"500m"}"#);
}

#[tokio::test]
async fn status_scale_and_the_object_each_write_their_own_part() {
    let api = Api::new().await;
    api.create::<Deployment>(DEPLOYMENT).await.unwrap();
    let mut seen = Vec::new();
    for (path, wanted) in [("web/status", 2), ("web", 3), ("web/scale", 4)] {
        let patch = format!(r#"{{"spec": {{"replicas": {wanted}}}, "status": {{"replicas": {wanted}}}}}"#);
        api.patch::<Deployment>(path, Patch::MERGE, &patch).await.unwrap();
        let web = api.get::<Deployment>("web").unwrap();
        seen.push((
            web.view().spec().replicas().unwrap(),
            *web.view().status().replicas(),
            *web.view().metadata().generation(),
        ));
    }
    assert_eq!(seen, [(1, 2, 1), (3, 2, 2), (4, 2, 3)]);
    assert_eq!(code(api.patch::<Deployment>("web/scale", Patch::MERGE, r#"{"spec": {"replicas": -1}}"#).await), 422);
}

#[tokio::test]
async fn a_pod_is_bound_once() {
    let api = Api::new().await;
    api.create::<Pod>(POD).await.unwrap();
    let bind = async |node: &str| {
        let binding = BindingDraft::from_yaml(&format!("{{metadata: {{name: p}}, target: {{name: {node}}}}}")).unwrap();
        code(api.registry.create(&api.request::<Pod>("p/binding"), binding.into_map()).await)
    };
    assert_eq!([bind("n1").await, bind("n2").await], [200, 409]);
    let pod = api.get::<Pod>("p").unwrap();
    let scheduled = pod.view().status().conditions().first().unwrap();
    assert_eq!(
        (*pod.view().spec().node_name(), *scheduled.type_(), *scheduled.status()),
        ("n1", "PodScheduled", "True")
    );
}

#[tokio::test]
async fn an_object_has_a_largest_size() {
    let api = Api::new().await;
    let refusal = api
        .create::<Pod>(&POD.replace("image: i", &format!("image: {}", "i".repeat(MAX_OBJECT_BYTES))))
        .await
        .unwrap_err();
    assert_eq!((refusal.code, refusal.message.ends_with("the limit is 1572864")), (413, true));
}

#[tokio::test]
async fn owners_in_two_versions_of_a_kind_conflict_share_and_let_go() {
    use coracle_api::autoscaling::{v1, v2};
    let api = Api::new().await;
    let apply = async |version, manager, fields: &str| {
        let request = match version {
            "v1" => api.request::<v1::shape::HorizontalPodAutoscaler>("a"),
            _ => api.request::<v2::shape::HorizontalPodAutoscaler>("a"),
        };
        let config = format!(
            "{{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler, metadata: {{name: a}}, \
             spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, maxReplicas: 9, {fields}}}}}"
        );
        let patch = Patch::parse(Patch::APPLY, config.as_bytes(), false).unwrap();
        api.registry.patch(&coracle_registry::Request { manager, ..request }, &patch).await?;
        let stored = api.get::<v2::shape::HorizontalPodAutoscaler>("a").unwrap();
        let target = stored.view().spec().metrics().first().unwrap().resource().unwrap().target();
        Ok((target.average_utilization().unwrap(), stored.view().spec().min_replicas().unwrap()))
    };
    let cpu = |percent| {
        format!(
            "metrics: [{{type: Resource, resource: {{name: cpu, target: {{type: Utilization, averageUtilization: {percent}}}}}}}]"
        )
    };
    assert_eq!(apply("v1", "old", "targetCPUUtilizationPercentage: 50, minReplicas: 2").await, Ok((50, 2)));
    assert_eq!(code(apply("v2", "new", &cpu(60)).await), 409);
    assert_eq!(apply("v2", "new", &cpu(50)).await, Ok((50, 2)));
    assert_eq!(apply("v1", "old", "").await, Ok((50, 1)));
    assert_eq!(apply("v1", "new", "").await, Ok((80, 1)));
}
