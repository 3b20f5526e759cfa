//! The path of every request.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use coracle_object::{Reason, Status};
use coracle_policy::User;
use coracle_registry::WITHHELD;
use futures_util::FutureExt;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, header};
use hyper::body::Incoming;
use uuid::Uuid;

use crate::audit::Trail;
use crate::authenticate::Peer;
use crate::body::RequestBody;
use crate::discovery::{self, Discovery};
use crate::negotiate::Form;
use crate::query::Query;
use crate::response::{self, Response};
use crate::route::Route;
use crate::upgrade::Successor;
use crate::{Server, controls, deadline, gzip, health, issuer, openapi, present, version};

pub(crate) const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// All that is known of a request before it is known whose it is.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) id: &'a HeaderValue,
    pub(crate) peer: &'a Peer,
    pub(crate) head: &'a Parts,
    pub(crate) query: &'a Query<'a>,
    /// Decoded.
    pub(crate) path: &'a str,
    pub(crate) route: &'a Route<'a>,
    /// Why the store may be behind what the request needs.
    pub(crate) lag: Option<&'a Status>,
}

/// A request that has been authenticated and authorized.
pub(crate) struct Call<'a> {
    pub(crate) server: &'a Server,
    pub(crate) id: &'a HeaderValue,
    pub(crate) head: &'a Parts,
    pub(crate) query: &'a Query<'a>,
    pub(crate) route: &'a Route<'a>,
    pub(crate) user: &'a User,
    pub(crate) trail: Option<&'a Trail>,
    lag: Option<&'a Status>,
}

impl Server {
    pub(crate) async fn respond(self: Arc<Self>, peer: Arc<Peer>, request: http::Request<Incoming>) -> Response {
        let id = request.headers().get(AUDIT_ID).filter(|id| !id.is_empty()).cloned().unwrap_or_else(new_id);
        // A bad timeout is refused later, once the client has been let in.
        let limit = || deadline::limit(&Query::parse(request.uri().query().unwrap_or_default()));
        let is_timed = request.method() != Method::GET && !request.uri().path().starts_with(controls::PREFIX);
        let limit = is_timed.then(|| limit().unwrap_or(deadline::LONGEST));
        let answer = Box::pin(self.answer(peer, request, id.clone()));
        let mut response = match limit {
            Some(limit) => contain(deadline::wait_for(answer, limit)).await,
            None => contain(answer.map(Ok)).await,
        };
        response.headers_mut().insert(AUDIT_ID, id);
        response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
        response
    }

    /// Counts and audits a request, from its arrival to the end of its reply.
    async fn answer(self: Arc<Self>, peer: Arc<Peer>, request: http::Request<Incoming>, id: HeaderValue) -> Response {
        let (head, body) = request.into_parts();
        let (query, mut body) = (Query::parse(head.uri.query().unwrap_or_default()), RequestBody::new(body));
        let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
        let route = Route::of(&head.method, &path, &query);
        let arrival =
            Arrival { id: &id, peer: &peer, head: &head, query: &query, path: &path, route: &route, lag: None };

        let mut meter = self.requests.begin(&arrival, &self.registry.catalog());
        let lag = self.catch_up(&route, &query).await;
        let arrival = Arrival { lag: lag.as_ref(), ..arrival };
        let sender = self.authenticate(&peer, &head.headers, &path).await;
        let warning = sender.as_ref().ok().and_then(|sender| sender.warning).map(String::from);
        let trail = self.audit.as_ref().and_then(|audit| audit.begin(&arrival, sender.as_deref().ok()));
        let admitted = async { self.admit(&arrival, &*sender?, trail.as_deref(), &mut body).await };
        let mut response = admitted.await.unwrap_or_else(|status| present::refusal(&head, &query, &status));
        response::add_warnings(&mut response, warning.as_slice());
        meter.code = response.status().as_u16();
        trail.iter().for_each(|trail| trail.responded(&response));
        log_failure(&arrival, &response);
        body.discard(head.version).await;

        Successor::observe_reply(&head, response, move |bytes| {
            let (meter, _trail) = (&mut meter, &trail);
            meter.bytes += bytes;
        })
    }

    /// As upstream does, it queues a request before it authorizes it, since that is work too.
    async fn admit(
        &self,
        arrival: &Arrival<'_>,
        sender: &User,
        trail: Option<&Trail>,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        let Arrival { id, head, query, route, lag, .. } = *arrival;
        let impersonated = self.impersonated(sender, &head.headers).await?;
        trail.zip(impersonated.as_ref()).inspect(|(trail, user)| trail.impersonates(user));
        let user = impersonated.as_ref().unwrap_or(sender);
        let work = pin!(async {
            let served = async {
                self.authorize(user, route, trail).await?;
                let call = Call { server: self, id, head, query, route, user, trail, lag };
                match self.faults.as_ref().map(|faults| faults.list()).filter(|faults| !faults.is_empty()) {
                    Some(faults) => Box::pin(call.dispatch_under(&faults, arrival, body)).await,
                    None => call.dispatch(arrival, body).await,
                }
            };
            gzip::if_large(head, served.await.unwrap_or_else(|status| present::refusal(head, query, &status))).await
        });
        Ok(self.fairness.serve(user, route, query, work).await)
    }

