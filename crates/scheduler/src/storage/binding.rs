//! Getting a delayed claim the volume that was chosen for it. The binder and the provisioner do all but the first write.

use coracle_control::{Action, Name};
use coracle_object::Text;
use coracle_policy::placement::Site;
use coracle_volumes::annotations::SELECTED_NODE;
use coracle_volumes::{Claim, Volume, promise};

use super::Storage;
use super::needs::reaches;
use crate::controller::Step;

#[derive(Debug, PartialEq)]
pub(crate) struct VolumeChoice {
    pub(crate) claim: Name,
    /// `None` if one is to be made.
    pub(crate) volume: Option<Text>,
}

impl VolumeChoice {
    /// `was_asked` says that the first write has been made, so that its absence means a refusal.
    pub(crate) fn step(&self, site: &Site, was_asked: bool, storage: &Storage) -> Result<Step, String> {
        let fail = |why: &str| Err(format!("persistentvolumeclaim {:?} {why}", self.claim.name));
        let stored = storage.claims.get(&self.claim.namespace, &self.claim.name);
        let Some(stored) = stored.filter(|claim| !claim.is_being_deleted()) else { return fail("was deleted") };
        let claim: &Claim = stored.summary();
        if claim.is_bound() {
            return match storage.volumes.get("", &claim.volume) {
                Some(volume) if reaches(site, &volume) => Ok(Step::Done),
                _ => fail("got a volume that the node cannot reach"),
            };
        }
        let Some(name) = &self.volume else {
            return match &claim.selected_node {
                Some(node) if *node == site.name => Ok(Step::Wait),
                None if !was_asked => {
                    let mut asking = stored.decode();
                    asking.metadata().annotations().insert(SELECTED_NODE, &site.name);
                    Ok(Step::Write(Action::update(asking)))
                }
                _ => fail("could not be provisioned for the node"),
            };
        };
        let Some(chosen) = storage.volumes.get("", name) else { return fail("lost the volume that was chosen for it") };
        match chosen.summary::<Volume>() {
            volume if volume.claim_uid == stored.uid() => Ok(Step::Wait),
            volume if !was_asked && (volume.claim.is_none() || volume.is_for(&stored)) => {
                Ok(Step::Write(Action::update(promise(&chosen, &stored))))
            }
            _ => fail("lost the volume that was chosen for it"),
        }
    }
}
