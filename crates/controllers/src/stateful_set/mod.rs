//! Keeps numbered pods running, each with volume claims of its own.

mod identity;
mod plan;
mod status;
mod storage;

use coracle_api::apps::v1::shape::ControllerRevision;
use coracle_api::apps::v1::{StatefulSet, shape};
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::selector::LabelSelector;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Header, Object};
use jiff::Timestamp;

use self::plan::Surroundings;
use crate::claims::{Claimant, Claims};
use crate::history::{Historian, History};
use crate::pace::Paces;
use crate::pods;

impl Claimant for shape::StatefulSet {
    fn selector(set: StatefulSet<'_>) -> Option<LabelSelector> {
        set.spec().selector().get()?.parse().ok()
    }
}

impl Historian for shape::StatefulSet {
    const HASH_LABEL: &str = "controller.kubernetes.io/hash";
}

pub fn stateful_sets(registry: &Registry) -> impl Controller + use<> {
    let (pods, revisions) = (Claims::new(registry), Claims::new(registry));
    StatefulSets { pods, revisions, volume_claims: registry.objects(), paces: Paces::default() }
}

struct StatefulSets {
    pods: Claims<shape::StatefulSet, Pod>,
    revisions: Claims<shape::StatefulSet, ControllerRevision>,
    volume_claims: Objects<PersistentVolumeClaim>,
    paces: Paces,
}

impl StatefulSets {
    /// The sets that would give a pod or a claim this name. A claim's has its template's name in front.
    fn namesakes(&self, object: &Header, is_claim: bool) -> Vec<Name> {
        let Some((stem, _)) = identity::split(object.name()) else { return Vec::new() };
        let tails = stem.match_indices('-').filter(|_| is_claim).map(|(at, _)| &stem[at + 1..]);
        let sets = tails.chain([stem]).filter_map(|name| self.pods.owners.get(object.namespace(), name));
        sets.map(|set| Name::of(&set)).collect()
    }
}

impl Controller for StatefulSets {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller("statefulset-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        [self.pods.collections(), vec![self.revisions.dependents.collection(), self.volume_claims.collection()]]
            .concat()
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.pods.owners.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.paces = Paces::default();
        self.pods.start(queue);
        self.revisions.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let standing = |pod: &Stored<Pod>| (pods::summary(pod).phase, pods::summary(pod).readiness);
        self.pods.observe(change, queue, |old, new| standing(old) != standing(new));
        self.revisions.observe(change, queue, |_, _| true);

        // A set may be waiting for a name to be free, or for a claim to be made or to lose an owner.
        let is_claim = |object: &Object| object.collection() == self.volume_claims.collection();
        let awaited = match (&change.old, &change.new) {
            (Some(old), Some(new)) => (is_claim(new) && !new.owners().eq(old.owners())).then_some(new),
            (gone, new) => gone.as_ref().or(new.as_ref().filter(|new| is_claim(new))),
        };
        queue.extend(awaited.into_iter().flat_map(|object| self.namesakes(object, is_claim(object))));
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let Some(stored) = self.pods.owners.get(&key.namespace, &key.name) else {
            self.paces.forget(key);
            return Plan::default();
        };
        let decoded = stored.decode();
        let set = decoded.view();
        let is_name_taken = |name: &str| self.revisions.dependents.get(&key.namespace, name).is_some();
        let history = match History::of(set, self.revisions.candidates(&stored), is_name_taken) {
            Ok(history) => history,
            Err(writes) => return Plan::from_iter(writes),
        };
        let pace = self.paces.of(key, set.metadata(), set.spec().replicas().unwrap_or(1), now);
        let surroundings = Surroundings {
            history: &history,
            pace: &pace,
            is_pod_name_taken: &|name| self.pods.dependents.get(&key.namespace, name).is_some(),
            volume_claim: &|name| self.volume_claims.get(&key.namespace, name),
        };
        pace.resumed(plan::plan(&stored, set, self.pods.candidates(&stored), &surroundings, now), now)
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        self.paces.finished(key, &self.pods.owners, outcomes, queue)
    }
}
