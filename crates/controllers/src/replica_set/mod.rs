//! Keeps a number of like pods running.

mod deletion_order;
mod plan;
mod turnover;

use coracle_api::apps::v1::{ReplicaSet, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::selector::LabelSelector;
use coracle_registry::{Registry, Stored};
use coracle_store::{Change, CollectionId, Header};
use foldhash::HashMap;
use jiff::Timestamp;

use self::plan::Pace;
use self::turnover::{PAUSE, Turnover};
use crate::BURST;
use crate::claims::{Claimant, Claims};
use crate::pods::{self, Failure};

impl Claimant for shape::ReplicaSet {
    fn selector(set: ReplicaSet<'_>) -> Option<LabelSelector> {
        set.spec().selector().get()?.parse().ok()
    }
}

pub fn replica_sets(registry: &Registry) -> impl Controller + use<> {
    Replicas::<shape::ReplicaSet>::new(registry, "replicaset-controller")
}

/// `S` is any kind that has a ReplicaSet's fields, but for its selector.
struct Replicas<S> {
    account: &'static str,
    claims: Claims<S, Pod>,
    /// Of the sets that are in the middle of making or deleting pods.
    paces: HashMap<Name, Pace>,
    turnovers: HashMap<Name, Turnover>,
}

impl<S: Claimant> Replicas<S> {
    fn new(registry: &Registry, account: &'static str) -> Self {
        Self { account, claims: Claims::new(registry), paces: HashMap::default(), turnovers: HashMap::default() }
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

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.paces.clear();
        self.turnovers.clear();
        self.claims.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let standing = |pod: &Stored<Pod>| pods::is_active(pod).then(|| pods::summary(pod).readiness);
        self.claims.observe(change, queue, |old, new| standing(old) != standing(new));
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let Some(set) = self.claims.owners.get(&key.namespace, &key.name) else {
            self.turnovers.remove(key);
            return Plan::default();
        };
        let (decoded, mut pace) = (set.decode(), self.paces.get(key).cloned().unwrap_or_default());
        let turnover = self.turnovers.entry(key.clone()).or_default();
        pace.batch = pace.batch.min(turnover.allowance(decoded.view().cast(), now));
        let mut plan = plan::plan(decoded.view(), self.claims.candidates(&set), || self.relatives(&set), &pace, now);
        if pace.batch == 0 {
            plan.again_at = plan.again_at.into_iter().chain(now.checked_add(PAUSE).ok()).min();
        }
        plan
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        let before = self.paces.remove(key).unwrap_or_default();
        if !outcomes.iter().any(|(action, _)| matches!(action, Action::Create { .. } | Action::Delete { .. })) {
            return Vec::new();
        }
        let failure = outcomes.iter().find_map(|(action, outcome)| Failure::of(action, outcome));
        if failure.is_some() && before.failure.is_none() {
            // Its status should say so now, and not after the pause.
            queue.add(key.clone());
        }
        let creates = outcomes.iter().filter(|(action, _)| matches!(action, Action::Create { .. }));
        let made = creates.clone().filter(|(_, outcome)| outcome.is_ok()).count();
        self.turnovers.entry(key.clone()).or_default().made += made;
        let batch = if made < creates.count() { 1 } else { BURST.min(before.batch * 2) };
        self.paces.insert(key.clone(), Pace { batch, failure });

        let Some(set) = self.claims.owners.get(&key.namespace, &key.name) else { return Vec::new() };
        outcomes.iter().filter_map(|(action, outcome)| pods::notice_of(&set, action, outcome)).collect()
    }
}
