//! Deletes what has lost its owners, and lets an owner go once its dependents are as its deletion asked.
//!
//! It keeps no graph. Headers name owners and the store indexes dependents, and both are always up to date.

mod owners;
mod plan;

use std::sync::Arc;

use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_control::{Controller, Identity, Name, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId, Object};
use foldhash::HashSet;
use jiff::Timestamp;

use self::owners::Owners;
use self::plan::{Case, Standing};

pub fn garbage_collector(registry: &Arc<Registry>) -> impl Controller + use<> {
    Collector {
        registry: registry.clone(),
        definitions: registry.objects(),
        gone: HashSet::default(),
        undecided: HashSet::default(),
    }
}

type Key = (CollectionId, Name);

fn key_of(object: &Object) -> Key {
    (object.collection(), Name::of(object))
}

struct Collector {
    registry: Arc<Registry>,
    definitions: Objects<CustomResourceDefinition>,
    /// The uids that dependents still name, and that need not be looked for in other namespaces.
    gone: HashSet<Text>,
    /// Those with an owner of a kind that is not served. A definition may yet bring it.
    undecided: HashSet<Key>,
}

impl Collector {
    fn queue_dependents(&self, owner: &Object, queue: &mut Queue<Key>) -> bool {
        let dependents = self.registry.store().owned_by(owner.uid());
        queue.extend(dependents.iter().map(|dependent| key_of(dependent)));
        !dependents.is_empty()
    }

    /// `former` has gone, or now names other owners. Those that it named may have been waiting for that.
    fn queue_waiting_owners(&mut self, former: &Object, queue: &mut Queue<Key>) {
        let owners = Owners::new(&self.registry);
        for reference in former.owners() {
            match owners.find(former, reference) {
                Ok(owner) => {
                    let standing = owners.standing(&owner);
                    if standing == Standing::Orphaning || standing == Standing::Awaiting && reference.blocks_deletion {
                        queue.add(key_of(&owner));
                    }
                }
                Err(_) if self.registry.store().owns_any(reference.uid, |_| true) => {}
                Err(_) => drop(self.gone.remove(reference.uid)),
            }
        }
    }
}

impl Controller for Collector {
    type Key = Key;

    fn identity(&self) -> Identity {
        Identity { component: "garbage-collector-controller", ..Identity::controller("generic-garbage-collector") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        Vec::new()
    }

    fn start(&mut self, queue: &mut Queue<Key>) {
        self.gone.clear();
        let owners = Owners::new(&self.registry);
        for served in self.registry.catalog().stored() {
            let snapshot = self.registry.store().snapshot(served.collection);
            let doubtful =
                snapshot.iter(None).filter(|object| object.is_being_deleted() || owners.any_in_doubt(object));
            queue.extend(doubtful.map(|object| key_of(object)));
        }
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Key>) {
        let (old, new) = (change.old.as_deref(), change.new.as_deref());
        let [old_owners, new_owners] = [old, new].map(|side| side.into_iter().flat_map(|object| object.owners()));
        if !old_owners.eq(new_owners) {
            old.into_iter().for_each(|old| self.queue_waiting_owners(old, queue));
            queue.extend(new.filter(|new| Owners::new(&self.registry).any_in_doubt(new)).map(key_of));
        }
        if self.definitions.sides(change).is_some() {
            queue.extend(self.undecided.drain());
        }
        if let Some(old) = old.filter(|_| new.is_none() && !self.undecided.is_empty()) {
            self.undecided.remove(&key_of(old));
        }
        match (old, new) {
            (Some(old), None) if self.queue_dependents(old, queue) => drop(self.gone.insert(old.uid().into())),
            (Some(old), None) => drop(self.gone.remove(old.uid())),
            (Some(old), Some(new)) if new.is_being_deleted() => {
                let owners = Owners::new(&self.registry);
                if ![Standing::Present, owners.standing(old)].contains(&owners.standing(new)) {
                    // Dependents come first, or those that do not block might find that it has stopped waiting.
                    self.queue_dependents(new, queue);
                    queue.add(key_of(new));
                }
            }
            _ => {}
        }
    }

    fn plan(&mut self, (collection, name): &Key, _: Timestamp) -> Plan {
        let (owners, store) = (Owners::new(&self.registry), self.registry.store());
        let Some(served) = owners.collected_kind(*collection) else { return Plan::default() };
        let Some(object) = store.get(*collection, &name.namespace, &name.name) else { return Plan::default() };
        let standings = object.owners().map(|reference| match owners.standing_of(&object, reference) {
            // An owner's kind may have gone just after it did.
            Standing::Absent | Standing::NotServed if self.gone.contains(reference.uid) => Standing::Absent,
            Standing::NotServed => {
                self.undecided.insert((*collection, name.clone()));
                Standing::NotServed
            }
            Standing::Absent if owners.is_in_some_namespace(reference) => Standing::Elsewhere,
            Standing::Absent => {
                self.gone.insert(reference.uid.into());
                Standing::Absent
            }
            standing => standing,
        });
        let standing = owners.standing(&object);
        plan::plan(&Case {
            served,
            object: &object,
            standing,
            owners: standings.collect(),
            has_dependents: owners.has_dependents(&object, |_| true),
            is_blocked: standing == Standing::Awaiting && owners.has_dependents(&object, |each| each.blocks_deletion),
            is_in_cycle: standing == Standing::Awaiting && owners.awaits_itself(&object),
        })
    }
}
