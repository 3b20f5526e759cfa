//! Shapes that many kinds contain, each checked in one place.

#[allow(dead_code)]
pub(crate) mod claim;
#[cfg_attr(not(test), expect(dead_code, reason = "no kind that is served so far checks them"))]
pub(crate) mod conditions;
#[allow(dead_code)]
mod file_path;
pub(crate) mod int_or_percent;
pub(crate) mod json_annotation;
pub(crate) mod label_selector;
pub(crate) mod metadata;
#[allow(dead_code)]
pub(crate) mod network;
pub(crate) mod node_selector;
#[allow(dead_code, unused_imports)]
pub(crate) mod pod;
#[allow(dead_code)]
pub(crate) mod resources;
pub(crate) mod taints;
pub(crate) mod volume_sources;
pub(crate) mod workload;
