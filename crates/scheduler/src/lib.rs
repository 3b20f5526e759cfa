//! Puts pods on nodes, by upstream's default filters and scores.
//!
//! Waiting pods that are alike in all that matters here share a template, and are placed together. The nodes are
//! filtered and scored once for all of them; after that, placing one changes only the standing of the node it went to.
//!
//! - `pod` is what is read of a pod, and `cluster` what is kept of the nodes and their load.
//! - `ranking` is the decision, and each file of `plugins` one of its rules.
//! - `backlog` holds the waiting pods, and `news` says which of those that did not fit are worth another try.
//! - `controller` ties these to the store, from which `surroundings` fetches what a template refers to.

mod backlog;
mod cluster;
mod controller;
mod news;
mod plugins;
mod pod;
mod ranking;
mod refusal;
mod resources;
mod surroundings;
#[cfg(test)]
mod testing;

pub use controller::{Scheduler, Work};
