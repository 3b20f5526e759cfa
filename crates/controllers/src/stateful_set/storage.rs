//! A pod's volume claims. The retention policy is carried out by the garbage collector, through their owners.

use coracle_api::Shape;
use coracle_api::apps::v1::{StatefulSet, shape};
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_api::core::v1::{self, PersistentVolumeClaimDraft};
use coracle_control::{Action, owner_reference};
use coracle_registry::Stored;
use coracle_store::{Header, Owner};

use super::identity::claim_name;

fn is_deleted_with_set(set: StatefulSet<'_>) -> bool {
    set.spec().persistent_volume_claim_retention_policy().or_blank().when_deleted() == "Delete"
}

fn is_deleted_on_scaling(set: StatefulSet<'_>) -> bool {
    set.spec().persistent_volume_claim_retention_policy().or_blank().when_scaled() == "Delete"
}

pub(super) fn new_claim(set: StatefulSet<'_>, template: v1::PersistentVolumeClaim<'_>, pod: &str) -> Action {
    let mut claim = PersistentVolumeClaimDraft::new();
    claim.spec().assign(template.spec());
    let metadata = claim.metadata();
    metadata.assign(template.metadata());
    metadata.resource_version().clear();
    metadata.namespace().set(set.metadata().namespace());
    metadata.name().set(claim_name(template, pod));
    metadata.labels().extend(set.spec().selector().or_blank().match_labels().iter());
    if is_deleted_with_set(set) && template.metadata().controller().is_none() {
        metadata.owner_references().push(owner_reference::<shape::StatefulSet>(set.metadata()));
    }
    Action::create(claim)
}

/// Whether the claim is about to follow a former pod of this name, and so is of no use to a new one.
pub(super) fn is_doomed(set: StatefulSet<'_>, claim: &Header, pod: &str) -> bool {
    is_deleted_on_scaling(set) && claim.owners().any(|owner| owner.kind == Pod::TYPE.kind && owner.name == pod)
}

/// Gives a claim the owner that the policy calls for. One that belongs to another controller, or to a former set or
/// pod of the same name, is left to that.
pub(super) fn reassign(
    set: StatefulSet<'_>,
    claim: &Stored<PersistentVolumeClaim>,
    pod: &Stored<Pod>,
    is_scaled_away: bool,
) -> Option<Action> {
    let set_uid = *set.metadata().uid();
    let is_namesake = |owner: &Owner<'_>| {
        (owner.kind, owner.name) == (shape::StatefulSet::TYPE.kind, *set.metadata().name())
            || (owner.kind, owner.name) == (Pod::TYPE.kind, pod.name())
    };
    let ours = || claim.owners().filter(is_namesake);
    if ours().any(|owner| owner.uid != set_uid && owner.uid != pod.uid()) {
        return None;
    }
    let wanted = if claim.controller().is_some_and(|owner| !is_namesake(&owner)) {
        None
    } else if is_scaled_away && is_deleted_on_scaling(set) {
        Some(pod.uid())
    } else {
        is_deleted_with_set(set).then_some(set_uid)
    };
    if ours().map(|owner| (owner.uid, owner.is_controller)).eq(wanted.map(|uid| (uid, true))) {
        return None;
    }
    let mut updated = claim.decode();
    updated.metadata().owner_references().retain(|owner| owner.uid() != set_uid && owner.uid() != pod.uid());
    updated.metadata().owner_references().extend(wanted.map(|uid| {
        if uid == set_uid {
            owner_reference::<shape::StatefulSet>(set.metadata())
        } else {
            owner_reference::<Pod>(pod.decode().view().metadata())
        }
    }));
    Some(Action::update(updated))
}

#[cfg(test)]
mod tests {
    use coracle_api::apps::v1::StatefulSetDraft;
    use coracle_control::Plan;
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;
    use crate::testing::written;

    #[test]
    fn the_policy_decides_who_owns_a_claim() {
        let (by_set, by_pod) = (
            "{kind: StatefulSet, name: db, uid: set, controller: true}",
            "{kind: Pod, name: db-0, uid: pod, controller: true}",
        );
        let both = "whenDeleted: Delete, whenScaled: Delete";
        for (policy, is_scaled_away, owners, want) in [
            ("", true, "", None),
            ("", false, &*format!("{by_set}, {{uid: other}}"), Some("other")),
            ("whenDeleted: Delete", true, "", Some("set")),
            ("whenScaled: Delete", false, by_pod, Some("")),
            (both, false, by_set, None),
            (both, false, &by_set.replace("true", "false"), Some("set")),
            (both, true, by_set, Some("pod")),
            (both, true, &by_set.replace("set,", "former,"), None),
            (both, true, "{uid: other, controller: true}", None),
        ] {
            let set = format!(
                "{{metadata: {{name: db, uid: set}}, spec: {{persistentVolumeClaimRetentionPolicy: {{{policy}}}}}}}"
            );
            let (claim, pod) = (
                stored(&format!("metadata: {{ownerReferences: [{owners}]}}")),
                stored("metadata: {name: db-0, uid: pod}"),
            );
            let plan = Plan::from_iter(reassign(
                StatefulSetDraft::from_yaml(&set).unwrap().view(),
                &claim,
                &pod,
                is_scaled_away,
            ));
            let got = written::<PersistentVolumeClaim>(&plan)
                .map(|claim| claim.metadata().owner_references().iter().map(|owner| owner.uid()).join(" "));
            assert_eq!(got.as_deref(), want, "{policy} {is_scaled_away} {owners}");
        }
    }
}
