//! What every proxy here does: it passes a request on and its reply back. Both stream, and so may a change of protocol.

use std::net::IpAddr;

use coracle_object::Status;
use coracle_outbound::stream_body;
use futures_util::TryStreamExt;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;

use crate::response::{self, Response};
use crate::upgrade::Successor;
use crate::{FrontProxy, websocket};

/// Those that are about one connection, and not about the message.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The request's headers, without its credentials, and with where it came from.
pub(crate) fn passed_on(head: &Parts, client: IpAddr, front_proxy: Option<&FrontProxy>) -> HeaderMap {
    let is_claim = |name: &HeaderName| is_claim(name) || front_proxy.is_some_and(|proxy| proxy.reads(name));
    let mut headers = end_to_end(&head.headers, |name| !is_claim(name));
    websocket::drop_bearer_token(&mut headers);
    if websocket::listed(&head.headers, header::CONNECTION).any(|option| option.eq_ignore_ascii_case(b"upgrade")) {
        repeat_upgrade(&head.headers, &mut headers);
    }
    let earlier = websocket::listed(&head.headers, HeaderName::from_static("x-forwarded-for"));
    let route = [earlier.collect(), vec![client.to_string().as_bytes()]].concat().join(&b", "[..]);
    let facts = [
        ("x-forwarded-for", route.try_into().ok()),
        ("x-forwarded-host", host(head)),
        ("x-forwarded-uri", head.uri.path().try_into().ok()),
    ];
    headers.extend(facts.into_iter().filter_map(|(name, value)| Some((HeaderName::from_static(name), value?))));
    headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));
    headers
}

/// What the client calls this server.
pub(crate) fn host(head: &Parts) -> Option<HeaderValue> {
    let in_url = head.uri.authority().and_then(|host| host.as_str().try_into().ok());
    in_url.or_else(|| head.headers.get(header::HOST).cloned())
}

pub(crate) fn passed_back(head: &Parts, mut reply: http::Response<Incoming>) -> Response {
    let (status, mut headers) = (reply.status(), end_to_end(reply.headers(), |_| true));
    let mut response = response::empty(status);
    if status == StatusCode::SWITCHING_PROTOCOLS {
        repeat_upgrade(reply.headers(), &mut headers);
        let far = hyper::upgrade::on(&mut reply);
        let splice = async |mut near| {
            tokio::io::copy_bidirectional(&mut near, &mut TokioIo::new(far.await.ok()?)).await.ok().map(drop)
        };
        if Successor::appoint(head, splice).is_none() {
            return response::text(502, "the server behind this one changed protocol without being asked to\n");
        }
    } else {
        *response.body_mut() = response::streamed_body(stream_body(reply).map_err(Status::internal));
    }
    *response.headers_mut() = headers;
    response
}

/// Whether a header is a client's own claim to an identity.
fn is_claim(name: &HeaderName) -> bool {
    name == "authorization" || ["x-remote-", "impersonate-"].iter().any(|start| name.as_str().starts_with(start))
}

fn end_to_end(headers: &HeaderMap, is_kept: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let named: Vec<_> = websocket::listed(headers, header::CONNECTION).map(<[u8]>::to_ascii_lowercase).collect();
    let is_hop = |name: &str| HOP_BY_HOP.contains(&name) || named.iter().any(|named| named == name.as_bytes());
    let kept = headers.iter().filter(|(name, _)| !is_hop(name.as_str()) && is_kept(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn repeat_upgrade(from: &HeaderMap, to: &mut HeaderMap) {
    if let Some(protocol) = from.get(header::UPGRADE) {
        to.insert(header::UPGRADE, protocol.clone());
        to.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}
