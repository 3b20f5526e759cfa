//! Reads a collection from any cluster, and holds one page of it at a time.

use anyhow::{Context, Result, anyhow, bail, ensure};
use coracle_api::Shape;
use coracle_api::core::v1::PodList;
use coracle_api::meta::v1::{Status, shape};
use coracle_object::protobuf::{self, Source};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Oddities, Value, conform_record, json};
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::client::Body;

use crate::connect::plain;
use crate::output::Inert;

const PAGE_OBJECTS: &str = "500";
const MAX_PAGE_BYTES: usize = 1 << 30;

/// Protobuf is half the size, and far quicker to make and to read.
const ACCEPTED: &str = "application/vnd.kubernetes.protobuf, application/json";

/// Visits each object of a resource of the core group, whose lists are `L`.
pub(super) async fn each<L: Shape>(client: &Client, resource: &str, mut visit: impl FnMut(&Map)) -> Result<()> {
    let mut token = String::new();
    loop {
        let page = page::<L>(client, resource, &token).await.with_context(|| format!("cannot list {resource}"))?;
        page.get("items")
            .and_then(Value::as_list)
            .unwrap_or_default()
            .iter()
            .filter_map(Value::as_map)
            .for_each(&mut visit);
        match *PodList::of(&page).metadata().continue_() {
            "" => return Ok(()),
            next if next == token => bail!("the list of {resource} gives the same page again and again"),
            next => token = next.to_owned(),
        }
    }
}

async fn page<L: Shape>(client: &Client, resource: &str, token: &str) -> Result<Map> {
    let pairs = [("limit", PAGE_OBJECTS), ("continue", token)].into_iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let request = Request::get(format!("/api/v1/{resource}?{query}")).header(header::ACCEPT, ACCEPTED);
    let (head, body) = client.send(request.body(Body::empty())?).await.map_err(plain)?.into_parts();
    let body = Limited::new(body, MAX_PAGE_BYTES).collect().await.map_err(|cause| anyhow!(cause))?.to_bytes();
    if head.status.is_success() {
        let list = decode(&body, L::RECORD).context("the reply cannot be read")?;
        ensure!(body.starts_with(protobuf::MAGIC) || list.contains_key("kind"), "the reply is not a list");
        return Ok(list);
    }
    let refusal = decode(&body, shape::Status::RECORD).unwrap_or_default();
    match *Status::of(&refusal).message() {
        // A list that outlives its snapshot is offered a token that goes on from the same place in the present one.
        _ if head.status == StatusCode::GONE && !Status::of(&refusal).metadata().continue_().is_empty() => Ok(refusal),
        "" => bail!("the answer was {}", head.status),
        message => bail!("{}", Inert(message)),
    }
}

/// Fields of later releases are left out.
fn decode(body: &[u8], record: &'static Record) -> Result<Map> {
    Ok(match body.starts_with(protobuf::MAGIC) {
        true => protobuf::decode(protobuf::unwrap(body)?.1, record, Source::Client)?,
        false => conform_record(&json::parse(body)?, &Link::Static(record), &mut Oddities::default())?,
    })
}
