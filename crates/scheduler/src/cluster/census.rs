use std::hash::Hash;

use foldhash::HashMap;

use super::NodeId;

/// How many pods of some sort each node has.
pub(crate) type Whereabouts = HashMap<NodeId, i32>;

/// Pods counted by sort. A rule is then tested once for each sort, rather than once for each pod.
pub(crate) struct Census<Sort>(HashMap<Sort, Whereabouts>);

impl<Sort> Default for Census<Sort> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<Sort: Clone + Eq + Hash> Census<Sort> {
    pub(super) fn count(&mut self, sort: &Sort, node: NodeId, change: i32) {
        let Some(nodes) = self.0.get_mut(sort) else {
            self.0.insert(sort.clone(), [(node, change)].into_iter().collect());
            return;
        };
        let count = nodes.entry(node).or_default();
        *count += change;
        if *count == 0 {
            nodes.remove(&node);
        }
        if nodes.is_empty() {
            self.0.remove(sort);
        }
    }

    pub(crate) fn total(&self, sort: &Sort) -> i64 {
        self.0.get(sort).into_iter().flat_map(HashMap::values).map(|pods| i64::from(*pods)).sum()
    }

    /// The pods of every sort that is wanted: the sort, a node, and how many are on it.
    pub(crate) fn find(&self, is_wanted: impl Fn(&Sort) -> bool) -> impl Iterator<Item = (&Sort, NodeId, i64)> {
        let wanted = self.0.iter().filter(move |(sort, _)| is_wanted(sort));
        wanted.flat_map(|(sort, nodes)| nodes.iter().map(move |(node, count)| (sort, *node, i64::from(*count))))
    }
}
