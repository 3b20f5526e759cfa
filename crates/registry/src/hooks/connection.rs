//! Subresources that reach through to a node: logs, exec, attach, port forwarding and the proxies.

use coracle_api::Shape;
use coracle_api::core::v1::{PodLogOptions, shape};
use coracle_kinds::Kind;
use coracle_object::{Map, Status};

use crate::Verb::{Create, Delete, Get, Patch, Update};
use crate::admission::{Attempt, Operation};
use crate::catalog::Handler;
use crate::outward::IsSimulated;
use crate::{Endpoint, Log, Registry, Request, Stored, Verb};

pub(super) fn endpoints(kind: &Kind) -> Vec<Endpoint> {
    const STREAM: &[Verb] = &[Create, Get];
    const PROXY: &[Verb] = &[Create, Delete, Get, Patch, Update];
    match (kind.group(), kind.plural()) {
        ("", "pods") => vec![
            endpoint::<shape::PodAttachOptions>("attach", STREAM),
            endpoint::<shape::PodExecOptions>("exec", STREAM),
            endpoint::<shape::Pod>("log", &[Get]),
            endpoint::<shape::PodPortForwardOptions>("portforward", STREAM),
            endpoint::<shape::PodProxyOptions>("proxy", PROXY),
        ],
        ("", "services") => vec![endpoint::<shape::ServiceProxyOptions>("proxy", PROXY)],
        ("", "nodes") => vec![endpoint::<shape::NodeProxyOptions>("proxy", PROXY)],
        _ => Vec::new(),
    }
}

fn endpoint<S: Shape>(subresource: &'static str, verbs: &[Verb]) -> Endpoint {
    Endpoint::of::<S>(subresource, verbs, Handler::Connection)
}

impl Registry {
    /// `options` conform to the endpoint's record. Reading a log is a plain get, and is not subject to this.
    pub async fn admit_connection(&self, request: &Request<'_>, options: &mut Map) -> Result<(), Status> {
        request.endpoint.type_.label(options);
        let attempt = Attempt::new(self, request, Operation::Connect, None);
        attempt.mutate(Some(options)).await?;
        attempt.validate(Some(options)).await
    }

    pub fn log(&self, request: &Request<'_>, options: PodLogOptions<'_>) -> Result<Log, Status> {
        match self.settings.simulator.as_ref().zip(self.simulated_pod(request, request.name)) {
            Some((simulator, pod)) => simulator.log(self, &pod, options),
            None => Err(self.refuse_connection(request)),
        }
    }

    fn simulated_pod(&self, request: &Request<'_>, name: &str) -> Option<Stored<shape::Pod>> {
        let pod = self.objects().cast(&self.store.get(request.served.collection, request.namespace, name)?)?;
        self.objects().get("", pod.node())?.summary::<IsSimulated>().0.then_some(pod)
    }

    /// Why a connection cannot be made.
    pub fn refuse_connection(&self, request: &Request<'_>) -> Status {
        // A proxy's target may be `name:port` or `scheme:name:port`.
        let name = match request.name.split(':').collect::<Vec<_>>()[..] {
            [name, _] | [_, name, _] if request.subresource() == "proxy" => name,
            _ => request.name,
        };
        if self.store.get(request.served.collection, request.namespace, name).is_none() {
            return Status::not_found(request.served.qualified_resource(), name);
        }
        if self.simulated_pod(request, name).is_some() {
            let wanted = request.subresource();
            return Status::bad_request(format_args!(
                "pod {name:?} is simulated: it runs no container for {wanted} to reach"
            ));
        }
        Status::bad_request(format_args!(
            "{}/{} needs a real node, and this cluster has none: simulated nodes run no containers",
            request.served.plural(),
            request.subresource()
        ))
    }
}
