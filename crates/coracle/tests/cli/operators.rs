//! One operator, written with kopf and again with `kube`. It gives each Site a Deployment, reports how many of its pods
//! are ready, and leaves a mark when the Site is deleted.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::finalizer::{Event, finalizer};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::{Home, Running};

fn cluster_with_a_site(home: &Home) -> Running {
    home.write("site.yaml", include_str!("site.yaml"));
    let mut cluster = home.up(&["--ephemeral", "--kubeconfig", "config", "--apply", "site.yaml"]);
    cluster.after("site.example.com/shop");
    cluster
}

fn expect_reconciliation(home: &Home) {
    home.kubectl("wait site/shop --for=jsonpath={.status.ready}=2 --timeout=120s");
    home.kubectl(r#"patch site/shop --type=merge --patch={"spec":{"replicas":3}}"#);
    home.kubectl("wait site/shop --for=jsonpath={.status.ready}=3 --timeout=120s");
    assert_ne!(home.kubectl("get site/shop --output=jsonpath={.metadata.finalizers}"), "");

    home.kubectl("delete site/shop --timeout=120s");
    home.kubectl("wait deployment/shop --for=delete --timeout=120s");
    assert_eq!(home.kubectl("get configmap/shop-closed --output=name"), "configmap/shop-closed\n");
}

#[test]
#[ignore = "needs kubectl and kopf: run `cargo xtask e2e`"]
fn a_kopf_operator_reconciles_a_custom_kind() {
    let home = Home::new();
    let _cluster = cluster_with_a_site(&home);
    home.write("site_operator.py", include_str!("site_operator.py"));
    let _operator = Running::start(home.command("python3").args([
        "-m",
        "kopf",
        "run",
        "--quiet",
        "--all-namespaces",
        "site_operator.py",
    ]));
    expect_reconciliation(&home);
}

#[test]
#[ignore = "needs kubectl: run `cargo xtask e2e`"]
fn a_kube_controller_reconciles_a_custom_kind() {
    let home = Home::new();
    let _cluster = cluster_with_a_site(&home);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(control(kube::config::Kubeconfig::read_from(home.path("config")).unwrap()));
    expect_reconciliation(&home);
}

fn site_kind() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Site"))
}

fn sites(client: &Client) -> Api<DynamicObject> {
    Api::default_namespaced_with(client.clone(), &site_kind())
}

async fn control(kubeconfig: kube::config::Kubeconfig) {
    let client =
        Client::try_from(kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap()).unwrap();
    let reconcile = async |site, client: Arc<Client>| {
        finalizer(&sites(&client), "example.com/mark", site, async |event| match event {
            Event::Apply(site) => deploy(&site, &client).await,
            Event::Cleanup(site) => leave_a_mark(&site, &client).await,
        })
        .await
    };
    Controller::new_with(sites(&client), Default::default(), site_kind())
        .owns(Api::<Deployment>::default_namespaced(client.clone()), Default::default())
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_millis(100)), Arc::new(client))
        .for_each(async |_| {})
        .await;
}

async fn deploy(site: &DynamicObject, client: &Client) -> kube::Result<Action> {
    let (name, spec, labels) = (site.name_any(), &site.data["spec"], json!({"site": site.name_any()}));
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "site", "image": spec["image"]}]}});
    let wanted = Patch::Apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "ownerReferences": [site.controller_owner_ref(&site_kind())]},
        "spec": {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template},
    }));
    let manager = PatchParams::apply("sites");
    let deployment = Api::<Deployment>::default_namespaced(client.clone()).patch(&name, &manager, &wanted).await?;
    let status = json!({"ready": deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0)});
    let report = Patch::Apply(
        json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": name}, "status": status}),
    );
    sites(client).patch_status(&name, &manager, &report).await?;
    Ok(Action::await_change())
}

async fn leave_a_mark(site: &DynamicObject, client: &Client) -> kube::Result<Action> {
    let name = format!("{}-closed", site.name_any());
    let mark = Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    Api::<ConfigMap>::default_namespaced(client.clone()).patch(&name, &PatchParams::apply("sites"), &mark).await?;
    Ok(Action::await_change())
}
