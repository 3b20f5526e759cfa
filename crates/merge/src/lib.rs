//! The ways to change part of an object, and the record of who changed what.
//!
//! - `patch`: JSON patch, merge patch and strategic merge patch.
//! - `fields`: sets of field paths, and their `fieldsV1` text.
//! - `walk`: one walk over values and their schema a file, each giving a set of fields or a new value.
//! - `owners`: the entries of `metadata.managedFields`.
//! - `update`, `apply` and `scale`: what each sort of write does to them.
//! - `versions`: the same, for entries of another API version.
//!
//! A patch or an apply gives a loose value, which the caller conforms and defaults. Nothing here does I/O.

mod apply;
mod fields;
mod order;
mod owners;
mod patch;
mod scale;
mod scope;
mod update;
mod versions;
mod walk;

use coracle_object::{Reason, Status};

pub use apply::apply;
pub use owners::{Writer, has_readable_owners, same_owners};
pub use patch::{json_patch, merge_patch, strategic_patch};
pub use scope::Scope;
pub use update::record_update;
pub use versions::Versions;
pub use walk::json_form;

/// Upstream answers many faults of a patch with 500 and no reason, though the client is to blame.
fn unclassified(message: impl std::fmt::Display) -> Status {
    Status::new(Reason::Unknown, message)
}
