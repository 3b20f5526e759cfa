//! Tells kubelets how long they may cache Secrets and ConfigMaps: the larger the cluster, the longer.

use coracle_api::core::v1::{self, shape::Node};
use coracle_control::{Action, Controller, Identity, Name, Plan, Queue, Type};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Summary};
use coracle_store::{Change, CollectionId};
use foldhash::HashSet;
use jiff::Timestamp;

const ANNOTATION: &str = "node.alpha.kubernetes.io/ttl";

/// The fewest and the most nodes at each step, and its seconds. They overlap, so that one node does not flip them all.
const STEPS: [(usize, usize, &str); 5] =
    [(0, 100, "0"), (90, 500, "15"), (450, 1000, "30"), (900, 2000, "60"), (1800, usize::MAX, "300")];

pub fn node_ttl(registry: &Registry) -> impl Controller + use<> {
    NodeTtl { nodes: registry.objects(), names: HashSet::default(), step: 0 }
}

struct NodeTtl {
    nodes: Objects<Node>,
    names: HashSet<Text>,
    step: usize,
}

/// The step that the node says.
struct Stated(Option<usize>);

impl Summary for Stated {
    type Shape = Node;

    fn of(node: v1::Node<'_>) -> Self {
        Self(STEPS.iter().position(|(.., seconds)| node.metadata().annotations().text(ANNOTATION) == Some(seconds)))
    }
}

/// The nearest to `present` that suits this many nodes.
fn step_for(nodes: usize, present: usize) -> usize {
    let suitable = (0..STEPS.len()).filter(|step| (STEPS[*step].0..=STEPS[*step].1).contains(&nodes));
    suitable.min_by_key(|step| step.abs_diff(present)).unwrap_or(present)
}

impl Controller for NodeTtl {
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::controller("ttl-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        self.names = self.nodes.all().iter().map(|node| node.name().into()).collect();
        self.step = step_for(self.names.len(), self.step);
        queue.extend(self.names.iter().cloned());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some(name) = change.sides().next().map(|node| Text::new(node.name())) else { return };
        if change.new.is_some() {
            self.names.insert(name.clone());
            queue.add(name);
        } else {
            self.names.remove(&name);
        }
        let step = step_for(self.names.len(), self.step);
        if std::mem::replace(&mut self.step, step) != step {
            queue.extend(self.names.iter().cloned());
        }
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        let behind = self.nodes.get("", name).filter(|node| node.summary::<Stated>().0 != Some(self.step));
        Plan::from_iter(behind.map(|node| {
            let patch = v1::NodeDraft::build(|it| it.metadata().annotations().insert(ANNOTATION, STEPS[self.step].2));
            Action::Patch { kind: Type::of::<Node>(), name: Name::of(&node), patch: patch.into_map() }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_kept_until_the_cluster_has_well_left_it() {
        let mut step = 0;
        let seconds = [0, 100, 101, 90, 89, 5000, 1800, 1799, 3].map(|nodes| {
            step = step_for(nodes, step);
            STEPS[step].2
        });
        assert_eq!(seconds, ["0", "0", "15", "15", "0", "300", "300", "60", "0"]);
    }
}
