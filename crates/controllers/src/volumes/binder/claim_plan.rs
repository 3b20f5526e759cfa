//! The next step for a claim.

use coracle_api::Shape;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::v1::shape::StorageClass;
use coracle_control::{Action, Notice, Plan};
use coracle_object::{Quantity, Text};
use coracle_policy::migration;
use coracle_registry::Stored;
use coracle_volumes::annotations::{
    BETA_PROVISIONER, BIND_COMPLETED, BOUND_BY_CONTROLLER, PRE_RESIZE_CAPACITY, PROVISIONER,
};
use coracle_volumes::{Claim, Volume, promise};

type StoredClaim = Stored<PersistentVolumeClaim>;

/// What could still get a volume for a claim that has found none.
pub(super) struct Prospects {
    /// Its storage class, or the default one if it names none.
    pub(super) class: Option<Stored<StorageClass>>,
    /// One of its pods that has no node yet.
    pub(super) waiting_pod: Option<Text>,
}

pub(super) fn waits_for_consumer(class: &Stored<StorageClass>) -> bool {
    class.view().volume_binding_mode() == Some("WaitForFirstConsumer")
}

/// For a claim that names its volume, or once did.
pub(super) fn with_named_volume(stored: &StoredClaim, volume: Option<&Stored<PersistentVolume>>) -> Plan {
    let claim: &Claim = stored.summary();
    let Some(named) = volume else {
        return match claim.is_bind_complete {
            true => lose(stored, "ClaimLost", "Its volume no longer exists, and neither does the data on it"),
            false => stay_pending(stored, None),
        };
    };
    let volume: &Volume = named.summary();
    if claim.is_bind_complete {
        return match volume.claim.is_none() || volume.claim_uid == stored.uid() {
            true => bind(stored, named),
            false => lose(stored, "ClaimMisbound", "Its volume is bound to another claim"),
        };
    }
    let refuse = |reason, why: &str| {
        stay_pending(stored, Some(warning(stored, reason, format!("Cannot bind to volume {:?}: {why}", named.name()))))
    };
    let faults = [
        named.is_being_deleted().then_some("the volume is marked for deletion"),
        (volume.class != claim.class).then_some("storageClassName does not match"),
        volume.shortfall(claim),
    ];
    match faults.into_iter().flatten().next() {
        // Where each names the other, their makers know best.
        _ if volume.is_for(stored) => bind(stored, named),
        _ if volume.claim.is_some() => refuse("FailedBinding", "it is already bound to a different claim"),
        Some(fault) => refuse("VolumeMismatch", fault),
        None => bind(stored, named),
    }
}

pub(super) fn bind(stored: &StoredClaim, chosen: &Stored<PersistentVolume>) -> Plan {
    let (claim, volume): (&Claim, &Volume) = (stored.summary(), chosen.summary());
    if volume.claim_uid != stored.uid() || !volume.is_for(stored) {
        return Plan::from_iter([Action::update(promise(chosen, stored))]);
    }
    let mut bound = stored.decode();
    if !claim.is_bound() {
        if claim.volume.is_empty() {
            bound.spec().volume_name().set(chosen.name());
            bound.metadata().annotations().insert(BOUND_BY_CONTROLLER, "yes");
        }
        bound.metadata().annotations().insert(BIND_COMPLETED, "yes");
        return Plan::from_iter([Action::update(bound)]);
    }
    let (before, decoded, status) = (bound.clone(), chosen.decode(), bound.status());
    let spec = decoded.view().spec();
    status.phase().set("Bound");
    status.access_modes().set(spec.access_modes());
    // From then on these are the resizer's to change.
    if claim.phase != "Bound" {
        let unfinished = decoded.view().metadata().annotations().text(PRE_RESIZE_CAPACITY);
        status
            .capacity()
            .insert("storage", unfinished.and_then(|size| size.parse::<Quantity>().ok()).unwrap_or(volume.size));
    }
    if claim.phase == "Pending" {
        status.current_volume_attributes_class_name().set(spec.volume_attributes_class_name());
    }
    Plan::from_iter((volume.phase == "Bound" && bound != before).then(|| Action::update_status(bound)))
}

pub(super) fn without_volume(stored: &StoredClaim, prospects: &Prospects) -> Plan {
    let (claim, mut draft): (&Claim, _) = (stored.summary(), stored.decode());
    let wait = |reason, message: String| stay_pending(stored, Some(normal(stored, reason, message)));
    let fail = |message: String| stay_pending(stored, Some(warning(stored, "ProvisioningFailed", message)));
    let class = match &prospects.class {
        Some(default) if draft.view().storage_class().is_none() => {
            draft.spec().storage_class_name().set(default.name());
            return Plan::from_iter([Action::update(draft)]);
        }
        _ if claim.class.is_empty() => {
            return wait("FailedBinding", "No volume suits this claim, and it has no storage class to make one".into());
        }
        None => return fail(format!("storageclass.storage.k8s.io {:?} not found", claim.class)),
        Some(class) => class,
    };
    if waits_for_consumer(class) && claim.selected_node.is_none() {
        return match &prospects.waiting_pod {
            Some(pod) => wait("WaitForPodScheduled", format!("Waiting for pod {pod} to be scheduled")),
            None => wait("WaitForFirstConsumer", "Waiting for first consumer: no pod mounts this claim yet".into()),
        };
    }
    let stated = *class.view().provisioner();
    let provisioner = migration::successor_of(stated).unwrap_or(stated);
    if migration::is_built_in(provisioner) {
        return fail(format!("{provisioner} makes no volumes"));
    }
    if claim.provisioner == provisioner {
        return wait("ExternalProvisioning", format!("Waiting for {provisioner} or an administrator to make a volume"));
    }
    draft.metadata().annotations().extend([(PROVISIONER, provisioner), (BETA_PROVISIONER, provisioner)]);
    Plan::from_iter([Action::update(draft)])
}

