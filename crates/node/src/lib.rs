//! Makes a machine a real node. All that is here is a client of the API, so a node needs no control plane beside it.
//!
//! - `joining`: what a cluster offers to new nodes, and how one comes to trust it and be trusted.
//! - `machine`: what a machine must have, what is written to it, and taking that away again.
//! - `programs`: the configuration and supervision of containerd, the kubelet and kube-proxy.
//! - `helper`: what none of those does: routes, NetworkPolicy, DNS and volumes.

mod api;
mod helper;
mod joining;
mod layout;
mod linux;
mod machine;
mod mounts;
mod node;
mod programs;
mod system;

use std::path::PathBuf;
use std::process::ExitCode;

#[doc(hidden)]
pub use helper::dns;
pub use joining::{Invitation, Pin, Server, Token, invite, open_to_nodes, share_address};
pub use layout::VOLUMES;
pub use machine::{Machine, Options, address_towards, has_volumes, reset};
pub use node::Node;

/// A node runs this binary under other names. If this is such a run, it does that job.
pub fn run_if_disguised() -> Option<ExitCode> {
    match PathBuf::from(std::env::args_os().next()?).file_name()?.to_str()? {
        helper::cni::plugin::NAME => Some(helper::cni::plugin::run()),
        programs::tether::NAME => Some(programs::tether::run()),
        _ => None,
    }
}
