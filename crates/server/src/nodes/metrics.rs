//! The use of pods and nodes, simulated or real, in the form of `metrics.k8s.io`.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::core::v1::shape::{Node, Pod};
use coracle_object::selector::LabelSelector;
use coracle_object::{Map, Quantity, Text, Value, map};
use coracle_registry::{Simulator, Usage};
use coracle_store::Object;

use super::Nodes;
use super::usage::{Measured, Reports};

impl Nodes {
    /// A cluster with no controllers shows only what a bare API server does, whatever Nodes are written to it.
    pub(crate) fn have_metrics(&self) -> bool {
        self.registry.simulator().is_some() || self.registry.settings().has_controllers && self.has_kubelets()
    }

    /// The list that a client would get, or `None` if no node is real.
    pub async fn pod_metrics(&self, namespace: &str, selector: &LabelSelector) -> Option<Value> {
        if !self.has_kubelets() {
            return None;
        }
        let pods = self.registry.objects::<Pod>().in_namespace(namespace);
        let selected = pods.iter().filter(|pod| selector.matches(|key| pod.label(key)));
        let selected = Vec::from_iter(selected.map(|pod| pod.object().clone()));
        Some(map! { "items": Value::from_iter(self.measure(&selected).await) }.into())
    }

    /// Of pods or of nodes. It leaves out a pod with no running container, and a node that is down.
    pub(crate) async fn measure(&self, objects: &[Arc<Object>]) -> impl Iterator<Item = Map> {
        let pods = self.registry.objects::<Pod>().collection();
        let hosts = objects.iter().map(|it| Text::new(if it.collection() == pods { it.node() } else { it.name() }));
        let reports = self.reports(BTreeSet::from_iter(hosts)).await;
        let simulator = self.registry.simulator();
        objects
            .iter()
            .filter_map(move |object| self.metrics_of(object, object.collection() == pods, &reports, simulator))
    }

    fn metrics_of(
        &self,
        object: &Arc<Object>,
        is_pod: bool,
        reports: &Reports,
        simulator: Option<&dyn Simulator>,
    ) -> Option<Map> {
        let reported = if is_pod { reports.of_pod(object) } else { reports.of_node(object) };
        let Measured { at, window, usage } = reported.or_else(|| self.simulated(object, simulator?))?;
        let amounts = |cpu: Quantity, memory: Quantity| map! { "cpu": cpu, "memory": memory };
        let labels: Map = object.labels().map(|(key, value)| (key.to_owned(), value)).collect();
        let now = self.registry.clock().now();
        let mut metadata = map! { "name": object.name(), "creationTimestamp": now, "labels": labels };
        let mut metrics = map! { "timestamp": at, "window": window };
        if is_pod {
            let container = |it: Usage| map! { "name": it.container, "usage": amounts(it.cpu, it.memory) };
            metadata.insert("namespace", object.namespace());
            metrics.insert("containers", Value::from_iter(usage.into_iter().map(container)));
        } else {
            let (cpu, memory) = (usage.iter().map(|it| it.cpu).sum(), usage.iter().map(|it| it.memory).sum());
            metrics.insert("usage", amounts(cpu, memory));
        }
        metrics.insert("metadata", metadata);
        Some(metrics)
    }

    fn simulated(&self, object: &Arc<Object>, simulator: &dyn Simulator) -> Option<Measured> {
        let (registry, pods) = (&*self.registry, self.registry.objects::<Pod>());
        let usage = match pods.cast(object) {
            Some(pod) => Some(simulator.usage(registry, &pod)).filter(|usage| !usage.is_empty())?,
            None => {
                let node = registry.objects::<Node>().cast(object).filter(|node| simulator.is_up(node))?;
                pods.on_node(node.name()).iter().flat_map(|pod| simulator.usage(registry, pod)).collect()
            }
        };
        Some(Measured { at: registry.clock().now(), window: "0s", usage })
    }
}
