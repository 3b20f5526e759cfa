//! Takes a CustomResourceDefinition from its creation to its being served, and empties its kind before it goes.

mod names;
mod plan;
mod registration;

use std::sync::Arc;

use coracle_api::apiextensions::v1::{CustomResourceDefinition, shape};
use coracle_control::{Action, Controller, Identity, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Standing, Summary};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;
pub use registration::local_api_services;

use self::names::Taken;
use self::plan::{Case, Remains};

pub fn definitions(registry: &Arc<Registry>) -> impl Controller + use<> {
    Definitions { registry: registry.clone(), definitions: registry.objects(), emptying: HashMap::default() }
}

struct Definitions {
    registry: Arc<Registry>,
    definitions: Objects<shape::CustomResourceDefinition>,
    /// The definitions that wait for their objects to go.
    emptying: HashMap<CollectionId, Text>,
}

/// Whether a definition still waits for a name that it asked for.
struct LacksNames(bool);

impl Summary for LacksNames {
    type Shape = shape::CustomResourceDefinition;

    fn of(definition: CustomResourceDefinition<'_>) -> Self {
        Self(definition.spec().names() != definition.status().accepted_names())
    }
}

/// A definition's name is its plural and its group.
fn group_of(name: &str) -> &str {
    name.split_once('.').unwrap_or_default().1
}

impl Controller for Definitions {
    /// A group. Its definitions compete for names, so they are planned together.
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::api_server()
    }

    fn follows(&self) -> Vec<CollectionId> {
        let mut collections: Vec<_> = self.emptying.keys().copied().chain([self.definitions.collection()]).collect();
        collections.sort();
        collections
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.definitions.all().iter().map(|definition| group_of(definition.name()).into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some(object) = change.sides().last() else { return };
        if object.collection() == self.definitions.collection() {
            queue.add(group_of(object.name()).into());
        } else if let Some(name) = self.emptying.get(&object.collection())
            && (change.old.is_none() || self.registry.store().snapshot(object.collection()).count(None) == 0)
        {
            queue.add(group_of(name).into());
        }
    }

    fn plan(&mut self, group: &Text, now: Timestamp) -> Plan {
        let mut members = self.definitions.all();
        members.retain(|definition| group_of(definition.name()) == group);
        // Names go to whoever came first.
        members.sort_by_key(|definition| definition.revision());
        let mut taken = Taken::default();
        members.iter().for_each(|definition| taken.add(definition.summary::<Standing>().accepted.view()));
        self.emptying.retain(|_, name| group_of(name) != group);

        let (catalog, mut actions) = (self.registry.catalog(), Vec::new());
        for stored in members {
            let is_settled = stored.summary::<plan::IsSettled>().0 && !stored.summary::<LacksNames>().0;
            if is_settled {
                continue;
            }
            let served = catalog.defined_by(stored.name()).filter(|_| stored.is_being_deleted());
            let remains = served.map(|served| {
                self.emptying.insert(served.collection, stored.name().into());
                Remains { type_: &served.type_, objects: self.registry.store().snapshot(served.collection) }
            });
            actions.extend(plan::plan(Case { definition: stored.decode(), remains }, &mut taken, now));
        }
        actions.into_iter().collect()
    }

    fn finished(&mut self, group: &Text, outcomes: &[(Action, Outcome)], queue: &mut Queue<Text>) -> Vec<Notice> {
        let is_purge = |(action, _): &(Action, Outcome)| matches!(action, Action::Purge { .. });
        if outcomes.iter().any(is_purge) && outcomes.iter().all(|(_, outcome)| outcome.is_ok()) {
            queue.add(group.clone());
        }
        Vec::new()
    }
}
