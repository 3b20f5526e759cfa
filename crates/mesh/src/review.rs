//! What is said to whoever writes one of Istio's kinds.

use coracle_object::Map;

use crate::flaws::Flaws;
use crate::kinds::networking::{Endpoint, EntrySpec, Resolution, ServiceEntry, WorkloadEntry, WorkloadGroup};
use crate::kinds::{self, pairs, read, selector_of};
use crate::policy::{Peer, address_or_range, translate};

/// `definition` is the name of the object's CustomResourceDefinition.
pub(crate) fn flaws(definition: &str, object: &Map) -> Flaws {
    let mut flaws = Flaws::default();
    let reviewed = match definition {
        kinds::AUTHORIZATION_POLICIES => read(object).map(|policy| flaws = translate(&policy).flaws),
        kinds::PEER_AUTHENTICATIONS => read(object).map(|policy| flaws = Peer::of(&policy).flaws),
        kinds::SERVICE_ENTRIES => read(object).map(|entry: ServiceEntry| service_entry(&entry.spec, &mut flaws)),
        kinds::WORKLOAD_ENTRIES => read(object).map(|entry: WorkloadEntry| endpoint("spec", &entry.spec, &mut flaws)),
        kinds::WORKLOAD_GROUPS => read(object).map(|group: WorkloadGroup| {
            if group.spec.probe.is_some() {
                flaws.gap("spec.probe", "only a sidecar runs it, so every WorkloadEntry counts as healthy");
            }
        }),
        _ => Ok(()),
    };
    reviewed.unwrap_or_else(|why| flaws.fault("spec", why));
    flaws
}

/// A DNS name, which may start with `*.`.
pub(crate) fn is_host(host: &str) -> bool {
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    host.strip_prefix("*.").unwrap_or(host).trim_end_matches('.').split('.').all(is_label)
}

fn service_entry(spec: &EntrySpec, flaws: &mut Flaws) {
    for (at, host) in spec.hosts.iter().enumerate().filter(|(_, host)| !is_host(host)) {
        flaws.fault(format_args!("spec.hosts[{at}]"), format_args!("{host:?} is no DNS name"));
    }
    for (at, address) in spec.addresses.iter().enumerate().filter(|(_, text)| address_or_range(text).is_none()) {
        flaws.fault(format_args!("spec.addresses[{at}]"), format_args!("{address:?} is no IP address or range"));
    }
    for (at, each) in spec.endpoints.iter().enumerate() {
        endpoint(&format!("spec.endpoints[{at}]"), each, flaws);
    }
    if spec.workload_selector.as_ref().is_some_and(|selector| selector_of(pairs(&selector.labels)).is_none()) {
        flaws.fault("spec.workloadSelector.labels", "no workload can have these labels");
    }
    if !spec.endpoints.is_empty() && spec.workload_selector.is_some() {
        flaws.fault("spec.endpoints", "an entry has either endpoints or a workloadSelector");
    }
    match spec.resolution {
        Resolution::None if !spec.endpoints.is_empty() => flaws.fault("spec.resolution", "NONE uses no endpoints"),
        Resolution::DynamicDns => flaws.gap("spec.resolution", "only a waypoint resolves DYNAMIC_DNS"),
        _ => {}
    }
    if !spec.export_to.is_empty() && !spec.export_to.iter().any(|namespace| namespace == "*") {
        flaws.gap("spec.exportTo", "ztunnel shows every service to every namespace");
    }
}

fn endpoint(path: &str, endpoint: &Endpoint, flaws: &mut Flaws) {
    let (path, address) = (format_args!("{path}.address"), &endpoint.address);
    if endpoint.is_socket() {
        flaws.gap(path, "ztunnel cannot dial a Unix socket, so this endpoint is left out");
    } else if address.is_empty() && endpoint.network.is_empty() {
        flaws.fault(path, "an endpoint needs an address or a network");
    } else if address.is_empty() {
        flaws.gap(path, "coracle knows no gateways between networks, so this endpoint cannot be reached");
    } else if coracle_object::address::ip(address).is_none() && (!is_host(address) || address.starts_with('*')) {
        flaws.fault(path, format_args!("{address:?} is neither an IP address nor a DNS name"));
    }
}
