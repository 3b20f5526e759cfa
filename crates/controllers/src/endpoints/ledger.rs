//! The slices that one controller keeps, by the Service that they are for.

use std::collections::BTreeSet;

use coracle_api::discovery::v1::{EndpointSliceDraft, shape::EndpointSlice};
use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_control::{Action, Name, Outcome, Queue};
use coracle_object::{Reason, Status, Text};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Header, Revision};
use foldhash::HashMap;

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

pub(super) struct Ledger {
    manager: &'static str,
    slices: Objects<EndpointSlice>,
    by_service: HashMap<Name, BTreeSet<Text>>,
    /// The revisions that each Service's last plan wrote. They call for no new plan.
    written: HashMap<Name, Vec<Revision>>,
}

/// Marks a slice as `manager`'s, for this Service.
pub(super) fn label(slice: &mut ObjectMetaDraft, manager: &str, service: &str) {
    slice.labels().extend([(SERVICE_NAME, service), (MANAGED_BY, manager)]);
}

impl Ledger {
    pub(super) fn new(registry: &Registry, manager: &'static str) -> Self {
        Self { manager, slices: registry.objects(), by_service: HashMap::default(), written: HashMap::default() }
    }

    pub(super) fn collection(&self) -> CollectionId {
        self.slices.collection()
    }

    fn service_of(&self, slice: &Header) -> Option<Name> {
        let is_kept = slice.label(MANAGED_BY) == Some(self.manager) && !slice.is_being_deleted();
        Some(Name::new(slice.namespace(), slice.label(SERVICE_NAME).filter(|_| is_kept)?))
    }

    pub(super) fn start(&mut self, queue: &mut Queue<Name>) {
        (self.by_service, self.written) = Default::default();
        queue.extend(self.slices.all().iter().filter_map(|slice| self.enter(slice)));
    }

    fn enter(&mut self, slice: &Header) -> Option<Name> {
        let service = self.service_of(slice)?;
        self.by_service.entry(service.clone()).or_default().insert(slice.name().into());
        Some(service)
    }

    fn strike(&mut self, slice: &Header) -> Option<Name> {
        let service = self.service_of(slice)?;
        if self.by_service.get_mut(&service).is_some_and(|names| names.remove(slice.name()) && names.is_empty()) {
            self.by_service.remove(&service);
        }
        Some(service)
    }

    pub(super) fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let Some([old, new]) = self.slices.sides(change) else { return };
        let services = [old.and_then(|old| self.strike(&old)), new.and_then(|new| self.enter(&new))];
        let is_own = |service: &Name| self.written.get(service).is_some_and(|own| own.contains(&change.revision));
        queue.extend(services.into_iter().flatten().filter(|service| !is_own(service)));
    }

    pub(super) fn slices_of(&self, service: &Name) -> Vec<EndpointSliceDraft> {
        let names = self.by_service.get(service).into_iter().flatten();
        let is_still_kept = |slice: &Stored<EndpointSlice>| self.service_of(slice).as_ref() == Some(service);
        let slices = names.filter_map(|name| self.slices.get(&service.namespace, name));
        slices.filter(is_still_kept).map(|slice| slice.decode()).collect()
    }

    pub(super) fn finished(&mut self, service: &Name, outcomes: &[(Action, Outcome)]) {
        let saves = outcomes.iter().filter(|(action, _)| !matches!(action, Action::Delete { .. }));
        match Vec::from_iter(saves.filter_map(|(_, outcome)| Some(outcome.as_ref().ok()?.as_ref()?.revision()))) {
            revisions if revisions.is_empty() => self.written.remove(service),
            revisions => self.written.insert(service.clone(), revisions),
        };
    }
}

/// The first failure that is worth an Event, as a lost race and a namespace that is going are not.
pub(super) fn refusal(outcomes: &[(Action, Outcome)]) -> Option<(&Action, &Status)> {
    let mut failures = outcomes.iter().filter_map(|(action, outcome)| Some((action, outcome.as_ref().err()?)));
    failures.find(|(_, status)| {
        !matches!(status.reason, Reason::Conflict | Reason::NotFound | Reason::AlreadyExists)
            && !status.has_cause("NamespaceTerminating")
    })
}
