//! LimitRanger and RuntimeClass.

use coracle_api::core::v1::shape::{LimitRange, PersistentVolumeClaim, Pod};
use coracle_api::node::v1::shape::RuntimeClass;

use crate::Api;
use crate::shorthand::{assert_refused, at, claim, pod, pod_with};

#[tokio::test]
async fn containers_get_the_defaults_that_they_lack() {
    let api = Api::new().await;
    api.make::<LimitRange>("l", "spec: {limits: [{type: Container, default: {cpu: 2, memory: 1Gi}}]}").await.unwrap();
    let made = api
        .make::<Pod>("a", &pod("initContainers: [{name: i, image: i, resources: {limits: {cpu: 1}}}]"))
        .await
        .unwrap();
    assert_eq!(at(&made, "spec.initContainers.0.resources"), "{limits:{cpu:1,memory:1Gi},requests:{cpu:1,memory:1Gi}}");
    assert_eq!(at(&made, "status.qosClass"), "Guaranteed");
    assert_eq!(
        made.view().metadata().annotations().text("kubernetes.io/limit-ranger").unwrap(),
        "LimitRanger plugin set: cpu, memory request for container c; cpu, memory limit for container c; \
         memory request for init container i; memory limit for init container i"
    );
}

#[tokio::test]
async fn containers_pods_and_claims_stay_within_their_bounds() {
    let api = Api::new().await;
    let limits = "[{type: Container, min: {cpu: 1}, maxLimitRequestRatio: {cpu: 2}}, {type: Pod, max: {cpu: 4}}, \
        {type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 2Gi}}]";
    api.make::<LimitRange>("l", &format!("spec: {{limits: {limits}}}")).await.unwrap();
    api.make::<Pod>("a", &pod_with("requests: {cpu: 2}, limits: {cpu: 4}")).await.unwrap();
    for (resources, why) in [
        ("limits: {cpu: 999m}", "minimum cpu usage per Container is 1"),
        ("limits: {cpu: 5}", "maximum cpu usage per Pod is 4"),
        ("requests: {cpu: 1}", "the limit is not set"),
        ("requests: {cpu: 1}, limits: {cpu: 2001m}", "ratio per Container is 2"),
    ] {
        assert_refused(api.make::<Pod>("b", &pod_with(resources)).await, 403, why);
    }
    assert_refused(
        api.merge::<Pod>("a/resize", &pod_with("requests: {cpu: 4}, limits: {cpu: 5}")).await,
        403,
        "maximum",
    );

    api.make::<PersistentVolumeClaim>("a", &claim("2Gi", "")).await.unwrap();
    assert_refused(api.make::<PersistentVolumeClaim>("b", &claim("1Mi", "")).await, 403, "minimum storage");
    assert_refused(api.make::<PersistentVolumeClaim>("b", &claim("3Gi", "")).await, 403, "maximum storage");
}

#[tokio::test]
async fn overhead_comes_from_the_runtime_class_alone() {
    let api = Api::new().await;
    api.make::<RuntimeClass>("vm", "handler: h, overhead: {podFixed: {cpu: 250m}}").await.unwrap();
    assert_eq!(at(&api.make::<Pod>("a", &pod("runtimeClassName: vm")).await.unwrap(), "spec.overhead"), "{cpu:250m}");
    for fields in ["runtimeClassName: absent", "overhead: {cpu: 1}", "runtimeClassName: vm, overhead: {cpu: 1}"] {
        assert_refused(api.make::<Pod>("b", &pod(fields)).await, 403, "pod rejected");
    }
}

#[tokio::test]
async fn a_runtime_class_adds_where_its_pods_may_run() {
    let api = Api::new().await;
    let tolerations = "[{key: a, operator: Exists}, {key: b, operator: Equal, value: x}, {operator: Exists, effect: NoExecute, tolerationSeconds: 300}]";
    let class = format!("handler: h, scheduling: {{nodeSelector: {{vm: 'yes'}}, tolerations: {tolerations}}}");
    api.make::<RuntimeClass>("vm", &class).await.unwrap();
    let own = "[{key: a, value: x}, {key: b, operator: Equal, value: x}, {key: c, effect: NoExecute, tolerationSeconds: 301}]";
    let made = api
        .make::<Pod>("a", &pod(&format!("runtimeClassName: vm, nodeSelector: {{z: z}}, tolerations: {own}")))
        .await
        .unwrap();
    assert_eq!(at(&made, "spec.nodeSelector"), "{vm:yes,z:z}");
    assert_eq!(Vec::from_iter(made.view().spec().tolerations().iter().map(|one| *one.key())), ["b", "c", "a", ""]);
    assert_refused(
        api.make::<Pod>("b", &pod("runtimeClassName: vm, nodeSelector: {vm: never}")).await,
        403,
        "conflict",
    );
}

#[tokio::test]
async fn a_pod_whose_containers_were_given_requests_can_still_be_updated() {
    let api = Api::new().await;
    api.make::<LimitRange>("l", "spec: {limits: [{type: Container, defaultRequest: {memory: 64Mi}}]}").await.unwrap();
    let made = api.make::<Pod>("a", &pod("resources: {limits: {cpu: 2}}")).await.unwrap();
    assert_eq!(at(&made, "spec.resources.requests"), "{cpu:2,memory:64Mi}");
    api.merge::<Pod>("a", "metadata: {labels: {a: b}}").await.unwrap();
}
