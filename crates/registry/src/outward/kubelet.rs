//! Where a node's kubelet listens, and how it is asked for a container's log or streams.

use std::net::IpAddr;

use coracle_api::core::v1::{Node, Pod, PodAttachOptions, PodExecOptions, PodLogOptions, PodPortForwardOptions, shape};
use coracle_object::{Map, Status, Text, names, text};
use itertools::Itertools;

use super::IsSimulated;
use crate::{Registry, Summary};

const USUAL_PORT: i32 = 10250;
/// Addresses come before names, which the control plane's machine may not know.
const ADDRESS_TYPES: [&str; 5] = ["InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"];

/// Where a request is passed on to.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub sort: Sort,
    /// A host, and perhaps a port.
    pub authority: Text,
    /// Not yet encoded.
    pub path: String,
    pub query: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    /// Each side knows the other by a certificate of the cluster's authority.
    Kubelet,
    Http,
    /// With any certificate.
    Https,
}

/// What a real node says of its kubelet.
pub struct Kubelet {
    /// A node writes its own addresses, so only one that is an IP address or a DNS name counts.
    pub(super) host: Option<Text>,
    stated_port: i32,
}

impl Summary for Kubelet {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        let (status, is_real) = (node.status(), !IsSimulated::of(node).0);
        let of_type = |type_: &'static str| status.addresses().iter().filter(move |it| it.type_() == type_);
        let mut hosts = ADDRESS_TYPES.into_iter().flat_map(of_type).map(|it| *it.address());
        let is_host = |host: &&str| host.parse::<IpAddr>().is_ok() || names::dns_subdomain(host).is_ok();
        let host = hosts.find(is_host).filter(|_| is_real).map(Text::new);
        Self { host, stated_port: *status.daemon_endpoints().kubelet_endpoint().port() }
    }
}

impl Kubelet {
    /// False for a Node that was only written down, as tests do.
    pub fn has_reported(&self) -> bool {
        self.host.is_some() && self.stated_port > 0
    }

    pub(super) fn port(&self) -> i32 {
        if self.stated_port > 0 { self.stated_port } else { USUAL_PORT }
    }
}

impl Registry {
    pub fn at_kubelet(&self, node: &str, path: String) -> Result<Destination, Status> {
        let (host, port) = self.kubelet_of(node)?;
        Ok(Destination { sort: Sort::Kubelet, authority: authority(&host, port), path, query: Vec::new() })
    }

    pub(super) fn kubelet_of(&self, name: &str) -> Result<(Text, i32), Status> {
        let node = self.required::<shape::Node>("", name)?;
        if node.summary::<IsSimulated>().0 {
            return Err(Status::bad_request(format_args!("node {name:?} is simulated: it has no kubelet to reach")));
        }
        let kubelet = node.summary::<Kubelet>();
        let host = kubelet.host.clone();
        Ok((host.ok_or_else(|| Status::internal(format_args!("node {name:?} has no address")))?, kubelet.port()))
    }

    pub(crate) fn log_at_kubelet(&self, pod: Pod<'_>, options: PodLogOptions<'_>) -> Result<Destination, Status> {
        let mut destination = self.about_pod(pod, "containerLogs", Some(*options.container()))?;
        let is_set = |flag: bool| flag.then(|| flag.to_string());
        let query = [
            ("follow", is_set(*options.follow())),
            ("previous", is_set(*options.previous())),
            ("timestamps", is_set(*options.timestamps())),
            ("sinceSeconds", options.since_seconds().map(|seconds| seconds.to_string())),
            ("sinceTime", options.since_time().map(|time| format!("{time:.0}"))),
            ("tailLines", options.tail_lines().map(|lines| lines.to_string())),
            ("limitBytes", options.limit_bytes().map(|bytes| bytes.to_string())),
        ];
        destination.query.extend(query.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(destination)
    }

    /// For `exec`, `attach` or `portforward`, with the options of that subresource.
    pub(crate) fn streams_at_kubelet(&self, pod: Pod<'_>, verb: &str, options: &Map) -> Result<Destination, Status> {
        let (container, wanted, command) = match verb {
            "exec" => {
                let it = PodExecOptions::of(options);
                let command = it.command().texts().map(|word| ("command", word.to_owned())).collect();
                (*it.container(), [*it.stdin(), *it.stdout(), *it.stderr(), *it.tty()], command)
            }
            "attach" => {
                let it = PodAttachOptions::of(options);
                (*it.container(), [*it.stdin(), *it.stdout(), *it.stderr(), *it.tty()], Vec::new())
            }
            _ => {
                let ports = PodPortForwardOptions::of(options).ports().iter().map(|port| *port).join(",");
                let query = Vec::from_iter((!ports.is_empty()).then_some(("port", ports)));
                return Ok(Destination { query, ..self.about_pod(pod, "portForward", None)? });
            }
        };
        let streams = ["input", "output", "error", "tty"].into_iter().zip(wanted).filter(|(_, is_wanted)| *is_wanted);
        let query = streams.map(|(name, _)| (name, "1".to_owned())).chain(command).collect();
        Ok(Destination { query, ..self.about_pod(pod, verb, Some(container_name(pod, container)?))? })
    }

    fn about_pod(&self, pod: Pod<'_>, route: &str, container: Option<&str>) -> Result<Destination, Status> {
        let (namespace, name) = (*pod.metadata().namespace(), *pod.metadata().name());
        match *pod.spec().node_name() {
            "" => Err(Status::bad_request(format_args!("pod {name} does not have a host assigned"))),
            node => self.at_kubelet(node, ["", route, namespace, name].into_iter().chain(container).join("/")),
        }
    }
}

/// A pod's only container need not be named.
pub(crate) fn container_name<'a>(pod: Pod<'a>, asked: &str) -> Result<&'a str, Status> {
    let (spec, name) = (pod.spec(), pod.metadata().name());
    let mut all = spec.all_containers().map(|container| *container.name());
    match spec.containers().first().filter(|_| spec.containers().len() == 1) {
        Some(only) if asked.is_empty() => Ok(*only.name()),
        None if asked.is_empty() => Err(Status::bad_request(format_args!(
            "a container name must be specified for pod {name}, choose one of: [{}]",
            all.join(" ")
        ))),
        _ => all
            .find(|known| *known == asked)
            .ok_or_else(|| Status::bad_request(format_args!("container {asked} is not valid for pod {name}"))),
    }
}

pub(super) fn authority(host: &str, port: i32) -> Text {
    if host.contains(':') { text!("[{host}]:{port}") } else { text!("{host}:{port}") }
}
