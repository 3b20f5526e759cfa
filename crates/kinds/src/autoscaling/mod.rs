//! The `autoscaling` group. Version 1 is a view of version 2.

mod autoscaler;
mod behavior;
mod metrics;
mod v1;

use autoscaler::Autoscalers;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(Autoscalers), Kind::version_of::<v1::V1>(Autoscalers)]
}
