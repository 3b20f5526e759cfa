//! The sorts of storage that both a pod's volume and a PersistentVolume can name.
//!
//! Where a PersistentVolume has a record of its own for one, it is read as the pod's, and checked further there.

use coracle_api::At;
use coracle_api::core::v1::*;
use coracle_object::names::{self, Flaw};

use super::file_path;
use crate::{Problems, Warnings};

const HOST_PATH_TYPES: [&str; 8] =
    ["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];

/// The field of each driver that was taken out of Kubernetes, and the release that did it.
const REMOVED_DRIVERS: [(&str, &str); 9] = [
    ("cephfs", "v1.31"),
    ("flocker", "v1.25"),
    ("gitRepo", "v1.33"),
    ("glusterfs", "v1.26"),
    ("photonPersistentDisk", "v1.16"),
    ("quobyte", "v1.25"),
    ("rbd", "v1.31"),
    ("scaleIO", "v1.22"),
    ("storageos", "v1.25"),
];

pub(crate) fn default_sources(volume: &mut VolumeDraft) {
    if let Some(host_path) = volume.host_path().existing() {
        host_path.type_().or("");
    }
    if let Some(iscsi) = volume.iscsi().existing() {
        iscsi.iscsi_interface().or("default");
    }
    if let Some(rbd) = volume.rbd().existing() {
        rbd.pool().or("rbd");
        rbd.user().or("admin");
        rbd.keyring().or("/etc/ceph/keyring");
    }
    if let Some(disk) = volume.azure_disk().existing() {
        disk.caching_mode().or("ReadWrite");
        disk.fs_type().or("ext4");
        disk.read_only().or(false);
        disk.kind().or("Shared");
    }
    if let Some(scale_io) = volume.scale_io().existing() {
        scale_io.storage_mode().or("ThinProvisioned");
        scale_io.fs_type().or("xfs");
    }
}

/// Warns of any removed driver but those in `overlooked`.
pub(crate) fn warn_removed_driver(volume: Volume<'_>, overlooked: &[&str], warnings: &mut Warnings) {
    for field in volume.as_map().keys().filter(|field| !overlooked.contains(&field.as_str())) {
        if let Some((driver, release)) = REMOVED_DRIVERS.iter().find(|(driver, _)| driver == field) {
            warnings
                .about(volume.place().child(driver), format_args!("deprecated, and does nothing from {release} on"));
        }
    }
}

pub(crate) fn host_path(source: HostPathVolumeSource<'_>, problems: &mut Problems) {
    if problems.require(source.path()).check(file_path::without_backsteps).get().is_some() {
        problems.optional(source.type_()).one_of(&HOST_PATH_TYPES);
    }
}

pub(crate) fn gce_disk(source: GCEPersistentDiskVolumeSource<'_>, problems: &mut Problems) {
    // Upstream gives the field this name in paths.
    let source = source.at(source.place().parent().child("persistentDisk"));
    problems.require(source.pd_name());
    problems.always(source.partition()).within(0..=255);
}

pub(crate) fn aws_disk(source: AWSElasticBlockStoreVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.volume_id());
    problems.always(source.partition()).within(0..=255);
}

pub(crate) fn nfs(source: NFSVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.server());
    problems.require(source.path());
    problems.always(source.path()).must(|path| path.starts_with('/'), "must be an absolute path");
}

pub(crate) fn iscsi(source: ISCSIVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.target_portal());
    problems.require(source.iqn()).check(iscsi_name);
    problems.always(source.lun()).within(0..=255);
    if *source.chap_auth_discovery() || *source.chap_auth_session() {
        problems.require(source.secret_ref());
    }
    // Upstream spells this path in lower case.
    problems.optional(source.initiator_name().at(source.place().child("initiatorname"))).check(iscsi_name);
}

/// With an initiator of its own, a volume gets an interface named `<volume>:<portal>`.
pub(crate) fn iscsi_interface(volume: &str, source: ISCSIVolumeSource<'_>) -> Result<(), Flaw> {
    let fits = source.initiator_name().is_none() || volume.len() + 1 + source.target_portal().len() <= 64;
    names::ensure(fits, "with an initiatorName, <volume name>:<targetPortal> may have at most 64 characters")
}

fn iscsi_name(name: &str) -> Result<(), Flaw> {
    // Upstream takes any character for the dot.
    let is_identifier = |rest: &str, length| {
        let digits = rest.strip_prefix(|dot| dot != '\n').unwrap_or_default();
        digits.len() == length && digits.bytes().all(|digit| digit.is_ascii_alphanumeric())
    };
    let is_valid = match name.split_at_checked(3) {
        Some(("iqn", _)) => ends_in_iqn(name),
        Some(("eui", rest)) => is_identifier(rest, 16),
        Some(("naa", rest)) => is_identifier(rest, 32),
        _ => false,
    };
    names::ensure(is_valid, "must be iqn.<yyyy-mm>.<domain>:<name>, eui.<16 digits> or naa.<32 digits>")
}

/// Upstream does not mind what comes before the name.
fn ends_in_iqn(text: &str) -> bool {
    let ends_in_authority = |part: &str| {
        let word = part.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.').next().unwrap_or_default();
        word.match_indices("iqn.").any(|(at, _)| match word.as_bytes()[at + 4..] {
            [y1, y2, y3, y4, b'-', m1, m2, b'.', _, ..] => [y1, y2, y3, y4, m1, m2].iter().all(u8::is_ascii_digit),
            _ => false,
        })
    };
    let tail = text.rsplit(|c: char| c.is_ascii_whitespace() || ",;*&$|".contains(c)).next().unwrap_or_default();
    // Each part but the last is followed by a colon, which must not be the final character.
    tail.strip_suffix(|_| true).unwrap_or_default().rsplit(':').skip(1).any(ends_in_authority)
}

