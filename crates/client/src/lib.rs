//! What the commands that work on a cluster from outside share: calls, paging, copying, and files of manifests.

mod copy;
pub mod duration;
mod inert;
pub mod manifests;
mod pages;
pub mod remote;

pub use copy::{copy, is_harmless_annotation};
pub use inert::{Inert, warn};
pub use pages::{Pages, Position};
