use coracle_api::core::v1::{PersistentVolumeClaim, shape};
use coracle_object::selector::LabelSelector;
use coracle_object::{Quantity, Text};
use coracle_registry::Summary;

use crate::AccessModes;
use crate::annotations::{BIND_COMPLETED, PROVISIONER, SELECTED_NODE};

/// A PersistentVolumeClaim. Each name is empty if it has none.
pub struct Claim {
    pub class: Text,
    pub attributes_class: Text,
    pub size: Quantity,
    pub modes: AccessModes,
    pub is_block: bool,
    pub selector: Option<LabelSelector>,
    pub volume: Text,
    pub is_bind_complete: bool,
    pub selected_node: Option<Text>,
    pub provisioner: Text,
    pub phase: Text,
    /// The size that its status gives.
    pub capacity: Quantity,
}

impl Summary for Claim {
    type Shape = shape::PersistentVolumeClaim;

    fn of(claim: PersistentVolumeClaim<'_>) -> Self {
        let (annotations, spec) = (claim.metadata().annotations(), claim.spec());
        Self {
            class: claim.storage_class().unwrap_or_default().into(),
            attributes_class: spec.volume_attributes_class_name().unwrap_or_default().into(),
            size: spec.resources().requests().get("storage").map_or(Quantity::ZERO, |size| *size),
            modes: spec.access_modes().texts().collect(),
            is_block: spec.volume_mode() == Some("Block"),
            selector: spec.selector().and_then(|selector| selector.parse().ok()),
            volume: spec.volume_name().get().into(),
            is_bind_complete: annotations.contains_key(BIND_COMPLETED),
            selected_node: annotations.text(SELECTED_NODE).map(Text::new),
            provisioner: annotations.text(PROVISIONER).unwrap_or_default().into(),
            phase: claim.status().phase().get().into(),
            capacity: claim.status().capacity().get("storage").map_or(Quantity::ZERO, |size| *size),
        }
    }
}

impl Claim {
    /// Whether it has its volume for good, so that a pod may count on it.
    pub fn is_bound(&self) -> bool {
        self.is_bind_complete && !self.volume.is_empty()
    }
}
