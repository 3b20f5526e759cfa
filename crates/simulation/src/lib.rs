//! Simulated nodes: all that a kubelet writes to the API, with no container behind it.
//!
//! Three controllers stand in for every kubelet at once: [`Nodes`], [`Leases`] and [`Pods`]. [`Disks`] stands in for a
//! storage driver and [`LoadBalancers`] for a cloud, and [`Answers`] gives what a kubelet would be asked for.

pub mod adopt;
mod answers;
mod digest;
mod host;
mod load_balancer;
mod node;
mod pod;
mod provision;
mod script;
mod storage;

pub use answers::Answers;
use coracle_api::SILENCED_NODE_ANNOTATION as DOWN_ANNOTATION;
pub use coracle_api::SIMULATED_NODE_ANNOTATION as NODE_ANNOTATION;
use coracle_control::Identity;
use coracle_policy::User;
pub use load_balancer::LoadBalancers;
pub use node::{Leases, Nodes};
pub use pod::Pods;
pub use provision::{MAX_NODES, provision};
pub use script::Rules;
pub use storage::{Disks, LateStorageClass, provide_storage_class};

/// What stands where a container runtime's name would, in its version and in container IDs.
const RUNTIME: &str = "coracle://";

/// The user is no one node's, since one batch holds the writes of many.
fn identity() -> Identity {
    Identity { component: "kubelet", user: User::authenticated("system:coracle:simulation", []), manager: "kubelet" }
}
