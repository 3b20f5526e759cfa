//! Exec, attach, port forwarding and the proxies.

use std::net::IpAddr;

use coracle_object::{Map, Oddities, Status, Value, map};
use coracle_registry::Request;
use http::Method;

use crate::body::RequestBody;
use crate::handle::{Call, method_not_allowed};
use crate::present;
use crate::response::Response;

impl Call<'_> {
    pub(super) async fn connect(&self, request: Request<'_>, client: IpAddr, body: &mut RequestBody) -> Response {
        let connected = self.admit_and_connect(&request, client, body).await;
        let mut response = connected.unwrap_or_else(|refusal| present::refusal(self.head, self.query, &refusal));
        self.add_remarks(request, &mut response);
        response
    }

    async fn admit_and_connect(
        &self,
        request: &Request<'_>,
        client: IpAddr,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        if self.route.verb().is_none() && self.head.method != Method::OPTIONS {
            return Err(method_not_allowed());
        } else if self.query.get("dryRun").is_some() {
            return Err(Status::bad_request("dryRun is not supported"));
        }
        let path = percent_encoding::percent_decode_str(self.head.uri.path()).decode_utf8_lossy();
        // `/api/v1/[namespaces/NAMESPACE/]RESOURCE/NAME/proxy` comes first.
        let skipped = if request.namespace.is_empty() { 5 } else { 7 };
        let (prefix, rest) = path.split_at(path.match_indices('/').nth(skipped).map_or(path.len(), |(start, _)| start));
        let options = self.connection_options(request, rest)?;
        let destination = self.server.registry.connect(request, options).await?;
        match request.endpoint.subresource {
            "proxy" => self.proxy(destination, prefix, client, body).await,
            verb => self.stream(verb, destination, client).await,
        }
    }

    /// Each kind of options takes what it knows from all that any of them has.
    fn connection_options(&self, request: &Request<'_>, path: &str) -> Result<Map, Status> {
        let ports = self.query.all("ports").flat_map(|list| list.split(','));
        let ports = ports.map(|port| port.parse::<i32>().map_or_else(|_| port.into(), Value::from));
        let stated = map! {
            "stdin": self.query.flag("stdin"), "stdout": self.query.flag("stdout"), "stderr": self.query.flag("stderr"),
            "tty": self.query.flag("tty"), "container": self.query.get("container"), "path": path,
            "command": self.query.all("command").collect::<Value>(), "ports": ports.collect::<Value>(),
        };
        request.endpoint.type_.conform(&stated.into(), &mut Oddities::default()).map_err(Status::bad_request)
    }
}
