//! What the scheduler reads of a pod.

mod footprint;
mod peer;
mod template;

pub(crate) use footprint::{Footprint, HostPort};
pub(crate) use peer::{Force, Peer, Term};
pub(crate) use template::{Applicant, Claim, Spread, Template};
