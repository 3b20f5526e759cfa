//! A pod's volumes.

use coracle_api::core::v1::*;
use coracle_object::names;

use super::{Holder, files};
use crate::Problems;
use crate::choice::Choice;
use crate::seen::Seen;
use crate::shared::claim::validate_claim_spec;
use crate::shared::metadata::validate_template_metadata;
use crate::shared::{file_path, volume_sources as sources};

/// The names of the volumes that have nothing wrong with them. Upstream lets a container find no other.
pub(super) struct Volumes<'a> {
    pub(super) all: Seen<&'a str>,
    /// Those that a PersistentVolumeClaim stands behind.
    pub(super) claimed: Seen<&'a str>,
}

pub(super) fn validate_volumes<'a>(spec: PodSpec<'a>, holder: Holder<'_>, problems: &mut Problems) -> Volumes<'a> {
    let pod_name = match holder {
        Holder::Pod(metadata) => Some(*metadata.name()).filter(|name| !name.is_empty()),
        Holder::Template => None,
    };
    let mut sound = Volumes { all: Seen::new(), claimed: Seen::new() };
    for volume in spec.volumes().iter() {
        let (name, problems_before) = (volume.name(), problems.len());
        validate_source(volume, pod_name, problems);
        problems.require(name).check(names::dns_label);
        if sound.all.contains(*name) {
            problems.duplicate(name);
        }
        if problems.len() == problems_before {
            sound.all.insert(*name);
            if volume.persistent_volume_claim().is_some() || volume.ephemeral().is_some() {
                sound.claimed.insert(*name);
            }
        }
    }
    if let Some(pod_name) = pod_name {
        refuse_own_claims(spec, pod_name, problems);
    }
    sound
}

/// An ephemeral volume gets a claim named `<pod>-<volume>`, which no other volume may name.
fn refuse_own_claims(spec: PodSpec<'_>, pod_name: &str, problems: &mut Problems) {
    let volumes = spec.volumes().iter();
    let ephemeral: Seen<_> = volumes.clone().filter(|one| one.ephemeral().is_some()).map(|one| *one.name()).collect();
    for claim in volumes.filter_map(|volume| *volume.persistent_volume_claim()).map(|source| source.claim_name()) {
        let volume = claim.get().strip_prefix(pod_name).and_then(|rest| rest.strip_prefix('-'));
        if volume.is_some_and(|volume| ephemeral.contains(volume)) {
            problems.invalid(claim, "is the claim that this pod's own ephemeral volume will get");
        }
    }
}

fn validate_source(volume: Volume<'_>, pod_name: Option<&str>, problems: &mut Problems) {
    // The order decides which of two sources is refused. Upstream misspells two of them when it does so.
    Choice::of("volume type", problems)
        .or(volume.empty_dir(), empty_dir)
        .or(volume.host_path(), sources::host_path)
        .or(volume.git_repo(), git_repo)
        .or(volume.gce_persistent_disk(), sources::gce_disk)
        .or(volume.aws_elastic_block_store(), sources::aws_disk)
        .or(volume.secret(), files::secret)
        .or(volume.nfs(), sources::nfs)
        .or(volume.iscsi(), sources::iscsi)
        .or(volume.glusterfs(), sources::glusterfs)
        .or(volume.flocker(), sources::flocker)
        .or(volume.persistent_volume_claim(), |source, problems| _ = problems.require(source.claim_name()))
        .or(volume.rbd(), sources::rbd)
        .or(volume.cinder(), sources::cinder)
        .or(volume.cephfs().at(volume.place().child("cephFS")), sources::cephfs)
        .or(volume.quobyte(), sources::quobyte)
        .or(volume.downward_api().at(volume.place().child("downwarAPI")), files::downward_api)
        .or(volume.fc(), sources::fibre_channel)
        .or(volume.flex_volume(), sources::flex)
        .or(volume.config_map(), files::config_map)
        .or(volume.azure_file(), sources::azure_file)
        .or(volume.vsphere_volume(), sources::vsphere)
        .or(volume.photon_persistent_disk(), sources::photon)
        .or(volume.portworx_volume(), sources::portworx)
        .or(volume.azure_disk(), sources::azure_disk)
        .or(volume.storageos(), sources::storage_os)
        .or(volume.projected(), files::projected)
        .or(volume.scale_io(), sources::scale_io)
        .or(volume.csi(), csi)
        .or(volume.ephemeral(), |source, problems| {
            ephemeral(source, problems);
            if let Some(pod_name) = pod_name {
                problems.optional(volume.name()).check(|name| claim_name(pod_name, name));
            }
        })
        .require(volume);
    if let Some(iscsi) = *volume.iscsi() {
        problems.always(volume.name()).check(|name| sources::iscsi_interface(name, iscsi));
    }
}

