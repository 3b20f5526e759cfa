//! What the scheduler keeps of the cluster: each node's room, and counts of where pods are.

mod census;
mod nodes;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;

use census::Census;
use coracle_control::Name;
use coracle_object::Text;
use coracle_store::Object;
use foldhash::HashMap;
pub(crate) use nodes::{Load, Node, NodeId, Nodes, Offer};
pub(crate) use topology::Topology;

use crate::pod::{Footprint, Peer, Term};

#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) nodes: Nodes,
    /// Where the pods are that look alike to a selector.
    pub(crate) peers: Census<Peer>,
    /// Where the pods are that hold each affinity term.
    pub(crate) terms: Census<Term>,
    pub(crate) namespaces: HashMap<Text, Arc<Object>>,
    /// Where the pods are that mount each claim.
    pub(crate) mounts: Census<Name>,
    /// How many pods have each priority.
    priorities: BTreeMap<i32, i32>,
}

impl Cluster {
    /// The node need not exist: a pod may be bound to one that comes later.
    pub(crate) fn add_pod(&mut self, node: &str, peer: &Peer, footprint: &Footprint) {
        self.count_pod(node, peer, footprint, 1);
    }

    pub(crate) fn remove_pod(&mut self, node: &str, peer: &Peer, footprint: &Footprint) {
        self.count_pod(node, peer, footprint, -1);
    }

    fn count_pod(&mut self, node: &str, peer: &Peer, footprint: &Footprint, change: i32) {
        let node = self.nodes.load(node, footprint, change);
        self.peers.count(peer, node, change);
        footprint.terms.iter().for_each(|term| self.terms.count(term, node, change));
        footprint.mounts().iter().for_each(|mount| self.mounts.count(&mount.claim, node, change));
        let pods = self.priorities.entry(footprint.priority).or_default();
        *pods += change;
        if *pods == 0 {
            self.priorities.remove(&footprint.priority);
        }
    }

    pub(crate) fn has_pods_below(&self, priority: i32) -> bool {
        self.priorities.keys().next().is_some_and(|lowest| *lowest < priority)
    }

    pub(crate) fn term_selects(&self, term: &Term, peer: &Peer) -> bool {
        let is_namespace_selected = || {
            let namespace = self.namespaces.get(&peer.namespace);
            term.namespace_selector.as_ref().is_some_and(|selector| selector.matches(|key| namespace?.label(key)))
        };
        peer.matches(term.selector.as_ref()) && (term.namespaces.contains(&peer.namespace) || is_namespace_selected())
    }
}
