use std::sync::Arc;

use coracle_api::core::v1::{Pod, Volume};
use coracle_object::{Text, text};
use coracle_volumes::Mount;

/// The volumes of a pod that bear on where it, or another, can go.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Disks {
    pub(crate) mounts: Vec<Mount>,
    pub(crate) inline: Vec<InlineDisk>,
}

/// A disk that a pod names itself, and that a node can give to two pods only for reading, if at all.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct InlineDisk {
    /// Its type, and its name within that.
    id: (&'static str, Text),
    is_shareable: bool,
    /// For Ceph, where a name is unique only among the monitors of one cluster.
    monitors: Vec<Text>,
}

impl Disks {
    /// `None` for the many pods that have no such volume.
    pub(super) fn of(pod: Pod<'_>) -> Option<Arc<Self>> {
        let volumes = pod.spec().volumes().iter();
        let mounts: Vec<_> = volumes.clone().filter_map(|volume| Mount::of(volume, pod)).collect();
        let inline: Vec<_> = volumes.filter_map(InlineDisk::of).collect();
        (!mounts.is_empty() || !inline.is_empty()).then(|| Arc::new(Self { mounts, inline }))
    }

    pub(crate) fn clash_with(&self, other: &Self) -> bool {
        self.inline.iter().any(|own| other.inline.iter().any(|other| own.clashes_with(other)))
    }
}

impl InlineDisk {
    fn of(volume: Volume<'_>) -> Option<Self> {
        let disk =
            |type_, name: &str, is_shareable| Self { id: (type_, name.into()), is_shareable, monitors: Vec::new() };
        if let Some(gce) = *volume.gce_persistent_disk() {
            Some(disk("gce", &gce.pd_name(), *gce.read_only()))
        } else if let Some(ebs) = *volume.aws_elastic_block_store() {
            Some(disk("ebs", &ebs.volume_id(), false))
        } else if let Some(iscsi) = *volume.iscsi() {
            Some(disk("iscsi", &iscsi.iqn(), *iscsi.read_only()))
        } else {
            let rbd = volume.rbd().get()?;
            let monitors = rbd.monitors().texts().map(Text::new).collect();
            Some(Self { monitors, ..disk("rbd", &text!("{}/{}", rbd.pool(), rbd.image()), *rbd.read_only()) })
        }
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.id == other.id
            && !(self.is_shareable && other.is_shareable)
            && (self.monitors.is_empty() || self.monitors.iter().any(|monitor| other.monitors.contains(monitor)))
    }
}
