//! An API server of our own behind an APIService.

use bytes::Bytes;
use coracle_cluster::Cluster;
use futures_util::{SinkExt, StreamExt, stream};
use http::Request;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use kube::Client;
use serde_json::{Map, Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::peer::{Peer, Reply, reply};
use crate::{administrator, bare, code, create, json, send, until};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const NAME: &str = "v1.example.com";
const THINGS: &str = "/apis/example.com/v1/things";

async fn extension(mut request: Request<Incoming>) -> Reply {
    match request.uri().path().strip_prefix("/apis/example.com/v1").unwrap_or(request.uri().path()) {
        "" => {
            let things = json!({"name": "things", "kind": "Thing", "namespaced": false, "verbs": ["get"]});
            let part = json!({"name": "things/part", "kind": "Part", "namespaced": false, "verbs": ["get"]});
            reply(
                200,
                json!({"kind": "APIResourceList", "groupVersion": "example.com/v1", "resources": [things, part]}),
            )
        }
        "/openapi/v3" => {
            let paths = ["apis/example.com/v1", "apis/apps/v1"]
                .map(|path| (path.to_owned(), json!({"serverRelativeURL": format!("/openapi/v3/{path}?hash=H")})));
            reply(200, json!({"paths": Map::from_iter(paths)}))
        }
        "/apis" => reply(404, json!({})),
        "/things/endless" => {
            let first = stream::iter([Ok(Frame::data(Bytes::from("first\n")))]);
            Reply::new(BodyExt::boxed(StreamBody::new(first.chain(stream::pending()))))
        }
        "/things/moved" => {
            let mut moved = reply(302, json!({}));
            moved.headers_mut().insert("location", "/elsewhere".parse().unwrap());
            moved
        }
        "/things/socket" => {
            let upgraded = hyper::upgrade::on(&mut request);
            tokio::spawn(async {
                let io = TokioIo::new(upgraded.await.unwrap());
                let mut socket = WebSocketStream::from_raw_socket(io, Role::Server, None).await;
                let heard = socket.next().await.unwrap().unwrap();
                socket.send(format!("heard {heard}").into()).await.unwrap();
            });
            let head = http::Response::builder().status(101).header("connection", "Upgrade");
            head.header("upgrade", "websocket").body(Default::default()).unwrap()
        }
        _ => {
            let (head, body) = request.into_parts();
            let values =
                |name| head.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Value>();
            let headers: Map<_, _> = head.headers.keys().map(|name| (name.to_string(), values(name))).collect();
            let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
            reply(
                202,
                json!({"line": format!("{} {}", head.method, head.uri.path_and_query().unwrap()), "headers": headers, "body": body}),
            )
        }
    }
}

fn api_service(service: &str, bundle: &str) -> Value {
    let service = json!({"namespace": "default", "name": service});
    json!({"metadata": {"name": NAME}, "spec": {
        "group": "example.com", "version": "v1", "groupPriorityMinimum": 17900, "versionPriority": 1,
        "service": service, "caBundle": bundle,
    }})
}

async fn get(client: &Client, path: &str) -> Value {
    json(&send(client, &format!("GET {path}"), &[], "").await)
}

async fn until_reason(client: &Client, reason: &str) {
    until(client, API_SERVICES, NAME, |api| api["status"]["conditions"][0]["reason"] == reason).await;
}

async fn aggregated_version(client: &Client) -> Value {
    let accept = [("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")];
    let group = json(&send(client, "GET /apis", &accept, "").await)["items"][1].take();
    assert_eq!(group["metadata"]["name"], "example.com");
    group["versions"][0].clone()
}

/// The server lets in only the front proxy, by the authority that the cluster publishes.
async fn start() -> (Cluster, Client, Peer) {
    let listener = Peer::bind().await;
    let cluster =
        bare().service_address(format!("default/ext={}", listener.local_addr().unwrap())).start().await.unwrap();
    let client = administrator(&cluster).await;
    let published = get(&client, "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").await;
    let authority = published["data"]["requestheader-client-ca-file"].as_str().unwrap();
    assert_ne!(published["data"]["client-ca-file"], authority);
    let peer = Peer::serve(listener, "ext.default.svc", Some(authority), extension);
    create(&client, API_SERVICES, api_service("ext", &peer.bundle)).await;
    until_reason(&client, "Passed").await;
    (cluster, client, peer)
}

#[tokio::test]
async fn a_request_arrives_as_its_user_and_with_no_claim_of_its_own() {
    let (_cluster, client, _peer) = start().await;
    let claims = [
        ("impersonate-user", "ann"),
        ("impersonate-group", "system:masters"),
        ("impersonate-extra-scope", "all"),
        ("x-remote-user", "root"),
        ("x-remote-extra-forged", "1"),
        ("authorization", "Bearer secret"),
        ("x-own", "kept"),
    ];
    let reply = send(&client, &format!("POST {THINGS}?a=%2F"), &claims, "content").await;
    let (status, seen) = (reply.status(), json(&reply));
    assert_eq!(
        (status.as_u16(), &seen["line"], &seen["body"]),
        (202, &json!(format!("POST {THINGS}?a=%2F")), &json!("content"))
    );
    let mut headers = seen["headers"].as_object().unwrap().clone();
    assert_eq!(headers["x-forwarded-for"], json!(["127.0.0.1"]));
    headers.retain(|name, _| !name.starts_with("x-forwarded") && !matches!(&**name, "content-length" | "user-agent"));
    let want = json!({
        "x-remote-user": ["ann"], "x-remote-group": ["system:masters", "system:authenticated"],
        "x-remote-extra-scope": ["all"], "x-own": ["kept"], "audit-id": [reply.headers()["audit-id"].to_str().unwrap()],
    });
    assert_eq!(Value::from(headers), want);

    assert_eq!(code(&client, &format!("GET {THINGS}"), &[("impersonate-user", "nobody")]).await, 403);
    assert_eq!(code(&client, &format!("GET {THINGS}/%2E%2E/x"), &[]).await, 400);
    assert_eq!(code(&client, &format!("GET {THINGS}/moved"), &[]).await, 502);
}

#[tokio::test]
async fn streams_and_upgrades_pass_through() {
    let (_cluster, client, _peer) = start().await;
    let request = |name| Request::get(format!("{THINGS}/{name}"));
    let mut endless = client.send(request("endless").body(Vec::new().into()).unwrap()).await.unwrap();
    assert_eq!(endless.frame().await.unwrap().unwrap().into_data().unwrap(), "first\n");

    let upgrade = request("socket").header("connection", "Upgrade").header("upgrade", "websocket");
    let reply = client.send(upgrade.body(Vec::new().into()).unwrap()).await.unwrap();
    assert_eq!(reply.status(), 101);
    let io = TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    let mut socket = WebSocketStream::from_raw_socket(io, Role::Client, None).await;
    socket.send("this".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap().to_string(), "heard this");
}

#[tokio::test]
async fn discovery_follows_the_server_and_its_api_service() {
    let (_cluster, client, peer) = start().await;
    assert_eq!(get(&client, "/apis").await["groups"][1]["name"], "example.com");
    assert_eq!(get(&client, "/apis/example.com").await["preferredVersion"]["groupVersion"], "example.com/v1");
    assert_eq!(get(&client, "/apis/example.com/v1").await["resources"][1]["name"], "things/part");
    let version = aggregated_version(&client).await;
    assert_eq!((&version["version"], &version["freshness"]), (&json!("v1"), &json!("Current")));
    assert_eq!(version["resources"][0]["subresources"][0]["responseKind"]["kind"], "Part");

    let paths = get(&client, "/openapi/v3").await["paths"].take();
    let url = paths["apis/example.com/v1"]["serverRelativeURL"].as_str().unwrap();
    assert_eq!(get(&client, url).await["line"], "GET /openapi/v3/apis/example.com/v1?hash=H");
    assert!(!paths["apis/apps/v1"].to_string().contains("hash=H\""));

    drop(peer);
    let touch = [("content-type", "application/merge-patch+json")];
    send(&client, &format!("PATCH {API_SERVICES}/{NAME}"), &touch, r#"{"spec": {"versionPriority": 2}}"#).await;
    until_reason(&client, "FailedDiscoveryCheck").await;
    assert_eq!(aggregated_version(&client).await, json!({"version": "v1", "freshness": "Stale"}));
    assert_eq!(code(&client, &format!("GET {THINGS}"), &[]).await, 503);

    code(&client, &format!("DELETE {API_SERVICES}/{NAME}"), &[]).await;
    assert_eq!(code(&client, &format!("GET {THINGS}"), &[]).await, 404);
    assert_eq!(code(&client, "GET /apis/example.com", &[]).await, 404);
}

#[tokio::test]
async fn the_condition_says_what_a_service_still_lacks() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let merge = [("content-type", "application/merge-patch+json")];
    let patch =
        async |path: &str, patch: Value| send(&client, &format!("PATCH {path}"), &merge, patch.to_string()).await;
    let (services, slices) =
        ("/api/v1/namespaces/default/services", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices");

    create(&client, API_SERVICES, api_service("s", "")).await;
    until_reason(&client, "ServiceNotFound").await;
    create(&client, services, json!({"metadata": {"name": "s"}, "spec": {"ports": [{"port": 80}]}})).await;
    until_reason(&client, "ServicePortError").await;
    patch(&format!("{services}/s"), json!({"spec": {"ports": [{"port": 443}]}})).await;
    until_reason(&client, "EndpointsNotFound").await;
    let metadata = json!({"name": "e", "labels": {"kubernetes.io/service-name": "s"}});
    create(&client, slices, json!({"metadata": metadata, "addressType": "IPv4", "endpoints": []})).await;
    until_reason(&client, "MissingEndpoints").await;
    patch(&format!("{API_SERVICES}/{NAME}"), json!({"spec": {"service": null}})).await;
    until_reason(&client, "Local").await;
}
