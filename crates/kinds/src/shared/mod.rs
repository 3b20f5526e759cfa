//! Shapes that many kinds contain, each checked in one place.

pub(crate) mod claim;
pub(crate) mod conditions;
pub(crate) mod domain;
pub(crate) mod file_path;
pub(crate) mod int_or_percent;
pub(crate) mod json_annotation;
pub(crate) mod label_selector;
pub(crate) mod load_balancer;
pub(crate) mod metadata;
pub(crate) mod network;
pub(crate) mod node_selector;
pub(crate) mod pod;
pub(crate) mod resources;
pub(crate) mod taints;
pub(crate) mod volume_sources;
pub(crate) mod workload;
