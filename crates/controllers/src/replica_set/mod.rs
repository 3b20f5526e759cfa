//! Keeps a number of like pods running.

mod deletion_order;
mod plan;

use coracle_api::View;
use coracle_api::apps::v1::{ReplicaSet, shape};
use coracle_api::core::v1::shape::{Pod, ReplicationController};
use coracle_api::meta::v1::LabelSelectorDraft;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::selector::LabelSelector;
use coracle_registry::{Registry, Stored};
use coracle_store::{Change, CollectionId, Header};
use jiff::Timestamp;

use crate::claims::{Claimant, Claims};
use crate::pace::Paces;
use crate::pods;

impl Claimant for shape::ReplicaSet {
    fn selector(set: ReplicaSet<'_>) -> Option<LabelSelector> {
        set.spec().selector().get()?.parse().ok()
    }
}

impl Claimant for ReplicationController {
    fn selector(controller: View<'_, Self>) -> Option<LabelSelector> {
        let selector = LabelSelectorDraft::build(|selector| selector.match_labels().set(controller.spec().selector()));
        selector.view().parse().ok()
    }
}

pub fn replication_controllers(registry: &Registry) -> impl Controller + use<> {
    Replicas::<ReplicationController>::new(registry, "replication-controller")
}

pub fn replica_sets(registry: &Registry) -> impl Controller + use<> {
    Replicas::<shape::ReplicaSet>::new(registry, "replicaset-controller")
}

/// `S` is any kind that has a ReplicaSet's fields, but for its selector.
struct Replicas<S> {
    account: &'static str,
    claims: Claims<S, Pod>,
    paces: Paces,
}

impl<S: Claimant> Replicas<S> {
    fn new(registry: &Registry, account: &'static str) -> Self {
        Self { account, claims: Claims::new(registry), paces: Paces::default() }
    }

    /// The pods of every set that has the same controller as this one. A set that has none has no relatives.
    fn relatives(&self, set: &Header) -> Vec<Stored<Pod>> {
        let Some(parent) = set.controller() else { return Vec::new() };
        let siblings = self.claims.owners.owned_by(parent.uid);
        let siblings = siblings.iter().filter(|each| each.controller().is_some_and(|named| named.uid == parent.uid));
        siblings.flat_map(|sibling| self.claims.controlled_by(sibling)).collect()
    }
}

impl<S: Claimant> Controller for Replicas<S> {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller(self.account)
    }

    fn follows(&self) -> Vec<CollectionId> {
        self.claims.collections()
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.claims.owners.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.paces = Paces::default();
        self.claims.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let standing = |pod: &Stored<Pod>| pods::is_active(pod).then(|| pods::summary(pod).readiness);
        self.claims.observe(change, queue, |old, new| standing(old) != standing(new));
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let Some(set) = self.claims.owners.get(&key.namespace, &key.name) else {
            self.paces.forget(key);
            return Plan::default();
        };
        let decoded = set.decode();
        let shared: ReplicaSet<'_> = decoded.view().cast();
        let pace = self.paces.of(key, shared.metadata(), shared.spec().replicas().unwrap_or(1), now);
        let plan = plan::plan(decoded.view(), self.claims.candidates(&set), || self.relatives(&set), &pace, now);
        pace.resumed(plan, now)
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        self.paces.finished(key, &self.claims.owners, outcomes, queue)
    }
}
