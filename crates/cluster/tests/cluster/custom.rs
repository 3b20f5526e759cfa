//! Custom resources over the network, with a conversion webhook on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{AsyncBufReadExt, StreamExt};
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Value, json};

use crate::peer::{Peer, reply};
use crate::{administrator, bare, code, create, json, send, until};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const V1: &str = "/apis/a.b/v1/things";
const V2: &str = "/apis/a.b/v2/things";
const MERGE: (&str, &str) = ("content-type", "application/merge-patch+json");
const APPLY: (&str, &str) = ("content-type", "application/apply-patch+yaml");

fn version(name: &str, spec: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}});
    json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
}

async fn define(client: &Client, versions: Value, conversion: Value) {
    let names = json!({"plural": "things", "kind": "Thing"});
    let spec =
        json!({"group": "a.b", "scope": "Cluster", "names": names, "versions": versions, "conversion": conversion});
    create(client, DEFINITIONS, json!({"metadata": {"name": "things.a.b"}, "spec": spec})).await;
    until(client, DEFINITIONS, "things.a.b", |it| it["status"]["conditions"][1]["status"] == "True").await;
}

fn thing(version: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("a.b/{version}"), "kind": "Thing", "metadata": {"name": name}, "spec": spec})
}

async fn get(client: &Client, url: &str) -> Value {
    json(&send(client, &format!("GET {url}"), &[], "").await)
}

/// The type and spec of each event, once the watch has ended.
async fn watch(client: &Client, url: &str) -> impl Future<Output = Vec<String>> + use<> {
    let stream =
        client.request_stream(http::Request::get(format!("{url}?watch")).body(Vec::new()).unwrap()).await.unwrap();
    let events = Box::pin(stream).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    events.map(|event| format!("{} {}", event["type"].as_str().unwrap(), event["object"]["spec"])).collect()
}

