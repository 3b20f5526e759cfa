//! Evaluators that several crates share. None does I/O.

pub mod admission;
pub mod cron;
pub mod migration;
pub mod network;
pub mod placement;
pub mod pod_security;
pub mod quota;
pub mod rbac;
pub mod references;
pub mod resources;
pub mod secrets;
mod user;

pub use user::User;
