//! What a node may do to pods.

use coracle_api::core::v1::{Pod, Volume, shape};
use coracle_kinds::MIRROR_ANNOTATION;
use coracle_object::Status;
use coracle_policy::references;

use super::Write;
use crate::Stored;

impl Write<'_> {
    pub(super) fn find_pod(&self, name: &str) -> Result<Stored<shape::Pod>, Status> {
        self.find(self.attempt.request.namespace, name)
    }

    pub(super) fn check_own_pod(&self, its_node: &str) -> Result<(), Status> {
        self.require(its_node == self.node, "may act only on pods that have it as their spec.nodeName")
    }

    /// Labels would put the pod behind a Service, and claims in the status would let the node read them.
    pub(super) fn check_pod_status(&self, new: Pod<'_>, old: Pod<'_>) -> Result<(), Status> {
        self.check_own_pod(&old.spec().node_name())?;
        self.require(new.metadata().labels() == old.metadata().labels(), "may not change a pod's labels")?;
        let is_claims = |field| matches!(field, "resourceClaimStatuses" | "extendedResourceClaimStatus");
        self.require(!new.status().differences(old.status()).any(is_claims), "may not change a pod's claims")
    }

    pub(super) fn check_mirror_pod(&self, pod: Pod<'_>) -> Result<(), Status> {
        let (metadata, spec) = (pod.metadata(), pod.spec());
        self.require(metadata.annotations().contains_key(MIRROR_ANNOTATION), "may create only mirror pods")?;
        self.check_own_pod(&spec.node_name())?;

        let owner = metadata.owner_references().first().filter(|owner| {
            metadata.owner_references().len() == 1
                && [*owner.api_version(), *owner.kind(), *owner.name()] == ["v1", "Node", self.node]
                && owner.controller() == Some(true)
                && owner.block_owner_deletion() != Some(true)
        });
        let rule = "must be its mirror pod's one owner and controller, without blockOwnerDeletion";
        let owner = owner.ok_or_else(|| self.refuse(rule))?;
        let node = self.find::<shape::Node>("", self.node)?;
        self.require(owner.uid() == node.uid(), "has another uid than the pod's owner")?;

        let stands_alone = references::of_pod(pod).next().is_none()
            && spec.resource_claims().is_empty()
            && !spec.volumes().iter().any(needs_the_api);
        self.require(stands_alone, "may not create pods that refer to other objects")
    }
}

/// Whether mounting it reads an object, even one that it does not name.
fn needs_the_api(volume: Volume<'_>) -> bool {
    const SOURCES: [&str; 5] = ["azureFile", "configMap", "csi", "glusterfs", "secret"];
    let mut projected = volume.projected().or_blank().sources().iter();
    SOURCES.iter().any(|source| volume.as_map().contains_key(source))
        || projected.any(|source| source.downward_api().is_none() || source.as_map().len() > 1)
}
