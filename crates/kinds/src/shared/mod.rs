//! Shapes that many kinds contain, each checked in one place.

pub(crate) mod label_selector;
pub(crate) mod metadata;
