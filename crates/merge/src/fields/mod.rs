//! Sets of field paths: what a manager owns, or what a write changed.

mod set;
mod step;
mod text;

pub(crate) use set::FieldSet;
pub(crate) use step::Step;
