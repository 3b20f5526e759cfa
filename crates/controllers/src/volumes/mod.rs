//! The controllers of volumes and their claims.

mod attachment;
mod binder;
mod consumers;
mod ephemeral;
mod expansion;
mod protection;

pub use attachment::volume_attachment;
pub use binder::volume_binder;
pub use ephemeral::ephemeral_volumes;
pub use expansion::volume_expansion;
pub use protection::{attributes_class_protection, claim_protection, volume_protection};
