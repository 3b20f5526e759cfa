//! What the controllers, the scheduler and simulation all read of volumes and claims.
//!
//! A [`Claim`] and a [`Volume`] are summaries of the two kinds, and [`Mount`] is a pod's use of a claim. The binder and
//! the scheduler both choose volumes from a [`Stock`].

pub mod annotations;
mod claim;
mod mount;
mod stock;
mod volume;

pub use claim::Claim;
pub use mount::{Mount, mounts};
pub use stock::Stock;
pub use volume::{AccessModes, Volume, promise, reference_to};
