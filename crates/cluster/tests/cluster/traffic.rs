//! Priority and fairness, metrics, and the size of a reply's head, as a client sees them.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use crate::peer::{Peer, reply};
use crate::{MAPS, administrator, bare, code, create, json, send};

const FLOW_CONTROL: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";
const ANN: [(&str, &str); 1] = [("impersonate-user", "ann")];

async fn metrics(client: &Client) -> String {
    String::from_utf8(send(client, "GET /metrics", &[], "").await.into_body().into()).unwrap()
}

/// The value of the first series that has all these words.
fn value<'a>(page: &'a str, words: &[&str]) -> Option<&'a str> {
    let mut series = page.lines().filter(|line| !line.starts_with('#'));
    series.find(|line| words.iter().all(|word| line.contains(word)))?.rsplit(' ').next()
}

#[tokio::test]
async fn a_full_level_sheds_while_the_others_serve() {
    let release = Arc::new(Semaphore::new(0));
    let held = release.clone();
    let peer = Peer::serve(Peer::bind().await, "127.0.0.1", None, move |request| {
        let held = held.clone();
        async move {
            let asked: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
            let _ = held.acquire().await;
            let response = json!({"uid": asked["request"]["uid"], "allowed": true});
            reply(200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
        }
    });
    let cluster = bare().start().await.unwrap();
    let client = &administrator(&cluster).await;
    let make = async |collection: &str, mut object: Value| {
        object["metadata"] = json!({"name": "own"});
        create(client, collection, object).await["metadata"]["uid"].as_str().unwrap().to_owned()
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["configmaps"]});
    let webhook = json!({
        "name": "a.b.c", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule], "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", peer.port), "caBundle": peer.bundle},
    });
    make("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", json!({"webhooks": [webhook]})).await;
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": "ann"}]});
    make("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding).await;
    let response = json!({"type": "Queue", "queuing": {"queues": 4, "handSize": 2, "queueLengthLimit": 1}});
    let limits = json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": response});
    let level = json!({"spec": {"type": "Limited", "limited": limits}});
    let level = make(&format!("{FLOW_CONTROL}/prioritylevelconfigurations"), level).await;
    let rule = json!({
        "subjects": [{"kind": "User", "user": {"name": "ann"}}],
        "resourceRules": [{"verbs": ["create"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}],
    });
    let schema = json!({"spec": {"priorityLevelConfiguration": {"name": "own"}, "rules": [rule]}});
    let schema = make(&format!("{FLOW_CONTROL}/flowschemas"), schema).await;

    // Three are seated, and two are queued.
    let (line, body) = (format!("POST {MAPS}"), r#"{"metadata": {"generateName": "m"}}"#);
    let mut flood = FuturesUnordered::from_iter((0..6).map(|_| send(client, &line, &ANN, body)));
    let shed = flood.next().await.unwrap();
    let headers = ["retry-after", "x-kubernetes-pf-flowschema-uid", "x-kubernetes-pf-prioritylevel-uid"];
    assert_eq!(shed.status(), 429);
    assert_eq!(headers.map(|name| &shed.headers()[name]), ["1", &schema, &level]);
    let other = send(client, &format!("GET {MAPS}"), &ANN, "").await;
    assert!(other.status() == 200 && other.headers()[headers[2]] != level);
    assert_eq!(value(&metrics(client).await, &["current_inqueue_requests", "\"own\""]), Some("2"));
    release.close();
    assert_eq!(flood.map(|reply| reply.status().as_u16()).collect::<Vec<_>>().await, [201; 5]);
}

#[tokio::test]
async fn metrics_count_requests_objects_and_queues_for_those_who_may_see_them() {
    let cluster = bare().start().await.unwrap();
    let client = &administrator(&cluster).await;
    let monitor = [ANN[0], ("impersonate-group", "system:monitoring")];
    assert_eq!([code(client, "GET /metrics", &ANN).await, code(client, "GET /metrics", &monitor).await], [403, 200]);
    for _ in 0..3 {
        create(client, "/api/v1/namespaces/default/secrets", json!({"metadata": {"name": "a"}})).await;
    }
    let _watch = client.request_stream(http::Request::get("/api/v1/secrets?watch").body(Vec::new()).unwrap()).await;
    let page = metrics(client).await;
    let conflicts = r#"apiserver_request_total{code="409",component="apiserver",dry_run="",group="",resource="secrets",scope="resource",subresource="",verb="POST",version="v1"}"#;
    for (words, want) in [
        (&[conflicts][..], "2"),
        (&["apiserver_request_duration_seconds_count", "secrets", "POST"], "3"),
        (&["apiserver_longrunning_requests", "secrets"], "1"),
        (&["apiserver_storage_objects", "secrets"], "1"),
        (&["etcd_requests_total", "create", "secrets"], "3"),
    ] {
        assert_eq!(value(&page, words), Some(want), "{words:?}");
    }
    assert!(value(&page, &["workqueue_adds_total", "fairness"]).is_some_and(|adds| adds != "0"));
}

#[tokio::test]
async fn no_word_of_a_clients_becomes_a_label() {
    let cluster = bare().start().await.unwrap();
    let client = &administrator(&cluster).await;
    for line in [
        "GET /zzz",
        "GET /healthz/zzz",
        "ZZZ /api/v1/pods",
        "GET /api/zzz/pods",
        "GET /apis/zzz/v1/zzz",
        "GET /api/v1/namespaces/zzz/pods/zzz/zzz",
        "DELETE /api/v1/namespaces/zzz/pods/zzz?dryRun=zzz",
    ] {
        assert!(
            code(client, line, &[("impersonate-user", "zzz"), ("impersonate-group", "system:masters")]).await >= 400
        );
    }
    assert!(!metrics(client).await.to_lowercase().contains("zzz"));
}

#[tokio::test]
async fn headers_past_the_limit_are_refused() {
    let cluster = bare().start().await.unwrap();
    for (kibibytes, want) in [(250, 200), (257, 431)] {
        let headers = [("x-large", &*"a".repeat(kibibytes << 10))];
        assert_eq!(code(&administrator(&cluster).await, "GET /version", &headers).await, want);
    }
}

#[tokio::test]
async fn a_reply_has_no_more_headers_than_clients_take() {
    let cluster = bare().start().await.unwrap();
    let mut object = Map::from_iter((0..300).map(|n| (format!("unknown{n}"), json!(n))));
    object.insert("metadata".into(), json!({"name": "a"}));
    let line = "POST /api/v1/namespaces/default/endpoints";
    let reply = send(&administrator(&cluster).await, line, &[], json!(object).to_string()).await;
    assert_eq!(json(&reply)["kind"], "Endpoints");
    assert!((80..100).contains(&reply.headers().len()));
}
