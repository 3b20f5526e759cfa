//! The plugins that shape every pod.

use coracle_api::core::v1::shape::{Pod, ServiceAccount};
use coracle_api::scheduling::v1::shape::PriorityClass;

use crate::Api;
use crate::shorthand::{assert_refused, at, pod};

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[tokio::test]
async fn a_pod_gets_the_default_account_with_its_token_and_pull_secrets() {
    let api = Api::bare().await;
    api.make::<ServiceAccount>("default", "imagePullSecrets: [{name: pull}]").await.unwrap();
    let own = format!("{{name: i, image: i, volumeMounts: [{{name: v, mountPath: {TOKEN_PATH}}}]}}");
    let made = api.make::<Pod>("a", &pod(&format!("initContainers: [{own}], volumes: [{{name: v}}]"))).await.unwrap();

    let volume = at(&made, "spec.volumes.1.name");
    assert!(volume.starts_with("kube-api-access-"));
    assert_eq!(at(&made, "spec.volumes.1.projected.sources.0.serviceAccountToken.expirationSeconds"), "3607");
    assert_eq!(
        at(&made, "spec.containers.0.volumeMounts"),
        format!("[{{mountPath:{TOKEN_PATH},name:{volume},readOnly:true}}]")
    );
    assert_eq!(made.view().spec().init_containers().first().unwrap().volume_mounts().len(), 1);
    let fields =
        ["serviceAccountName", "serviceAccount", "imagePullSecrets"].map(|field| at(&made, &format!("spec.{field}")));
    assert_eq!(fields, ["default", "default", "[{name:pull}]"]);
}

#[tokio::test]
async fn the_pod_has_the_last_word_on_its_token() {
    let api = Api::bare().await;
    api.make::<ServiceAccount>("default", "automountServiceAccountToken: false").await.unwrap();
    let given = "automountServiceAccountToken: true, volumes: [{name: kube-api-access-mine}]";
    for (name, fields, volumes) in [("a", "", 0), ("b", "automountServiceAccountToken: true", 1), ("c", given, 1)] {
        assert_eq!(api.make::<Pod>(name, &pod(fields)).await.unwrap().view().spec().volumes().len(), volumes);
    }
}

#[tokio::test]
async fn a_pod_waits_for_the_default_account_and_no_other() {
    let (api, plain) = (Api::bare().await, pod(""));
    let (made, _) = tokio::join!(api.make::<Pod>("a", &plain), api.make::<ServiceAccount>("default", ""));
    assert_eq!(at(&made.unwrap(), "spec.serviceAccountName"), "default");
    assert_refused(api.make::<Pod>("b", &pod("serviceAccountName: x")).await, 403, r#"serviceaccount "x" not found"#);
}

#[tokio::test]
async fn the_wait_ends_though_the_clock_is_stopped() {
    assert_refused(Api::bare().await.make::<Pod>("a", &pod("")).await, 403, r#"serviceaccount "default" not found"#);
}

#[tokio::test]
async fn a_mirror_pod_gets_no_account_and_may_use_no_secret() {
    let api = Api::bare().await;
    let mirror = |fields| {
        format!(
            "metadata: {{annotations: {{kubernetes.io/config.mirror: x}}}}, {}",
            pod(&format!("nodeName: a, {fields}"))
        )
    };
    assert_eq!(at(&api.make::<Pod>("a", &mirror("")).await.unwrap(), "spec.serviceAccountName"), "null");
    let token = "volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]";
    for fields in ["serviceAccountName: a", "imagePullSecrets: [{name: s}]", token] {
        assert_refused(api.make::<Pod>("b", &mirror(fields)).await, 403, "a mirror pod may not");
    }
}

#[tokio::test]
async fn an_account_can_limit_its_pods_to_the_secrets_that_it_lists() {
    let api = Api::bare().await;
    let strict = "metadata: {annotations: {kubernetes.io/enforce-mountable-secrets: 'true'}}, secrets: [{name: ok}]";
    api.make::<ServiceAccount>("default", strict).await.unwrap();
    api.make::<Pod>("a", &pod("volumes: [{name: v, secret: {secretName: ok}}]")).await.unwrap();
    for fields in ["volumes: [{name: v, secret: {secretName: other}}]", "imagePullSecrets: [{name: ok}]"] {
        assert_refused(api.make::<Pod>("b", &pod(fields)).await, 403, "does not list it");
    }
    let debugger = "spec: {ephemeralContainers: [{name: d, image: i, envFrom: [{secretRef: {name: other}}]}]}";
    assert_refused(api.merge::<Pod>("a/ephemeralcontainers", debugger).await, 403, "does not list it");
}

#[tokio::test]
async fn a_pod_tolerates_a_failed_node_for_a_while_unless_it_has_its_own_rule() {
    let api = Api::new().await;
    for (name, own, seconds) in [
        ("a", "", vec![Some(300), Some(300)]),
        ("b", "{operator: Exists}", vec![None]),
        ("c", "{key: node.kubernetes.io/unreachable, operator: Exists}", vec![None, Some(300)]),
        ("d", "{operator: Exists, effect: NoSchedule}", vec![None, Some(300), Some(300)]),
    ] {
        let made = api.make::<Pod>(name, &pod(&format!("tolerations: [{own}]"))).await.unwrap();
        assert_eq!(
            Vec::from_iter(made.view().spec().tolerations().iter().map(|one| *one.toleration_seconds())),
            seconds
        );
    }
}

#[tokio::test]
async fn priority_comes_from_the_class_or_else_the_default_one() {
    let api = Api::new().await;
    let priority = |pod| {
        ["priorityClassName", "priority", "preemptionPolicy"].map(|field| at(&pod, &format!("spec.{field}"))).join(" ")
    };
    assert_eq!(priority(api.make::<Pod>("a", &pod("")).await.unwrap()), "null 0 PreemptLowerPriority");
    let critical = api.make::<Pod>("b", &pod("priorityClassName: system-node-critical")).await.unwrap();
    assert_eq!(priority(critical), "system-node-critical 2000001000 PreemptLowerPriority");

    api.make::<PriorityClass>("usual", "value: 7, globalDefault: true, preemptionPolicy: Never").await.unwrap();
    assert_eq!(priority(api.make::<Pod>("c", &pod("")).await.unwrap()), "usual 7 Never");
    let resent = api.merge::<Pod>("c", "spec: {priority: null, preemptionPolicy: null, tolerations: null}").await;
    assert_eq!(priority(resent.unwrap()), "usual 7 Never");
    for fields in ["priority: 8", "preemptionPolicy: PreemptLowerPriority", "priorityClassName: absent"] {
        assert_refused(api.make::<Pod>("d", &pod(fields)).await, 403, "PriorityClass");
    }
}

#[tokio::test]
async fn one_class_is_the_default_and_the_system_classes_stay() {
    let api = Api::bare().await;
    api.make::<PriorityClass>("a", "globalDefault: true").await.unwrap();
    api.merge::<PriorityClass>("a", "description: still").await.unwrap();
    assert_refused(api.make::<PriorityClass>("b", "globalDefault: true").await, 403, "already marked as default");
    assert_refused(api.delete::<PriorityClass>("system-node-critical", "{}").await, 403, "cannot be deleted");
    api.delete::<PriorityClass>("a", "{}").await.unwrap();
}
