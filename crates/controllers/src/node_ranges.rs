//! Gives nodes the ranges that their pods' addresses come from. Nothing else does while the cluster runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::core::v1::shape::Node;
use coracle_api::{SIMULATED_NODE_ANNOTATION, Shape};
use coracle_control::{Action, Controller, Identity, Notice, Plan, Queue};
use coracle_object::{Text, ToText};
use coracle_registry::{FreeRanges, Objects, PodRanges, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;

/// Which nodes are given ranges.
#[derive(Clone, Copy, PartialEq)]
pub enum RangesFor {
    SimulatedNodes,
    AllNodes,
}

pub fn node_ranges(registry: &Arc<Registry>, takers: RangesFor) -> impl Controller + use<> {
    let (free, has_stale_gaps, offered, waiting) = Default::default();
    NodeRanges { registry: registry.clone(), nodes: registry.objects(), takers, free, has_stale_gaps, offered, waiting }
}

struct NodeRanges {
    registry: Arc<Registry>,
    nodes: Objects<Node>,
    takers: RangesFor,
    /// Worked out when a node first needs a range.
    free: Option<FreeRanges>,
    /// Whether ranges have come free since then. They are given out again only once the rest have run out.
    has_stale_gaps: bool,
    /// To nodes that have not yet been seen to have them.
    offered: HashMap<Text, PodRanges>,
    /// For a range to come free.
    waiting: BTreeSet<Text>,
}

fn ranges_of(node: &Stored<Node>) -> &PodRanges {
    node.summary()
}

impl NodeRanges {
    fn take(&mut self) -> Option<PodRanges> {
        if let Some(ranges) = self.free.as_mut().and_then(FreeRanges::take) {
            return Some(ranges);
        } else if self.free.is_some() && !std::mem::take(&mut self.has_stale_gaps) {
            return None;
        }
        let free = self.free.insert(self.registry.free_pod_ranges());
        self.offered.values().for_each(|ranges| free.exclude(&ranges.0));
        free.take()
    }
}

impl Controller for NodeRanges {
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity { component: "cidrAllocator", ..Identity::controller("node-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        self.free = None;
        let bare = self.nodes.all().into_iter().filter(|node| ranges_of(node).0.is_empty());
        queue.extend(bare.map(|node| node.name().into()).chain(self.offered.keys().cloned()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some(name) = change.sides().next().map(|node| Text::new(node.name())) else { return };
        let held = change.new.as_ref().and_then(|node| self.nodes.cast(node));
        let held = held.as_ref().map(ranges_of);
        match held {
            Some(held) => self.free.iter_mut().for_each(|free| free.exclude(&held.0)),
            None => {
                self.has_stale_gaps = true;
                queue.add(name.clone());
                queue.extend(std::mem::take(&mut self.waiting));
            }
        }
        if held.is_some_and(|held| held.0.is_empty()) || self.offered.contains_key(&name) {
            queue.add(name);
        }
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        let offered = self.offered.remove(name);
        let Some(stored) = self.nodes.get("", name) else { return Plan::default() };
        let mut node = stored.decode();
        let is_simulated = node.view().metadata().annotations().text(SIMULATED_NODE_ANNOTATION) == Some("true");
        let is_taker = is_simulated || self.takers == RangesFor::AllNodes;
        if !is_taker || stored.is_being_deleted() || !node.view().spec().pod_cidrs().is_empty() {
            self.has_stale_gaps |= offered.is_some_and(|offered| offered.0 != ranges_of(&stored).0);
            return Plan::default();
        }
        let Some(ranges) = offered.or_else(|| self.take()) else {
            self.waiting.insert(name.clone());
            let notice = Notice::warning(Node::TYPE, &stored, "CIDRNotAvailable", "Other nodes have every pod range");
            return Plan { notices: vec![notice], ..Plan::default() };
        };
        node.spec().pod_cidr().set(ranges.0.first().map(ToText::to_smolstr));
        node.spec().pod_cidrs().extend(ranges.0.iter().map(ToText::to_smolstr));
        self.offered.insert(name.clone(), ranges);
        Plan::from_iter([Action::update(node)])
    }
}
