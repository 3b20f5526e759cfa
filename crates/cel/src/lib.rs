//! The Common Expression Language, as Kubernetes has it.
//!
//! An [`Environment`] compiles text to a [`Program`]: `syntax` parses it, and one pass in `check` infers its types,
//! estimates its cost and resolves its names. `eval` walks the result over [`Bindings`], charging a [`Budget`]. Each
//! function is one row in `library`, with its signatures, cost and body. [`Rules`] applies all this to the
//! `x-kubernetes-validations` of a schema. Nothing here does I/O.

mod check;
mod cost;
mod device;
mod environment;
mod eval;
mod library;
pub mod limits;
mod meter;
mod pattern;
mod program;
mod rules;
mod shape;
mod syntax;
mod types;
mod value;

pub use device::Attribute;
pub use environment::{CompileError, Environment};
pub use eval::Bindings;
pub use library::{Authorizer, Check, Decision};
pub use meter::{Budget, EvalError};
pub use pattern::{Pattern, PatternError};
pub use program::Program;
pub use rules::{Findings, Review, Rules};
pub use shape::Shape;
pub use syntax::is_reserved;
pub use types::Kind;
