//! StorageObjectInUseProtection: storage gets a finalizer, which a controller clears once nothing uses it.

use async_trait::async_trait;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::v1::shape::VolumeAttributesClass;
use coracle_api::{AnyObjectDraft, finalizers};
use coracle_object::{Map, Status};

use super::{Attempt, Plugin};

pub(super) struct StorageProtection;

#[async_trait]
impl Plugin for StorageProtection {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        finalizer(attempt).is_some()
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        if let Some((object, finalizer)) = object.map(AnyObjectDraft::over).zip(finalizer(attempt))
            && !object.view().metadata().finalizers().contains(finalizer)
        {
            object.metadata().finalizers().push(finalizer);
        }
        Ok(())
    }
}

fn finalizer(attempt: &Attempt<'_>) -> Option<&'static str> {
    if attempt.creates::<PersistentVolume>() {
        Some(finalizers::VOLUME_PROTECTION)
    } else if attempt.creates::<PersistentVolumeClaim>() {
        Some(finalizers::CLAIM_PROTECTION)
    } else {
        attempt.creates::<VolumeAttributesClass>().then_some(finalizers::ATTRIBUTES_CLASS_PROTECTION)
    }
}
