//! Upstream's VolumeBinding, as far as it concerns claims that are already bound.

use coracle_policy::placement::NodeSelector;

use super::Plugin;
use crate::cluster::Node;
use crate::refusal::Refusal;
use crate::surroundings::Volume;

pub(super) struct Reach<'a>(&'a [Volume]);

impl<'a> Reach<'a> {
    pub(super) fn new(volumes: &'a [Volume]) -> Option<Self> {
        (!volumes.is_empty()).then_some(Self(volumes))
    }
}

impl<'a> Plugin<'a> for Reach<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        let excludes = |nodes: &NodeSelector| !nodes.matches(&node.offer.site);
        refusals.extend(self.0.iter().find_map(|volume| match volume {
            Volume::Missing => Some(Refusal::VolumeMissing),
            Volume::ReachableFrom(nodes) => excludes(nodes).then_some(Refusal::VolumeOutOfReach),
        }));
    }
}
