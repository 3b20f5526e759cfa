//! A cluster as a client sees it over the network, with `kube` as a client that shares no code with it.

#![cfg(test)]

mod access;
mod aggregation;
mod audit;
mod certificates;
mod clock;
mod closed;
mod convergence;
mod custom;
mod faults;
mod issuers;
mod kubelets;
mod lifetime;
mod logs;
mod peer;
mod protocol;
mod released;
mod simulation;
mod skipped;
mod snapshots;
mod storage;
mod surface;
mod traffic;
mod webhooks;

use std::path::PathBuf;

use bytes::Bytes;
use coracle_cluster::{Builder, Cluster};
use futures_util::{AsyncBufReadExt, StreamExt};
use http_body_util::BodyExt;
use kube::Client;
use kube::config::Kubeconfig;
use serde_json::Value;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// An API server and nothing else.
fn bare() -> Builder {
    Cluster::builder().nodes(0).controllers("none")
}

async fn config(cluster: &Cluster) -> kube::Config {
    let kubeconfig = Kubeconfig::from_yaml(cluster.kubeconfig()).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    config.default_retry = false;
    config
}

async fn administrator(cluster: &Cluster) -> Client {
    config(cluster).await.try_into().unwrap()
}

async fn without_credentials(cluster: &Cluster) -> Client {
    let mut config = config(cluster).await;
    config.auth_info = Default::default();
    config.try_into().unwrap()
}

/// The user that the cluster takes the client for, or the code of its refusal.
async fn who(client: &Client, headers: &[(&str, &str)]) -> Value {
    let mut review = json(&send(client, "POST /apis/authentication.k8s.io/v1/selfsubjectreviews", headers, "{}").await);
    if review["code"].is_null() { review["status"]["userInfo"].take() } else { review["code"].take() }
}

/// A folder for the files that options name.
struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn with(&self, name: &str, text: impl AsRef<[u8]>) -> Option<PathBuf> {
        std::fs::write(self.path(name), text).unwrap();
        Some(self.path(name))
    }
}

/// `line` is a method and a URL.
async fn send(
    client: &Client,
    line: &str,
    headers: &[(&str, &str)],
    body: impl Into<Vec<u8>>,
) -> http::Response<Bytes> {
    let (method, url) = line.split_once(' ').unwrap();
    let request = http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let (head, body) = client.send(request.body(body.into().into()).unwrap()).await.unwrap().into_parts();
    http::Response::from_parts(head, body.collect().await.unwrap().to_bytes())
}

async fn code(client: &Client, line: &str, headers: &[(&str, &str)]) -> u16 {
    send(client, line, headers, "").await.status().as_u16()
}

fn json(response: &http::Response<Bytes>) -> Value {
    serde_json::from_slice(response.body()).unwrap()
}

async fn create(client: &Client, collection: &str, object: Value) -> Value {
    json(&send(client, &format!("POST {collection}"), &[], object.to_string()).await)
}

/// Watches an object until it passes `test`.
async fn until(client: &Client, collection: &str, name: &str, test: impl Fn(&Value) -> bool) -> Value {
    let url = format!("{collection}?watch&timeoutSeconds=20&fieldSelector=metadata.name%3D{name}");
    let mut lines =
        Box::pin(client.request_stream(http::Request::get(url).body(Vec::new()).unwrap()).await.unwrap()).lines();
    loop {
        let line = lines.next().await.unwrap_or_else(|| panic!("{name} did not get there")).unwrap();
        let object = serde_json::from_str::<Value>(&line).unwrap()["object"].take();
        if test(&object) {
            return object;
        }
    }
}

/// Each event, or `None` where the connection breaks.
async fn watch(client: &Client, collection: &str) -> impl futures_util::Stream<Item = Option<Value>> + Unpin + use<> {
    let request =
        http::Request::get(format!("{collection}?watch&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"));
    let lines = Box::pin(client.request_stream(request.body(Vec::new()).unwrap()).await.unwrap()).lines();
    lines.map(|line| serde_json::from_str(&line.ok()?).ok())
}
