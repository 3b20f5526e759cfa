//! The group `scheduling.k8s.io`.

mod priority_class;

pub use priority_class::system_priority_classes;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(priority_class::PriorityClasses)]
}
