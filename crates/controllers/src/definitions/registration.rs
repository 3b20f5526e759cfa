//! Keeps an APIService for each group and version that a definition serves, as upstream's aggregator does.

use coracle_api::apiextensions::v1::{CustomResourceDefinition, shape::CustomResourceDefinition as Definition};
use coracle_api::apiregistration::v1::{APIServiceDraft, shape::APIService};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::{Text, text};
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

/// With the value `true`, it marks those that are this controller's.
const MANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

pub fn local_api_services(registry: &Registry) -> impl Controller + use<> {
    Registration { definitions: registry.objects(), services: registry.objects() }
}

struct Registration {
    definitions: Objects<Definition>,
    services: Objects<APIService>,
}

/// The names of the APIServices that a definition needs.
struct Needs(Vec<Text>);

impl Summary for Needs {
    type Shape = Definition;

    fn of(definition: CustomResourceDefinition<'_>) -> Self {
        let served = definition.spec().versions().iter().filter(|version| *version.served());
        Self(served.map(|version| text!("{}.{}", version.name(), definition.spec().group())).collect())
    }
}

fn needs(definition: &Stored<Definition>) -> impl Iterator<Item = Text> {
    definition.summary::<Needs>().0.iter().cloned()
}

impl Controller for Registration {
    /// An APIService's name.
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::api_server()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.definitions.collection(), self.services.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.definitions.all().iter().flat_map(needs));
        let services = self.services.all();
        queue.extend(services.iter().filter(|each| each.label(MANAGED) == Some("true")).map(|each| each.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        match self.definitions.sides(change) {
            Some(sides) => queue.extend(sides.iter().flatten().flat_map(needs)),
            None => queue.extend(change.sides().map(|service| service.name().into())),
        }
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        let is_needed = self.definitions.all().iter().flat_map(needs).any(|needed| needed == *name);
        let (version, group) = name.split_once('.').unwrap_or_default();
        let stored = self.services.get("", name);
        let mut wanted = stored.as_ref().map_or_else(APIServiceDraft::new, Stored::decode);
        wanted.metadata().name().set(name);
        wanted.metadata().labels().insert(MANAGED, "true");
        wanted.spec().reset();
        wanted.spec().group().set(group);
        wanted.spec().version().set(version);
        wanted.spec().group_priority_minimum().set(1000);
        wanted.spec().version_priority().set(100);
        let action = match stored {
            None => is_needed.then(|| Action::create(wanted)),
            Some(stored) if stored.label(MANAGED) != Some("true") => None,
            Some(stored) if is_needed => (stored.decode() != wanted).then(|| Action::update(wanted)),
            Some(stored) => (!stored.is_being_deleted()).then(|| Action::delete::<APIService>(&stored)),
        };
        action.into_iter().collect()
    }
}
