//! What the few kinds that use more than their number use.

use coracle_api::core::v1::{PersistentVolumeClaim, Pod, ServiceSpec};
use coracle_api::resource::v1::{DeviceSubRequest, ResourceClaim};
use coracle_object::quantity::Notation;
use coracle_object::{Quantity, Text, text};
use jiff::{SignedDuration, Timestamp};

use super::Usage;
use crate::resources::{effective_limits, effective_requests, is_extended, is_huge_pages, is_native};

pub(super) const DEVICES_OF_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
const OF_STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// The most devices that one claim can be given.
const ALL_DEVICES: i64 = 32;

pub(super) fn count(number: i64) -> Quantity {
    Quantity::from_units(number, Notation::Decimal)
}

pub(super) fn is_for_pods(name: &str) -> bool {
    match name.split_once('.') {
        Some(("limits", resource)) => COMPUTE.contains(&resource),
        Some(("requests", resource)) => COMPUTE.contains(&resource) || is_huge_pages(resource) || !is_native(name),
        _ => name == "pods" || COMPUTE.contains(&name) || is_huge_pages(name),
    }
}

/// The last moment that a deleted pod's node has to confirm that it has stopped.
pub fn overdue_after(pod: Pod<'_>) -> Option<Timestamp> {
    let (due, grace) = pod.metadata().deletion_timestamp().zip(*pod.metadata().deletion_grace_period_seconds())?;
    due.checked_add(SignedDuration::from_secs(grace)).ok()
}

/// A pod that has finished uses nothing. Nor does one whose node has long failed to confirm its deletion.
pub(super) fn of_pod(pod: Pod<'_>, now: Timestamp) -> Usage {
    if pod.status().is_finished() || overdue_after(pod).is_some_and(|last| now > last) {
        return Usage::new();
    }
    let mut usage = Usage::from([("pods".into(), count(1))]);
    for (name, amount) in effective_requests(pod) {
        let is_standard = COMPUTE.contains(&name) || is_huge_pages(name);
        usage.extend(is_standard.then(|| (name.into(), amount)));
        usage.extend((is_standard || is_extended(name)).then(|| (text!("requests.{name}"), amount)));
    }
    let limits = effective_limits(pod).into_iter().filter(|(name, _)| COMPUTE.contains(name));
    usage.extend(limits.map(|(name, amount)| (text!("limits.{name}"), amount)));
    usage
}

pub(super) fn of_service(spec: ServiceSpec<'_>) -> Usage {
    let node_ports = match (*spec.type_(), *spec.allocate_load_balancer_node_ports()) {
        ("LoadBalancer", Some(false)) => spec.ports().iter().filter(|port| port.node_port() != 0).count(),
        ("LoadBalancer" | "NodePort", _) => spec.ports().len(),
        _ => 0,
    };
    let balancers = i64::from(spec.type_() == "LoadBalancer");
    let counts = [("services", 1), ("services.loadbalancers", balancers), ("services.nodeports", node_ports as i64)];
    counts.map(|(name, number)| (name.into(), count(number))).into()
}

pub(super) fn is_for_volume_claims(name: &str) -> bool {
    let name = name.rsplit_once(OF_STORAGE_CLASS).map_or(name, |(_, name)| name);
    matches!(name, "persistentvolumeclaims" | "requests.storage")
}

/// A claim whose request has been lowered still has the room that it was given.
pub(super) fn of_volume_claim(claim: PersistentVolumeClaim<'_>) -> Usage {
    let requested = claim.spec().resources().requests().get("storage").map(|amount| *amount);
    let allocated = claim.status().allocated_resources().get("storage").map_or(Quantity::ZERO, |amount| *amount);
    let storage = requested.map(|requested| allocated.max(requested));
    let whole_bytes = storage.map(|amount| Quantity::from_units(amount.units(), amount.notation()));

    let class = claim.storage_class().filter(|class| !class.is_empty());
    let mut usage = Usage::new();
    for (name, amount) in
        [("persistentvolumeclaims", count(1))].into_iter().chain(Some("requests.storage").zip(whole_bytes))
    {
        usage.insert(name.into(), amount);
        usage.extend(class.map(|class| (text!("{class}{OF_STORAGE_CLASS}{name}"), amount)));
    }
    usage
}

