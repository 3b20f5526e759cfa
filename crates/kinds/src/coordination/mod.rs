//! The group `coordination.k8s.io`.

mod lease;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(lease::Leases)]
}
