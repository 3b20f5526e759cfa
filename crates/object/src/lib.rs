//! What every Kubernetes object is made of: one [`Value`], one [`Schema`], and each codec written once over the two.
//!
//! Text becomes an object in two steps. [`json::parse`] or [`yaml::parse`] gives a loose value, and [`conform`] holds
//! it to a schema. Patches go through the same second step. Nothing here does I/O.

pub mod address;
mod conform;
pub mod duration;
pub mod formats;
pub mod json;
pub mod json_path;
mod map;
pub mod names;
mod path;
mod problem;
pub mod protobuf;
pub mod quantity;
pub mod schema;
pub mod selector;
mod status;
pub mod time;
pub mod url;
mod value;
pub mod yaml;

pub use conform::{Mismatch, Oddities, conform, conform_at, conform_record};
pub use map::Map;
pub use path::Path;
pub use problem::{Problem, ProblemKind};
pub use quantity::Quantity;
pub use schema::Schema;
pub use smol_str::{ToSmolStr as ToText, format_smolstr as text};
pub use status::{Cause, Details, Qualified, Reason, Status};
pub use value::{List, Value};

/// The one string type: inline up to 23 bytes, shared beyond that, and free for literals.
pub type Text = smol_str::SmolStr;

/// How deep any input may nest. Every walk over a value recurses, so this bounds their stacks too.
pub const MAX_DEPTH: usize = 200;
