//! YAML as kubectl reads it: version 1.1, where `yes` is true and `0644` is 420.

mod parse;
mod scalar;
mod write;

pub use parse::{Document, Documents, MAX_ALIASED_BYTES, ParseError, documents, parse};
pub use write::to_string;
