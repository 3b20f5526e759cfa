//! How a machine and a cluster come to trust each other: the machine by a pin, and the cluster by a bootstrap token.

pub(crate) mod accounts;
mod discovery;
mod invitation;
mod offer;

pub(crate) use discovery::client;
pub use invitation::{Invitation, Pin, Server, Token};
pub use offer::{invite, open_to_nodes, share_address};

const SYSTEM: &str = "kube-system";

/// The ConfigMap that anyone may read, as upstream has it.
const CLUSTER_INFO: (&str, &str) = ("kube-public", "cluster-info");

/// The ConfigMap that a bootstrap token may read.
const SETTINGS: (&str, &str) = (SYSTEM, "coracle-node");
const POD_RANGE_KEY: &str = "clusterCIDR";
