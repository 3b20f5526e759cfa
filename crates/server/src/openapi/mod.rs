//! The API in OpenAPI's terms: in v3 a document for each group and version, and in v2 one for all.
//!
//! No document is kept. The catalog gives `paths`, those mention `definitions`, and a `document` spells both in its
//! `dialect` a chunk at a time, as the client takes it. Clients cache them by tags that are known without all that.

mod custom;
mod definitions;
mod descriptions;
mod dialect;
mod document;
mod gnostic;
mod operation;
mod pages;
mod parameters;
mod paths;

use coracle_object::{Map, Status, json, map};
use coracle_registry::Catalog;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, StatusCode, header};

use self::document::{Document, Format};
use self::pages::Page;
use crate::aggregation::Remote;
use crate::discovery::groups;
use crate::gzip;
use crate::negotiate::{Media, not_acceptable, offers};
use crate::query::Query;
use crate::response::{self, Response};

/// `segments` are those after `/openapi`.
pub(crate) fn serve(
    head: &Parts,
    query: &Query<'_>,
    catalog: &Catalog,
    remotes: &[Remote],
    segments: &[&str],
) -> Result<Response, Status> {
    let groups = groups(catalog);
    let pages = Page::all(&groups);
    match segments {
        ["v2"] => v2(head, &pages),
        ["v3"] => Ok(index(&pages, remotes)),
        ["v3", name @ ..] => {
            let path = format!("/{}", name.join("/"));
            match pages.into_iter().find(|page| page.path() == path) {
                Some(page) => v3(head, query, page),
                None => Ok(response::no_such_page()),
            }
        }
        _ => Ok(response::no_such_page()),
    }
}

