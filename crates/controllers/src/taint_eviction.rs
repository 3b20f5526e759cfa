//! Deletes the pods that do not tolerate a `NoExecute` taint of their node, or tolerate it no longer.

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_control::{Action, Controller, Identity, Name, Notice, Plan, Queue};
use coracle_object::Text;
use coracle_policy::placement::{Effect, Taint, Tolerations};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;

const CONDITION_REASON: &str = "DeletionByTaintManager";

pub fn taint_eviction(registry: &Arc<Registry>) -> impl Controller + use<> {
    let (taints, counting_since) = Default::default();
    TaintEviction { nodes: registry.objects(), pods: registry.objects(), taints, counting_since }
}

struct TaintEviction {
    nodes: Objects<Node>,
    pods: Objects<Pod>,
    /// Of the nodes that have any that evict.
    taints: HashMap<Text, Vec<Taint>>,
    /// When each pod's toleration began to run out. As upstream, a restart begins the count again.
    counting_since: HashMap<Name, Timestamp>,
}

impl TaintEviction {
    fn track(&mut self, name: &str, node: Option<&Stored<Node>>, queue: &mut Queue<Name>) {
        let node = node.map(Stored::decode).unwrap_or_default();
        let taints = node.view().spec().taints().iter().filter_map(Taint::of);
        let taints: Vec<_> = taints.filter(|taint| taint.effect == Effect::NoExecute).collect();
        if self.taints.remove(name).unwrap_or_default() != taints {
            queue.extend(self.pods.on_node(name).iter().map(|pod| Name::of(pod)));
        }
        self.taints.extend((!taints.is_empty()).then(|| (name.into(), taints)));
    }
}

impl Controller for TaintEviction {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity { component: "taint-eviction-controller", ..Identity::controller("node-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection(), self.pods.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        (self.taints, self.counting_since) = Default::default();
        self.nodes.all().iter().for_each(|node| self.track(node.name(), Some(node), queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let Some(object) = change.sides().last() else { return };
        if let Some([_, new]) = self.nodes.sides(change) {
            self.track(object.name(), new.as_ref(), queue);
        } else if change.new.is_none() {
            self.counting_since.remove(&Name::of(object));
        } else if self.taints.contains_key(object.node()) {
            queue.add(Name::of(object));
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let since = self.counting_since.remove(name);
        let Some(pod) = self.pods.get(&name.namespace, &name.name).filter(|pod| !pod.is_being_deleted()) else {
            return Plan::default();
        };
        let taints = self.taints.get(pod.node()).map_or(&[][..], Vec::as_slice);
        match plan(&pod, taints, since.unwrap_or(now), now) {
            Some(plan) => {
                self.counting_since.insert(name.clone(), since.unwrap_or(now));
                plan
            }
            None => Plan {
                notices: Vec::from_iter(since.map(|_| notice(&pod, "Cancelling deletion of"))),
                ..Plan::default()
            },
        }
    }
}

/// `None` if the pod may stay for ever.
fn plan(stored: &Stored<Pod>, taints: &[Taint], since: Timestamp, now: Timestamp) -> Option<Plan> {
    let (mut pod, mut plan) = (stored.decode(), Plan::default());
    let due = coracle_clock::after(since, Tolerations::of(pod.view().spec()).patience(taints)?);
    let disruption = pod.view().status().conditions().of_type("DisruptionTarget");
    if now < due {
        plan.again_at = Some(due);
    } else if disruption.is_some_and(|told| told.status() == "True" && told.reason() == CONDITION_REASON) {
        plan.announce(Action::delete::<Pod>(stored), notice(stored, "Marking for deletion"));
    } else {
        // A Job's failure policy reads this, so it must be there before the pod goes.
        pod.set_condition(
            "DisruptionTarget",
            true,
            CONDITION_REASON,
            "Its node has a NoExecute taint that it does not tolerate",
            now,
        );
        plan.actions.push(Action::update_status(pod));
    }
    Some(plan)
}

fn notice(pod: &Stored<Pod>, what: &str) -> Notice {
    Notice::normal(Pod::TYPE, pod, "TaintManagerEviction", format!("{what} Pod {}/{}", pod.namespace(), pod.name()))
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_pod_is_marked_and_then_deleted_when_its_toleration_runs_out() {
        let marked =
            format!("status: {{conditions: [{{type: DisruptionTarget, status: 'True', reason: {CONDITION_REASON}}}]}}");
        for (pod, expected) in [
            ("spec: {tolerations: [{key: k}]}", "stays"),
            ("spec: {tolerations: [{key: k, tolerationSeconds: 11}]}", "waits until 111"),
            ("spec: {tolerations: [{key: k, tolerationSeconds: 10}]}", "is marked"),
            ("{}", "is marked"),
            (&marked, "is deleted"),
        ] {
            let (since, now) = (Timestamp::constant(100, 0), Timestamp::constant(110, 0));
            let plan = plan(&stored(pod), &[Taint::new("k", Effect::NoExecute)], since, now);
            let fate = plan.map_or("stays".into(), |plan| match plan.actions[..] {
                [Action::Update { subresource: "status", .. }] => "is marked".into(),
                [Action::Delete { .. }] => "is deleted".into(),
                _ => format!("waits until {}", plan.again_at.unwrap().as_second()),
            });
            assert_eq!(fate, expected, "{pod}");
        }
    }
}
