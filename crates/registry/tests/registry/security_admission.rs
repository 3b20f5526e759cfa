//! PodSecurity, and the plugins that are turned on and off.

use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::{ConfigMap, Namespace, Node, Pod};
use coracle_api::rbac::v1::shape::{Role, RoleBinding};
use coracle_registry::{AdmissionPlugins, Settings};
use coracle_store::{Memory, Store};

use crate::Api;
use crate::shorthand::{assert_refused, at, pod};

fn labelled(mode: &str, value: &str) -> String {
    format!("metadata: {{labels: {{pod-security.kubernetes.io/{mode}: {value}}}}}")
}

async fn with_plugins(enable: &str, disable: &str) -> Api {
    let admission_plugins = AdmissionPlugins::choose(enable, disable).unwrap();
    Api::over(Store::open(Memory).unwrap(), Settings { admission_plugins, ..Settings::default() }).await
}

#[tokio::test]
async fn pods_are_refused_and_workloads_only_warned() {
    let api = Api::new().await;
    api.merge::<Namespace>("default", &labelled("enforce", "baseline")).await.unwrap();
    assert_refused(
        api.make::<Pod>("a", &pod("hostPID: true")).await,
        403,
        r#"violates PodSecurity "baseline:latest": host namespaces"#,
    );
    assert_eq!(api.warnings::<Pod>("a", &pod("")).await, [""; 0]);
    let workload = format!(
        "spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, {}}}}}",
        pod("hostPID: true")
    );
    let warning = r#"would violate PodSecurity "baseline:latest": host namespaces (hostPID may not be true)"#;
    assert_eq!(api.warnings::<Deployment>("d", &workload).await, [warning]);

    api.merge::<Namespace>("default", &labelled("warn", "restricted")).await.unwrap();
    assert!(
        api.warnings::<Pod>("b", &pod("")).await[0].starts_with(r#"would violate PodSecurity "restricted:latest""#)
    );
}

#[tokio::test]
async fn pods_from_before_a_standard_are_named_and_may_run_no_new_image() {
    let api = Api::new().await;
    for (name, fields) in [("a", ""), ("b", "hostPID: true"), ("c", "hostIPC: true")] {
        api.make::<Pod>(name, &pod(fields)).await.unwrap();
    }
    let warnings = api.warnings::<Namespace>("default", &labelled("enforce", "baseline")).await;
    assert_eq!(warnings[1..], ["b (and 1 more): host namespaces"]);
    assert_eq!(api.warnings::<Namespace>("default", &labelled("audit", "restricted")).await, [""; 0]);

    api.merge::<Pod>("b", "metadata: {labels: {still: here}}").await.unwrap();
    let debugger = "spec: {ephemeralContainers: [{name: d, image: i, securityContext: {privileged: true}}]}";
    assert_refused(api.merge::<Pod>("a/ephemeralcontainers", debugger).await, 403, "privileged");
}

#[tokio::test]
async fn a_namespace_takes_no_label_that_cannot_be_read() {
    let api = Api::new().await;
    assert_refused(api.make::<Namespace>("a", &labelled("enforce", "strict")).await, 422, "kubernetes.io/enforce]");
    assert_refused(api.merge::<Namespace>("default", &labelled("warn-version", "v2")).await, 422, "warn-version]");
}

#[tokio::test]
async fn a_plugin_that_is_disabled_does_not_run() {
    let api = with_plugins("", "ServiceAccount").await;
    assert_eq!(at(&api.make::<Pod>("a", &pod("")).await.unwrap(), "spec.serviceAccountName"), "null");
}

#[tokio::test]
async fn a_new_node_is_tainted_once() {
    let (api, taints) = (Api::new().await, "[{effect:NoSchedule,key:node.kubernetes.io/not-ready}]");
    assert_eq!(at(&api.make::<Node>("a", "").await.unwrap(), "spec.taints"), taints);
    let given = format!("spec: {{taints: {}}}", taints.replace(':', ": "));
    assert_eq!(at(&api.make::<Node>("b", &given).await.unwrap(), "spec.taints"), taints);
}

#[tokio::test]
async fn setting_an_owner_can_be_made_to_take_the_permission_to_delete() {
    let (api, usual) = (with_plugins("OwnerReferencesPermissionEnforcement", "").await, Api::new().await);
    let rules = "rules: [{apiGroups: [''], resources: [configmaps], verbs: [create, patch]}, \
        {apiGroups: [''], resources: [pods/finalizers], resourceNames: [mine], verbs: [update]}]";
    for api in [&api, &usual] {
        api.make::<Role>("r", rules).await.unwrap();
        api.make::<RoleBinding>("r", "roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: ann}]")
            .await
            .unwrap();
    }
    let owned = |name| {
        format!(
            "metadata: {{ownerReferences: [{{apiVersion: v1, kind: Pod, name: {name}, uid: {name}, blockOwnerDeletion: true}}]}}"
        )
    };
    let ann = api.as_user("ann");
    ann.make::<ConfigMap>("a", &owned("mine")).await.unwrap();
    ann.merge::<ConfigMap>("a", "data: {a: b}").await.unwrap();
    assert_refused(ann.merge::<ConfigMap>("a", "metadata: {ownerReferences: null}").await, 403, "can't delete");
    assert_refused(ann.make::<ConfigMap>("b", &owned("other")).await, 403, "blockOwnerDeletion");
    usual.as_user("ann").make::<ConfigMap>("b", &owned("other")).await.unwrap();
}