fn v2(head: &Parts, pages: &[Page<'_>]) -> Result<Response, Status> {
    let format = offers(head).into_iter().find_map(|offer| match offer.media() {
        Some(Media::Json) => Some(Format::V2Json),
        _ => gnostic::is_named(offer.essence()).then_some(Format::V2Protobuf),
    });
    let available = || format!("{}, {}", Media::Json.content_type(), gnostic::CONTENT_TYPE);
    let format = format.ok_or_else(|| not_acceptable(&available()))?;
    pages::tag(pages).reply(head, || Ok(gzip::allow(document(format, pages))))
}

fn index(pages: &[Page<'_>], remotes: &[Remote]) -> Response {
    let entry = |page: &Page<'_>| (page.path().split_off(1), map! { "serverRelativeURL": current_url(*page) });
    let mut paths: Map = pages.iter().map(entry).collect();
    for (remote, url) in remotes.iter().filter_map(|remote| Some((remote, remote.offer.openapi_url.clone()?))) {
        paths.insert(&format!("apis/{}", remote.backend.api_version), map! { "serverRelativeURL": url });
    }
    let index = map! { "paths": paths };
    response::whole(200, Media::Json.content_type(), json::to_vec(&index.into()))
}

fn current_url(page: Page<'_>) -> String {
    format!("/openapi/v3{}?hash={}", page.path(), pages::tag(&[page]))
}

/// What is asked for by its hash never changes, so a client may keep it for good.
fn v3(head: &Parts, query: &Query<'_>, page: Page<'_>) -> Result<Response, Status> {
    if !offers(head).into_iter().any(|offer| offer.media() == Some(Media::Json)) {
        return Err(not_acceptable(Media::Json.content_type()));
    }
    let (tag, hash) = (pages::tag(&[page]), query.text("hash"));
    if !hash.is_empty() && hash != tag.to_string() {
        let mut moved = response::empty(StatusCode::MOVED_PERMANENTLY);
        moved.headers_mut().insert(header::LOCATION, current_url(page).try_into().map_err(Status::internal)?);
        return Ok(moved);
    }
    let mut response = tag.reply(head, || Ok(document(Format::V3Json, &[page])))?;
    if !hash.is_empty() {
        let for_a_year = HeaderValue::from_static("public, immutable, max-age=31536000");
        response.headers_mut().insert(header::CACHE_CONTROL, for_a_year);
    }
    Ok(response)
}

fn document(format: Format, pages: &[Page<'_>]) -> Response {
    let content_type = if format == Format::V2Protobuf { gnostic::CONTENT_TYPE } else { Media::Json.content_type() };
    let paths = pages.iter().flat_map(|page| page.paths()).collect();
    response::streamed(content_type, stream::iter(Document::new(format, paths)).map(Ok))
}

#[cfg(test)]
mod tests {
    use coracle_object::Value;

    use super::*;
    use crate::testing::{at, catalog, content, head, parsed};

    fn get(url: &str, headers: &[(&str, &str)]) -> Result<Response, Status> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        serve(&head(headers), &Query::parse(query), &catalog(), &[], &path.split('/').skip(2).collect::<Vec<_>>())
    }

    async fn fetch(url: &str) -> Value {
        parsed(content(get(url, &[]).unwrap()).await)
    }

    fn texts_under<'a>(value: &'a Value, key: &str, found: &mut Vec<&'a str>) {
        found.extend(value.get(key).and_then(Value::as_str));
        for child in value.as_list().or(value.as_map().map(Map::values)).unwrap_or_default() {
            texts_under(child, key, found);
        }
    }

    #[tokio::test]
    async fn every_document_defines_just_what_it_refers_to_and_names_each_operation_once() {
        let index = at(&fetch("/openapi/v3").await, &["paths"]);
        let mut urls = vec!["/openapi/v2"];
        texts_under(&index, "serverRelativeURL", &mut urls);
        assert!(index.get("apis/apps/v1").and(index.get("api")).and(index.get("version")).is_some());
        for url in urls {
            let (document, mut references, mut names) = (fetch(url).await, Vec::new(), Vec::new());
            let home = if url == "/openapi/v2" { &["definitions"][..] } else { &["components", "schemas"] };
            let definitions = at(&document, home).into_map().unwrap();
            texts_under(&document, "$ref", &mut references);
            references.sort();
            references.dedup();
            let defined: Vec<_> = definitions.keys().map(|name| format!("#/{}/{name}", home.join("/"))).collect();
            assert_eq!(references, defined, "{url}");
            texts_under(&document, "operationId", &mut names);
            names.sort();
            assert!(!names.is_empty() && names.is_sorted_by(|a, b| a < b), "{url}");
        }
    }

    #[tokio::test]
    async fn a_document_may_be_kept_only_under_its_current_hash() {
        let url = at(&fetch("/openapi/v3").await, &["paths", "apis/apps/v1", "serverRelativeURL"]);
        let url = url.as_str().unwrap();
        let current = get(url, &[]).unwrap();
        assert!(current.headers()[header::CACHE_CONTROL].to_str().unwrap().contains("immutable"));

        let stale = get("/openapi/v3/apis/apps/v1?hash=0", &[]).unwrap();
        assert_eq!((stale.status().as_u16(), stale.headers()[header::LOCATION].to_str().unwrap()), (301, url));

        let held = [("if-none-match", current.headers()[header::ETAG].to_str().unwrap())];
        let unhashed = get("/openapi/v3/apis/apps/v1", &held).unwrap();
        assert_eq!((unhashed.status().as_u16(), unhashed.headers().get(header::CACHE_CONTROL)), (304, None));
        assert_eq!(get("/openapi/v3/api/v1", &held).unwrap().status(), 200);
    }

    #[test]
    fn what_cannot_be_served_is_refused() {
        assert_eq!(get("/openapi/v3/apis/example.com/v1", &[]).unwrap().status(), 404);
        for url in ["/openapi/v2", "/openapi/v3/api/v1"] {
            assert_eq!(get(url, &[("accept", "application/yaml")]).err().unwrap().code, 406);
        }
    }

    #[tokio::test]
    async fn kubectl_gets_v2_as_protobuf() {
        let accept = [("accept", "application/com.github.proto-openapi.spec.v2@v1.0+protobuf")];
        let response = get("/openapi/v2", &accept).unwrap();
        assert_eq!(response.headers()[header::CONTENT_TYPE], gnostic::CONTENT_TYPE);
        let (message, json) = (content(response).await, fetch("/openapi/v2").await);
        let (mut reader, mut numbers) = (coracle_object::protobuf::wire::Reader::new(&message), Vec::new());
        while !reader.is_done() {
            numbers.push(reader.field().unwrap().0);
        }
        for (number, key) in [(8, "paths"), (9, "definitions")] {
            let count = numbers.iter().filter(|found| **found == number).count();
            assert_eq!(count, at(&json, &[key]).as_map().unwrap().len());
        }
    }
}
