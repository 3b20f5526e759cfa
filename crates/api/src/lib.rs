//! The schema of every built-in type, and typed access to values of them.
//!
//! Each record in `schema.txt`, say `PodSpec`, gives a module such as [`core::v1`] three things:
//!
//! - `PodSpec<'_>`, a [`View`] to read through: `pod.spec().node_name()`. What it returns knows its own field path.
//! - `PodSpecDraft`, a [`Draft`] to write through, with the same method names: `pod.spec().node_name().set("a")`.
//! - `shape::PodSpec`, which names the record as a type parameter.
//!
//! Neither copies anything into structs: both are thin wrappers of a [`Map`](coracle_object::Map).

mod claim;
mod conditions;
mod draft;
pub mod finalizers;
mod json_schema;
mod metadata;
mod node_status;
mod own_codecs;
mod place;
mod pod;
mod scalar;
mod view;

pub use draft::{Assign, Draft, Slot, written};
pub use metadata::{AnyObject, AnyObjectDraft};
pub use place::{At, Located, Place, Trail};
pub use scalar::{Bytes, IntOrText};
pub use view::{Entries, Items, Read, Shape, View};

/// The release that these types are of.
pub const KUBERNETES_VERSION: &str = "v1.34.3";

/// Where each node has a Lease of its own name.
pub const NODE_LEASE_NAMESPACE: &str = "kube-node-lease";

/// A Node is simulated if this annotation of it is `"true"`.
pub const SIMULATED_NODE_ANNOTATION: &str = "coracle.sim/node";

/// A simulated Node is silent if this annotation of it is `"true"`.
pub const SILENCED_NODE_ANNOTATION: &str = "coracle.sim/down";

/// What generated code refers to.
mod generated {
    pub(crate) use coracle_object::protobuf::{Content, Layout, Member, TypeMeta};
    pub(crate) use coracle_object::schema::*;
    pub(crate) use coracle_object::{Quantity, Text, Value};
    pub(crate) use jiff::Timestamp;

    pub(crate) use crate::{At, Bytes, Draft, Entries, IntOrText, Items, Shape, Slot, View, written};
    pub(crate) mod own_codecs {
        pub(crate) use crate::own_codecs::*;
    }
}

include!(concat!(env!("OUT_DIR"), "/generated.rs"));
