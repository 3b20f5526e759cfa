//! What one claim needs, now that some of its pods may have ended.

use coracle_api::core::v1::shape::Pod;
use coracle_api::resource::v1::{self, ResourceClaimConsumerReference, shape::ResourceClaim};
use coracle_control::{Action, Name, Plan};
use coracle_registry::{Stored, Summary};

/// The scheduler puts this on the claims that it allocates. Others' allocations are left to them.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
const MOST_CONSUMERS: usize = 256;

pub(super) struct Holders {
    /// The pods that own it or have reserved it.
    pub(super) pods: Vec<Name>,
    /// Whether one more pod can reserve it.
    pub(super) has_room: bool,
}

impl Summary for Holders {
    type Shape = ResourceClaim;

    fn of(claim: v1::ResourceClaim<'_>) -> Self {
        let (metadata, consumers) = (claim.metadata(), claim.status().reserved_for());
        let pods = consumers.iter().map(|consumer| *consumer.name()).chain(metadata.controller().map(|it| *it.name()));
        Self {
            pods: pods.map(|pod| Name::new(&metadata.namespace(), pod)).collect(),
            has_room: claim.status().allocation().is_some() && consumers.len() < MOST_CONSUMERS,
        }
    }
}

/// Whether the pod will never run, or never again.
pub(super) fn is_done(pod: &Stored<Pod>) -> bool {
    matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"))
        || pod.is_being_deleted() && pod.node().is_empty()
}

/// Also says whether the claim is being freed. Its finalizer is lifted only then or when it is deleted, since at any
/// other time the scheduler may just have set it.
pub(super) fn plan(
    stored: &Stored<ResourceClaim>,
    was_freed: bool,
    pod: impl Fn(&str) -> Option<Stored<Pod>>,
) -> (Plan, bool) {
    let is_live = |consumer: ResourceClaimConsumerReference<'_>| {
        (*consumer.api_group(), *consumer.resource()) != ("", "pods")
            || pod(&consumer.name()).is_some_and(|pod| consumer.uid() == pod.uid() && !is_done(&pod))
    };
    let before = stored.decode();
    let mut claim = before.clone();
    claim.status().reserved_for().retain(is_live);
    let is_unused = claim.view().status().reserved_for().is_empty();
    let is_ours = claim.view().metadata().finalizers().contains(FINALIZER);
    let is_freeing = is_ours && is_unused && (claim != before || stored.is_being_deleted());
    if is_freeing {
        claim.status().allocation().clear();
    }
    if claim != before {
        return (Plan::from_iter([Action::update_status(claim)]), is_freeing);
    }
    if is_ours && claim.view().status().allocation().is_none() && (was_freed || stored.is_being_deleted()) {
        claim.metadata().finalizers().retain(|finalizer| finalizer != FINALIZER);
        return (Plan::from_iter([Action::update(claim)]), true);
    }
    // If its pod is gone altogether, the garbage collector sees to it.
    let owner = stored.controller().filter(|owner| (owner.api_version, owner.kind) == ("v1", "Pod"));
    let is_spent =
        owner.is_some_and(|owner| pod(owner.name).is_some_and(|pod| pod.uid() == owner.uid && is_done(&pod)));
    let is_due = is_spent && is_unused && !stored.is_being_deleted();
    (Plan::from_iter(is_due.then(|| Action::delete::<ResourceClaim>(stored))), false)
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{steps, written};

    #[test]
    fn a_claim_is_freed_when_its_last_pod_ends() {
        let ours = &format!("finalizers: [{FINALIZER}]");
        let deleted = &format!("{ours}, deletionTimestamp: '2024-01-01T00:00:00Z'");
        let owned = |pod| {
            format!("ownerReferences: [{{apiVersion: v1, kind: Pod, name: {pod}, uid: {pod}, controller: true}}]")
        };
        for (metadata, consumers, was_freed, expected) in [
            (ours.as_str(), Some("Running"), false, ""),
            (ours, Some("Running Failed gone"), false, "update/status allocated 1"),
            (ours, Some("Succeeded"), false, "update/status free 0"),
            ("", Some("Succeeded"), false, "update/status allocated 0"),
            (ours, Some(""), false, ""),
            (deleted, Some(""), false, "update/status free 0"),
            (deleted, Some("Running"), false, ""),
            (ours, None, false, ""),
            (ours, None, true, "update free 0"),
            (deleted, None, false, "update free 0"),
            (&owned("Succeeded"), None, false, "delete"),
            (&owned("Running"), None, false, ""),
        ] {
            let status = consumers.map_or(String::new(), |pods| {
                let pods = pods.split_whitespace().map(|pod| format!("{{resource: pods, name: {pod}, uid: {pod}}},"));
                format!("allocation: {{}}, reservedFor: [{}]", String::from_iter(pods))
            });
            let claim = format!("{{metadata: {{{metadata}}}, status: {{{status}}}}}");
            let pod = |name: &str| {
                (name != "gone").then(|| stored(&format!("{{metadata: {{uid: {name}}}, status: {{phase: {name}}}}}")))
            };
            let (plan, _) = plan(&stored(&claim), was_freed, pod);
            let after = written::<ResourceClaim>(&plan).map(|claim| claim.status()).map_or(String::new(), |status| {
                format!(" {} {}", status.allocation().map_or("free", |_| "allocated"), status.reserved_for().len())
            });
            assert_eq!(format!("{}{after}", steps(&plan).concat().split(' ').next().unwrap()), expected, "{claim}");
        }
    }
}
