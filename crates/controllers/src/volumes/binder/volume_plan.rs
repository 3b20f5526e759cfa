//! The next step for a volume.

use coracle_api::Shape;
use coracle_api::core::v1::PersistentVolumeDraft;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_control::{Action, Notice, Plan};
use coracle_policy::migration;
use coracle_registry::Stored;
use coracle_volumes::annotations::{BOUND_BY_CONTROLLER, MIGRATED_TO, PROVISIONED_BY};
use coracle_volumes::{Claim, Volume};

use super::reclaim::{self, Recycling};

/// `claim` is whichever has the name that the volume refers to.
pub(super) fn plan(
    stored: &Stored<PersistentVolume>,
    claim: Option<&Stored<PersistentVolumeClaim>>,
    recycling: impl FnOnce() -> Recycling,
) -> Plan {
    let (volume, mut draft): (&Volume, _) = (stored.summary(), stored.decode());
    let annotations = draft.view().metadata().annotations();
    let provisioner = annotations.text(PROVISIONED_BY);
    let successor = provisioner.and_then(migration::successor_of);
    if let Some(driver) = successor.filter(|driver| annotations.text(MIGRATED_TO) != Some(driver)) {
        draft.metadata().annotations().insert(MIGRATED_TO, driver);
        return Plan::from_iter([Action::update(draft)]);
    }
    let is_disposable = provisioner.is_some() && draft.view().spec().persistent_volume_reclaim_policy() == "Delete";
    let claim = claim.filter(|claim| claim.uid() == volume.claim_uid);
    match claim.map(|claim| (claim, claim.summary::<Claim>())) {
        _ if volume.claim_uid.is_empty() => enter(stored, "Available", ""),
        Some((_, claim)) if claim.volume == stored.name() => enter(stored, "Bound", ""),
        Some((named, claim)) if claim.volume.is_empty() => {
            let notices = (claim.is_block != volume.is_block).then(|| mode_mismatch(stored, named));
            Plan { notices: notices.into_iter().flatten().collect(), ..Plan::default() }
        }
        // Its claim has taken another volume.
        Some(_) if !is_disposable => Plan::from_iter([Action::update(unbound(draft))]),
        _ if volume.phase == "Released" || volume.phase == "Failed" => reclaim::plan(stored, draft, recycling),
        _ => enter(stored, "Released", ""),
    }
}

pub(super) fn enter(stored: &Stored<PersistentVolume>, phase: &str, message: &str) -> Plan {
    Plan::from_iter((stored.summary::<Volume>().phase != phase).then(|| {
        let mut volume = stored.decode();
        volume.status().phase().set(phase);
        volume.status().message().set(message);
        Action::update_status(volume)
    }))
}

/// A volume that its maker set aside for a claim stays so.
pub(super) fn unbound(mut volume: PersistentVolumeDraft) -> PersistentVolumeDraft {
    if volume.view().metadata().annotations().contains_key(BOUND_BY_CONTROLLER) {
        volume.metadata().annotations().remove(BOUND_BY_CONTROLLER);
        volume.spec().claim_ref().clear();
    }
    volume.spec().claim_ref().if_set(|claim| claim.uid().clear());
    volume
}

fn mode_mismatch(volume: &Stored<PersistentVolume>, claim: &Stored<PersistentVolumeClaim>) -> [Notice; 2] {
    let message = format!("Volume {:?} and claim {:?} have an incompatible volumeMode", volume.name(), claim.name());
    [
        Notice::warning(PersistentVolume::TYPE, volume, "VolumeMismatch", &message),
        Notice::warning(PersistentVolumeClaim::TYPE, claim, "VolumeMismatch", &message),
    ]
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{steps, written};

    #[test]
    fn a_volume_follows_its_claim() {
        let (ours, made) = ("claimRef: {name: c, uid: u}", "pv.kubernetes.io/provisioned-by: p");
        let disposable = &format!("{ours}, persistentVolumeReclaimPolicy: Delete");
        for (annotations, spec, phase, claim, expected) in [
            ("", "", "Pending", None, "update/status Available"),
            ("", "", "Available", None, ""),
            ("", "claimRef: {name: c}", "Released", None, "update/status Available c"),
            ("", ours, "Available", Some(("u", "")), ""),
            ("", ours, "Available", Some(("u", "volumeMode: Block")), "VolumeMismatch VolumeMismatch"),
            ("", ours, "Available", Some(("u", "volumeName: v")), "update/status Bound cu"),
            ("", ours, "Bound", None, "update/status Released cu"),
            ("", ours, "Bound", Some(("later", "volumeName: v")), "update/status Released cu"),
            ("", ours, "Released", None, ""),
            ("", ours, "Bound", Some(("u", "volumeName: w")), "update Bound c"),
            (
                "pv.kubernetes.io/bound-by-controller: 'yes'",
                ours,
                "Bound",
                Some(("u", "volumeName: w")),
                "update Bound",
            ),
            (made, disposable, "Bound", Some(("u", "volumeName: w")), "update/status Released cu"),
        ] {
            let volume = format!(
                "{{metadata: {{name: v, annotations: {{{annotations}}}}}, spec: {{{spec}}}, status: {{phase: {phase}}}}}"
            );
            let claim = claim.map(|(uid, spec)| stored(&format!("{{metadata: {{uid: {uid}}}, spec: {{{spec}}}}}")));
            let plan = plan(&stored(&volume), claim.as_ref(), Recycling::default);
            let write = written::<PersistentVolume>(&plan).map(|volume| {
                let (claim, step) = (volume.spec().claim_ref().or_blank(), steps(&plan).remove(0));
                format!(
                    "{} {} {}{}",
                    step.split(' ').next().unwrap(),
                    volume.status().phase(),
                    claim.name(),
                    claim.uid()
                )
            });
            let told = Vec::from_iter(write.as_deref().into_iter().chain(plan.notices.iter().map(|it| it.reason)));
            assert_eq!(told.join(" ").trim(), expected, "{volume}");
        }
    }
}
