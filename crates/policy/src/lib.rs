//! Evaluators that several crates share. None does I/O.

pub mod rbac;
pub mod resources;
mod user;

pub use user::User;
