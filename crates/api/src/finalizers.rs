//! The finalizers that the server sets and a controller clears.

/// Stands until no object names this one as an owner.
pub const ORPHAN: &str = "orphan";

/// Stands until the dependents that block this object's deletion have gone.
pub const FOREGROUND: &str = "foregroundDeletion";

/// Stands in a Namespace's spec until it has been emptied.
pub const NAMESPACE_CONTENT: &str = "kubernetes";

/// Stands while a PersistentVolume is bound.
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";

/// Stands while a pod uses a PersistentVolumeClaim.
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";

/// Stands while a volume or a claim has a VolumeAttributesClass.
pub const ATTRIBUTES_CLASS_PROTECTION: &str = "kubernetes.io/vac-protection";

/// Stands on a CustomResourceDefinition that is being deleted, until its objects have gone.
pub const CUSTOM_RESOURCES: &str = "customresourcecleanup.apiextensions.k8s.io";
