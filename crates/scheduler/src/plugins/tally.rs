use std::sync::Arc;

use coracle_object::Text;

use crate::cluster::{Cluster, NodeId, Topology};

/// A count for each domain of one topology key.
pub(super) struct Tally {
    pub(super) topology: Arc<Topology>,
    pub(super) counts: Vec<i64>,
    /// What each pod of the template adds where it goes.
    pub(super) step: i64,
}

impl Tally {
    pub(super) fn new(cluster: &Cluster, key: &Text) -> Self {
        let topology = cluster.nodes.topology(key);
        Self { counts: vec![0; topology.domain_count()], topology, step: 0 }
    }

    /// The count in the node's domain, or `None` if it lacks the label.
    pub(super) fn at(&self, node: NodeId) -> Option<i64> {
        Some(self.counts[self.topology.domain(node)?])
    }

    pub(super) fn add(&mut self, node: NodeId, amount: i64) {
        if let Some(domain) = self.topology.domain(node) {
            self.counts[domain] += amount;
        }
    }

    pub(super) fn placed(&mut self, node: NodeId) {
        self.add(node, self.step);
    }

    /// Nodes go together if they share a domain, or if each is a domain of its own and their counts are equal.
    pub(super) fn traits(&self, node: NodeId, traits: &mut Vec<i64>) {
        traits.extend(match self.topology.domain(node) {
            None => [0, 0],
            Some(domain) if self.topology.is_solitary(domain) => [1, self.counts[domain]],
            Some(domain) => [2, domain as i64],
        });
    }
}
