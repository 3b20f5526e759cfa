//! The ways to change part of an object, and the record of who changed what.

mod scope;

pub use scope::Scope;
