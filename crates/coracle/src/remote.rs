//! Calls to a cluster that `kube` has no method for.

use anyhow::Result;
use http::{Method, Request, Response, header};
use kube::Client;
use kube::client::Body;
use serde_json::Value;

use crate::connect::plain;
use crate::output::Inert;
use crate::warn;

/// A reply that is no success, as opposed to none at all.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) code: u16,
    message: String,
    /// For a list that has expired: where to go on in a newer one.
    pub(crate) continue_token: Option<String>,
}

/// Prints the warnings of coracle's own routes. Those of lists are about versions that the user did not choose.
pub(crate) async fn send(client: &Client, method: Method, path: &str, body: Vec<u8>) -> Result<Response<Body>> {
    let request = Request::builder().method(method).uri(path).body(body.into())?;
    let response = client.send(request).await.map_err(plain)?;
    let code = response.status();
    if !code.is_success() {
        let status: Value = serde_json::from_slice(&whole(response).await?).unwrap_or_default();
        let message = status["message"]
            .as_str()
            .map_or_else(|| format!("the cluster answered {code}"), |text| Inert(text).to_string());
        let continue_token = status["metadata"]["continue"].as_str().map(String::from);
        return Err(Refusal { code: code.as_u16(), message, continue_token }.into());
    }
    for warning in response.headers().get_all(header::WARNING).iter().filter(|_| path.starts_with("/coracle/")) {
        let text = String::from_utf8_lossy(warning.as_bytes());
        warn(text.trim_start_matches("299 - ").trim_matches('"').replace("\\\"", "\""));
    }
    Ok(response)
}

pub(crate) async fn call(client: &Client, method: Method, path: &str, body: Vec<u8>) -> Result<Value> {
    Ok(serde_json::from_slice(&whole(send(client, method, path, body).await?).await?)?)
}

pub(crate) async fn get(client: &Client, path: &str) -> Result<Value> {
    call(client, Method::GET, path, Vec::new()).await
}

/// The items of a list, or none if it is not one.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn whole(response: Response<Body>) -> Result<Vec<u8>> {
    Ok(response.into_body().collect_bytes().await.map_err(plain)?.into())
}
