//! Exec, attach, port forwarding and the proxies.

use coracle_object::{Map, Oddities, Status, Value, map};
use coracle_registry::Request;

use crate::handle::Call;
use crate::present;
use crate::response::Response;

impl Call<'_> {
    pub(super) async fn connect(&self, request: Request<'_>) -> Response {
        let refusal = self.admit(&request).await.err();
        let refusal = refusal.unwrap_or_else(|| self.server.registry.refuse_connection(&request));
        let mut response = present::refusal(self.head, self.query, &refusal);
        self.add_remarks(request, &mut response);
        response
    }

    async fn admit(&self, request: &Request<'_>) -> Result<(), Status> {
        if self.query.get("dryRun").is_some() {
            return Err(Status::bad_request("dryRun is not supported"));
        }
        self.server.registry.admit_connection(request, &mut self.connection_options(request)?).await
    }

    /// Each kind of options takes what it knows from all that any of them has.
    fn connection_options(&self, request: &Request<'_>) -> Result<Map, Status> {
        let ports = self.query.all("ports").flat_map(|list| list.split(','));
        let ports = ports.map(|port| port.parse::<i32>().map_or_else(|_| port.into(), Value::from));
        // `/api/v1/[namespaces/NAMESPACE/]RESOURCE/NAME/proxy` comes before it.
        let skipped = if request.namespace.is_empty() { 6 } else { 8 };
        let path = percent_encoding::percent_decode_str(self.head.uri.path()).decode_utf8_lossy();
        let path = path.match_indices('/').nth(skipped - 1).map(|(start, _)| &path[start..]);
        let stated = map! {
            "stdin": self.query.flag("stdin"), "stdout": self.query.flag("stdout"), "stderr": self.query.flag("stderr"),
            "tty": self.query.flag("tty"), "container": self.query.get("container"), "path": path,
            "command": self.query.all("command").collect::<Value>(), "ports": ports.collect::<Value>(),
        };
        request.endpoint.type_.conform(&stated.into(), &mut Oddities::default()).map_err(Status::bad_request)
    }
}
