//! Tells which Services only simulated pods stand behind. Nothing could answer a call to one, so none is made.

use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::{Node, Pod, Service};
use coracle_api::discovery::v1::shape::EndpointSlice;

use super::{IsSimulated, ServicePort};
use crate::{Registry, Stored};

impl Registry {
    /// Why calls to this Service are skipped, if they are, as the end of a sentence.
    pub fn why_skipped(&self, ServicePort { namespace, name, .. }: &ServicePort) -> Option<String> {
        let may_skip =
            self.settings.skips_simulated_services && self.settings.service_addresses.get(namespace, name).is_none();
        (may_skip && self.is_only_simulated(namespace, name)?)
            .then(|| format!("only simulated pods stand behind the Service {namespace}/{name}"))
    }

    /// `None` if nothing stands behind it.
    fn is_only_simulated(&self, namespace: &str, name: &str) -> Option<bool> {
        let service = self.objects::<Service>().get(namespace, name)?;
        let (spec, nodes) = (service.view().spec(), self.objects::<Node>());
        if spec.selector().is_empty() || spec.type_() == "ExternalName" {
            return None;
        }
        let is_simulated = |node: &Stored<Node>| node.summary::<IsSimulated>().0;
        let will_be_simulated = || self.simulator().is_some() && !nodes.any(|node| !is_simulated(node));
        let is_simulated_on = |node: &str| match node {
            "" => will_be_simulated(),
            node => nodes.get("", node).as_ref().is_some_and(is_simulated),
        };

        // Endpoints spare a search of the namespace, but a pod that waits for a Secret has none.
        let slices: Vec<Stored<EndpointSlice>> = self.endpoint_slices(namespace, name);
        let endpoints = slices.iter().flat_map(|slice| slice.view().endpoints().iter());
        let by_endpoints = || verdict(endpoints.map(|endpoint| endpoint.node_name().is_some_and(is_simulated_on)));
        let by_pods = || {
            let pods = self.objects::<Pod>().in_namespace(namespace);
            let picked = pods.iter().filter(|pod| spec.selector().iter().all(|(key, to)| pod.label(key) == Some(*to)));
            verdict(picked.map(|pod| is_simulated_on(&pod.selectable("spec.nodeName").unwrap_or_default())))
        };
        // An installer does not wait between a Deployment and the objects that its webhook is asked about.
        let by_deployments = || {
            let is_behind = |deployment: &Stored<Deployment>| {
                let wanted = deployment.view().spec();
                let labels = wanted.template().metadata().labels();
                *wanted.replicas() != Some(0) && spec.selector().iter().all(|(key, to)| labels.text(key) == Some(*to))
            };
            self.objects().in_namespace(namespace).iter().any(is_behind).then(will_be_simulated)
        };
        by_endpoints().or_else(by_pods).or_else(by_deployments)
    }
}

/// Whether all are true, if there are any.
fn verdict(mut findings: impl Iterator<Item = bool>) -> Option<bool> {
    findings.next().map(|first| first && findings.all(|each| each))
}
