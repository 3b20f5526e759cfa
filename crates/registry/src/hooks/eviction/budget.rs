//! Whether a pod's disruption budget lets it go.

use coracle_api::core::v1::Pod;
use coracle_api::meta::v1::ConditionDraft;
use coracle_api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetDraft};
use coracle_object::{Qualified, Reason, Status};
use jiff::Timestamp;

/// How many evictions a budget remembers until its controller has seen them.
const MAX_UNCONFIRMED: usize = 2000;

/// Whether it serves nothing, so that no budget protects it.
pub(super) fn is_exempt(pod: Pod<'_>) -> bool {
    pod.status().is_finished() || pod.status().phase() == "Pending" || pod.metadata().is_being_deleted()
}

/// A blank selector covers every pod, and an absent one covers none.
pub(super) fn covers(budget: PodDisruptionBudget<'_>, pod: Pod<'_>) -> bool {
    let selector = budget.spec().selector().and_then(|selector| selector.parse().ok());
    selector.is_some_and(|selector| selector.matches_map(pod.metadata().labels().as_map()))
}

/// Whether the pod may go at no cost to the budget, because it is not among the healthy ones.
pub(super) fn excuses(budget: PodDisruptionBudget<'_>, pod: Pod<'_>) -> bool {
    let status = budget.status();
    let is_met = status.desired_healthy() > 0 && status.current_healthy() >= status.desired_healthy();
    !pod.status().conditions().is_true("Ready")
        && (is_met || budget.spec().unhealthy_pod_eviction_policy() == Some("AlwaysAllow"))
}

/// The budget with one disruption fewer.
pub(super) fn spend(
    budget: PodDisruptionBudget<'_>,
    pod: &str,
    now: Timestamp,
) -> Result<PodDisruptionBudgetDraft, Status> {
    let (name, status) = (*budget.metadata().name(), budget.status());
    if status.observed_generation() < budget.metadata().generation() {
        return Err(refusal(format!("The disruption budget {name} is still being processed")).retry_after(10));
    }
    if status.disrupted_pods().len() > MAX_UNCONFIRMED {
        let why = format!("more than {MAX_UNCONFIRMED} evictions are waiting for its controller to confirm them");
        return Err(Status::forbidden(Qualified { name: "poddisruptionbudget", group: "policy" }, name, why));
    }
    if status.disruptions_allowed() <= 0 {
        let (wanted, healthy) = (status.desired_healthy(), status.current_healthy());
        return Err(refusal(format!("The disruption budget {name} needs {wanted} healthy pods and has {healthy}")));
    }

    let (mut spent, left) = (budget.to_draft(), *status.disruptions_allowed() - 1);
    spent.status().disruptions_allowed().set(left);
    spent.status().disrupted_pods().insert(pod, now);
    if left == 0 {
        let mut exhausted = ConditionDraft::new();
        exhausted.type_().set("DisruptionAllowed");
        exhausted.status().set("False");
        exhausted.reason().set("InsufficientPods");
        exhausted.observed_generation().set(status.observed_generation());
        spent.status().conditions().report(exhausted, now);
    }
    Ok(spent)
}

/// Clients match on this message, and on the type of its cause.
fn refusal(cause: String) -> Status {
    let message = "Cannot evict pod as it would violate the pod's disruption budget.";
    Status::new(Reason::TooManyRequests, message).with_cause("DisruptionBudget", "", cause)
}
