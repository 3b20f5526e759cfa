//! The annotations through which the binder, the scheduler and drivers work together.

/// On a claim that has been bound, whether or not its volume still exists.
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

/// On a claim or a volume whose reference to the other was not its maker's choice.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// On a claim: the node that its volume is to be made for. A provisioner that fails there removes it.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// On a claim: who is asked to make its volume.
pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

/// The same, for older provisioners.
pub const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";

/// On a volume: who made it, and so must delete it.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// On a volume: the CSI driver that has taken over from its built-in provisioner.
pub const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";

/// On a claim: the CSI driver that is to expand its volume of a built-in type.
pub const RESIZER: &str = "volume.kubernetes.io/storage-resizer";

/// On a volume whose file system has yet to grow: the size that it had.
pub const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

/// On a node whose kubelet leaves attaching to the controller.
pub const CONTROLLER_ATTACHES: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
