//! Plain requests to one server.

use std::path::Path;
use std::time::Duration;

use futures_util::{AsyncBufReadExt, Stream, StreamExt};
use http_body_util::BodyExt;
use serde_json::Value;

#[derive(Clone)]
pub(super) struct Api(kube::Client);

impl Api {
    pub(super) fn new(address: &str, authority: &Path, token: &str) -> Self {
        let mut config = kube::Config::new(format!("https://{address}").parse().unwrap());
        config.root_cert = Some(vec![pem::parse(std::fs::read(authority).unwrap()).unwrap().into_contents()]);
        (config.auth_info.token, config.default_retry) = (Some(token.into()), false);
        Self(config.try_into().unwrap())
    }

    /// The code is 0 if no reply comes. A body that is not JSON is given as a string.
    pub(super) async fn send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", media);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = request.body(kube::client::Body::from(body.into_bytes())).unwrap();
        let exchange = async {
            let reply = self.0.send(request).await.ok()?;
            let (code, bytes) = (reply.status().as_u16(), reply.into_body().collect().await.ok()?.to_bytes());
            Some((code, serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())))
        };
        tokio::time::timeout(Duration::from_secs(60), exchange).await.ok().flatten().unwrap_or_default()
    }

    pub(super) async fn try_get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, &Value::Null).await
    }

    pub(super) async fn expect(&self, code: u16, method: &str, path: &str, body: &Value) -> Value {
        let reply = self.send(method, path, body).await;
        assert_eq!(reply.0, code, "{method} {path}: {}", reply.1);
        reply.1
    }

    pub(super) async fn get(&self, path: &str) -> Value {
        self.expect(200, "GET", path, &Value::Null).await
    }

    pub(super) async fn create(&self, path: &str, object: &Value) -> Value {
        self.expect(201, "POST", path, object).await
    }

    pub(super) async fn delete(&self, path: &str) {
        self.expect(200, "DELETE", path, &Value::Null).await;
    }

    /// None, if the list fails.
    pub(super) async fn items(&self, path: &str) -> Vec<Value> {
        self.try_get(path).await.1.get("items").and_then(Value::as_array).cloned().unwrap_or_default()
    }

    pub(super) async fn is_ready(&self) -> bool {
        self.try_get("/readyz").await.0 == 200
    }

    pub(super) async fn holder_of(&self, lease: &str) -> String {
        let (_, lease) = self.try_get(&format!("{}/{lease}", super::LEASES)).await;
        lease.pointer("/spec/holderIdentity").and_then(Value::as_str).unwrap_or_default().into()
    }

    /// Where the Service `kubernetes` leads.
    pub(super) async fn api_servers(&self) -> Vec<Value> {
        let (_, slice) = self.try_get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes").await;
        let endpoints = slice.get("endpoints").and_then(Value::as_array).into_iter().flatten();
        endpoints.map(|endpoint| endpoint["addresses"][0].clone()).collect()
    }

    /// It ends when the connection does, and is empty if the watch is refused.
    pub(super) async fn watch(&self, path: &str, after: u64) -> impl Stream<Item = Value> + Unpin + use<> {
        let request = http::Request::get(format!("{path}?watch=1&resourceVersion={after}")).body(Vec::new()).unwrap();
        let lines = self.0.request_stream(request).await.ok().map(AsyncBufReadExt::lines);
        let events = futures_util::stream::iter(lines).flatten().map(|line| serde_json::from_str(&line.ok()?).ok());
        Box::pin(events.take_while(|event| std::future::ready(event.is_some())).map(Option::unwrap))
    }
}

pub(super) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub(super) fn revision_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub(super) fn message_of(status: &Value) -> &str {
    status["message"].as_str().unwrap()
}
