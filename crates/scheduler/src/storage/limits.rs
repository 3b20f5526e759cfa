//! How many volumes of each CSI driver a node can have attached.

use coracle_api::storage::v1::{self, shape};
use coracle_object::{Text, text};
use coracle_registry::{Stored, Summary};
use coracle_volumes::{Claim, Mount, Volume};
use foldhash::{HashMap, HashSet};

use super::Storage;
use crate::cluster::Node;

/// A driver, and its handle for a volume.
type Handle = (Text, Text);

pub(super) struct Limits<'a> {
    storage: &'a Storage,
    wanted: HashSet<Handle>,
    /// The nodes that limit any of those drivers.
    nodes: HashMap<Text, Stored<shape::CSINode>>,
}

pub(super) struct Attachment {
    pub(super) node: Text,
    pub(super) volume: Text,
}

impl Summary for Attachment {
    type Shape = shape::VolumeAttachment;

    fn of(attachment: v1::VolumeAttachment<'_>) -> Self {
        let volume = attachment.spec().source().persistent_volume_name().unwrap_or_default();
        Self { node: attachment.spec().node_name().get().into(), volume: volume.into() }
    }
}

/// By driver.
struct Allowances(HashMap<Text, usize>);

impl Summary for Allowances {
    type Shape = shape::CSINode;

    fn of(node: v1::CSINode<'_>) -> Self {
        let allowance = |driver: v1::CSINodeDriver<'_>| {
            Some((driver.name().get().into(), driver.allocatable().or_blank().count().get()?.try_into().ok()?))
        };
        Self(node.spec().drivers().iter().filter_map(allowance).collect())
    }
}

impl<'a> Limits<'a> {
    pub(super) fn of(mounts: &[Mount], storage: &'a Storage) -> Option<Self> {
        let wanted: HashSet<_> = mounts.iter().filter_map(|mount| handle_of(mount, storage)).collect();
        let is_limited = |node: &Stored<shape::CSINode>| {
            wanted.iter().any(|(driver, _)| node.summary::<Allowances>().0.contains_key(driver))
        };
        let nodes = storage.nodes.all().into_iter().filter(is_limited);
        let nodes: HashMap<_, _> = nodes.map(|node| (Text::new(node.name()), node)).collect();
        (!nodes.is_empty()).then_some(Self { storage, wanted, nodes })
    }

    pub(super) fn are_exceeded(&self, node: Node<'_>) -> bool {
        let (storage, name) = (self.storage, &node.offer.site.name);
        let Some(Allowances(allowances)) = self.nodes.get(name).map(|node| node.summary()) else { return false };
        let mounts = node.load.disks.iter().flat_map(|disks| &disks.mounts);
        // Most nodes are so far below their limits that nothing need be looked up.
        let at_most = mounts.clone().count() + storage.attached.of(name).count() + self.wanted.len();
        if allowances.values().all(|allowance| at_most <= *allowance) {
            return false;
        }
        let mounted: HashSet<_> = mounts.filter_map(|mount| handle_of(mount, storage)).collect();
        let attached: Vec<_> = storage.attached.of(name).filter_map(|(_, volume)| handle(volume, storage)).collect();
        let all: HashSet<_> = mounted.iter().chain(&attached).chain(&self.wanted).collect();
        allowances.iter().any(|(driver, allowance)| {
            self.wanted.difference(&mounted).any(|(own, _)| own == driver)
                && all.iter().filter(|(own, _)| own == driver).count() > *allowance
        })
    }
}

fn handle(volume: &str, storage: &Storage) -> Option<Handle> {
    storage.volumes.get("", volume)?.summary::<Volume>().csi.clone()
}

/// A claim that has no volume yet counts as one of its class's provisioner.
fn handle_of(mount: &Mount, storage: &Storage) -> Option<Handle> {
    let stored = storage.claims.get(&mount.claim.namespace, &mount.claim.name)?;
    let claim: &Claim = stored.summary();
    if !claim.volume.is_empty() {
        return handle(&claim.volume, storage);
    }
    Some((storage.classes.get("", &claim.class)?.view().provisioner().get().into(), text!("claim {}", stored.uid())))
}