    async fn authorize(&self, user: &User, route: &Route<'_>, trail: Option<&Trail>) -> Result<(), Status> {
        let decision = self.registry.decide(user, &route.access()).await;
        trail.inspect(|trail| trail.decided(&decision));
        decision.enforce(user, &route.access())
    }
}

impl Call<'_> {
    pub(crate) async fn dispatch(&self, arrival: &Arrival<'_>, body: &mut RequestBody) -> Result<Response, Status> {
        let (server, Arrival { peer, head, query, path, route, .. }) = (self.server, *arrival);
        deadline::limit(query)?;
        if let Some(backend) = server.aggregator.backend_for(path) {
            // Boxed, so that the future of every other request stays small.
            return Box::pin(self.forward(&backend, path, peer.remote_address, body)).await;
        }
        let segments: Vec<&str> = match route {
            Route::Resource(resource) => return self.serve_resource(resource, peer.remote_address, body).await,
            Route::Other { path, .. } => path.trim_matches('/').split('/').collect(),
        };
        let accounts = &server.registry.settings().tokens.accounts;
        match segments[..] {
            [probe @ ("healthz" | "livez" | "readyz"), ref check @ ..] => Ok(health::probe(self, probe, check)),
            ["coracle", "v1", ref rest @ ..] => Box::pin(self.serve_control(rest, body)).await,
            ["version"] => self.only_get().map(|()| version::version()),
            ["metrics"] => self.only_get().and_then(|()| server.metrics()),
            [""] | ["index.html"] => self
                .only_get()
                .map(|()| discovery::index(&server.registry.catalog(), &server.aggregator.remotes(), accounts)),
            ["api" | "apis", ..] => {
                let (catalog, remotes) = (&server.registry.catalog(), &server.aggregator.remotes());
                let (has_metrics, address) = (server.nodes.have_metrics(), peer.local_address);
                let discovery = Discovery { head, query, catalog, remotes, has_metrics, address };
                self.only_get().and_then(|()| discovery.serve(&segments))
            }
            ["openapi", ref rest @ ..] => self.only_get().and_then(|()| {
                openapi::serve(head, query, &server.registry.catalog(), &server.aggregator.remotes(), rest)
            }),
            [".well-known" | "openid", ..] => {
                self.only_get().and_then(|()| issuer::serve(accounts, path, peer.local_address))
            }
            _ => Ok(response::no_such_page()),
        }
    }

    /// For whatever shows or changes stored objects.
    pub(crate) fn require_current(&self) -> Result<(), Status> {
        self.lag.cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn only_get(&self) -> Result<(), Status> {
        if self.head.method == Method::GET { Ok(()) } else { Err(method_not_allowed()) }
    }

    /// Empty if it is missing or is not text.
    pub(crate) fn header(&self, name: header::HeaderName) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

pub(crate) fn method_not_allowed() -> Status {
    Status::new(Reason::MethodNotAllowed, "the server does not allow this method on the requested resource")
}

fn new_id() -> HeaderValue {
    let id = HeaderValue::from_str(Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()));
    let mut id = id.unwrap_or(HeaderValue::from_static(""));
    // So that it does not push the headers that do recur out of HTTP/2's table.
    id.set_sensitive(true);
    id
}

/// What a request holds is given back as it unwinds, so a panic costs only that request.
async fn contain(answer: impl Future<Output = Result<Response, Status>>) -> Response {
    let ended = AssertUnwindSafe(answer).catch_unwind().await;
    let result =
        ended.unwrap_or_else(|_| Err(Status::internal("the request made the server panic; its log says where")));
    result.unwrap_or_else(|status| present::refusal_as(Form::JSON, &status))
}

fn log_failure(Arrival { head, route, .. }: &Arrival<'_>, response: &Response) {
    if let Some(status) = response.extensions().get::<Status>().filter(|status| status.reason == Reason::InternalError)
    {
        let error = if route.is_confidential() { WITHHELD } else { &status.message };
        tracing::error!(method = %head.method, path = ?head.uri.path(), ?error, "a request failed");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, content, parsed};

    #[tokio::test]
    async fn a_write_that_panics_gets_a_status() {
        let write = Box::pin(async { panic!("as the test asked") });
        let response = contain(deadline::wait_for(write, deadline::LONGEST)).await;
        assert_eq!(response.status(), 500);
        assert_eq!(at(&parsed(content(response).await), &["reason"]), "InternalError".into());
    }
}
