//! What the API server asks of simulated nodes.

mod log;
mod usage;

use std::sync::Arc;

use coracle_api::core::v1::PodLogOptions;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_object::{Map, Reason, Status};
use coracle_registry::{Log, Registry, Simulator, Stored, Usage};

use crate::host::{Host, is_any_simulated};
use crate::script::{Rules, review};

#[derive(Debug, Default)]
pub struct Answers {
    pub rules: Arc<Rules>,
}

impl Answers {
    fn is_reachable(&self, registry: &Registry, pod: &Stored<Pod>) -> bool {
        registry.objects().get("", pod.node()).is_some_and(|node| self.is_up(&node))
    }
}

impl Simulator for Answers {
    fn is_on(&self, registry: &Registry) -> bool {
        is_any_simulated(&registry.objects())
    }

    fn is_up(&self, node: &Stored<Node>) -> bool {
        node.summary::<Host>().is_up
    }

    fn review(&self, kind: &str, object: &Map) -> Vec<String> {
        review(kind, object)
    }

    fn log(&self, registry: &Registry, pod: &Stored<Pod>, options: PodLogOptions<'_>) -> Result<Log, Status> {
        if !self.is_reachable(registry, pod) {
            return Err(Status::new(Reason::ServiceUnavailable, format_args!("the node {} is down", pod.node())));
        }
        log::read(registry, &self.rules, pod, options)
    }

    fn usage(&self, registry: &Registry, pod: &Stored<Pod>) -> Vec<Usage> {
        if self.is_reachable(registry, pod) { usage::of(registry, &self.rules, pod) } else { Vec::new() }
    }
}
