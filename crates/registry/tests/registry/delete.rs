use std::time::Duration;

use coracle_api::core::v1::shape::{ConfigMap, Namespace, Pod};
use coracle_registry::Patch;

use crate::{Api, POD, code};

#[tokio::test]
async fn finalizers_hold_an_object_until_the_last_goes() {
    let api = Api::new().await;
    api.create::<ConfigMap>("metadata: {name: a, finalizers: [a.b/c]}").await.unwrap();
    assert_eq!(code(api.delete::<ConfigMap>("a", "preconditions: {uid: other}").await), 409);
    assert_eq!(api.delete::<ConfigMap>("a", "{}").await, Ok(false));
    assert!(
        api.create::<ConfigMap>("metadata: {name: a}")
            .await
            .unwrap_err()
            .message
            .starts_with("object is being deleted")
    );
    assert_eq!(
        code(api.patch::<ConfigMap>("a", Patch::STRATEGIC, r#"{"metadata": {"finalizers": ["a.b/d"]}}"#).await),
        422
    );
    api.patch::<ConfigMap>("a", Patch::MERGE, r#"{"metadata": {"finalizers": null}}"#).await.unwrap();
    assert_eq!(api.get::<ConfigMap>("a"), None);
}

#[tokio::test]
async fn a_policy_for_dependents_is_a_finalizer_that_a_later_delete_can_change() {
    let api = Api::new().await;
    api.create::<ConfigMap>("metadata: {name: a}").await.unwrap();
    for (options, want) in [
        ("propagationPolicy: Orphan", "orphan"),
        ("{}", "orphan"),
        ("propagationPolicy: Foreground", "foregroundDeletion"),
    ] {
        api.delete::<ConfigMap>("a", options).await.unwrap();
        assert!(api.get::<ConfigMap>("a").unwrap().view().metadata().finalizers().texts().eq([want]), "{options}");
    }
    assert_eq!(code(api.delete::<ConfigMap>("a", "propagationPolicy: Sideways").await), 422);
    assert_eq!(api.delete::<ConfigMap>("a", "propagationPolicy: Background").await, Ok(true));
}

#[tokio::test]
async fn a_bound_pod_gets_a_grace_period_that_can_only_shorten() {
    let api = Api::new().await;
    api.create::<Pod>(&POD.replace("spec: {", "spec: {nodeName: n1, ")).await.unwrap();
    let start = api.registry.clock().now();
    let delete = async |options| {
        assert_eq!(api.delete::<Pod>("p", options).await, Ok(false));
        let pod = api.get::<Pod>("p").unwrap();
        let metadata = pod.view().metadata();
        (
            metadata.deletion_timestamp().unwrap().duration_since(start).as_secs(),
            metadata.deletion_grace_period_seconds().unwrap(),
        )
    };
    assert_eq!(delete("{}").await, (30, 30));
    api.registry.clock().advance(Duration::from_secs(10)).await;
    assert_eq!(delete("gracePeriodSeconds: 9223372036854775807").await, (30, 30));
    assert_eq!(delete("gracePeriodSeconds: 20").await, (20, 20));
    assert_eq!(delete("gracePeriodSeconds: 5").await, (10, 1));
    assert_eq!(api.delete::<Pod>("p", "gracePeriodSeconds: 0").await, Ok(true));

    api.create::<Pod>(POD).await.unwrap();
    assert_eq!(api.delete::<Pod>("p", "{}").await, Ok(true), "a pod on no node has nothing to wait for");
}

#[tokio::test]
async fn a_namespace_stays_until_it_is_finalized() {
    let api = Api::new().await;
    api.create::<Namespace>("metadata: {name: a}").await.unwrap();
    assert_eq!(
        [api.delete::<Namespace>("a", "{}").await, api.delete::<Namespace>("a", "{}").await],
        [Ok(false), Ok(false)]
    );
    let mut namespace = api.get::<Namespace>("a").unwrap();
    assert_eq!(namespace.view().status().phase(), "Terminating");

    let request = coracle_registry::Request { namespace: "a", ..api.request::<ConfigMap>("") };
    let late = coracle_api::core::v1::ConfigMapDraft::from_yaml("metadata: {name: late}").unwrap().into_map();
    assert_eq!(code(api.registry.create(&request, late.clone()).await), 403);
    namespace.spec().finalizers().clear();
    api.update("a/finalize", namespace).await.unwrap();
    assert_eq!(code(api.registry.create(&request, late).await), 404);
    assert_eq!(code(api.delete::<Namespace>("default", "{}").await), 403);
}

#[tokio::test]
async fn deleting_a_job_without_a_policy_warns_that_its_pods_stay() {
    let api = Api::new().await;
    for (options, count) in [("{}", 1), ("propagationPolicy: Orphan", 0), ("orphanDependents: false", 0)] {
        let request = api.request::<coracle_api::batch::v1::shape::Job>("a");
        let options = coracle_api::meta::v1::DeleteOptionsDraft::from_yaml(options).unwrap();
        assert_eq!(code(api.registry.delete(&request, &options).await), 404);
        assert_eq!(request.warnings.lock().as_slice().len(), count);
    }
}
