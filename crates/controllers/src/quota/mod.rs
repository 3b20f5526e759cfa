//! Keeps each ResourceQuota's status true. Admission raises what is used as it lets writes in; only this lowers it.

mod plan;
mod promises;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::core::v1::shape::ResourceQuota;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_policy::quota::Counted;
use coracle_registry::{Objects, Registry, Served, Stored};
use coracle_store::{Change, CollectionId, Revision};
use foldhash::HashMap;
use jiff::Timestamp;

use self::plan::Count;
use self::promises::Promises;
use self::tally::Tally;

pub fn resource_quotas(registry: &Arc<Registry>) -> impl Controller + use<> {
    let (countable, namespaces, followed) = Default::default();
    let (quotas, definitions) = (registry.objects(), registry.objects::<CustomResourceDefinition>().collection());
    Quotas { registry: registry.clone(), quotas, definitions, countable, namespaces, followed, observed: 0 }
}

type Resource = (Arc<Served>, Counted);

struct Quotas {
    registry: Arc<Registry>,
    quotas: Objects<ResourceQuota>,
    definitions: CollectionId,
    /// Made when it is needed, and again after a definition has changed.
    countable: Option<Vec<Resource>>,
    /// Only those that have a quota.
    namespaces: HashMap<Text, Household>,
    /// It only grows while there are quotas, since each change to it means a new start.
    followed: BTreeSet<CollectionId>,
    observed: Revision,
}

#[derive(Default)]
struct Household {
    /// The collections that each one counts.
    quotas: BTreeMap<Text, Vec<CollectionId>>,
    tallies: HashMap<CollectionId, Tally>,
    /// By quota and then by resource.
    promises: HashMap<Text, HashMap<Text, Promises>>,
}

impl Quotas {
    /// Notes, and gives, the resources that use what the quota limits.
    fn enrol(&mut self, name: &Name, quota: Option<&Stored<ResourceQuota>>) -> Vec<Resource> {
        let countable = self.countable.get_or_insert_with(|| {
            let catalog = self.registry.catalog();
            let kinds = catalog.stored().filter(|served| served.resource.namespaced);
            kinds.filter_map(|served| Some((served.clone(), Counted::of(served.qualified_resource())?))).collect()
        });
        let limited = || quota.into_iter().flat_map(|quota| quota.view().spec().hard().keys());
        let used = countable.iter().filter(|(_, counted)| limited().any(|name| counted.can_use(name)));
        let resources = Vec::from_iter(used.cloned());

        let collections = resources.iter().map(|(served, _)| served.collection);
        self.followed.extend(collections.clone().chain([self.definitions]));
        let Household { quotas, tallies, promises } = self.namespaces.entry(name.namespace.clone()).or_default();
        match quota {
            Some(_) => quotas.insert(name.name.clone(), collections.collect()),
            None => quotas.remove(&name.name),
        };
        promises.retain(|name, _| quotas.contains_key(name));
        tallies.retain(|collection, _| quotas.values().any(|counted| counted.contains(collection)));
        if quotas.is_empty() {
            self.namespaces.remove(&name.namespace);
        }
        if self.namespaces.is_empty() {
            self.followed.clear();
        }
        resources
    }
}

impl Controller for Quotas {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller("resourcequota-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        let own = self.quotas.collection();
        self.followed.iter().copied().filter(|collection| *collection != own).chain([own]).collect()
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        (self.countable, self.namespaces) = Default::default();
        for quota in self.quotas.all() {
            self.enrol(&Name::of(&quota), Some(&quota));
            queue.add(Name::of(&quota));
        }
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        self.observed = change.revision;
        let Some(object) = change.sides().next() else { return };
        let collection = object.collection();
        if collection == self.quotas.collection() {
            queue.add(Name::of(object));
        } else if collection == self.definitions {
            self.countable = None;
            let counts_it = |name: &str| name.strip_prefix("count/").is_some_and(|resource| resource == object.name());
            let quotas = self.quotas.all().into_iter();
            let waiting = quotas.filter(|quota| quota.view().spec().hard().keys().any(counts_it));
            queue.extend(waiting.map(|quota| Name::of(&quota)));
        }
        if let Some(household) = self.namespaces.get_mut(object.namespace())
            && household.tallies.get_mut(&collection).is_some_and(|tally| tally.observe(change))
        {
            let counting = household.quotas.iter().filter(|(_, counted)| counted.contains(&collection));
            queue.extend(counting.map(|(name, _)| Name::new(object.namespace(), name)));
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        // In this order, and the objects last: see `unsettled_charges`.
        let quota = self.quotas.get(&name.namespace, &name.name);
        let mut charges = self.registry.unsettled_charges(&name.namespace);
        let resources = self.enrol(name, quota.as_ref());
        let Some((quota, household)) = quota.zip(self.namespaces.get_mut(&name.namespace)) else {
            return Plan::default();
        };

        let mut counts = Vec::new();
        for (served, counted) in resources {
            let (collection, store) = (served.collection, self.registry.store());
            let tally = household.tallies.entry(collection).or_insert_with(|| Tally::new(served, counted.clone()));
            let snapshot = tally.catch_up(store, &name.namespace, self.observed);
            let charged = charges.extract_if(.., |charge| charge.collection == collection);
            let coming = charged.filter(|charge| charge.lies_beyond(&snapshot)).map(|charge| charge.demand.clone());
            let (total, falls_at) = tally.at(now);
            counts.push(Count { counted, total, falls_at, coming: coming.collect() });
        }
        let is_shared = self.registry.store().is_shared();
        let elsewhere = is_shared.then(|| household.promises.entry(name.name.clone()).or_default());
        plan::plan(quota.view(), &counts, elsewhere, now)
    }

    /// What this controller writes is no promise.
    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], _: &mut Queue<Name>) -> Vec<Notice> {
        let promises = self.namespaces.get_mut(&name.namespace).and_then(|it| it.promises.get_mut(&name.name));
        if let (Some(promises), [(_, Ok(Some(written)))]) = (promises, outcomes)
            && let Some(written) = self.quotas.cast(written)
        {
            for (resource, promises) in promises {
                promises.shown = written.view().status().used().get(resource).map(|used| *used).unwrap_or_default();
            }
        }
        Vec::new()
    }
}
