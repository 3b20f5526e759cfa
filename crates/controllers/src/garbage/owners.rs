//! Follows owner references through the store, in both directions.

use std::sync::Arc;

use coracle_api::finalizers::{FOREGROUND, ORPHAN};
use coracle_kinds::Dependents;
use coracle_object::protobuf::TypeMeta;
use coracle_registry::{Catalog, Registry, Served};
use coracle_store::{CollectionId, Object, Owner, Store};

use super::plan::Standing;

/// So many owners, each waiting for the next, are taken for a cycle. The cost of that is that one stops waiting early.
const LONGEST_CHAIN: usize = 100;

pub(super) struct Owners<'a> {
    store: &'a Store,
    catalog: Arc<Catalog>,
}

impl<'a> Owners<'a> {
    pub(super) fn new(registry: &'a Registry) -> Self {
        Self { store: registry.store(), catalog: registry.catalog() }
    }

    /// The collection's kind, unless its objects stay whatever becomes of their owners, as Events do.
    pub(super) fn collected_kind(&self, collection: CollectionId) -> Option<&Served> {
        let served = self.catalog.by_collection(collection)?;
        (served.resource.dependents != Dependents::Unsupported).then_some(served)
    }

    fn kind_of(&self, reference: Owner<'_>) -> Option<&Arc<Served>> {
        self.catalog.by_type(TypeMeta { api_version: reference.api_version, kind: reference.kind })
    }

    /// Where the reference leads, if anywhere: to a collection and a namespace.
    fn place_of<'d>(&self, dependent: &'d Object, reference: Owner<'_>) -> Result<(CollectionId, &'d str), Standing> {
        let served = self.kind_of(reference).ok_or(Standing::NotServed)?;
        match (served.resource.namespaced, dependent.namespace()) {
            (false, _) => Ok((served.collection, "")),
            (true, "") => Err(Standing::OutOfReach),
            (true, namespace) => Ok((served.collection, namespace)),
        }
    }

    pub(super) fn find(&self, dependent: &Object, reference: Owner<'_>) -> Result<Arc<Object>, Standing> {
        let (collection, namespace) = self.place_of(dependent, reference)?;
        let holder = self.store.get(collection, namespace, reference.name);
        holder.filter(|holder| holder.uid() == reference.uid).ok_or(Standing::Absent)
    }

    pub(super) fn is_in_some_namespace(&self, reference: Owner<'_>) -> bool {
        self.kind_of(reference).is_some_and(|served| {
            self.store.snapshot(served.collection).named(reference.name).any(|holder| holder.uid() == reference.uid)
        })
    }

    /// What an object that exists asks of its dependents.
    pub(super) fn standing(&self, owner: &Object) -> Standing {
        let served = owner.is_being_deleted().then(|| self.catalog.by_collection(owner.collection())).flatten();
        let has =
            |wanted: &str| served.is_some_and(|served| served.finalizers(owner).iter().any(|each| each == wanted));
        match (has(ORPHAN), has(FOREGROUND)) {
            (true, _) => Standing::Orphaning,
            (_, true) => Standing::Awaiting,
            _ => Standing::Present,
        }
    }

    pub(super) fn standing_of(&self, dependent: &Object, reference: Owner<'_>) -> Standing {
        self.find(dependent, reference).map_or_else(|standing| standing, |owner| self.standing(&owner))
    }

    pub(super) fn any_in_doubt(&self, dependent: &Object) -> bool {
        dependent.owners().any(|reference| self.standing_of(dependent, reference) != Standing::Present)
    }

    /// Whether any reference that passes `test` leads to `owner`. One that has only its uid right does not.
    pub(super) fn has_dependents(&self, owner: &Object, test: impl Fn(Owner<'_>) -> bool) -> bool {
        self.store.owns_any(owner.uid(), |dependent| {
            let leads_here = |reference: Owner<'_>| {
                (reference.uid, reference.name) == (owner.uid(), owner.name())
                    && self.place_of(dependent, reference) == Ok((owner.collection(), owner.namespace()))
            };
            dependent.owners().any(|reference| test(reference) && leads_here(reference))
                && self.collected_kind(dependent.collection()).is_some()
        })
    }

    /// Whether it is among the owners that wait for it, or for those in turn.
    pub(super) fn awaits_itself(&self, object: &Arc<Object>) -> bool {
        let (mut chain, mut next) = (vec![object.clone()], 0);
        while let Some(dependent) = chain.get(next).cloned() {
            let blocked = dependent.owners().filter(|reference| reference.blocks_deletion);
            let blocked = blocked.filter_map(|reference| self.find(&dependent, reference).ok());
            for owner in blocked.filter(|owner| self.standing(owner) == Standing::Awaiting) {
                if owner.uid() == object.uid() || chain.len() == LONGEST_CHAIN {
                    return true;
                }
                if chain.iter().all(|seen| seen.uid() != owner.uid()) {
                    chain.push(owner);
                }
            }
            next += 1;
        }
        false
    }
}
