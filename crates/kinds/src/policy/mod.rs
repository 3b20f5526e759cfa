//! The group `policy`.

mod pod_disruption_budget;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(pod_disruption_budget::PodDisruptionBudgets)]
}
