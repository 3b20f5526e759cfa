//! What a kubelet does for its Node.

mod lease;
mod ranges;
mod registration;
mod status;

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::shape::Node;
use coracle_control::{Action, Controller, Identity, Notice, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;
pub use lease::Leases;
pub(crate) use ranges::FreeRanges;
pub(crate) use registration::register;
pub(crate) use status::{Machine, report};

use crate::host::{Host, PodRange};

/// Registers each Node that asks for simulation, and keeps its status as a kubelet would.
pub struct Nodes {
    nodes: Objects<Node>,
    /// The size that each was first seen with, to which it heals.
    machines: HashMap<Text, Machine>,
    /// Worked out when a node first needs a range.
    free: Option<FreeRanges>,
}

impl Nodes {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self { nodes: registry.objects(), machines: HashMap::default(), free: None }
    }

    fn take_range(&mut self) -> Option<PodRange> {
        // The ranges of deleted nodes come back only once the rest have run out.
        self.free
            .as_mut()
            .and_then(FreeRanges::take)
            .or_else(|| self.free.insert(FreeRanges::among(&self.nodes.all())).take())
    }
}

impl Controller for Nodes {
    type Key = Text;

    fn identity(&self) -> Identity {
        crate::identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        (self.machines, self.free) = Default::default();
        queue.extend(self.nodes.all().iter().map(|node| node.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some([old, new]) = self.nodes.sides(change) else { return };
        let host = new.as_ref().map(|node| *node.summary::<Host>());
        if let Some((free, range)) = self.free.as_mut().zip(host.and_then(|host| host.range)) {
            free.exclude(range);
        }
        if host.is_some_and(|host| host.is_simulated) {
            queue.extend(new.map(|node| node.name().into()));
        } else if let Some(old) = old {
            self.machines.remove(old.name());
        }
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let Some(stored) = self.nodes.get("", name).filter(|node| node.summary::<Host>().is_simulated) else {
            return Plan::default();
        };
        let (old, mut plan) = (stored.decode(), Plan::default());
        let mut node = old.clone();
        let range =
            if old.view().spec().pod_cidr().is_empty() { self.take_range() } else { stored.summary::<Host>().range };
        let Some(range) = range else {
            plan.notices.push(Notice::warning(
                Node::TYPE,
                &stored,
                "CIDRNotAvailable",
                "It cannot be simulated without a pod range",
            ));
            return plan;
        };
        register(&mut node, range);
        if node != old {
            return Plan::from_iter([Action::update(node)]);
        }
        report(&mut node, self.machines.entry(name.clone()).or_insert_with(|| Machine::of(old.view())), range, now);
        Plan::from_iter((node != old).then(|| Action::update_status(node)))
    }
}