fn claim_name(pod_name: &str, volume_name: &str) -> Result<(), String> {
    // A name that is too long is not joined to every volume's.
    let joined = names::at_most(pod_name, 253).map(|()| format!("{pod_name}-{volume_name}"));
    joined.and_then(|name| names::dns_subdomain(&name)).map_err(|flaw| format!("PVC name <pod>-<volume>: {flaw}"))
}

fn empty_dir(source: EmptyDirVolumeSource<'_>, problems: &mut Problems) {
    if source.size_limit().is_some_and(|limit| limit.is_negative()) {
        problems.forbidden(source.size_limit(), "may not be negative");
    }
}

fn git_repo(source: GitRepoVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.repository());
    problems.always(source.directory()).check(file_path::descending);
}

fn csi(source: CSIVolumeSource<'_>, problems: &mut Problems) {
    sources::validate_csi_driver_name(source.driver(), problems);
    if let Some(name) = source.node_publish_secret_ref().and_then(|secret| problems.require(secret.name()).get()) {
        // Upstream leaves `nodePublishSecretRef` out of this path.
        problems.always(name.at(source.place().child("name"))).check(names::dns_subdomain);
    }
}

fn ephemeral(source: EphemeralVolumeSource<'_>, problems: &mut Problems) {
    let Some(template) = problems.require(source.volume_claim_template()).get() else { return };
    validate_template_metadata(template.metadata(), problems);
    validate_claim_spec(template.spec(), problems);
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges_specs, judges_volumes};

    #[test]
    fn a_volume_has_one_complete_source() {
        judges_volumes(&[
            ("", &[]),
            (
                "emptyDir: {sizeLimit: -1}, downwardAPI: {}",
                &["Forbidden _.emptyDir.sizeLimit", "Forbidden _.downwarAPI"],
            ),
            ("hostPath: {path: ../a, type: a}", &["Invalid _.hostPath.path", "NotSupported _.hostPath.type"]),
            (
                "gcePersistentDisk: {partition: 256}",
                &["Required _.persistentDisk.pdName", "Invalid _.persistentDisk.partition"],
            ),
            ("nfs: {server: a, path: a}", &["Invalid _.nfs.path"]),
            (
                "iscsi: {targetPortal: a, iqn: 'iqn.2001-04.a:b', chapAuthSession: true, initiatorName: a}",
                &["Required _.iscsi.secretRef", "Invalid _.iscsi.initiatorname"],
            ),
            ("fc: {targetWWNs: [a], wwids: [b]}", &["Invalid _.fc.targetWWNs", "Required _.fc.lun"]),
            ("flexVolume: {driver: a, options: {a.K8s.io/b: c}}", &["Invalid _.flexVolume.options[a.K8s.io/b]"]),
            ("azureDisk: {diskName: a, diskURI: 'https://a', kind: Managed}", &["NotSupported _.azureDisk.diskURI"]),
            ("csi: {driver: a, nodePublishSecretRef: {name: A}}", &["Invalid _.csi.name"]),
            ("ephemeral: {}", &["Required _.ephemeral.volumeClaimTemplate"]),
            (
                "ephemeral: {volumeClaimTemplate: {metadata: {uid: a, labels: {a: b}}, spec: {accessModes: [ReadWriteOnce]}}}",
                &[
                    "Forbidden _.ephemeral.volumeClaimTemplate.metadata.uID",
                    "Required _.ephemeral.volumeClaimTemplate.spec.resources[storage]",
                ],
            ),
        ]);
    }

    #[test]
    fn names_lead_to_one_sound_volume() {
        judges_specs(&[
            (
                "volumes: [{name: v}, {name: v}, {name: V}]",
                &["Duplicate _.volumes[1].name", "Invalid _.volumes[2].name"],
            ),
            (
                "volumes: [{name: v, secret: {}}], containers: [{name: a, image: b, volumeMounts: [{name: v, mountPath: a}]}]",
                &["Required _.volumes[0].secret.secretName", "NotFound _.containers[0].volumeMounts[0].name"],
            ),
            (
                "volumes: [{name: v, ephemeral: {}}, {name: w, persistentVolumeClaim: {claimName: a-v}}]",
                &[
                    "Required _.volumes[0].ephemeral.volumeClaimTemplate",
                    "Invalid _.volumes[1].persistentVolumeClaim.claimName",
                ],
            ),
        ]);
    }
}
