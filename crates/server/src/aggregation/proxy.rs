//! Passes a request on, and its reply back. Neither is held: both stream, and so may watches and upgrades.

use std::net::IpAddr;

use coracle_object::Status;
use coracle_outbound::{Manner, stream_body};
use coracle_registry::CallError;
use futures_util::TryStreamExt;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::{Backend, identity};
use crate::body::RequestBody;
use crate::handle::{AUDIT_ID, Call};
use crate::response::{self, Response};
use crate::upgrade::Successor;
use crate::{FrontProxy, deadline, websocket};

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

impl Call<'_> {
    /// `path` is the decoded one that was authorized.
    pub(crate) async fn forward(
        &self,
        backend: &Backend,
        path: &str,
        client: IpAddr,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        if path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(Status::bad_request("a path may not have the segment `.` or `..`"));
        } else if !backend.is_available {
            return Ok(response::text(503, "service unavailable\n"));
        }
        let mut headers = passed_on(self.head, client, self.server.tls.front_proxy());
        headers.insert(AUDIT_ID, self.id.clone());
        identity::vouch_for(self.user, &mut headers)?;
        let reply = timeout(deadline::LONGEST, self.send(backend, headers, body)).await;
        match reply.unwrap_or_else(|_| Err(CallError("it gave no reply in time".into()))) {
            Ok(reply) => Ok(relay(self.head, reply)),
            Err(why) => Ok(response::text(503, format!("error trying to reach service: {why}\n"))),
        }
    }

    async fn send(
        &self,
        backend: &Backend,
        headers: HeaderMap,
        body: &mut RequestBody,
    ) -> Result<http::Response<Incoming>, CallError> {
        let aggregator = &self.server.aggregator;
        let (peer, rest) =
            (aggregator.peer(backend)?, self.head.uri.path_and_query().map_or("/", |rest| rest.as_str()));
        let manner = Manner { offers_http2: !headers.contains_key(header::UPGRADE), is_front_proxy: true };
        let request =
            http::Request::builder().method(&self.head.method).uri(format!("https://{}{rest}", peer.authority));
        let mut request = request.body(body.pass_on()).map_err(|why| CallError(why.to_string()))?;
        *request.headers_mut() = headers;
        aggregator.client.send(&peer, manner, request).await
    }
}

fn end_to_end(headers: &HeaderMap, is_kept: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let named: Vec<_> = websocket::listed(headers, header::CONNECTION).map(<[u8]>::to_ascii_lowercase).collect();
    let is_hop = |name: &str| HOP_BY_HOP.contains(&name) || named.iter().any(|named| named == name.as_bytes());
    let kept = headers.iter().filter(|(name, _)| !is_hop(name.as_str()) && is_kept(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn passed_on(head: &Parts, client: IpAddr, front_proxy: Option<&FrontProxy>) -> HeaderMap {
    let is_claim = |name: &HeaderName| identity::is_claim(name) || front_proxy.is_some_and(|proxy| proxy.reads(name));
    let mut headers = end_to_end(&head.headers, |name| !is_claim(name));
    websocket::drop_bearer_token(&mut headers);
    if websocket::listed(&head.headers, header::CONNECTION).any(|option| option.eq_ignore_ascii_case(b"upgrade")) {
        repeat_upgrade(&head.headers, &mut headers);
    }
    let host = head.uri.authority().and_then(|host| host.as_str().try_into().ok());
    let host = host.or_else(|| head.headers.get(header::HOST).cloned());
    let earlier = websocket::listed(&head.headers, HeaderName::from_static("x-forwarded-for"));
    let route = [earlier.collect(), vec![client.to_string().as_bytes()]].concat().join(&b", "[..]);
    let facts = [
        ("x-forwarded-for", route.try_into().ok()),
        ("x-forwarded-host", host),
        ("x-forwarded-uri", head.uri.path().try_into().ok()),
    ];
    headers.extend(facts.into_iter().filter_map(|(name, value)| Some((HeaderName::from_static(name), value?))));
    headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));
    headers
}

fn repeat_upgrade(from: &HeaderMap, to: &mut HeaderMap) {
    if let Some(protocol) = from.get(header::UPGRADE) {
        to.insert(header::UPGRADE, protocol.clone());
        to.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}

fn relay(head: &Parts, mut reply: http::Response<Incoming>) -> Response {
    let (status, mut headers) = (reply.status(), end_to_end(reply.headers(), |_| true));
    if status.is_redirection() && headers.contains_key(header::LOCATION) {
        // The client would take its credentials wherever that leads.
        return response::text(502, "the server behind this API replied with a redirect, which is not allowed\n");
    }
    let mut response = response::empty(status);
    if status == StatusCode::SWITCHING_PROTOCOLS {
        repeat_upgrade(reply.headers(), &mut headers);
        let far = hyper::upgrade::on(&mut reply);
        let splice = async |mut near| {
            tokio::io::copy_bidirectional(&mut near, &mut TokioIo::new(far.await.ok()?)).await.ok().map(drop)
        };
        if Successor::appoint(head, splice).is_none() {
            return response::text(502, "the server behind this API changed protocol without being asked to\n");
        }
    } else {
        *response.body_mut() = response::streamed_body(stream_body(reply).map_err(Status::internal));
    }
    *response.headers_mut() = headers;
    response
}
