//! What becomes of a released volume, by its reclaim policy.

use coracle_api::Shape;
use coracle_api::core::v1::shape::{PersistentVolume, Pod};
use coracle_api::core::v1::{self, PersistentVolumeDraft, PodDraft};
use coracle_control::{Action, Notice, Plan};
use coracle_object::{Text, text};
use coracle_policy::migration;
use coracle_registry::Stored;
use coracle_store::Header;
use coracle_volumes::annotations::{MIGRATED_TO, PROVISIONED_BY};

use super::volume_plan::{enter, unbound};

/// Where recyclers run.
pub(super) const NAMESPACE: &str = "default";
const RECYCLER_PREFIX: &str = "recycler-for-";
const RECYCLER_IMAGE: &str = "registry.k8s.io/build-image/debian-base:bookworm-v1.0.6";
/// On a recycler: the uid of the claim whose data it erases, so that one left from an earlier claim proves nothing.
const ERASES: &str = "coracle/erases-claim";

#[derive(Default)]
pub(super) struct Recycling {
    /// The pod that has the name of the volume's recycler.
    pub(super) pod: Option<Stored<Pod>>,
    /// Whether a pod still runs on the volume, its claim having been removed by force.
    pub(super) is_mounted: bool,
}

pub(super) fn recycler_name(volume: &str) -> Text {
    text!("{RECYCLER_PREFIX}{volume}")
}

pub(super) fn recycled_by(pod: &Header) -> Option<&str> {
    pod.name().strip_prefix(RECYCLER_PREFIX).filter(|_| pod.namespace() == NAMESPACE)
}

pub(super) fn plan(
    stored: &Stored<PersistentVolume>,
    volume: PersistentVolumeDraft,
    recycling: impl FnOnce() -> Recycling,
) -> Plan {
    match *volume.view().spec().persistent_volume_reclaim_policy() {
        _ if volume.view().metadata().annotations().contains_key(MIGRATED_TO) => Plan::default(),
        "Delete" => delete(stored, volume.view()),
        "Recycle" => recycle(stored, volume, recycling()),
        _ => Plan::default(),
    }
}

fn delete(stored: &Stored<PersistentVolume>, volume: v1::PersistentVolume<'_>) -> Plan {
    let provisioner = volume.metadata().annotations().text(PROVISIONED_BY).filter(|name| !name.is_empty());
    let is_external = provisioner.map_or(volume.spec().csi().is_some(), |name| !migration::is_built_in(name));
    let is_scratch = volume.spec().host_path().is_some_and(|host| host.path().starts_with("/tmp/"));
    if is_external || stored.is_being_deleted() {
        Plan::default()
    } else if is_scratch {
        Plan::from_iter([Action::delete::<PersistentVolume>(stored)])
    } else {
        fail(stored, "VolumeFailedDelete", "No provisioner answers for this volume, so it must be deleted by hand")
    }
}

fn recycle(stored: &Stored<PersistentVolume>, volume: PersistentVolumeDraft, recycling: Recycling) -> Plan {
    const FAILED: &str = "VolumeFailedRecycle";
    let spec = volume.view().spec();
    if spec.host_path().is_none() && spec.nfs().is_none() {
        return fail(stored, FAILED, "Only hostPath and nfs volumes can be recycled");
    }
    let Some(pod) = recycling.pod else {
        let notice = || Notice::normal(PersistentVolume::TYPE, stored, FAILED, "A pod still uses the volume");
        return match recycling.is_mounted {
            true => Plan { notices: vec![notice()], ..Plan::default() },
            false => Plan::from_iter([Action::create(recycler(volume.view()))]),
        };
    };
    let (decoded, removal) = (pod.decode(), (!pod.is_being_deleted()).then(|| Action::delete::<Pod>(&pod)));
    match *decoded.view().status().phase() {
        _ if decoded.view().metadata().annotations().text(ERASES) != Some(*spec.claim_ref().or_blank().uid()) => {
            Plan::from_iter(removal)
        }
        // A recycler that was deleted may have stopped short, whatever its exit code.
        "Succeeded" if removal.is_some() => {
            let mut plan = Plan::from_iter(removal);
            let notice = Notice::normal(PersistentVolume::TYPE, stored, "VolumeRecycled", "The volume was emptied");
            plan.announce(Action::update(unbound(volume)), notice);
            plan
        }
        "Failed" => fail(stored, FAILED, &format!("Pod {} failed; delete it to try again", pod.name())),
        _ => Plan::default(),
    }
}

