//! Choosing objects by their labels or fields.

mod fields;
mod labels;

pub use fields::{FieldSelector, FieldTerm};
pub use labels::{LabelSelector, Operator, Requirement};

/// How many terms a selector in a URL may have. Each is tried against every object of a list.
pub const MAX_TERMS: usize = 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl ParseError {
    fn too_many_terms() -> Self {
        Self(format!("a selector may have at most {MAX_TERMS} terms"))
    }
}
