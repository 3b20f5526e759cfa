//! Helm against the binary.

use crate::Home;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/chart");

#[test]
#[ignore = "needs Helm: run `cargo xtask e2e`"]
fn a_chart_is_installed_upgraded_rolled_back_and_removed() {
    let home = Home::new();
    std::os::unix::fs::symlink(CHART, home.path("chart")).unwrap();
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    let helm = |line: &str| home.run("helm", &format!("{line} --namespace site --wait --timeout 60s"));
    let state = || {
        let facts = "{.items[*].kind},{.items[*].data.*},{.items[*].status.readyReplicas}";
        let release = "-l app.kubernetes.io/managed-by=Helm";
        home.kubectl(&format!("-n site get configmaps,deployments,hpa,services {release} -o jsonpath={facts}"))
    };

    helm("install hello ./chart --create-namespace");
    assert_eq!(state(), "ConfigMap Deployment Service,Hello,2");
    helm("upgrade hello ./chart --set greeting=Ahoy,replicas=3,mostReplicas=5");
    assert_eq!(state(), "ConfigMap Deployment HorizontalPodAutoscaler Service,Ahoy,3");
    helm("rollback hello 1");
    assert_eq!(state(), "ConfigMap Deployment Service,Hello,2");
    assert!(home.run("helm", "history hello --namespace site").contains("Rollback to 1"));
    helm("uninstall hello");
    assert_eq!(state(), ",,");
    assert_eq!(home.kubectl("-n site get secrets -o name"), "");
}

#[test]
#[ignore = "needs Helm: run `cargo xtask e2e`"]
fn an_install_waits_for_a_hook_job_and_a_stateful_set_with_volumes() {
    let home = Home::new();
    home.write("chart/Chart.yaml", "{apiVersion: v2, name: database, version: 1.0.0}");
    home.write(
        "chart/templates/all.yaml",
        "apiVersion: batch/v1
kind: Job
metadata: {name: prepare, annotations: {helm.sh/hook: pre-install}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: prepare}]}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database}
spec:
  replicas: 2
  selector: {matchLabels: {app: database}}
  template: {metadata: {labels: {app: database}}, spec: {containers: [{name: c, image: database}]}}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
",
    );
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config"]);
    cluster.after("is ready at");
    home.run("helm", "install database ./chart --wait --timeout 60s");
    let phases = home.kubectl("get pods,persistentvolumeclaims -o jsonpath={.items[*].status.phase}");
    assert_eq!(phases, "Running Running Succeeded Bound Bound");
}