/// In v2, `old` is called `new`. A thing named `liar` comes back under another name.
async fn renamer(calls: Arc<AtomicUsize>) -> (Peer, Value) {
    let peer = Peer::serve(Peer::bind().await, "127.0.0.1", None, move |request| {
        calls.fetch_add(1, Ordering::Relaxed);
        async move {
            let mut review: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
            let mut request = review["request"].take();
            let wanted = request["desiredAPIVersion"].take();
            for object in request["objects"].as_array_mut().unwrap() {
                let (from, to) = if wanted == "a.b/v2" { ("old", "new") } else { ("new", "old") };
                if let Some(value) = object["spec"].as_object_mut().and_then(|spec| spec.remove(from)) {
                    object["spec"][to] = value;
                }
                if object["metadata"]["name"] == "liar" {
                    object["metadata"]["name"] = "other".into();
                }
                object["apiVersion"] = wanted.clone();
            }
            review["response"] =
                json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]});
            reply(200, review)
        }
    });
    let config = json!({"url": format!("https://127.0.0.1:{}/convert", peer.port), "caBundle": peer.bundle});
    (peer, json!({"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}}))
}

fn renamed_versions() -> Value {
    let mut second = version("v2", json!({"new": {"type": "integer"}}));
    second["selectableFields"] = json!([{"jsonPath": ".spec.new"}]);
    json!([version("v1", json!({"old": {"type": "integer"}})), second])
}

#[tokio::test]
async fn a_new_schema_shows_on_old_objects_and_ends_their_watches() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = bare().data_dir(folder.path()).start().await.unwrap();
    let client = administrator(&cluster).await;
    define(&client, json!([version("v1", json!({"a": {"type": "integer"}}))]), Value::Null).await;
    let events = watch(&client, V1).await;
    assert_eq!(create(&client, V1, thing("v1", "t", json!({"a": 1, "b": 2}))).await["spec"], json!({"a": 1}));
    until(&client, V1, "t", |_| true).await;

    let change = json!({"spec": {"versions": [version("v1", json!({"b": {"type": "integer", "default": 7}}))]}});
    send(&client, &format!("PATCH {DEFINITIONS}/things.a.b"), &[MERGE], change.to_string()).await;
    assert_eq!(events.await, [r#"ADDED {"a":1}"#]);
    assert_eq!(get(&client, V1).await["items"][0]["spec"], json!({"b": 7}));

    cluster.shutdown().await;
    let cluster = bare().data_dir(folder.path()).start().await.unwrap();
    let client = administrator(&cluster).await;
    assert_eq!(get(&client, &format!("{V1}/t")).await["spec"], json!({"b": 7}));
    let events = watch(&client, V1).await;
    send(&client, &format!("DELETE {DEFINITIONS}/things.a.b"), &[], "").await;
    assert_eq!(events.await, [r#"ADDED {"b":7}"#, r#"DELETED {"b":7}"#]);
    assert_eq!(code(&client, &format!("GET {V1}"), &[]).await, 404);
}

#[tokio::test]
async fn an_apply_that_changes_nothing_is_no_change_in_any_version() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let versions = json!([version("v1", json!({})), version("v2", json!({"a": {"type": "integer", "default": 1}}))]);
    define(&client, versions, Value::Null).await;
    let (line, body) = (format!("PATCH {V2}/t?fieldManager=m"), thing("v2", "t", json!({})).to_string());
    let first = json(&send(&client, &line, &[APPLY], body.clone()).await);
    assert_eq!(json(&send(&client, &line, &[APPLY], body).await), first);
}

#[tokio::test]
async fn a_custom_kind_is_published_and_takes_only_what_upstream_would() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    define(
        &client,
        json!([version("v1", json!({"a": {"type": "integer", "nullable": true, "minimum": 1}}))]),
        Value::Null,
    )
    .await;
    assert_eq!(get(&client, "/apis/a.b/v1").await["resources"][0]["singularName"], "thing");
    let field = "/b.a.v1.Thing/properties/spec/properties/a";
    let (v2, v3) = (get(&client, "/openapi/v2").await, get(&client, "/openapi/v3/apis/a.b/v1").await);
    assert_eq!(v2["definitions"].pointer(field), Some(&json!({"minimum": 1})));
    assert_eq!(
        v3["components"]["schemas"].pointer(field),
        Some(&json!({"type": "integer", "nullable": true, "minimum": 1}))
    );
    let options = "/io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions/x-kubernetes-group-version-kind";
    let names = |schemas: &Value, group| schemas.pointer(options).unwrap().to_string().contains(group);
    assert!(names(&v2["definitions"], "imagepolicy.k8s.io"));
    assert!(names(&v3["components"]["schemas"], "apps") && !names(&v3["components"]["schemas"], "imagepolicy.k8s.io"));

    create(&client, V1, thing("v1", "t", json!({}))).await;
    assert_eq!(create(&client, V1, json!({"metadata": {"name": "untyped"}})).await["code"], 400);
    let protobuf = "application/vnd.kubernetes.protobuf";
    let metadata = format!("{protobuf};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    assert_eq!(code(&client, &format!("GET {V1}"), &[("accept", protobuf)]).await, 406);
    assert_eq!(code(&client, &format!("GET {V1}"), &[("accept", &metadata)]).await, 200);
    let strategic = [("content-type", "application/strategic-merge-patch+json")];
    assert_eq!(code(&client, &format!("PATCH {V1}/t"), &strategic).await, 415);
}

#[tokio::test]
async fn a_webhook_converts_for_writes_lists_selectors_and_owners() {
    let (cluster, calls) = (bare().start().await.unwrap(), Arc::<AtomicUsize>::default());
    let (client, (_peer, conversion)) = (administrator(&cluster).await, renamer(calls.clone()).await);
    define(&client, renamed_versions(), conversion).await;
    for (name, number) in [("a", 1), ("b", 2), ("c", 2)] {
        create(&client, V1, thing("v1", name, json!({"old": number}))).await;
    }
    for _ in 0..2 {
        assert_eq!(
            get(&client, &format!("{V2}?fieldSelector=spec.new%3D2")).await["items"].as_array().unwrap().len(),
            2
        );
    }
    assert_eq!(calls.load(Ordering::Relaxed), 1, "one call serves every object and every list");

    let apply = async |query: &str| {
        let body = thing("v2", "a", json!({"new": 5})).to_string();
        json(&send(&client, &format!("PATCH {V2}/a?fieldManager=second{query}"), &[APPLY], body).await)
    };
    assert_eq!(apply("").await["details"]["causes"][0]["field"], ".spec.old");
    assert_eq!(apply("&force=true").await["spec"], json!({"new": 5}));
    assert_eq!(get(&client, &format!("{V1}/a")).await["spec"], json!({"old": 5}));
    send(&client, &format!("PATCH {V1}/b"), &[MERGE], r#"{"spec":{"old":9}}"#).await;
    until(&client, V2, "b", |it| it["spec"]["new"] == 9).await;
}

#[tokio::test]
async fn a_lying_or_dead_webhook_leaves_the_storage_version_whole() {
    let cluster = bare().start().await.unwrap();
    let (client, (peer, conversion)) = (administrator(&cluster).await, renamer(Arc::default()).await);
    define(&client, renamed_versions(), conversion).await;
    let refusal = create(&client, V2, thing("v2", "liar", json!({}))).await;
    assert!(refusal["message"].as_str().unwrap().contains(r#"it must have the name "liar""#), "{refusal}");
    create(&client, V2, thing("v2", "a", json!({"new": 1}))).await;

    drop(peer);
    assert_eq!(code(&client, &format!("GET {V2}/a"), &[]).await, 500);
    let patched = json(&send(&client, &format!("PATCH {V1}/a"), &[MERGE], r#"{"spec":{"old":2}}"#).await);
    assert_eq!(patched["spec"], json!({"old": 2}));
    assert_eq!(get(&client, V1).await["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_policy_sees_objects_and_parameters_converted_and_is_checked_against_them() {
    const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
    let cluster = bare().controllers("validatingadmissionpolicy-status-controller").start().await.unwrap();
    let (client, (_peer, conversion)) = (administrator(&cluster).await, renamer(Arc::default()).await);
    let number = json!({"type": "integer"});
    define(&client, json!([version("v1", json!({"old": number})), version("v2", json!({"new": number}))]), conversion)
        .await;
    create(&client, V1, thing("v1", "most", json!({"old": 3}))).await;

    let rule = json!({"operations": ["CREATE"], "apiGroups": ["a.b"], "apiVersions": ["v2"], "resources": ["things"]});
    let validations =
        json!([{"expression": "object.spec.new <= params.spec.new"}, {"expression": "!has(object.spec.old)"}]);
    let (kind, policies) =
        (json!({"apiVersion": "a.b/v2", "kind": "Thing"}), format!("{ADMISSION}/validatingadmissionpolicies"));
    let spec = json!({"paramKind": kind, "matchConstraints": {"resourceRules": [rule]}, "validations": validations});
    create(&client, &policies, json!({"metadata": {"name": "p"}, "spec": spec})).await;
    let reference = json!({"name": "most", "parameterNotFoundAction": "Deny"});
    let spec = json!({"policyName": "p", "validationActions": ["Deny"], "paramRef": reference});
    create(
        &client,
        &format!("{ADMISSION}/validatingadmissionpolicybindings"),
        json!({"metadata": {"name": "b"}, "spec": spec}),
    )
    .await;

    assert_eq!(create(&client, V1, thing("v1", "within", json!({"old": 3}))).await["kind"], "Thing");
    let refusal = create(&client, V1, thing("v1", "over", json!({"old": 4}))).await;
    assert!(refusal["message"].as_str().unwrap().ends_with("failed expression: object.spec.new <= params.spec.new"));
    let checked = until(&client, &policies, "p", |policy| policy["status"]["observedGeneration"] == 1).await;
    let warnings = checked["status"]["typeChecking"]["expressionWarnings"].as_array().unwrap();
    assert!(warnings.iter().map(|warning| &warning["fieldRef"]).eq(["spec.validations[1].expression"]));
}

#[tokio::test]
async fn the_deepest_object_that_is_stored_comes_back_from_a_snapshot() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let anything = json!({"deep": {"x-kubernetes-preserve-unknown-fields": true}});
    define(&client, json!([version("v1", anything)]), Value::Null).await;
    for (levels, wanted) in [(196, 400), (195, 201)] {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(levels - 2), "}".repeat(levels - 2));
        let body = thing("v1", "x", json!({"deep": "?"})).to_string().replace(r#""?""#, &deep);
        assert_eq!(send(&client, &format!("POST {V1}"), &[], body).await.status(), wanted);
    }
    let folder = tempfile::tempdir().unwrap();
    cluster.save_snapshot(folder.path().join("all")).await.unwrap();
    cluster.restore_snapshot(folder.path().join("all")).await.unwrap();
    assert_eq!(send(&client, &format!("GET {V1}/x"), &[], "").await.status(), 200);
}
