//! The path of every request.

use std::sync::Arc;

use coracle_object::{Reason, Status};
use coracle_policy::User;
use http::request::Parts;
use http::{HeaderValue, Method, header};
use hyper::body::Incoming;

use crate::authenticate::Peer;
use crate::body::RequestBody;
use crate::discovery::{self, Discovery};
use crate::negotiate::Form;
use crate::query::Query;
use crate::response::{self, Response};
use crate::route::Route;
use crate::{Server, deadline, gzip, health, issuer, openapi, present, version};

/// A request that has been authenticated and authorized.
pub(crate) struct Call<'a> {
    pub(crate) server: &'a Server,
    pub(crate) head: &'a Parts,
    pub(crate) query: &'a Query<'a>,
    pub(crate) user: &'a User,
}

impl Server {
    pub(crate) async fn respond(self: Arc<Self>, peer: Arc<Peer>, request: http::Request<Incoming>) -> Response {
        if request.method() == Method::GET {
            return self.answer(peer, request).await;
        }
        // A bad timeout is refused later, once the client has been let in.
        let limit = deadline::limit(&Query::parse(request.uri().query().unwrap_or_default()));
        let reply = deadline::wait_for(Box::pin(self.answer(peer, request)), limit.unwrap_or(deadline::LONGEST));
        reply.await.unwrap_or_else(|status| present::refusal_as(Form::JSON, &status))
    }

    async fn answer(self: Arc<Self>, peer: Arc<Peer>, request: http::Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let (query, mut body) = (Query::parse(head.uri.query().unwrap_or_default()), RequestBody::new(body));
        let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
        let sender = self.authenticate(&peer, &head.headers, &path).await;
        let warning = sender.as_ref().ok().and_then(|sender| sender.warning).map(String::from);
        let result = async { self.dispatch(&peer, &*sender?, &path, &head, &query, &mut body).await }.await;
        body.discard(head.version).await;
        let mut response = result.unwrap_or_else(|status| present::refusal(&head, &query, &status));
        response::add_warnings(&mut response, warning.as_slice());
        response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
        gzip::if_large(&head, response).await
    }

    async fn dispatch(
        &self,
        peer: &Peer,
        sender: &User,
        path: &str,
        head: &Parts,
        query: &Query<'_>,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        let impersonated = self.impersonated(sender, &head.headers).await?;
        let (user, route) = (impersonated.as_ref().unwrap_or(sender), Route::of(&head.method, path, query));
        self.registry.authorize(user, &route.access()).await?;
        deadline::limit(query)?;

        let call = Call { server: self, head, query, user };
        if let Some(backend) = self.aggregator.backend_for(path) {
            // Boxed, so that the future of every other request stays small.
            return Box::pin(call.forward(&backend, path, peer.remote_address, body)).await;
        }
        let segments: Vec<&str> = match &route {
            Route::Resource(resource) => return call.serve_resource(resource, body).await,
            Route::Other { path, .. } => path.trim_matches('/').split('/').collect(),
        };
        let accounts = &self.registry.settings().tokens.accounts;
        match segments[..] {
            [probe @ ("healthz" | "livez" | "readyz"), ref check @ ..] => Ok(health::probe(&call, probe, check)),
            // The second is how coracle's own commands tell that a cluster is coracle's.
            ["version"] | ["coracle", "v1", "version"] => call.only_get().map(|()| version::version()),
            [""] | ["index.html"] => call
                .only_get()
                .map(|()| discovery::index(&self.registry.catalog(), &self.aggregator.remotes(), accounts)),
            ["api" | "apis", ..] => {
                let (catalog, remotes) = (&self.registry.catalog(), &self.aggregator.remotes());
                let (has_metrics, address) = (self.registry.simulator().is_some(), peer.local_address);
                let discovery = Discovery { head, query, catalog, remotes, has_metrics, address };
                call.only_get().and_then(|()| discovery.serve(&segments))
            }
            ["openapi", ref rest @ ..] => call
                .only_get()
                .and_then(|()| openapi::serve(head, query, &self.registry.catalog(), &self.aggregator.remotes(), rest)),
            [".well-known" | "openid", ..] => {
                call.only_get().and_then(|()| issuer::serve(accounts, path, peer.local_address))
            }
            _ => Ok(response::no_such_page()),
        }
    }
}

impl Call<'_> {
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
