//! Passes a request on to an aggregated server, with word of who made it.

use std::net::IpAddr;

use coracle_object::Status;
use coracle_outbound::{Manner, Role};
use coracle_registry::CallError;
use http::{HeaderMap, header};
use hyper::body::Incoming;
use tokio::time::timeout;

use super::{Backend, identity};
use crate::body::RequestBody;
use crate::handle::{AUDIT_ID, Call};
use crate::response::{self, Response};
use crate::{deadline, relay};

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
        let mut headers = relay::passed_on(self.head, client, self.server.tls.front_proxy());
        headers.insert(AUDIT_ID, self.id.clone());
        identity::vouch_for(self.user, &mut headers)?;
        let reply = timeout(deadline::LONGEST, self.send(backend, headers, body)).await;
        match reply.unwrap_or_else(|_| Err(CallError("it gave no reply in time".into()))) {
            // The client would take its credentials wherever that leads.
            Ok(reply) if reply.status().is_redirection() && reply.headers().contains_key(header::LOCATION) => {
                Ok(response::text(502, "the server behind this API replied with a redirect, which is not allowed\n"))
            }
            Ok(reply) => Ok(relay::passed_back(self.head, reply)),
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
        let manner = Manner { offers_http2: !headers.contains_key(header::UPGRADE), role: Some(Role::FrontProxy) };
        let request =
            http::Request::builder().method(&self.head.method).uri(format!("https://{}{rest}", peer.authority));
        let mut request = request.body(body.pass_on()).map_err(|why| CallError(why.to_string()))?;
        *request.headers_mut() = headers;
        aggregator.client.send(&peer, manner, request).await
    }
}
