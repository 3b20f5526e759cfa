//! How many pods the owner of a pod wants, and which budgets have asked.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::apps::v1::shape::ReplicaSet;
use coracle_control::{Name, Queue};
use coracle_kinds::{Action, ScaleRules};
use coracle_object::Text;
use coracle_object::protobuf::TypeMeta;
use coracle_registry::{Registry, Served};
use coracle_store::{Change, CollectionId, Header, Object, Owner};
use foldhash::HashMap;

/// The uid of a workload, and how many pods it wants.
pub(super) type Scale = (Text, i32);

type Address = (CollectionId, Name);
type Found = (Arc<Served>, Arc<Object>);

pub(super) struct Owners {
    registry: Arc<Registry>,
    definitions: CollectionId,
    /// It never shrinks, since each change to it means a new start.
    followed: BTreeSet<CollectionId>,
    asked_by: HashMap<Name, Vec<Address>>,
    askers: HashMap<Address, BTreeSet<Name>>,
}

fn scale_rules(served: &Served) -> Option<&dyn ScaleRules> {
    if let Action::Scale(rules) = &served.subresource("scale")?.action { Some(&**rules) } else { None }
}

impl Owners {
    pub(super) fn new(registry: &Arc<Registry>) -> Self {
        let (followed, asked_by, askers) = Default::default();
        let definitions = registry.objects::<CustomResourceDefinition>().collection();
        Self { registry: registry.clone(), definitions, followed, asked_by, askers }
    }

    pub(super) fn collections(&self) -> impl Iterator<Item = CollectionId> {
        self.followed.iter().copied()
    }

    pub(super) fn askers(&self) -> impl Iterator<Item = Name> {
        self.asked_by.keys().cloned()
    }

    pub(super) fn observe(&self, change: &Change, queue: &mut Queue<Name>) {
        let Some(object) = change.sides().next().filter(|object| self.followed.contains(&object.collection())) else {
            return;
        };
        if object.collection() == self.definitions {
            queue.extend(self.askers());
        }
        queue.extend(self.askers.get(&(object.collection(), Name::of(object))).into_iter().flatten().cloned());
    }

    pub(super) fn forget(&mut self, budget: &Name) {
        for address in self.asked_by.remove(budget).unwrap_or_default() {
            if self.askers.get_mut(&address).is_some_and(|askers| askers.remove(budget) && askers.is_empty()) {
                self.askers.remove(&address);
            }
        }
    }

    /// That of the pod's controller or, if that is a Deployment's ReplicaSet, of the Deployment.
    pub(super) fn scale_behind(&mut self, pod: &Header, budget: &Name) -> Result<Scale, String> {
        let missing = || format!("the controller of the pod {} no longer exists", pod.name());
        let (mut served, mut owner) = self.find(pod.controller().ok_or_else(missing)?, budget)?.ok_or_else(missing)?;
        if let Some(parent) = owner.controller().filter(|it| served.is::<ReplicaSet>() && it.kind == "Deployment")
            && let Some(found) = self.find(parent, budget)?
        {
            (served, owner) = found;
        }

        // Reading the stored version takes no conversion, which might need a webhook.
        let catalog = self.registry.catalog();
        let stored = catalog.by_collection(served.collection).filter(|stored| scale_rules(stored).is_some());
        let served = stored.unwrap_or(&served);
        let rules = scale_rules(served).ok_or_else(|| format!("{} have no scale", served.qualified_resource()))?;
        let object = served.decode(&owner).map_err(|status| status.message)?;
        match rules.missing_count(&object) {
            Some(path) => Err(format!("{} has no number of replicas at {path}", owner.name())),
            None => Ok((owner.uid().into(), rules.read(&object).wanted)),
        }
    }

    fn find(&mut self, owner: Owner<'_>, budget: &Name) -> Result<Option<Found>, String> {
        let (catalog, Owner { api_version, kind, .. }) = (self.registry.catalog(), owner);
        let asked = self.asked_by.entry(budget.clone()).or_default();
        self.followed.insert(self.definitions);
        let served = catalog.by_type(TypeMeta { api_version, kind });
        let served = served.ok_or_else(|| format!("the kind {kind} is not served in {api_version}"))?;

        let address = (served.collection, Name::new(&budget.namespace, owner.name));
        self.followed.insert(served.collection);
        self.askers.entry(address.clone()).or_default().insert(budget.clone());
        asked.push(address);
        let found = self.registry.store().get(served.collection, &budget.namespace, owner.name);
        Ok(found.filter(|found| found.uid() == owner.uid).map(|found| (served.clone(), found)))
    }
}
