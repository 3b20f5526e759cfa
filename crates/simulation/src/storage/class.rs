//! The default StorageClass of a simulated cluster.

use coracle_api::core::v1::shape::Node;
use coracle_api::storage::v1::{StorageClassDraft, shape::StorageClass};
use coracle_control::{Action, Controller, Identity, Notice, Outcome, Plan, Queue};
use coracle_kinds::is_default_storage_class;
use coracle_object::Status;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

use super::DRIVER;
use crate::host::{Host, is_any_simulated};
use crate::provision::is_numbered;

/// What kind, minikube and GKE call theirs, and so what many charts ask for.
const NAME: &str = "standard";
/// Marks the class that is made here, which is the only one that is removed here.
const PROVIDED: &str = "coracle.sim/provided";

/// Sees to the class as a cluster starts with `numbered` nodes, before those are made or removed.
pub async fn provide_storage_class(registry: &Registry, numbered: usize) -> Result<(), Status> {
    let is_added = |node: &Stored<Node>| node.summary::<Host>().is_simulated && !is_numbered(node);
    let is_wanted = numbered > 0 || registry.objects::<Node>().any(is_added);
    let Some(action) = step(&registry.objects(), is_wanted) else { return Ok(()) };
    action.perform(registry, &crate::identity().user, DRIVER).await.map(drop)
}

/// Makes the class unless the cluster has a default of its own, or removes it if it is no longer wanted.
fn step(classes: &Objects<StorageClass>, is_wanted: bool) -> Option<Action> {
    match classes.get("", NAME) {
        None if is_wanted && !classes.any(|class| is_default_storage_class(class.view())) => {
            Some(Action::create(class()))
        }
        Some(class) if !is_wanted && class.view().metadata().annotations().contains_key(PROVIDED) => {
            Some(Action::delete::<StorageClass>(&class))
        }
        _ => None,
    }
}

/// Provides the class when a cluster that started with no simulated node gets its first.
pub struct LateStorageClass {
    nodes: Objects<Node>,
    classes: Objects<StorageClass>,
    /// It acts once, so that a class which someone deletes stays away.
    is_done: bool,
}

impl LateStorageClass {
    pub fn new(registry: &Registry) -> Self {
        let nodes = registry.objects();
        Self { is_done: is_any_simulated(&nodes), nodes, classes: registry.objects() }
    }
}

impl Controller for LateStorageClass {
    type Key = ();

    fn identity(&self) -> Identity {
        Identity { component: DRIVER, manager: DRIVER, ..crate::identity() }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection()]
    }

    fn start(&mut self, queue: &mut Queue<()>) {
        queue.extend((!self.is_done && is_any_simulated(&self.nodes)).then_some(()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<()>) {
        let node = change.new.as_ref().filter(|_| !self.is_done).and_then(|new| self.nodes.cast(new));
        queue.extend(node.is_some_and(|node| node.summary::<Host>().is_simulated).then_some(()));
    }

    fn plan(&mut self, (): &(), _: Timestamp) -> Plan {
        step(&self.classes, true).into_iter().collect()
    }

    fn finished(&mut self, (): &(), outcomes: &[(Action, Outcome)], _: &mut Queue<()>) -> Vec<Notice> {
        self.is_done = outcomes.iter().all(|(_, outcome)| outcome.is_ok());
        Vec::new()
    }
}

fn class() -> StorageClassDraft {
    StorageClassDraft::build(|class| {
        class.metadata().name().set(NAME);
        class
            .metadata()
            .annotations()
            .extend([(PROVIDED, "true"), ("storageclass.kubernetes.io/is-default-class", "true")]);
        class.provisioner().set(DRIVER);
        class.allow_volume_expansion().set(true);
    })
}
