//! How a client finds out what is served, and the other ways in which a reply can travel.

use std::io::Read;

use futures_util::StreamExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kube::{Client, Discovery};
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::{MAPS, administrator, bare, code, config, json, send};

async fn create_map(client: &Client, name: &str, value: &str) {
    let map = json!({"metadata": {"name": name}, "data": {"k": value}}).to_string();
    assert_eq!(send(client, &format!("POST {MAPS}"), &[], map).await.status(), 201);
}

/// Gives the status code of a refusal.
async fn open_watch(client: &Client, protocols: &str) -> Result<WebSocketStream<TokioIo<Upgraded>>, u16> {
    let request = http::Request::get(format!("{MAPS}?watch=true"))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("origin", "https://localhost")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
        .header("sec-websocket-protocol", protocols);
    let response = client.send(request.body(Vec::new().into()).unwrap()).await.unwrap();
    if response.status() != 101 {
        return Err(response.status().as_u16());
    }
    let socket = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    Ok(WebSocketStream::from_raw_socket(socket, Role::Client, None).await)
}

async fn next_event(watch: &mut WebSocketStream<TokioIo<Upgraded>>) -> Value {
    serde_json::from_str(&watch.next().await.unwrap().unwrap().into_text().unwrap()).unwrap()
}

#[tokio::test]
async fn all_that_discovery_lists_can_be_listed_and_has_a_schema() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let (discovery, index) =
        (Discovery::new(client.clone()).run().await.unwrap(), json(&send(&client, "GET /openapi/v3", &[], "").await));
    assert!(discovery.has_group("apps"));
    for group in discovery.groups() {
        let resources = group.recommended_resources();
        let root = if group.name().is_empty() { "api" } else { "apis" };
        let prefix = format!("{root}/{}", resources[0].0.api_version);
        let url = index["paths"][&prefix]["serverRelativeURL"].as_str().unwrap();
        let document = json(&send(&client, &format!("GET {url}"), &[], "").await);
        for (resource, _) in resources.iter().filter(|(_, can)| can.supports_operation("list")) {
            let path = format!("/{prefix}/{}", resource.plural);
            assert_eq!(code(&client, &format!("GET {path}"), &[]).await, 200, "{path}");
            assert_eq!(document["paths"][&path]["get"]["x-kubernetes-group-version-kind"]["kind"], resource.kind);
        }
    }
}

#[tokio::test]
async fn a_large_list_is_compressed_for_a_client_that_asks() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    for name in ["a", "b", "c"] {
        create_map(&client, name, &name.repeat(70_000)).await;
    }
    let list = format!("GET {MAPS}");
    let (packed, mut unpacked) = (send(&client, &list, &[("accept-encoding", "gzip")], "").await, Vec::new());
    assert_eq!(packed.headers()["content-encoding"], "gzip");
    flate2::read::GzDecoder::new(&packed.body()[..]).read_to_end(&mut unpacked).unwrap();
    let items = &json(&send(&client, &list, &[], "").await)["items"];
    assert!(serde_json::from_slice::<Value>(&unpacked).unwrap()["items"] == *items);
}

#[tokio::test]
async fn a_watch_over_websocket_sends_a_message_for_each_event_until_the_cluster_stops() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    create_map(&client, "a", "").await;
    create_map(&client, "b", "").await;
    let mut watch = open_watch(&client, "any").await.unwrap();
    create_map(&client, "c", "").await;
    for name in ["a", "b", "c"] {
        assert_eq!(next_event(&mut watch).await["object"]["metadata"]["name"], name);
    }
    let (_, last) = tokio::join!(cluster.shutdown(), watch.next());
    assert!(last.unwrap().unwrap().is_close());
}

#[tokio::test]
async fn a_browser_offers_its_token_as_a_subprotocol() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&tokens, "secret,ann,1,system:masters\n").unwrap();
    let cluster = bare().token_auth_file(tokens.path()).start().await.unwrap();
    let mut config = config(&cluster).await;
    config.auth_info = Default::default();
    let stranger = Client::try_from(config).unwrap();
    let offering = async |token: &str| {
        open_watch(&stranger, &format!("base64url.bearer.authorization.k8s.io.{token}, any")).await.err()
    };
    assert_eq!(offering("c2VjcmV0").await, None);
    assert_eq!(offering("d3Jvbmc").await, Some(401));
    assert_eq!(open_watch(&stranger, "any").await.err(), Some(403));
}
