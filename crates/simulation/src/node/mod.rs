//! What a kubelet does for its Node.

mod lease;
mod registration;
mod status;

use std::sync::Arc;

use coracle_api::core::v1::shape::Node;
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;
pub use lease::Leases;
pub(crate) use registration::{is_registered, register};
pub(crate) use status::{Machine, report};

use crate::host::Host;

/// Registers each Node that asks for simulation, once it has a pod range, and keeps its status as a kubelet would.
pub struct Nodes {
    nodes: Objects<Node>,
    /// The size that each was first seen with, to which it heals.
    machines: HashMap<Text, Machine>,
}

impl Nodes {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self { nodes: registry.objects(), machines: HashMap::default() }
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
        self.machines.clear();
        queue.extend(self.nodes.all().iter().map(|node| node.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some([old, new]) = self.nodes.sides(change) else { return };
        let host = new.as_ref().map(|node| *node.summary::<Host>());
        if host.is_some_and(|host| host.is_up) {
            queue.extend(new.map(|node| node.name().into()));
        } else if let Some(old) = old {
            self.machines.remove(old.name());
        }
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let Some(stored) = self.nodes.get("", name) else { return Plan::default() };
        let host = stored.summary::<Host>();
        let Some(range) = host.range.filter(|_| host.is_up) else { return Plan::default() };
        let old = stored.decode();
        let mut node = old.clone();
        register(&mut node, range);
        if node != old {
            return Plan::from_iter([Action::update(node)]);
        }
        report(&mut node, self.machines.entry(name.clone()).or_insert_with(|| Machine::of(old.view())), range, now);
        Plan::from_iter((node != old).then(|| Action::update_status(node)))
    }
}
