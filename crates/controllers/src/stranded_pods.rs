//! Fails and removes the pods that no kubelet ever will.

use std::sync::Arc;

use coracle_api::core::v1::{self, shape::Node, shape::Pod};
use coracle_control::{Action, Controller, Identity, Name, Plan, Queue};
use coracle_kinds::Type;
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId, Header};
use foldhash::HashMap;
use jiff::Timestamp;

/// How long a pod waits for its node to turn up, or to come back.
const QUARANTINE_SECONDS: i64 = 40;

pub fn stranded_pods(registry: &Arc<Registry>) -> impl Controller + use<> {
    StrandedPods { nodes: registry.objects(), pods: registry.objects(), orphaned_since: HashMap::default() }
}

struct StrandedPods {
    nodes: Objects<Node>,
    pods: Objects<Pod>,
    orphaned_since: HashMap<Name, Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
enum Plight {
    NodeIsGone,
    /// It is being deleted, and has no node or one that is out of service.
    NobodyToStopIt,
}

/// Whether a node is down, and someone has vouched that it will stay so.
struct OutOfService(bool);

impl Summary for OutOfService {
    type Shape = Node;

    fn of(node: v1::Node<'_>) -> Self {
        let is_ready = node.status().conditions().of_type("Ready").is_some_and(|ready| ready.status() == "True");
        Self(!is_ready && node.spec().taints().iter().any(|taint| taint.key() == "node.kubernetes.io/out-of-service"))
    }
}

impl StrandedPods {
    fn plight(&self, pod: &Header) -> Option<Plight> {
        if pod.node().is_empty() {
            return pod.is_being_deleted().then_some(Plight::NobodyToStopIt);
        }
        let Some(node) = self.nodes.get("", pod.node()) else { return Some(Plight::NodeIsGone) };
        (pod.is_being_deleted() && node.summary::<OutOfService>().0).then_some(Plight::NobodyToStopIt)
    }
}

impl Controller for StrandedPods {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller("pod-garbage-collector")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection(), self.pods.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.orphaned_since.clear();
        queue.extend(self.pods.all().iter().filter(|pod| self.plight(pod).is_some()).map(|pod| Name::of(pod)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let Some(object) = change.sides().last() else { return };
        if let Some(sides) = self.nodes.sides(change) {
            let [was, is] = sides.map(|node| Some(node?.summary::<OutOfService>().0));
            if was != is {
                queue.extend(self.pods.on_node(object.name()).iter().map(|pod| Name::of(pod)));
            }
        } else if change.new.is_none() {
            self.orphaned_since.remove(&Name::of(object));
        } else if self.plight(object).is_some() {
            queue.add(Name::of(object));
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let since = self.orphaned_since.remove(name).unwrap_or(now);
        let Some(pod) = self.pods.get(&name.namespace, &name.name) else { return Plan::default() };
        let Some(plight) = self.plight(&pod) else { return Plan::default() };
        self.orphaned_since.extend((plight == Plight::NodeIsGone).then(|| (name.clone(), since)));
        plan(&pod, plight, since, now)
    }
}

fn plan(stored: &Stored<Pod>, plight: Plight, since: Timestamp, now: Timestamp) -> Plan {
    let due = coracle_clock::after(since, QUARANTINE_SECONDS);
    if plight == Plight::NodeIsGone && now < due {
        return Plan { again_at: Some(due), ..Plan::default() };
    }
    let mut pod = stored.decode();
    if pod.view().status().is_finished() {
        let delete = || {
            Action::delete_with(Type::of::<Pod>(), Name::of(stored), stored.uid(), |options| {
                options.grace_period_seconds().set(0)
            })
        };
        return Plan::from_iter((!stored.waits_only_for_finalizers()).then(delete));
    }
    // Whoever holds the pod by a finalizer is waiting to see it end.
    let generation = *pod.view().metadata().generation();
    pod.status().phase().set("Failed");
    pod.status().observed_generation().set(generation);
    if plight == Plight::NodeIsGone {
        pod.set_condition("DisruptionTarget", true, "DeletionByPodGC", "Its node no longer exists", now);
    }
    Plan::from_iter([Action::update_status(pod)])
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_stranded_pod_is_failed_and_then_removed() {
        use Plight::*;
        for (pod, plight, second, expected) in [
            ("{}", NodeIsGone, 39, "waits"),
            ("{}", NodeIsGone, 40, "Failed DeletionByPodGC"),
            ("{}", NobodyToStopIt, 0, "Failed"),
            ("status: {phase: Succeeded}", NodeIsGone, 40, "removed"),
            ("{metadata: {deletionGracePeriodSeconds: 30}, status: {phase: Failed}}", NobodyToStopIt, 0, "removed"),
            ("{metadata: {deletionGracePeriodSeconds: 0}, status: {phase: Failed}}", NobodyToStopIt, 0, "removed"),
            (
                "{metadata: {deletionGracePeriodSeconds: 0, finalizers: [a/b]}, status: {phase: Failed}}",
                NobodyToStopIt,
                0,
                "left",
            ),
        ] {
            let plan = plan(&stored(pod), plight, Timestamp::UNIX_EPOCH, Timestamp::constant(second, 0));
            let fate = match &plan.actions[..] {
                [Action::Update { object, .. }] => {
                    let status = v1::Pod::of(object).status();
                    Vec::from_iter(
                        [*status.phase()].into_iter().chain(status.conditions().iter().map(|one| *one.reason())),
                    )
                    .join(" ")
                }
                [Action::Delete { .. }] => "removed".into(),
                _ => plan.again_at.map_or("left", |_| "waits").into(),
            };
            assert_eq!(fate, expected, "{pod}");
        }
    }
}
