//! Shapes that many kinds contain, each checked in one place.

#[cfg_attr(not(test), expect(dead_code, reason = "no kind that is served so far checks them"))]
pub(crate) mod conditions;
pub(crate) mod label_selector;
pub(crate) mod metadata;
#[allow(dead_code)]
pub(crate) mod network;
#[allow(dead_code)]
pub(crate) mod resources;
pub(crate) mod taints;
