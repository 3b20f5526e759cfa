use coracle_api::core::v1::PersistentVolumeSpec;

use super::sources::validate_source;
use crate::Problems;
use crate::shared::claim::validate_access_modes;

/// A pod's own volume, described as a CSI volume so that it can be attached. It is never bound or reclaimed.
pub(crate) fn validate_inline_volume(spec: PersistentVolumeSpec<'_>, problems: &mut Problems) {
    const UNBOUND: &str = "means nothing for an inline volume";
    problems.forbid(spec.claim_ref(), UNBOUND);
    problems.forbid(spec.capacity(), UNBOUND);
    problems.forbid(spec.node_affinity(), UNBOUND);
    problems.forbid(spec.storage_class_name(), UNBOUND);
    if spec.persistent_volume_reclaim_policy() != "Retain" {
        problems.forbid(spec.persistent_volume_reclaim_policy(), "may only be Retain for an inline volume");
    }
    if spec.volume_mode() != Some("Filesystem") {
        problems.forbid(spec.volume_mode(), "may only be Filesystem for an inline volume");
    }
    validate_access_modes(spec.access_modes(), problems);
    problems.require(spec.csi());
    validate_source(spec, "", problems);
}
