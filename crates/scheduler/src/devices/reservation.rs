//! Getting a claim allocated as was chosen, and reserved for its pod.

use coracle_api::resource::v1::AllocationResultDraft;
use coracle_control::{Action, Name};
use coracle_object::Text;
use coracle_policy::placement::Site;

use super::{Grant, Inventory, MOST_CONSUMERS};
use crate::controller::Step;

/// Has the controller of claims free the devices once no pod needs them.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

pub(crate) struct DeviceChoice {
    pub(crate) claim: Name,
    pub(super) uid: Text,
    /// `None` if it already had one.
    pub(super) allocation: Option<AllocationResultDraft>,
}

impl DeviceChoice {
    pub(crate) fn step(&self, site: &Site, pod_uid: &str, inventory: &Inventory) -> Result<Step, String> {
        let fail = |why: &str| Err(format!("resourceclaim {:?} {why}", self.claim.name));
        let stored = inventory.claims.get(&self.claim.namespace, &self.claim.name);
        let Some(stored) = stored.filter(|claim| claim.uid() == self.uid && !claim.is_being_deleted()) else {
            return fail("was deleted");
        };
        let (grant, mut claim): (&Grant, _) = (stored.summary(), stored.decode());
        match &self.allocation {
            _ if !grant.reaches(site) => return fail("was allocated for another node"),
            _ if grant.consumers.iter().any(|uid| uid == pod_uid) => return Ok(Step::Done),
            _ if grant.consumers.len() >= MOST_CONSUMERS => return fail("has as many consumers as it can"),
            _ if grant.is_allocated => {}
            None => return fail("was deallocated"),
            Some(_) if !claim.view().metadata().finalizers().contains(FINALIZER) => {
                claim.metadata().finalizers().push(FINALIZER);
                return Ok(Step::Write(Action::update(claim)));
            }
            Some(allocation) => claim.status().allocation().set(allocation.clone()),
        }
        // One write serves all the pods that share the claim.
        let coming = inventory.reserving.of(&self.claim).filter(|(_, uid)| !grant.consumers.contains(uid));
        for (name, uid) in coming.take(MOST_CONSUMERS - grant.consumers.len()) {
            let consumer = claim.status().reserved_for().append();
            consumer.resource().set("pods");
            consumer.name().set(name);
            consumer.uid().set(uid);
        }
        Ok(Step::Write(Action::update_status(claim)))
    }
}
