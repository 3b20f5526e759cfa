//! The group `storage.k8s.io`.

mod csi_driver;
mod csi_node;
mod csi_storage_capacity;
mod provisioning;
mod storage_class;
mod volume_attachment;
mod volume_attributes_class;

pub use storage_class::is_default_storage_class;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(csi_driver::CsiDrivers),
        Kind::of(csi_node::CsiNodes),
        Kind::of(csi_storage_capacity::CsiStorageCapacities),
        Kind::of(storage_class::StorageClasses),
        Kind::of(volume_attachment::VolumeAttachments),
        Kind::of(volume_attributes_class::VolumeAttributesClasses),
    ]
}
