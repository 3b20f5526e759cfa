//! How a container uses the pod's volumes: as folders, or as block devices.

use std::collections::{HashMap, HashSet};

use coracle_api::At;
use coracle_api::core::v1::{Container, VolumeMount};

use super::volumes::Volumes;
use crate::Problems;
use crate::seen::Seen;
use crate::shared::file_path;

/// A volume's name, and its path in the container.
type Use<'a> = (At<'a, &'a str>, At<'a, &'a str>);

pub(super) fn validate_mounts_and_devices<'a>(
    container: Container<'a>,
    volumes: &Volumes<'a>,
    problems: &mut Problems,
) {
    let mounts = container.volume_mounts().iter().map(|mount| (mount.name(), mount.mount_path()));
    validate_uses(mounts.clone(), volumes, problems);
    for mount in container.volume_mounts().iter() {
        validate_mount_options(mount, container, problems);
    }
    if container.volume_devices().is_empty() {
        return;
    }

    let devices = container.volume_devices().iter().map(|device| (device.name(), device.device_path()));
    validate_uses(devices.clone(), volumes, problems);
    let mut names = Seen::new();
    for (name, path) in devices.clone() {
        problems.optional(name).must(|name| names.insert(name), "must be unique").must(
            |name| !volumes.all.contains(name) || volumes.claimed.contains(name),
            "only a persistentVolumeClaim or an ephemeral volume can be a block device",
        );
        problems.always(path).check(file_path::without_backsteps);
    }
    refuse_clashes(mounts.clone(), devices.clone(), "is also in volumeDevices", problems);
    refuse_clashes(devices, mounts, "is also in volumeMounts", problems);
}

fn validate_uses<'a>(uses: impl Iterator<Item = Use<'a>>, volumes: &Volumes<'a>, problems: &mut Problems) {
    let mut paths = Seen::new();
    for (name, path) in uses {
        problems.require(name);
        if !volumes.all.contains(*name) {
            problems.not_found(name);
        }
        problems.require(path);
        problems.always(path).must(|path| paths.insert(path), "must be unique");
    }
}

fn refuse_clashes<'a>(
    uses: impl Iterator<Item = Use<'a>>,
    others: impl Iterator<Item = Use<'a>>,
    detail: &str,
    problems: &mut Problems,
) {
    // Upstream knows only the last path of each volume.
    let others: HashMap<_, _> = others.map(|(name, path)| (*name, *path)).collect();
    let paths: HashSet<_> = others.values().copied().collect();
    for (name, path) in uses {
        problems.always(name).must(|name| !others.contains_key(name), detail);
        problems.always(path).must(|path| !paths.contains(path), detail);
    }
}

fn validate_mount_options(mount: VolumeMount<'_>, container: Container<'_>, problems: &mut Problems) {
    let has_one_sub_path = |_| mount.sub_path().is_empty();
    problems.optional(mount.sub_path_expr()).must(has_one_sub_path, "a mount has subPath or subPathExpr, and not both");

    // Upstream leaves the index out of the other paths.
    let mount = mount.at(mount.place().parent());
    problems.optional(mount.sub_path()).check(file_path::descending);
    problems.optional(mount.sub_path_expr()).check(file_path::descending);

    let propagation = mount.mount_propagation();
    problems.optional(propagation).one_of(&["Bidirectional", "HostToContainer", "None"]);
    if propagation == Some("Bidirectional") && container.security_context().or_blank().privileged() != Some(true) {
        problems.forbidden(propagation, "only a privileged container may have Bidirectional mount propagation");
    }

    let recursive = mount.recursive_read_only();
    problems.optional(recursive).one_of(&["Disabled", "Enabled", "IfPossible"]);
    let can_recurse = *mount.read_only() && matches!(*propagation, None | Some("None"));
    if matches!(*recursive, Some("Enabled" | "IfPossible")) && !can_recurse {
        problems.forbidden(recursive, "needs a readOnly mount with no mountPropagation");
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, with_spec};

    fn pod(container: &str) -> String {
        let volumes = "[{name: dir}, {name: disk, persistentVolumeClaim: {claimName: a}}]";
        with_spec(&format!("volumes: {volumes}, containers: [{{name: a, image: b, {container}}}]"))
    }

    #[test]
    fn each_path_holds_one_known_volume() {
        judges(
            "spec.containers[0]",
            pod,
            &[
                ("volumeMounts: [{name: dir, mountPath: a}], volumeDevices: [{name: disk, devicePath: b}]", &[]),
                (
                    "volumeMounts: [{name: a}]",
                    &["NotFound _.volumeMounts[0].name", "Required _.volumeMounts[0].mountPath"],
                ),
                (
                    "volumeMounts: [{name: dir, mountPath: a}, {name: disk, mountPath: a}]",
                    &["Invalid _.volumeMounts[1].mountPath"],
                ),
                (
                    "volumeDevices: [{name: dir, devicePath: ../a}]",
                    &["Invalid _.volumeDevices[0].name", "Invalid _.volumeDevices[0].devicePath"],
                ),
                (
                    "volumeMounts: [{name: disk, mountPath: a}], volumeDevices: [{name: disk, devicePath: b}]",
                    &["Invalid _.volumeMounts[0].name", "Invalid _.volumeDevices[0].name"],
                ),
            ],
        );
    }

    #[test]
    fn options_must_go_together() {
        let mounting = |options: &str| pod(&format!("volumeMounts: [{{name: dir, mountPath: a, {options}}}]"));
        judges(
            "spec.containers[0].volumeMounts",
            mounting,
            &[
                ("readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None, subPath: a", &[]),
                ("subPath: /a, subPathExpr: b", &["Invalid _.subPath", "Invalid _[0].subPathExpr"]),
                ("mountPropagation: Bidirectional", &["Forbidden _.mountPropagation"]),
                ("recursiveReadOnly: IfPossible", &["Forbidden _.recursiveReadOnly"]),
            ],
        );
    }
}