/// A request with alternatives counts the most that any of them asks of each class.
pub(super) fn of_device_claim(claim: ResourceClaim<'_>) -> Usage {
    let mut usage = Usage::new();
    for request in claim.spec().devices().requests().iter() {
        let mut most = Usage::new();
        for choice in request.first_available().iter().chain(request.exactly().map(|exactly| exactly.cast())) {
            let (name, devices) = devices_of(choice);
            let known = most.entry(name).or_default();
            *known = devices.max(*known);
        }
        most.into_iter().for_each(|(name, devices)| *usage.entry(name).or_default() += devices);
    }
    usage
}

fn devices_of(request: DeviceSubRequest<'_>) -> (Text, Quantity) {
    let devices = if request.allocation_mode() == "All" { ALL_DEVICES } else { *request.count() };
    (text!("{}{DEVICES_OF_CLASS}", request.device_class_name()), count(devices))
}

#[cfg(test)]
mod tests {
    use coracle_api::{Draft, Shape, core::v1::shape, resource};
    use coracle_object::Qualified;

    use super::*;
    use crate::quota::Counted;

    /// Also checks that the resource owns up to each name that it uses.
    fn usage<S: Shape>(group: &str, name: &str, text: &str) -> String {
        let (counted, object) = (Counted::of(Qualified { name, group }).unwrap(), Draft::<S>::from_yaml(text).unwrap());
        let usage = counted.measure(&object.into_map(), Timestamp::constant(100, 0)).usage;
        assert!(usage.keys().all(|name| counted.can_use(name)) && !counted.can_use("count/others"));
        Vec::from_iter(usage.iter().map(|(name, amount)| format!("{name}={amount}"))).join(" ")
    }

    #[test]
    fn a_pod_uses_what_it_asks_for_until_it_is_over() {
        let resources = "{requests: {cpu: 1, hugepages-2Mi: 4Mi, a.b/c: 2}, limits: {memory: 1Gi, a.b/c: 2}}";
        let pod = |rest| {
            usage::<shape::Pod>("", "pods", &format!("{{spec: {{containers: [{{resources: {resources}}}]}}, {rest}}}"))
        };
        let deleted = |grace| {
            format!("metadata: {{deletionTimestamp: '1970-01-01T00:01:00Z', deletionGracePeriodSeconds: {grace}}}")
        };
        let (waiting, overdue) = (deleted(40), deleted(39));
        assert_eq!(
            pod(waiting.as_str()),
            "count/pods=1 cpu=1 hugepages-2Mi=4Mi limits.memory=1Gi pods=1 requests.a.b/c=2 requests.cpu=1 \
             requests.hugepages-2Mi=4Mi"
        );
        assert_eq!([pod(&overdue), pod("status: {phase: Failed}")], ["count/pods=1"; 2]);
    }

    #[test]
    fn other_kinds_use_their_number_and_what_is_scarce() {
        let balancer = "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{}, {nodePort: 1}]}";
        assert_eq!(
            usage::<shape::Service>("", "services", balancer),
            "count/services=1 services=1 services.loadbalancers=1 services.nodeports=1"
        );
        let claim = "{spec: {storageClassName: x, resources: {requests: {storage: 1}}}, status: {allocatedResources: {storage: 1500m}}}";
        assert_eq!(
            usage::<shape::PersistentVolumeClaim>("", "persistentvolumeclaims", claim).replace(OF_STORAGE_CLASS, ":"),
            "count/persistentvolumeclaims=1 persistentvolumeclaims=1 requests.storage=2 x:persistentvolumeclaims=1 x:requests.storage=2"
        );
        let choices = "[{deviceClassName: a, count: 3}, {deviceClassName: a, count: 2}, {deviceClassName: b, allocationMode: All}]";
        let devices = format!(
            "spec: {{devices: {{requests: [{{exactly: {{deviceClassName: a, count: 1}}}}, {{firstAvailable: {choices}}}]}}}}"
        );
        assert_eq!(
            usage::<resource::v1::shape::ResourceClaim>("resource.k8s.io", "resourceclaims", &devices)
                .replace(DEVICES_OF_CLASS, ""),
            "a=4 b=32 count/resourceclaims.resource.k8s.io=1"
        );
        assert_eq!(usage::<shape::Secret>("", "secrets", "{}"), "count/secrets=1 secrets=1");
        assert_eq!(usage::<shape::Secret>("a.b", "secrets", "{}"), "count/secrets.a.b=1");
        assert!(Counted::of(Qualified { name: "events", group: "" }).is_none());
    }
}