fn lose(stored: &StoredClaim, reason: &'static str, message: &str) -> Plan {
    let actions = Vec::from_iter(enter(stored, "Lost"));
    let notices = actions.iter().map(|_| warning(stored, reason, message.into())).collect();
    Plan { actions, notices, again_at: None }
}

fn stay_pending(stored: &StoredClaim, notice: Option<Notice>) -> Plan {
    Plan { notices: Vec::from_iter(notice), ..Plan::from_iter(enter(stored, "Pending")) }
}

/// Moves the claim to a phase in which it has no volume.
fn enter(stored: &StoredClaim, phase: &str) -> Option<Action> {
    (stored.summary::<Claim>().phase != phase).then(|| {
        let mut claim = stored.decode();
        claim.status().phase().set(phase);
        claim.status().access_modes().clear();
        claim.status().capacity().clear();
        claim.status().current_volume_attributes_class_name().clear();
        Action::update_status(claim)
    })
}

fn normal(claim: &StoredClaim, reason: &'static str, message: String) -> Notice {
    Notice::normal(PersistentVolumeClaim::TYPE, claim, reason, message)
}

fn warning(claim: &StoredClaim, reason: &'static str, message: String) -> Notice {
    Notice::warning(PersistentVolumeClaim::TYPE, claim, reason, message)
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::steps;

    fn claim(annotations: &str, spec: &str, phase: &str) -> StoredClaim {
        stored(&format!(
            "{{metadata: {{name: c, uid: u, annotations: {{{annotations}}}}}, \
             spec: {{resources: {{requests: {{storage: 2}}}}, {spec}}}, status: {{phase: {phase}}}}}"
        ))
    }

    fn told(plan: &Plan) -> String {
        Vec::from_iter(steps(plan).into_iter().chain(plan.notices.iter().map(|it| it.reason.into()))).join(", ")
    }

    #[test]
    fn a_claim_that_names_its_volume_gets_that_or_none() {
        let (done, ours) = ("pv.kubernetes.io/bind-completed: 'yes'", "claimRef: {name: c, uid: u}");
        let status = "update/status PersistentVolumeClaim c";
        for (annotations, phase, volume, expected) in [
            ("", "Pending", None, ""),
            ("", "Pending", Some((2, "", "Available")), "update PersistentVolume v"),
            ("", "Pending", Some((1, "", "Available")), "VolumeMismatch"),
            ("", "Pending", Some((2, "storageClassName: other", "Available")), "VolumeMismatch"),
            ("", "Pending", Some((1, "claimRef: {name: c}", "Available")), "update PersistentVolume v"),
            ("", "Pending", Some((2, "claimRef: {name: c, uid: earlier}", "Released")), "FailedBinding"),
            ("", "Pending", Some((2, ours, "Available")), "update PersistentVolumeClaim c"),
            (done, "Pending", Some((2, ours, "Available")), ""),
            (done, "Pending", Some((2, ours, "Bound")), status),
            (done, "Bound", Some((2, ours, "Bound")), ""),
            (done, "Bound", Some((2, "", "Available")), "update PersistentVolume v"),
            (done, "Bound", Some((2, "claimRef: {name: d, uid: w}", "Bound")), &format!("{status}, ClaimMisbound")),
            (done, "Bound", None, &format!("{status}, ClaimLost")),
            (done, "Lost", None, ""),
            (done, "Lost", Some((2, ours, "Bound")), status),
        ] {
            let volume = volume.map(|(size, spec, phase)| {
                stored(&format!(
                    "{{metadata: {{name: v}}, spec: {{capacity: {{storage: {size}}}, {spec}}}, status: {{phase: {phase}}}}}"
                ))
            });
            let plan = with_named_volume(&claim(annotations, "volumeName: v", phase), volume.as_ref());
            assert_eq!(told(&plan), expected, "{annotations} {phase} {:?}", volume.map(|it| it.decode()));
        }
    }

    #[test]
    fn a_claim_without_a_volume_turns_to_its_class() {
        let (named, update) = ("storageClassName: s", "update PersistentVolumeClaim c");
        let (plain, late) = (Some("provisioner: p"), Some("provisioner: p, volumeBindingMode: WaitForFirstConsumer"));
        for (annotations, spec, class, pod, expected) in [
            ("", "", None, None, "FailedBinding"),
            ("", "", plain, None, update),
            ("", "storageClassName: ''", plain, None, "FailedBinding"),
            ("", named, None, None, "ProvisioningFailed"),
            ("", named, Some("provisioner: kubernetes.io/no-provisioner"), None, "ProvisioningFailed"),
            ("", named, Some("provisioner: kubernetes.io/gce-pd"), None, update),
            ("", named, plain, None, update),
            ("volume.kubernetes.io/storage-provisioner: p", named, plain, None, "ExternalProvisioning"),
            ("", named, late, None, "WaitForFirstConsumer"),
            ("", named, late, Some("web"), "WaitForPodScheduled"),
            ("volume.kubernetes.io/selected-node: a", named, late, Some("web"), update),
        ] {
            let class = class.map(|class| stored(&format!("{{metadata: {{name: s}}, {class}}}")));
            let prospects = Prospects { class, waiting_pod: pod.map(Text::new) };
            let plan = without_volume(&claim(annotations, spec, "Pending"), &prospects);
            assert_eq!(told(&plan), expected, "{annotations} {spec}");
        }
    }
}
