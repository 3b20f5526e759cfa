//! Webhooks and APIServices that only simulated pods stand behind.

use coracle_cluster::{Builder, Cluster};
use kube::Client;
use serde_json::{Value, json};

use crate::{MAPS, administrator, code, create, json, send, until};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

/// What a chart makes for a server. Its pod waits for a Secret that a hook would have made.
async fn with_server(builder: Builder, replicas: u8) -> (Cluster, Client) {
    let cluster = builder.start().await.unwrap();
    let client = administrator(&cluster).await;
    let labels = json!({"app": "hook"});
    let service = json!({"metadata": {"name": "hook"}, "spec": {"selector": labels, "ports": [{"port": 443}]}});
    create(&client, "/api/v1/namespaces/default/services", service).await;
    let pod =
        json!({"containers": [{"name": "c", "image": "i"}], "volumes": [{"name": "v", "secret": {"secretName": "s"}}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    let deployment = json!({"metadata": {"name": "hook"}, "spec": spec});
    create(&client, "/apis/apps/v1/namespaces/default/deployments", deployment).await;
    (cluster, client)
}

fn service() -> Value {
    json!({"namespace": "default", "name": "hook"})
}

#[tokio::test]
async fn a_webhook_is_skipped_only_if_simulated_pods_stand_behind_it() {
    let default = Cluster::builder;
    for (builder, replicas, is_skipped) in [
        (default(), 1, true),
        (default().controllers("none"), 1, true),
        (default(), 0, false),
        (default().nodes(0), 1, false),
        (default().call_simulated_services(true), 1, false),
    ] {
        let (_cluster, client) = with_server(builder.clone(), replicas).await;
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]});
        let webhook = json!({
            "name": "a.example.com", "clientConfig": {"service": service()}, "rules": [rule],
            "sideEffects": "None", "admissionReviewVersions": ["v1"],
        });
        for kind in ["mutating", "validating"] {
            let configurations = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            create(&client, &configurations, json!({"metadata": {"name": "a"}, "webhooks": [webhook]})).await;
        }
        let reply = send(&client, &format!("POST {MAPS}"), &[], json!({"metadata": {"name": "m"}}).to_string()).await;
        let warns = reply.headers().get("warning").is_some_and(|it| it.to_str().unwrap().contains("default/hook"));
        let expected = if is_skipped { (201, true) } else { (500, false) };
        assert_eq!((reply.status().as_u16(), warns), expected, "{replicas} replicas, {builder:?}");
    }
}

#[tokio::test]
async fn a_skipped_api_service_is_available_and_left_out_of_discovery() {
    let (_cluster, client) = with_server(Cluster::builder(), 1).await;
    for group in ["example.com", "metrics.k8s.io"] {
        let name = format!("v1beta1.{group}");
        let spec = json!({
            "group": group, "version": "v1beta1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service(),
        });
        create(&client, API_SERVICES, json!({"metadata": {"name": name}, "spec": spec})).await;
        let api = until(&client, API_SERVICES, &name, |api| api["status"]["conditions"][0]["status"] == "True").await;
        assert_eq!(api["status"]["conditions"][0]["reason"], "Skipped");
    }
    assert!(client.list_api_groups().await.unwrap().groups.iter().all(|group| group.name != "example.com"));
    assert_eq!(code(&client, "GET /apis/example.com/v1beta1", &[]).await, 404);
    assert_eq!(code(&client, "GET /apis/metrics.k8s.io/v1beta1/nodes", &[]).await, 200);
}

#[tokio::test]
async fn a_skipped_conversion_keeps_the_fields_that_both_versions_have_and_warns() {
    let (_cluster, client) = with_server(Cluster::builder(), 1).await;
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"size": {"type": "integer"}}}});
    let versions =
        ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == "v2", "schema": schema}));
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service()}});
    let (definitions, name) = ("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "things.example.com");
    let spec = json!({
        "group": "example.com", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
        "versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook},
    });
    create(&client, definitions, json!({"metadata": {"name": name}, "spec": spec})).await;
    until(&client, definitions, name, |it| it["status"]["conditions"][1]["status"] == "True").await;

    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t"}, "size": 3});
    let created = send(&client, "POST /apis/example.com/v1/things", &[], thing.to_string()).await;
    assert!(created.headers()["warning"].to_str().unwrap().contains("conversion webhook was skipped"));
    let stored = send(&client, "GET /apis/example.com/v2/things/t", &[], "").await;
    assert_eq!((&json(&stored)["size"], stored.headers().get("warning")), (&json!(3), None));
}
