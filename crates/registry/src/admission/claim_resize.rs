//! PersistentVolumeClaimResize: a claim may grow only if it is bound and its class allows that.

use async_trait::async_trait;
use coracle_api::core::v1::{PersistentVolumeClaim, shape};
use coracle_api::storage::v1::shape::StorageClass;
use coracle_object::{Map, Quantity, Status};

use super::{Attempt, Plugin};

pub(super) struct ClaimResize;

#[async_trait]
impl Plugin for ClaimResize {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.updates_part::<shape::PersistentVolumeClaim>("")
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let [Some(claim), Some(old)] = [object, attempt.old].map(|side| side.map(PersistentVolumeClaim::of)) else {
            return Ok(());
        };
        if size(claim) <= size(old) {
            return Ok(());
        }
        if old.status().phase() != "Bound" {
            return Err(attempt.refuse(claim, "only a claim that is bound can be expanded"));
        }
        let name = claim.storage_class().filter(|name| old.storage_class() == Some(name));
        match name.and_then(|name| attempt.registry.objects::<StorageClass>().get("", name)) {
            Some(class) if class.view().allow_volume_expansion() == Some(true) => Ok(()),
            _ => {
                Err(attempt.refuse(claim, "a claim can be expanded only if its StorageClass has allowVolumeExpansion"))
            }
        }
    }
}

fn size(claim: PersistentVolumeClaim<'_>) -> Quantity {
    claim.spec().resources().requests().get("storage").map_or(Quantity::ZERO, |size| *size)
}
