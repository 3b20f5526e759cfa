//! Webhooks over real connections, and what a slow one may hold up.

use std::sync::Arc;

use coracle_cluster::Cluster;
use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::peer::{Peer, Reply, reply};
use crate::{MAPS, administrator, bare, create, until};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

async fn register(client: &Client, config: Value, resources: &[&str]) {
    let rule = json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources});
    let webhook = json!({
        "name": "a.b.c", "clientConfig": config, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [rule], "timeoutSeconds": 30,
    });
    let made = create(client, CONFIGURATIONS, json!({"metadata": {"generateName": "c"}, "webhooks": [webhook]})).await;
    assert_eq!(made["kind"], "ValidatingWebhookConfiguration");
}

async fn asked(request: Request<Incoming>) -> Value {
    serde_json::from_slice::<Value>(&request.collect().await.unwrap().to_bytes()).unwrap()["request"].take()
}

fn answer(request: &Value, is_allowed: bool, message: String) -> Reply {
    let response = json!({"uid": request["uid"], "allowed": is_allowed, "status": {"message": message}});
    reply(200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

/// Refuses everything, and says how it was called.
async fn echo(request: Request<Incoming>) -> Reply {
    let line = format!("{:?} {}", request.version(), request.uri().path_and_query().unwrap());
    match (request.uri().path().to_owned().as_str(), asked(request).await) {
        ("/moved", _) => {
            let mut moved = reply(307, json!({}));
            moved.headers_mut().insert("location", "/moved/".parse().unwrap());
            moved
        }
        ("/broken", _) => reply(500, json!("out of order")),
        ("/endless", _) => reply(200, json!("x".repeat(17 << 20))),
        (_, request) => answer(&request, false, line),
    }
}

async fn refusal(client: &Client, path: &str) -> String {
    create(client, path, json!({"metadata": {"name": "a"}})).await["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_url_is_called_as_go_calls_it_and_on_one_connection() {
    let (cluster, peer) = (bare().start().await.unwrap(), Peer::serve(Peer::bind().await, "127.0.0.1", None, echo));
    let client = administrator(&cluster).await;
    for (path, want) in [
        ("//validate-x", "denied the request: HTTP/2.0 /validate-x?timeout=30s"),
        ("/moved", "denied the request: HTTP/2.0 /moved/"),
        ("/broken", "500 Internal Server Error"),
        ("/endless", "its reply is longer than"),
    ] {
        let url = format!("https://127.0.0.1:{}{path}", peer.port);
        register(&client, json!({"url": url, "caBundle": peer.bundle}), &["configmaps"]).await;
        let message = refusal(&client, MAPS).await;
        assert!(message.contains(want), "{message}");
        crate::code(&client, &format!("DELETE {CONFIGURATIONS}"), &[]).await;
    }
    assert_eq!(peer.connections(), 1);
    register(&client, json!({"url": format!("https://127.0.0.1:{}", peer.port)}), &["configmaps"]).await;
    assert!(refusal(&client, MAPS).await.contains("invalid peer certificate"));
}

#[tokio::test]
async fn a_service_is_called_at_the_address_given_and_must_prove_its_own_name() {
    let peer = Peer::serve(Peer::bind().await, "hook.default.svc", None, echo);
    let [right, wrong] = ["hook", "other"].map(|name| format!("default/{name}=127.0.0.1:{}", peer.port));
    let cluster = bare().service_address(right).service_address(wrong).start().await.unwrap();
    let client = administrator(&cluster).await;
    for (name, resource, want) in [
        ("hook", "configmaps", "denied the request: HTTP/1.1 /v?timeout=30s"),
        ("other", "secrets", "not valid for name"),
        ("missing", "serviceaccounts", r#"service "missing" not found"#),
    ] {
        let service = json!({"namespace": "default", "name": name, "path": "/v"});
        register(&client, json!({"service": service, "caBundle": peer.bundle}), &[resource]).await;
        let message = refusal(&client, &format!("/api/v1/namespaces/default/{resource}")).await;
        assert!(message.contains(want), "{message}");
    }
}

#[tokio::test]
async fn a_webhook_that_hangs_holds_up_no_other_workload() {
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
    for resource in ["replicasets", "pods", "pods/binding", "pods/status", "events"] {
        let (gate, arrived) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
        let signals = (gate.clone(), arrived.clone());
        let peer = Peer::serve(Peer::bind().await, "127.0.0.1", None, move |request| {
            let (gate, arrived) = signals.clone();
            async move {
                let request = asked(request).await;
                if request["name"].as_str().unwrap().starts_with("slow") {
                    arrived.add_permits(1);
                    gate.acquire().await.unwrap_err();
                }
                answer(&request, true, String::new())
            }
        });
        let cluster = Cluster::builder().nodes(1).start().await.unwrap();
        let client = administrator(&cluster).await;
        let config = json!({"url": format!("https://127.0.0.1:{}", peer.port), "caBundle": peer.bundle});
        register(&client, config, &[resource]).await;
        let deploy = async |name: &str| {
            let labels = json!({"app": name});
            let template =
                json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
            let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
            create(&client, DEPLOYMENTS, json!({"metadata": {"name": name}, "spec": spec})).await;
        };
        let is_ready = |deployment: &Value| deployment["status"]["readyReplicas"] == 3;

        deploy("slow").await;
        arrived.acquire().await.unwrap().forget();
        deploy("quick").await;
        until(&client, DEPLOYMENTS, "quick", is_ready).await;
        gate.close();
        until(&client, DEPLOYMENTS, "slow", is_ready).await;
        cluster.registry().clock().settled().await;
        assert_eq!(cluster.registry().objects::<coracle_api::core::v1::shape::Pod>().all().len(), 6, "{resource}");
    }
}
