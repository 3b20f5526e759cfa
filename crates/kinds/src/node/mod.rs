//! The group `node.k8s.io`.

mod runtime_class;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(runtime_class::RuntimeClasses)]
}
