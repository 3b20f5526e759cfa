//! Evaluators that several crates share. None does I/O.

mod user;

pub use user::User;
