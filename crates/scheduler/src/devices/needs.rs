//! What the ResourceClaims of one template ask of a node.

use std::cell::{Cell, RefCell};

use coracle_api::resource::v1::shape::ResourceClaim;
use coracle_control::{Action, Name};
use coracle_object::Text;
use coracle_policy::placement::Site;
use coracle_registry::Stored;
use foldhash::{HashMap, HashSet};

use super::demand::Demand;
use super::search::{Failure, Pick, search};
use super::{DeviceChoice, Grant, Inventory, MOST_CONSUMERS, allocation};
use crate::news::Subject;
use crate::pod::Template;
use crate::refusal::Refusal;
use crate::surroundings::Obstacle;

/// How many devices a search may try on each node, and how many more all of one pod's searches may between them.
const STEPS_PER_NODE: usize = 1_000;
const SPARE_STEPS: usize = 1_000_000;

pub(crate) struct DeviceNeeds<'a> {
    inventory: &'a Inventory,
    /// Each with whether it has kept the pod off a node that would otherwise have done.
    allocated: Vec<(Stored<ResourceClaim>, Cell<bool>)>,
    demand: Demand,
    /// How many more pods all those that are allocated have room for.
    room: usize,
    searches: RefCell<HashMap<Text, Result<Vec<Pick>, Failure>>>,
    spare_steps: Cell<usize>,
}

impl<'a> DeviceNeeds<'a> {
    pub(crate) fn of(
        template: &Template,
        inventory: &'a Inventory,
        read: &mut Vec<Subject>,
    ) -> Result<Option<Self>, Obstacle> {
        if template.device_claims.is_empty() {
            return Ok(None);
        }
        let (allocated, demand, searches) = Default::default();
        let mut needs =
            Self { inventory, allocated, demand, room: usize::MAX, searches, spare_steps: SPARE_STEPS.into() };
        let mut seen = HashSet::default();
        for wanted in &template.device_claims {
            let name = Name::new(&template.peer.namespace, wanted.name.as_ref().ok_or(Obstacle::UnderWay)?);
            read.push(Subject::DeviceClaim(name.clone()));
            let is_usable = |claim: &Stored<ResourceClaim>| {
                !claim.is_being_deleted()
                    && wanted.owner.as_ref().is_none_or(|pod| claim.controller().is_some_and(|owner| owner.uid == pod))
            };
            let claim =
                inventory.claims.get(&name.namespace, &name.name).filter(is_usable).ok_or(Obstacle::UnderWay)?;
            if seen.insert(name.clone()) {
                needs.add(claim, &name, read)?;
            }
        }
        Ok(Some(needs))
    }

    fn add(&mut self, claim: Stored<ResourceClaim>, name: &Name, read: &mut Vec<Subject>) -> Result<(), Obstacle> {
        let (inventory, grant) = (self.inventory, claim.summary::<Grant>());
        if grant.is_allocated {
            let coming = inventory.reserving.of(name).filter(|(_, uid)| !grant.consumers.contains(uid));
            self.room = self.room.min(MOST_CONSUMERS.saturating_sub(grant.consumers.len() + coming.count()));
            self.allocated.push((claim, false.into()));
            return Ok(());
        }
        if inventory.reserving.contains(name) {
            return Err(Obstacle::UnderWay);
        }
        read.push(Subject::SharedDevices);
        let class = |class: &str| {
            read.push(Subject::DeviceClass(class.into()));
            inventory.classes.get("", class)
        };
        self.demand.add(claim, class).map_err(Obstacle::Devices)
    }

    /// Whether a claim has all the consumers that it can, and this pod is not among them.
    pub(crate) fn have_no_room_for(&self, pod_uid: &str) -> bool {
        let has_reserved =
            |claim: &Stored<ResourceClaim>| claim.summary::<Grant>().consumers.iter().any(|it| it == pod_uid);
        self.room == 0 && !self.allocated.iter().all(|(claim, _)| has_reserved(claim))
    }

    pub(crate) fn most_pods(&self) -> usize {
        if self.demand.claims.is_empty() { self.room.max(1) } else { 1 }
    }

    pub(crate) fn refusal(&self, site: &Site) -> Option<Refusal<'static>> {
        if let Some((_, is_in_the_way)) =
            self.allocated.iter().find(|(claim, _)| !claim.summary::<Grant>().reaches(site))
        {
            is_in_the_way.set(true);
            return Some(Refusal::DevicesOutOfReach);
        }
        if self.demand.claims.is_empty() {
            return None;
        }
        let run = || {
            let mut steps = STEPS_PER_NODE + self.spare_steps.get();
            let found =
                search(&self.demand, self.inventory.slices_for(site), |id| self.inventory.is_free(id), &mut steps);
            self.spare_steps.set(steps.min(self.spare_steps.get()));
            found
        };
        match self.searches.borrow_mut().entry(site.name.clone()).or_insert_with(run) {
            Ok(_) => None,
            Err(Failure::TooLong) => Some(Refusal::DeviceSearchTooLong),
            Err(_) => Some(Refusal::NoDevices),
        }
    }

    /// What went wrong on any node that was tried.
    pub(crate) fn error(&self) -> Option<String> {
        let searches = self.searches.borrow();
        searches
            .values()
            .filter_map(|found| if let Err(Failure::Error(why)) = found { Some(why) } else { None })
            .min()
            .cloned()
    }

    /// For a node that has passed [`DeviceNeeds::refusal`].
    pub(crate) fn choose(&self, node: &str) -> Vec<DeviceChoice> {
        let searches = self.searches.borrow();
        let picks = searches.get(node).and_then(|found| found.as_deref().ok()).unwrap_or_default();
        let allocations = (0..).map(|claim| Some(allocation::of(claim, &self.demand, picks)));
        let claims =
            self.demand.claims.iter().zip(allocations).chain(self.allocated.iter().map(|(claim, _)| (claim, None)));
        claims
            .map(|(claim, allocation)| DeviceChoice { claim: Name::of(claim), uid: claim.uid().into(), allocation })
            .collect()
    }

    /// Frees a claim that ties the pod to nodes where it cannot go, if nobody else is using it.
    pub(crate) fn deallocation(&self, pod_uid: &str) -> Option<Action> {
        let (stored, _) = self.allocated.iter().find(|(claim, is_in_the_way)| {
            is_in_the_way.get()
                && claim.summary::<Grant>().consumers.iter().all(|uid| uid == pod_uid)
                && !self.inventory.reserving.contains(&Name::of(claim))
        })?;
        let mut claim = stored.decode();
        claim.status().reset();
        Some(Action::update_status(claim))
    }
}
