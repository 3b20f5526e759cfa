//! Upstream's filters for what a pod claims. `storage` and `devices` do the reckoning.

use coracle_control::Name;

use super::{Plugin, Shift};
use crate::cluster::{Cluster, Node};
use crate::devices::DeviceNeeds;
use crate::refusal::Refusal;
use crate::storage::VolumeNeeds;

/// VolumeRestrictions, for claims that are `ReadWriteOncePod`.
pub(super) struct SoleUse<'a> {
    claims: &'a [Name],
    /// How often any of them is mounted, on any node.
    mounts: i64,
}

impl<'a> SoleUse<'a> {
    pub(super) fn new(volumes: &'a VolumeNeeds<'_>, cluster: &Cluster) -> Option<Self> {
        let claims = &volumes.for_one_pod;
        (!claims.is_empty()).then(|| Self { claims, mounts: claims.iter().map(|it| cluster.mounts.total(it)).sum() })
    }
}

impl<'a> Plugin<'a> for SoleUse<'a> {
    /// Asked here too, so that it is the reason given before the other volume rules'.
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        refusals.extend(self.filter_in_context(node));
    }

    fn filter_in_context(&self, _: Node<'_>) -> Option<Refusal<'a>> {
        (self.mounts > 0).then_some(Refusal::ClaimTaken)
    }

    fn placed(&mut self, _: Node<'_>) {
        self.mounts += 1;
    }

    fn suppose(&mut self, shift: &Shift<'_>) {
        let shared = shift.footprint.mounts().iter().filter(|mount| self.claims.contains(&mount.claim));
        self.mounts += shift.pods * shared.count() as i64;
    }
}

/// NodeVolumeLimits, VolumeBinding and VolumeZone.
pub(super) struct Volumes<'a>(pub(super) &'a VolumeNeeds<'a>);

impl<'a> Plugin<'a> for Volumes<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        if self.0.exceed_limit(node) {
            return refusals.push(Refusal::TooManyVolumes);
        }
        let site = &node.offer.site;
        refusals.extend(self.0.bound_refusal(site).into_iter().chain(self.0.choose(site).err()));
        if refusals.is_empty() && !self.0.are_in_zone(site) {
            refusals.push(Refusal::VolumeInOtherZone);
        }
    }
}

/// DynamicResources.
pub(super) struct Devices<'a>(pub(super) &'a DeviceNeeds<'a>);

impl<'a> Plugin<'a> for Devices<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        refusals.extend(self.0.refusal(&node.offer.site));
    }
}