fn recycler(volume: v1::PersistentVolume<'_>) -> PodDraft {
    let (source, mut pod) = (volume.spec(), PodDraft::new());
    pod.metadata().namespace().set(NAMESPACE);
    pod.metadata().name().set(recycler_name(&volume.metadata().name()));
    pod.metadata().annotations().insert(ERASES, source.claim_ref().or_blank().uid());
    let spec = pod.spec();
    spec.restart_policy().set("Never");
    let (gibibytes, least) = (source.capacity().get("storage").map_or(0, |size| size.units() >> 30), 300);
    spec.active_deadline_seconds().set((gibibytes * 30).clamp(least, i32::MAX.into()));
    if let Some(nodes) = source.node_affinity().or_blank().required().get() {
        spec.affinity().edit().node_affinity().edit().required_during_scheduling_ignored_during_execution().set(nodes);
    }
    let mounted = spec.volumes().append();
    mounted.name().set("vol");
    mounted.host_path().set(source.host_path());
    mounted.nfs().set(source.nfs());
    mounted.nfs().if_set(|nfs| nfs.read_only().clear());
    let container = spec.containers().append();
    container.name().set("pv-recycler");
    container.image().set(RECYCLER_IMAGE);
    container.command().set(["find", "/scrub", "-mindepth", "1", "-delete"]);
    let mount = container.volume_mounts().append();
    mount.name().set("vol");
    mount.mount_path().set("/scrub");
    pod
}

fn fail(stored: &Stored<PersistentVolume>, reason: &'static str, message: &str) -> Plan {
    let mut plan = enter(stored, "Failed", message);
    plan.notices.extend(plan.actions.first().map(|_| Notice::warning(PersistentVolume::TYPE, stored, reason, message)));
    plan
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::steps;

    #[test]
    fn a_released_volume_meets_its_policy() {
        let (failed, host) = ("update/status PersistentVolume v", "hostPath: {path: /data}");
        for (policy, provisioner, source, pod, is_mounted, expected) in [
            ("Retain", "", host, None, false, ""),
            ("Delete", "example.com/disks", host, None, false, ""),
            ("Delete", "", "csi: {driver: d}", None, false, ""),
            ("Delete", "", "hostPath: {path: /tmp/a}", None, false, "delete PersistentVolume v"),
            ("Delete", "", host, None, false, failed),
            ("Delete", "kubernetes.io/glusterfs", "csi: {driver: d}", None, false, failed),
            ("Recycle", "", "csi: {driver: d}", None, false, failed),
            ("Recycle", "", host, None, false, "create Pod recycler-for-v"),
            ("Recycle", "", host, None, true, ""),
            ("Recycle", "", host, Some(("u", "Running")), false, ""),
            ("Recycle", "", host, Some(("u", "Failed")), false, failed),
            ("Recycle", "", host, Some(("u", "Succeeded")), false, "delete Pod p, update PersistentVolume v"),
            ("Recycle", "", host, Some(("earlier", "Succeeded")), false, "delete Pod p"),
        ] {
            let volume = stored(&format!(
                "{{metadata: {{name: v, annotations: {{{PROVISIONED_BY}: '{provisioner}'}}}}, status: {{phase: Released}}, \
                 spec: {{persistentVolumeReclaimPolicy: {policy}, claimRef: {{uid: u}}, {source}}}}}"
            ));
            let pod = pod.map(|(uid, phase)| {
                stored(&format!(
                    "{{metadata: {{name: p, annotations: {{{ERASES}: {uid}}}}}, status: {{phase: {phase}}}}}"
                ))
            });
            let plan = plan(&volume, volume.decode(), || Recycling { pod, is_mounted });
            assert_eq!(steps(&plan).join(", "), expected, "{policy} {provisioner} {source}");
        }
    }
}