pub(crate) fn glusterfs(source: GlusterfsVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.endpoints());
    problems.require(source.path());
}

pub(crate) fn flocker(source: FlockerVolumeSource<'_>, problems: &mut Problems) {
    match (source.dataset_name().is_empty(), source.dataset_uuid().is_empty()) {
        (true, true) => problems.required(source, "needs datasetName or datasetUUID"),
        (false, false) => problems.invalid(source, "may not have both datasetName and datasetUUID"),
        _ => {}
    }
    problems.always(source.dataset_name()).must(|name| !name.contains('/'), "must not contain '/'");
}

pub(crate) fn rbd(source: RBDVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.monitors());
    problems.require(source.image());
}

pub(crate) fn cinder(source: CinderVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.volume_id());
    require_secret_name(source.secret_ref(), problems);
}

pub(crate) fn require_secret_name(secret: At<'_, Option<LocalObjectReference<'_>>>, problems: &mut Problems) {
    if let Some(secret) = *secret {
        problems.require(secret.name());
    }
}

pub(crate) fn cephfs(source: CephFSVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.monitors());
}

pub(crate) fn quobyte(source: QuobyteVolumeSource<'_>, problems: &mut Problems) {
    if !source.registry().is_empty() && source.tenant().len() > 64 {
        problems.required(source.tenant(), "must be a UUID of at most 64 characters");
    } else {
        let is_list = |registry: &str| registry.split(',').all(is_host_and_port);
        problems.require(source.registry()).must(is_list, "must be host:port pairs, with commas between them");
    }
    problems.require(source.volume());
}

fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| {
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_host = bracketed.map_or(!host.contains([':', '[', ']']), |host| !host.contains(['[', ']']));
        is_host && !port.contains(['[', ']'])
    })
}

pub(crate) fn fibre_channel(source: FCVolumeSource<'_>, problems: &mut Problems) {
    match (source.target_wwns().is_empty(), source.wwids().is_empty()) {
        (true, true) => problems.required(source.target_wwns(), "needs targetWWNs or wwids"),
        (false, false) => problems.invalid(source.target_wwns(), "may not be set beside wwids"),
        _ => {}
    }
    if !source.target_wwns().is_empty() {
        problems.require(source.lun()).within(0..=255);
    }
}

pub(crate) fn flex(source: FlexVolumeSource<'_>, problems: &mut Problems) {
    let is_free = |key: &str| {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
    };
    problems.require(source.driver());
    for (key, value) in source.options().iter() {
        problems.always(value.place().holding(key)).must(is_free, "kubernetes.io and k8s.io are reserved");
    }
}

pub(crate) fn azure_file(source: AzureFileVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.secret_name());
    problems.require(source.share_name());
}

pub(crate) fn azure_disk(source: AzureDiskVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.disk_name());
    problems.require(source.disk_uri());
    problems.optional(source.caching_mode()).one_of(&["None", "ReadOnly", "ReadWrite"]);
    problems.optional(source.kind()).one_of(&["Dedicated", "Managed", "Shared"]);
    let start = if source.kind() == Some("Managed") { "/subscriptions/" } else { "https://" };
    if !source.disk_uri().starts_with(start) {
        problems.unsupported(source.disk_uri(), &[&format!("{start}...")]);
    }
}

pub(crate) fn vsphere(source: VsphereVirtualDiskVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.volume_path());
}

pub(crate) fn photon(source: PhotonPersistentDiskVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.pd_id());
}

pub(crate) fn portworx(source: PortworxVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.volume_id());
}

pub(crate) fn scale_io(source: ScaleIOVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.gateway());
    problems.require(source.system());
    problems.require(source.volume_name());
}

pub(crate) fn storage_os(source: StorageOSVolumeSource<'_>, problems: &mut Problems) {
    problems.require(source.volume_name()).check(names::dns_label);
    problems.optional(source.volume_namespace()).check(names::dns_label);
    require_secret_name(source.secret_ref(), problems);
}

pub(crate) fn validate_csi_driver_name(name: At<'_, &str>, problems: &mut Problems) {
    problems.require(name);
    problems.always(name).max_bytes(63).check(|name| names::dns_subdomain(&name.to_lowercase()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_iscsi_name_has_one_of_three_forms() {
        let naa = format!("naa.{}", "0a".repeat(16));
        for name in
            ["iqn.2001-04.com.example:a", "iqn.2001-04.a::", "iqn iqn.2001-04.a:é", "eui-0123456789abcdef", &naa]
        {
            assert_eq!(iscsi_name(name), Ok(()), "{name}");
        }
        for name in ["", "éé", "iqn.2001-04.a", "iqn.2001-04.a:", "iqn.2001-4.a:b", "iqn.2001-04.a:b c", "eui.0", "naa"]
        {
            assert!(iscsi_name(name).is_err(), "{name}");
        }
    }

    #[test]
    fn a_host_with_colons_needs_brackets() {
        assert_eq!(["a:1", "[::1]:1", "a", "::1:1", "[a:1"].map(is_host_and_port), [true, true, false, false, false]);
    }
}
