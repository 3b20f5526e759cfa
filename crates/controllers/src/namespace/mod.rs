//! Empties a namespace that is being deleted, and then lets it go.

mod plan;

use std::sync::Arc;

use coracle_api::core::v1::shape;
use coracle_control::{Action, Controller, Identity, Notice, Outcome, Plan, Queue};
use coracle_object::{Reason, Text};
use coracle_registry::{Objects, Registry, Served};
use coracle_store::{Change, CollectionId, Snapshot};
use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;

use self::plan::Content;
use crate::fixtures::is_fixture;

/// `kubectl delete -f` of a file that starts with its Namespace goes on to delete what is inside, and fails if that has
/// already gone.
const GRACE_SECONDS: i64 = 5;

pub fn namespace_deletion(registry: &Arc<Registry>) -> impl Controller + use<> {
    let (failures, waits) = Default::default();
    Namespaces { registry: registry.clone(), namespaces: registry.objects(), failures, waits }
}

struct Namespaces {
    registry: Arc<Registry>,
    namespaces: Objects<shape::Namespace>,
    /// The first refusal of a delete since the last plan that had none.
    failures: HashMap<Text, String>,
    waits: HashMap<Text, Wait>,
}

/// A survey that found nothing to delete. A survey reads every object, so one is not made for each that goes.
struct Wait {
    kinds: Vec<CollectionId>,
    objects: usize,
    until: Timestamp,
}

impl Wait {
    fn is_much_like(&self, other: &Self) -> bool {
        self.kinds == other.kinds && self.objects.abs_diff(other.objects) < self.objects / 16
    }
}

impl Namespaces {
    /// The kinds that are to go now. Pods must stop before they lose what they use, so they go first and alone.
    fn due(&self, namespace: &str) -> Vec<(Arc<Served>, Snapshot)> {
        let catalog = self.registry.catalog();
        let kinds = catalog.stored().filter(|served| served.resource.namespaced);
        let snapshots = kinds.map(|served| (served.clone(), self.registry.store().snapshot(served.collection)));
        let present = snapshots.filter(|(_, snapshot)| snapshot.count(Some(namespace)) > 0);
        let (pods, others): (Vec<_>, _) = present.partition(|(served, _)| served.is::<shape::Pod>());
        if pods.is_empty() { others } else { pods }
    }
}

impl Controller for Namespaces {
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::controller("namespace-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        Vec::new()
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        (self.failures, self.waits) = Default::default();
        let namespaces = self.namespaces.all();
        queue.extend(namespaces.iter().filter(|each| each.is_being_deleted()).map(|each| each.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some(object) = change.sides().last() else { return };
        let is_created = change.old.is_none();
        if object.collection() == self.namespaces.collection() {
            if change.new.is_none() {
                self.failures.remove(object.name());
                self.waits.remove(object.name());
            } else if object.is_being_deleted() {
                queue.add(object.name().into());
            }
        } else if !object.namespace().is_empty() && (is_created || change.new.is_none() || object.is_being_deleted()) {
            // A create that was admitted just before the deletion may land after the namespace has gone.
            if self.namespaces.get("", object.namespace()).map_or(is_created, |home| home.is_being_deleted()) {
                queue.add(object.namespace().into());
            }
        }
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        // In this order, nothing in a new namespace of the same name can be taken for what the old one left.
        let due = self.due(name);
        let namespace = self.namespaces.get("", name);
        if namespace.as_ref().is_some_and(|namespace| !namespace.is_being_deleted()) {
            return Plan::default();
        }

        let deleted = namespace.as_ref().and_then(|it| it.decode().view().metadata().deletion_timestamp().get());
        let begins = deleted.map(|deleted| coracle_clock::after(deleted, GRACE_SECONDS)).filter(|begins| now < *begins);
        if begins.is_some() && due.iter().any(|(served, snapshot)| has_users_objects(served, snapshot, name)) {
            return Plan { again_at: begins, ..Plan::default() };
        }

        let kinds = due.iter().map(|(served, _)| served.collection).collect();
        let objects = due.iter().map(|(_, snapshot)| snapshot.count(Some(name))).sum();
        let wait = Wait { kinds, objects, until: coracle_clock::after(now, 1) };
        if let Some(last) = self.waits.get(name).filter(|last| last.is_much_like(&wait) && now < last.until) {
            return Plan { again_at: Some(last.until), ..Plan::default() };
        }
        let read = |(served, snapshot): (_, Snapshot)| Content {
            served,
            objects: snapshot.iter(Some(name)).cloned().collect(),
        };
        let (namespace, contents) =
            (namespace.map(|namespace| namespace.decode()), due.into_iter().map(read).collect_vec());
        let failure = self.failures.get(name).map(String::as_str);
        let plan = plan::plan(namespace.as_ref().map(|namespace| namespace.view()), &contents, failure, now);
        if namespace.is_some() && !plan.actions.iter().any(is_delete) {
            self.waits.insert(name.clone(), wait);
        } else {
            self.waits.remove(name);
        }
        plan
    }

    fn finished(&mut self, name: &Text, outcomes: &[(Action, Outcome)], queue: &mut Queue<Text>) -> Vec<Notice> {
        let deletes = outcomes.iter().filter(|(action, _)| is_delete(action)).map(|(_, outcome)| outcome).collect_vec();
        let mut errors = deletes.iter().filter_map(|outcome| outcome.as_ref().err());
        match errors.find(|status| !matches!(status.reason, Reason::NotFound | Reason::Conflict)) {
            Some(_) if self.failures.contains_key(name) => return Vec::new(),
            Some(refusal) => self.failures.insert(name.clone(), refusal.message.clone()),
            None => self.failures.remove(name),
        };
        if !deletes.is_empty() {
            queue.add(name.clone());
        }
        Vec::new()
    }
}

fn has_users_objects(served: &Served, snapshot: &Snapshot, namespace: &str) -> bool {
    !served.is::<shape::Event>() && snapshot.iter(Some(namespace)).any(|object| !is_fixture(served, object.name()))
}

fn is_delete(action: &Action) -> bool {
    matches!(action, Action::Delete { .. })
}
