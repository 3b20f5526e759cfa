//! What this crate's tests share.

use std::sync::Arc;

use coracle_clock::Clock;
use coracle_object::{Value, json};
use coracle_registry::{Catalog, Registry, Settings};
use coracle_store::{Memory, Store};
use http::request::Parts;
use http_body_util::BodyExt;

use crate::query::Query;
use crate::response::Response;
use crate::route::Route;

pub(crate) fn registry() -> Arc<Registry> {
    let clock = Clock::stopped_at(jiff::Timestamp::UNIX_EPOCH);
    Registry::new(Store::open(Memory).unwrap(), clock, Settings::default())
}

pub(crate) fn catalog() -> Arc<Catalog> {
    registry().catalog()
}

/// `line` is a method and a URL.
pub(crate) fn with_route<T>(line: &str, read: impl FnOnce(&Route<'_>, &Query<'_>) -> T) -> T {
    let (method, url) = line.split_once(' ').unwrap();
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    read(&Route::of(&method.parse().unwrap(), path, &Query::parse(query)), &Query::parse(query))
}

pub(crate) fn head(headers: &[(&str, &str)]) -> Parts {
    let request = headers.iter().fold(http::Request::builder(), |request, (name, value)| request.header(*name, *value));
    request.body(()).unwrap().into_parts().0
}

pub(crate) async fn content(response: Response) -> Vec<u8> {
    response.into_body().collect().await.unwrap().to_bytes().into()
}

pub(crate) fn parsed(json: impl AsRef<[u8]>) -> Value {
    json::parse(json.as_ref()).unwrap()
}

/// Follows keys and indexes, and gives null where they lead nowhere.
pub(crate) fn at(value: &Value, steps: &[&str]) -> Value {
    let found = steps.iter().try_fold(value, |value, step| match value.as_list() {
        Some(items) => items.get(step.parse::<usize>().ok()?),
        None => value.get(step),
    });
    found.cloned().unwrap_or_default()
}
