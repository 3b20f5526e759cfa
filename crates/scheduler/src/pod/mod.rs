//! What the scheduler reads of a pod.

mod disks;
mod footprint;
mod peer;
mod template;

pub(crate) use disks::Disks;
pub(crate) use footprint::{Footprint, HostPort};
pub(crate) use peer::{Force, Peer, Term};
pub(crate) use template::{Applicant, Spread, Template};
