//! Calls to a cluster that `kube` has no method for.

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use coracle_api::Shape;
use coracle_api::meta::v1::{Status, shape};
pub(crate) use coracle_object::protobuf::MAGIC as PROTOBUF;
use coracle_object::protobuf::{self, Source};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Oddities, conform_record, json};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::client::Body;
use serde_json::Value;

use crate::{Inert, warn};

const MAX_REPLY_BYTES: usize = 1 << 30;

/// A reply that is no success, as opposed to none at all.
#[derive(Debug, thiserror::Error)]
#[error("{}", Inert(.message))]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    /// For a list that has expired: where to go on in a newer one.
    pub continue_token: String,
}

/// A reply that is no success becomes a [`Refusal`].
pub async fn exchange(client: &Client, request: Request<Body>) -> Result<Response<Body>> {
    let response = client.send(request).await.map_err(plain)?;
    let code = response.status();
    if code.is_success() {
        return Ok(response);
    }
    let status = decode(&whole(response).await?, Some(shape::Status::RECORD)).unwrap_or_default();
    let status = Status::of(&status);
    let message = match *status.message() {
        "" => format!("the cluster answered {code}"),
        message => message.to_owned(),
    };
    let (reason, continue_token) = (status.reason().to_string(), status.metadata().continue_().to_string());
    Err(Refusal { code: code.as_u16(), reason, message, continue_token }.into())
}

/// Prints the warnings of coracle's own routes. Those of lists are about versions that the user did not choose.
pub async fn send(client: &Client, method: Method, path: &str, body: Vec<u8>) -> Result<Response<Body>> {
    let response = exchange(client, Request::builder().method(method).uri(path).body(body.into())?).await?;
    warnings(&response).filter(|_| path.starts_with("/coracle/")).for_each(warn);
    Ok(response)
}

pub fn warnings(response: &Response<Body>) -> impl Iterator<Item = String> {
    response.headers().get_all(header::WARNING).iter().map(|warning| {
        let text = String::from_utf8_lossy(warning.as_bytes());
        let quoted = text.trim_start_matches("299 - ");
        quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(quoted).replace("\\\"", "\"")
    })
}

pub async fn call(client: &Client, method: Method, path: &str, body: Vec<u8>) -> Result<Value> {
    Ok(serde_json::from_slice(&whole(send(client, method, path, body).await?).await?)?)
}

pub async fn get(client: &Client, path: &str) -> Result<Value> {
    call(client, Method::GET, path, Vec::new()).await
}

/// The items of a list, or none if it is not one.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub async fn whole(response: Response<Body>) -> Result<Bytes> {
    let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
    Ok(body.map_err(|cause| anyhow!(anyhow!(cause).root_cause().to_string()))?.to_bytes())
}

/// With a record, it may be protobuf, and fields of later releases are left out.
pub(crate) fn decode(body: &[u8], record: Option<&'static Record>) -> Result<Map> {
    Ok(match record {
        Some(record) if body.starts_with(PROTOBUF) => {
            protobuf::decode(protobuf::unwrap(body)?.1, record, Source::Client)?
        }
        Some(record) => conform_record(&json::parse(body)?, &Link::Static(record), &mut Oddities::default())?,
        None => json::parse(body)?.into_map().context("it is not an object")?,
    })
}

/// The server's own sentence, or else the first cause.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => anyhow!(anyhow::Error::from(other).root_cause().to_string()),
    }
}
