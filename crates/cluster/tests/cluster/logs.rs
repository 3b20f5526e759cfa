//! The server's own log.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::peer::{Peer, reply};
use crate::{administrator, bare, create};

#[tokio::test]
async fn a_webhook_that_repeats_a_secret_in_its_failure_brings_none_into_the_log() {
    // This is good base64 too.
    const CANARY: &str = "Canary00";
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap())).finish();
    tracing::subscriber::set_global_default(subscriber).unwrap();
    let peer = Peer::serve(Peer::bind().await, "127.0.0.1", None, |request| async move {
        let asked: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
        reply(400, asked["request"]["object"]["data"]["k"].clone())
    });
    let cluster = bare().controllers("serviceaccount-token").start().await.unwrap();
    let client = &administrator(&cluster).await;
    // The first fails the client's write, and the second that of the controller which adds the token.
    let webhooks = [("open.echo.io", "CREATE", "Ignore"), ("closed.echo.io", "UPDATE", "Fail")];
    let webhooks = webhooks.map(|(name, operation, policy)| {
        json!({
            "name": name, "failurePolicy": policy, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://127.0.0.1:{}/", peer.port), "caBundle": peer.bundle},
            "rules": [{"operations": [operation], "apiGroups": [""], "apiVersions": ["*"], "resources": ["secrets"]}],
        })
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    create(client, configurations, json!({"metadata": {"name": "w"}, "webhooks": webhooks})).await;
    create(client, "/api/v1/namespaces/default/serviceaccounts", json!({"metadata": {"name": "echoed"}})).await;
    let metadata = json!({"name": "echoed", "annotations": {"kubernetes.io/service-account.name": "echoed"}});
    let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token", "data": {"k": CANARY}});
    create(client, "/api/v1/namespaces/default/secrets", secret).await;

    let text = || std::fs::read_to_string(&log).unwrap();
    let logged = async {
        while !text().contains("echoed") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), logged).await.unwrap();
    assert!(text().contains("open.echo.io") && !text().contains(CANARY), "{}", text());
}
