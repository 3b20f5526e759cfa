//! Deletes the oldest pods that have finished, once there are too many.

use std::collections::BTreeSet;

use coracle_api::core::v1::{self, shape::Pod};
use coracle_control::{Action, Controller, Identity, Name, Plan, Queue, Type};
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;

use crate::BURST;

/// A `limit` of zero keeps them all.
pub fn finished_pods(registry: &Registry, limit: usize) -> impl Controller + use<> {
    let limit = if limit == 0 { usize::MAX } else { limit };
    FinishedPods { pods: registry.objects(), limit, finished: HashMap::default(), ranked: None }
}

struct FinishedPods {
    pods: Objects<Pod>,
    limit: usize,
    finished: HashMap<Name, Stored<Pod>>,
    /// Kept from when there are first too many, since a rank takes a pod's decoding.
    ranked: Option<BTreeSet<(Rank, Name)>>,
}

/// The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    ran_its_course: bool,
    created: Option<Timestamp>,
}

impl Summary for Rank {
    type Shape = Pod;

    fn of(pod: v1::Pod<'_>) -> Self {
        let was_evicted = pod.status().phase() == "Failed" && pod.status().reason() == "Evicted";
        Self { ran_its_course: !was_evicted, created: *pod.metadata().creation_timestamp() }
    }
}

fn counts(pod: &Stored<Pod>) -> bool {
    !pod.is_being_deleted() && matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"))
}

fn ranked(pod: &Stored<Pod>) -> (Rank, Name) {
    (*pod.summary(), Name::of(pod))
}

impl Controller for FinishedPods {
    type Key = ();

    fn identity(&self) -> Identity {
        Identity::controller("pod-garbage-collector")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.pods.collection()]
    }

    fn start(&mut self, queue: &mut Queue<()>) {
        self.finished = self.pods.all().into_iter().filter(counts).map(|pod| (Name::of(&pod), pod)).collect();
        self.ranked = None;
        queue.add(());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<()>) {
        let Some([old, new]) = self.pods.sides(change) else { return };
        let (old, new) = (old.filter(counts), new.filter(counts));
        let Some(name) = new.as_ref().or(old.as_ref()).map(|pod| Name::of(pod)) else { return };
        if let Some((order, known)) = self.ranked.as_mut().zip(self.finished.remove(&name)) {
            order.remove(&ranked(&known));
        }
        self.ranked.iter_mut().for_each(|order| order.extend(new.as_ref().map(ranked)));
        self.finished.extend(new.map(|pod| (name, pod)));
        queue.extend((self.finished.len() > self.limit).then_some(()));
    }

    fn plan(&mut self, (): &(), _: Timestamp) -> Plan {
        let surplus = self.finished.len().saturating_sub(self.limit);
        if surplus == 0 {
            return Plan::default();
        }
        let order = self.ranked.get_or_insert_with(|| self.finished.values().map(ranked).collect());
        let oldest = order.iter().take(surplus.min(BURST)).filter_map(|(_, name)| self.finished.get(name));
        let delete = |pod: &Stored<Pod>| {
            Action::delete_with(Type::of::<Pod>(), Name::of(pod), pod.uid(), |it| it.grace_period_seconds().set(0))
        };
        oldest.map(delete).collect()
    }
}
