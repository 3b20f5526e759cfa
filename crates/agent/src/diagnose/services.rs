//! Why a Service leads nowhere.

use std::collections::HashSet;

use coracle_object::{Map, Value};
use itertools::Itertools;

use super::{Cause, Finding, Survey};
use crate::call::{address, within};
use crate::link::selector_of;
use crate::loose::Loose;
use crate::read::columns::{holds, replicas};

/// One that does not say counts as ready.
pub(crate) fn is_ready_endpoint(endpoint: &Value) -> bool {
    endpoint.find("conditions.ready").as_bool() != Some(false)
}

pub(super) fn leads_somewhere(slice: &Map) -> bool {
    slice.items("endpoints").iter().any(is_ready_endpoint)
}

impl Survey {
    /// The namespace and name of each Service that has a ready endpoint with a port, or that needs no port.
    pub(crate) fn served(&self) -> HashSet<(&str, &str)> {
        let slices = self.all("EndpointSlice").iter().filter(|slice| leads_somewhere(slice));
        let has_port = |slice: &&Map| {
            !slice.items("ports").is_empty() || slice.meta().labels().contains_key("service.kubernetes.io/headless")
        };
        slices
            .filter(has_port)
            .filter_map(|it| Some((it.namespace(), it.meta().labels().text("kubernetes.io/service-name")?)))
            .collect()
    }
}

pub(super) fn examine(survey: &Survey, of_pods: &[Finding]) -> Vec<Finding> {
    if !survey.has("EndpointSlice") || !survey.has("Pod") {
        return Vec::new();
    }
    let (served, sick) = (survey.served(), HashSet::<&str>::from_iter(of_pods.iter().map(|it| it.uid.as_str())));
    let workloads = survey.all("Deployment").iter().chain(survey.all("StatefulSet"));
    let idle = workloads.filter(|it| replicas(it) == Some((0, 0))).into_group_map_by(|it| it.namespace());
    let examine = |service: &Map| {
        let selector = selector_of(service).filter(|_| service.text("spec.type") != "ExternalName")?;
        let pods = survey.pods_selected_by(service);
        if pods.is_empty() {
            let selects = |workload: &&Map| {
                let labels = workload.entries("spec.template.metadata.labels");
                service.entries("spec.selector").iter().all(|(key, value)| labels.get(key) == Some(value))
            };
            // Scaling to zero is a choice.
            let is_meant = idle.get(service.namespace()).is_some_and(|idle| idle.iter().any(selects));
            let finding = Cause::NoEndpoints.of(service, format_args!("no pod has the labels {selector}"));
            return (!is_meant).then(|| finding.then(format!("get pods --show-labels{}", within(service.namespace()))));
        }
        let ports = pods.iter().flat_map(|pod| pod.items("spec.containers")).flat_map(|it| it.items("ports"));
        let mut wanted = service.items("spec.ports").iter().filter_map(|port| port.find("targetPort").as_str());
        if let Some(name) = wanted.find(|name| !ports.clone().any(|port| port.text("name") == *name)) {
            return Some(Cause::NoEndpoints.of(service, format_args!("none of its pods has a port named {name}")));
        }
        let first_sick =
            pods.iter().find(|pod| sick.contains(pod.uid())).filter(|_| !pods.iter().any(|pod| holds(pod, "Ready")))?;
        let finding = Cause::NoEndpoints.of(service, format_args!("none of its {} pods is ready", pods.len()));
        Some(finding.then(format!("diagnose {}", address(first_sick))))
    };
    survey
        .all("Service")
        .iter()
        .filter(|it| !served.contains(&(it.namespace(), it.name())))
        .filter_map(examine)
        .collect()
}
