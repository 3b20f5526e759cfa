//! The defaults that a Pod gets and a template does not.

use coracle_api::core::v1::{ContainerDraft, PodDraft, PodIPDraft, PodSpecDraft, PodStatusDraft};
use coracle_object::{Quantity, Text, Value};
use coracle_policy::resources::{Bound, containers_total, is_huge_pages, is_pod_level};

use crate::shared::pod::default_pod_template;
use crate::shared::resources::{round_requirements, round_resources};

pub(super) fn default_pod(pod: &mut PodDraft) {
    let spec = pod.spec();
    let is_on_host_network = *spec.view().host_network();
    let default_container = |container: &mut ContainerDraft| {
        request_limits(container);
        if is_on_host_network {
            for port in container.ports().iter_mut() {
                let number = *port.view().container_port();
                port.host_port().or(number);
            }
        }
    };
    spec.containers().iter_mut().for_each(default_container);
    spec.init_containers().iter_mut().for_each(default_container);
    default_pod_resources(spec);
    spec.enable_service_links().or(true);
    if spec.view().termination_grace_period_seconds().is_some_and(i64::is_negative) {
        spec.termination_grace_period_seconds().set(1);
    }
    // This comes last, since amounts are summed before they are rounded.
    default_pod_template(pod.cast());
    default_status(pod.status());
}

/// A limit with no request is requested in full.
fn request_limits(container: &mut ContainerDraft) {
    let resources = container.view().resources();
    let (limits, requests) = (resources.limits().as_map(), resources.requests().as_map());
    if limits.keys().any(|name| !requests.contains_key(name)) {
        let merged = limits.iter().chain(requests.iter()).map(|(name, amount)| (name.clone(), amount.clone()));
        let merged = Value::Map(merged.collect());
        container.resources().as_map_mut().insert("requests", merged);
    }
}

/// Pod-level resources that are given in part are completed from the containers'.
pub(super) fn default_pod_resources(spec: &mut PodSpecDraft) {
    let Some(given) = spec.view().resources().filter(|given| given.limits().len() + given.requests().len() > 0) else {
        return;
    };
    let is_unset = |name: &str| !given.limits().contains_key(name) && !given.requests().contains_key(name);
    let limits = containers_total(spec.view(), Bound::Limits).into_iter();
    let limits = owned(limits.filter(|(name, _)| is_huge_pages(name) && is_unset(name)));
    spec.resources().edit().limits().extend(limits);

    let given = spec.view().resources().or_blank();
    if !given.limits().is_empty() {
        // Of two amounts for one name the later stays, so the containers' requests win over the pod's limits.
        let limits = given.limits().iter().map(|(name, limit)| (name, *limit)).filter(|(name, _)| is_pod_level(name));
        let totals = containers_total(spec.view(), Bound::Requests).into_iter();
        let requests = limits.chain(totals.filter(|(name, _)| matches!(*name, "cpu" | "memory")));
        let requests = owned(requests.filter(|(name, _)| !given.requests().contains_key(name)));
        spec.resources().edit().requests().extend(requests);
    }
}

fn owned<'a>(amounts: impl Iterator<Item = (&'a str, Quantity)>) -> Vec<(Text, Quantity)> {
    amounts.map(|(name, amount)| (name.into(), amount)).collect()
}

fn default_status(status: &mut PodStatusDraft) {
    // `podIP` is the first of `podIPs`. It wins if they differ, as then a client that knows only it has written it.
    let (single, first) = (*status.view().pod_ip(), status.view().pod_ips().first().map_or("", |first| *first.ip()));
    if single != first {
        let (is_given, address) = (!single.is_empty(), Text::new(if single.is_empty() { first } else { single }));
        if is_given {
            status.pod_ips().set([PodIPDraft::build(|entry| entry.ip().set(address))]);
        } else {
            status.pod_ip().set(address);
        }
    }
    status.for_each_container(|container| {
        round_resources(container.allocated_resources());
        container.resources().if_set(round_requirements);
    });
}

#[cfg(test)]
mod tests {
    use crate::core::pod::Pods;
    use crate::testing::Trial;

    #[test]
    fn what_is_left_out_follows_from_what_is_given() {
        for (spec, path, want) in [
            ("{}", "enableServiceLinks", "true"),
            ("{terminationGracePeriodSeconds: -5}", "terminationGracePeriodSeconds", "1"),
            (
                "{hostNetwork: true, initContainers: [{ports: [{containerPort: 80}]}]}",
                "initContainers.0.ports.0.hostPort",
                "80",
            ),
            (
                "{containers: [{resources: {limits: {cpu: 2, memory: 1Gi}, requests: {cpu: 1}}}]}",
                "containers.0.resources.requests",
                r#"{"cpu":"1","memory":"1Gi"}"#,
            ),
            (
                "{resources: {limits: {cpu: 4, memory: 1Gi}}, containers: [{resources: {limits: {cpu: 1, hugepages-2Mi: 4Mi}}}]}",
                "resources",
                r#"{"limits":{"cpu":"4","hugepages-2Mi":"4Mi","memory":"1Gi"},"requests":{"cpu":"1","hugepages-2Mi":"4Mi","memory":"1Gi"}}"#,
            ),
            (
                "{resources: {requests: {cpu: 4}}, containers: [{resources: {limits: {memory: 1}}}]}",
                "resources",
                r#"{"requests":{"cpu":"4"}}"#,
            ),
        ] {
            assert_eq!(Trial::of(Pods).create(&format!("spec: {spec}")).at(&format!("spec.{path}")), want, "{spec}");
        }
    }

    #[test]
    fn the_single_address_wins_over_the_list() {
        let written = |status| Trial::of(Pods).update_subresource("status", "", status);
        assert_eq!(written("status: {podIP: '::2', podIPs: [{ip: '::1'}]}").at("status.podIPs"), r#"[{"ip":"::2"}]"#);
        assert_eq!(written("status: {podIPs: [{ip: '::1'}, {ip: 1.1.1.1}]}").at("status.podIP"), r#""::1""#);
    }
}
