//! The catalog follows from the stored definitions, and is brought up to date by whoever next asks for it. So a kind
//! is served from the very revision at which it is established, and nothing has to be told.

use std::sync::Arc;

use coracle_api::apiextensions::v1::{CustomResourceDefinition, CustomResourceDefinitionNamesDraft, shape};
use coracle_kinds::custom::Definition;
use coracle_kinds::{Kind, Type};
use coracle_object::Text;
use coracle_store::{CollectionId, Revision};
use foldhash::HashMap;
use parking_lot::{RwLock, RwLockUpgradableReadGuard};

use super::Custom;
use crate::{Catalog, Registry, Served, Stored, Summary};

type StoredDefinition = Stored<shape::CustomResourceDefinition>;

/// As much of a definition as decides whether and how its kind is served.
#[derive(Clone, PartialEq)]
pub struct Standing {
    pub uid: Text,
    pub generation: i64,
    pub accepted: CustomResourceDefinitionNamesDraft,
    pub is_established: bool,
    pub is_terminating: bool,
}

impl Summary for Standing {
    type Shape = shape::CustomResourceDefinition;

    fn of(definition: CustomResourceDefinition<'_>) -> Self {
        Self {
            uid: Text::new(*definition.metadata().uid()),
            generation: *definition.metadata().generation(),
            accepted: definition.status().accepted_names().to_draft(),
            is_established: definition.status().conditions().is_true("Established"),
            is_terminating: definition.metadata().is_being_deleted(),
        }
    }
}

impl Standing {
    /// Whether objects look the same under both.
    pub(super) fn serves_as(&self, other: &Self) -> bool {
        *self == Self { is_terminating: self.is_terminating, ..other.clone() }
    }
}

pub(crate) struct Current {
    definitions: CollectionId,
    /// With the revision of the last change to a definition that it reflects.
    latest: RwLock<(Option<Revision>, Arc<Catalog>)>,
}

impl Current {
    pub(crate) fn new(built_in: &Arc<Catalog>) -> Self {
        let definitions = built_in.of::<shape::CustomResourceDefinition>().collection;
        Self { definitions, latest: RwLock::new((None, built_in.clone())) }
    }
}

impl Registry {
    /// What is served at this moment.
    pub fn catalog(&self) -> Arc<Catalog> {
        let changed_at = Some(self.store.last_change(self.current.definitions));
        if let (revision, catalog) = &*self.current.latest.read()
            && *revision >= changed_at
        {
            return catalog.clone();
        }
        let latest = self.current.latest.upgradable_read();
        if latest.0 >= changed_at {
            return latest.1.clone();
        }
        let catalog = Arc::new(self.revised(&latest.1));
        *RwLockUpgradableReadGuard::upgrade(latest) = (changed_at, catalog.clone());
        catalog
    }

    fn revised(&self, former: &Catalog) -> Catalog {
        let mut known: HashMap<&str, Vec<_>> = HashMap::default();
        for (served, custom) in former.versions().iter().filter_map(|served| Some((served, served.custom.as_ref()?))) {
            known.entry(&custom.standing.uid).or_default().push(served.clone());
        }
        let mut all = self.built_in.versions().to_vec();
        for stored in self.objects::<shape::CustomResourceDefinition>().all() {
            let standing = stored.summary::<Standing>();
            let is_current =
                |served: &Arc<Served>| served.custom.as_ref().is_some_and(|custom| custom.standing == *standing);
            match known.remove(stored.uid()).filter(|versions| versions.iter().all(is_current)) {
                Some(versions) => all.extend(versions),
                None if standing.is_established && !self.is_built_in(stored.name()) => all.extend(self.serve(&stored)),
                None => {}
            }
        }
        Catalog::of_all(all)
    }

    /// A definition may take the name of a built-in resource, but not its place.
    fn is_built_in(&self, name: &str) -> bool {
        name.split_once('.')
            .is_some_and(|(plural, group)| self.built_in.named(plural).any(|served| served.group() == group))
    }

    fn serve(&self, stored: &StoredDefinition) -> Vec<Arc<Served>> {
        let source = stored.clone();
        let definition = Definition::new(stored.decode().view(), Box::new(move || source.decode()));
        let typed = |kind: Kind| if let Type::Custom(type_) = &kind.type_ { Some((type_.clone(), kind)) } else { None };
        let mut kinds: Vec<_> = definition.kinds().filter_map(typed).collect();
        kinds.sort_by_key(|(type_, _)| !type_.is_storage());
        let versions: Arc<[_]> = kinds.iter().map(|(type_, _)| type_.clone()).collect();
        let mut all: Vec<Arc<Served>> = Vec::new();
        for (type_, kind) in kinds {
            let (standing, storage) = (stored.summary::<Standing>().clone(), all.first().cloned());
            let custom = Custom { type_, standing, versions: versions.clone(), storage, turn: Default::default() };
            all.push(Arc::new(Served::new(kind, None, Some(custom), &self.store)));
        }
        all
    }
}
