//! Upstream's VolumeRestrictions, as far as it concerns disks that pods name themselves.

use super::Plugin;
use crate::cluster::Node;
use crate::pod::{Disks, Footprint};
use crate::refusal::Refusal;

pub(super) struct InlineDisks<'a>(&'a Disks);

impl<'a> InlineDisks<'a> {
    pub(super) fn new(footprint: &'a Footprint) -> Option<Self> {
        footprint.disks.as_deref().filter(|disks| !disks.inline.is_empty()).map(Self)
    }
}

impl<'a> Plugin<'a> for InlineDisks<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        refusals.extend(node.load.disks.iter().any(|held| self.0.clash_with(held)).then_some(Refusal::DiskTaken));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    #[test]
    fn two_pods_share_a_disk_only_to_read_it() {
        let taken = "0/1 nodes are available: 1 node(s) had no available disk.";
        let (gce, ebs) =
            ("gcePersistentDisk: {pdName: d, readOnly: true}", "awsElasticBlockStore: {volumeID: d, readOnly: true}");
        let (iscsi, rbd) = ("iscsi: {iqn: d}", "rbd: {pool: p, image: d, monitors: [m, k]}");
        let pod = |volumes: &[&str]| format!("spec: {{volumes: [{{{}}}]}}", volumes.join("}, {"));
        Trial::on(&["a: {}"]).with("a", &pod(&[gce, ebs, iscsi, rbd])).check(&[
            (&pod(&[gce]), "a"),
            (&pod(&["gcePersistentDisk: {pdName: d}"]), taken),
            (&pod(&["gcePersistentDisk: {pdName: e}"]), "a"),
            (&pod(&[ebs]), taken),
            (&pod(&["iscsi: {iqn: d, readOnly: true}"]), taken),
            (&pod(&["rbd: {pool: p, image: d, monitors: [k]}"]), taken),
            (&pod(&["rbd: {pool: p, image: d, monitors: [o]}"]), "a"),
        ]);
    }
}
