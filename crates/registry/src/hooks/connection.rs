//! Subresources that reach through to a node: logs, exec, attach, port forwarding and the proxies.

use coracle_api::Shape;
use coracle_api::core::v1::{PodLogOptionsDraft, shape};
use coracle_kinds::Kind;
use coracle_object::{Map, Status, Value};

use crate::Verb::{Create, Delete, Get, Patch, Update};
use crate::admission::{Attempt, Operation};
use crate::catalog::Handler;
use crate::outward::{IsSimulated, container_name};
use crate::{Destination, Endpoint, Log, Registry, Request, Stored, Verb};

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

pub enum LogSource {
    Simulated(Log),
    Kubelet(Destination),
    /// The pod has no node yet.
    Nowhere,
}

impl Registry {
    /// `options` conform to the endpoint's record.
    pub async fn admit_connection(&self, request: &Request<'_>, options: &mut Map) -> Result<(), Status> {
        request.endpoint.type_.label(options);
        let attempt = Attempt::new(self, request, Operation::Connect, None);
        attempt.mutate(Some(options)).await?;
        attempt.validate(Some(options)).await
    }

    /// Admits a connection, and says where it leads.
    pub async fn connect(&self, request: &Request<'_>, mut options: Map) -> Result<Destination, Status> {
        self.admit_connection(request, &mut options).await?;
        match request.subresource() {
            "proxy" => self.behind_proxy(request, options.get("path").and_then(Value::as_str).unwrap_or("")).await,
            verb => {
                let pod = self.real_pod(request.namespace, request.name, verb)?.decode();
                self.streams_at_kubelet(pod.view(), verb, &options)
            }
        }
    }

    /// Reading a log is a plain get, and is not subject to admission.
    pub fn log(&self, request: &Request<'_>, mut options: PodLogOptionsDraft) -> Result<LogSource, Status> {
        let stored = self.required::<shape::Pod>(request.namespace, request.name)?;
        let pod = stored.decode();
        let container = container_name(pod.view(), &options.view().container())?;
        options.container().set(container);
        match self.settings.simulator.as_ref().filter(|_| self.is_simulated(&stored)) {
            Some(simulator) => simulator.log(self, &stored, options.view()).map(LogSource::Simulated),
            None if stored.node().is_empty() => Ok(LogSource::Nowhere),
            None => self.log_at_kubelet(pod.view(), options.view()).map(LogSource::Kubelet),
        }
    }

    /// A simulated pod's address may be some real machine's, and so is never dialled.
    pub(crate) fn real_pod(&self, namespace: &str, name: &str, verb: &str) -> Result<Stored<shape::Pod>, Status> {
        Some(self.required(namespace, name)?).filter(|pod| !self.is_simulated(pod)).ok_or_else(|| {
            Status::bad_request(format_args!("pod {name:?} is simulated: it runs no container for {verb} to reach"))
        })
    }

    fn is_simulated(&self, pod: &Stored<shape::Pod>) -> bool {
        self.objects().get("", pod.node()).is_some_and(|node| node.summary::<IsSimulated>().0)
    }
}
