//! Puts pods on nodes, by upstream's default filters and scores.
//!
//! Waiting pods that are alike in all that matters here share a template, and are placed together. The nodes are
//! filtered and scored once for all of them; after that, placing one changes only the standing of the node it went to.
//!
//! - `pod` is what is read of a pod, and `cluster` what is kept of the nodes and their load.
//! - `decision` says what becomes of a template's pods. It tries `ranking`, whose rules are the files of `plugins`, and
//!   then `preemption`.
//! - `surroundings` fetches what a template refers to, with `storage` for its volumes and `devices` for its other claims.
//! - `backlog` holds the waiting pods, and `news` says which of those that did not fit are worth another try.
//! - `controller` ties these to the store.

mod backlog;
mod cluster;
mod controller;
mod decision;
mod devices;
mod news;
mod plugins;
mod pod;
mod preemption;
mod ranking;
mod refusal;
mod resources;
mod storage;
mod surroundings;
#[cfg(test)]
mod testing;

pub use controller::{Scheduler, Work};
