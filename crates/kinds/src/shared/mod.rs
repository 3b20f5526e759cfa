//! Shapes that many kinds contain, each checked in one place.

pub(crate) mod label_selector;
pub(crate) mod metadata;
#[allow(dead_code)]
pub(crate) mod network;
#[allow(dead_code)]
pub(crate) mod resources;
pub(crate) mod taints;
