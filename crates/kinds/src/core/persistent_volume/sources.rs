//! The storage behind a PersistentVolume. Unlike a pod's volume it has no namespace, so its secrets name theirs.

use coracle_api::At;
use coracle_api::core::v1::*;
use coracle_object::names;

use crate::Problems;
use crate::choice::Choice;
use crate::shared::{file_path, volume_sources as sources};

pub(super) fn validate_source(spec: PersistentVolumeSpec<'_>, volume_name: &str, problems: &mut Problems) {
    // The order decides which of two sources is refused. Upstream misspells one of them when it does so.
    Choice::of("volume type", problems)
        .or(spec.host_path(), sources::host_path)
        .or(spec.gce_persistent_disk(), sources::gce_disk)
        .or(spec.aws_elastic_block_store(), sources::aws_disk)
        .or(spec.glusterfs(), glusterfs)
        .or(spec.flocker(), sources::flocker)
        .or(spec.nfs(), sources::nfs)
        .or(spec.rbd(), |source, problems| sources::rbd(source.cast(), problems))
        .or(spec.quobyte(), sources::quobyte)
        .or(spec.cephfs().at(spec.place().child("cephFS")), |source, problems| sources::cephfs(source.cast(), problems))
        .or(spec.iscsi(), |source, problems| iscsi(source, volume_name, problems))
        .or(spec.cinder(), cinder)
        .or(spec.fc(), sources::fibre_channel)
        .or_also(spec.flex_volume(), |source, problems| sources::flex(source.cast(), problems))
        .or(spec.azure_file(), azure_file)
        .or(spec.vsphere_volume(), sources::vsphere)
        .or(spec.photon_persistent_disk(), sources::photon)
        .or(spec.portworx_volume(), sources::portworx)
        .or(spec.azure_disk(), sources::azure_disk)
        .or(spec.scale_io(), |source, problems| sources::scale_io(source.cast(), problems))
        .or(spec.local(), |source, problems| {
            problems.require(source.path()).check(file_path::without_backsteps);
            problems.require(spec.node_affinity());
        })
        .or(spec.storageos(), storage_os)
        .or(spec.csi(), csi)
        .require(spec);
}

fn glusterfs(source: GlusterfsPersistentVolumeSource<'_>, problems: &mut Problems) {
    sources::glusterfs(source.cast(), problems);
    problems.optional(source.endpoints_namespace()).check(names::dns_label);
}

fn iscsi(source: ISCSIPersistentVolumeSource<'_>, volume_name: &str, problems: &mut Problems) {
    let shared: ISCSIVolumeSource<'_> = source.cast();
    sources::iscsi(shared, problems);
    sources::require_secret_name(shared.secret_ref(), problems);
    // Upstream spells this path in lower case.
    let portal = source.target_portal().at(source.place().child("targetportal"));
    problems.always(portal).check(|_| sources::iscsi_interface(volume_name, shared));
}

fn cinder(source: CinderPersistentVolumeSource<'_>, problems: &mut Problems) {
    sources::cinder(source.cast(), problems);
    if let Some(secret) = *source.secret_ref() {
        problems.require(secret.namespace());
    }
}

fn azure_file(source: AzureFilePersistentVolumeSource<'_>, problems: &mut Problems) {
    sources::azure_file(source.cast(), problems);
    if let Some(namespace) = source.secret_namespace().present() {
        problems.require(namespace);
    }
}

fn storage_os(source: StorageOSPersistentVolumeSource<'_>, problems: &mut Problems) {
    sources::storage_os(source.cast(), problems);
    if let Some(secret) = *source.secret_ref() {
        problems.require(secret.namespace());
    }
}

fn csi(source: CSIPersistentVolumeSource<'_>, problems: &mut Problems) {
    sources::validate_csi_driver_name(source.driver(), problems);
    problems.require(source.volume_handle());
    // Upstream does not check `nodeStageSecretRef`.
    let secrets = [
        source.controller_publish_secret_ref(),
        source.controller_expand_secret_ref(),
        source.node_publish_secret_ref(),
        source.node_expand_secret_ref(),
    ];
    for secret in secrets.into_iter().filter_map(At::get) {
        problems.require(secret.name()).check(names::dns_subdomain);
        problems.require(secret.namespace()).check(names::dns_label);
    }
}

/// Whether the storage is the same. A CSI volume may gain the secret that expanding it needs.
pub(super) fn is_same_source(spec: PersistentVolumeSpec<'_>, old: PersistentVolumeSpec<'_>) -> bool {
    const NOT_SOURCES: [&str; 9] = [
        "accessModes",
        "capacity",
        "claimRef",
        "mountOptions",
        "nodeAffinity",
        "persistentVolumeReclaimPolicy",
        "storageClassName",
        "volumeAttributesClassName",
        "volumeMode",
    ];
    let only_gains_secret = spec.csi().zip(*old.csi()).is_some_and(|(csi, old)| {
        old.controller_expand_secret_ref().is_none() && csi.differences(old).eq(["controllerExpandSecretRef"])
    });
    spec.differences(old).all(|field| NOT_SOURCES.contains(&field) || field == "csi" && only_gains_secret)
}

/// Whether the driver reads mount options from an annotation.
pub(super) fn takes_mount_options(spec: PersistentVolumeSpec<'_>) -> bool {
    const DRIVERS: [&str; 13] = [
        "awsElasticBlockStore",
        "azureDisk",
        "azureFile",
        "cephfs",
        "cinder",
        "gcePersistentDisk",
        "glusterfs",
        "iscsi",
        "nfs",
        "photonPersistentDisk",
        "quobyte",
        "rbd",
        "vsphereVolume",
    ];
    DRIVERS.iter().any(|driver| spec.as_map().contains_key(driver))
}
