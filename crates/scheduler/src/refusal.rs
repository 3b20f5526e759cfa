//! Why a pod does not fit. People and tools know these phrases, so they are upstream's.

use std::fmt;

use coracle_object::{Text, text};
use coracle_policy::placement::Misfit;
use foldhash::HashMap;

use crate::news::Subject;
use crate::resources::Amounts;

/// One node's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Refusal<'a> {
    NotNamed,
    Misfit(Misfit),
    PortsTaken,
    TooManyPods,
    Insufficient(&'a str),
    DiskTaken,
    ClaimTaken,
    TooManyVolumes,
    VolumeMissing,
    VolumeOutOfReach,
    NoVolumeToBind,
    NoStorageLeft,
    VolumeInOtherZone,
    DevicesOutOfReach,
    NoDevices,
    DeviceSearchTooLong,
    SpreadLabelMissing,
    SpreadTooUneven,
    PodAffinity,
    PodAntiAffinity,
    OthersAntiAffinity,
    NoVictims,
    PreemptionIsFutile,
}

impl Refusal<'_> {
    /// Whether taking pods off the node could answer it.
    pub(crate) fn yields_to_preemption(self, requests: &Amounts, allocatable: &Amounts) -> bool {
        use Refusal::*;
        match self {
            Insufficient(resource) => requests.named(resource) <= allocatable.named(resource),
            PortsTaken | TooManyPods | DiskTaken | ClaimTaken | TooManyVolumes => true,
            SpreadTooUneven | PodAntiAffinity | OthersAntiAffinity => true,
            _ => false,
        }
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::Misfit(Misfit::Unschedulable) => "node(s) were unschedulable",
            Self::Misfit(Misfit::OtherName) => "node(s) didn't match the requested node name",
            Self::Misfit(Misfit::Tainted) => "node(s) had untolerated taint(s)",
            Self::Misfit(Misfit::NotSelected) => "node(s) didn't match Pod's node affinity/selector",
            Self::PortsTaken => "node(s) didn't have free ports for the requested pod ports",
            Self::TooManyPods => "Too many pods",
            Self::Insufficient(resource) => return write!(f, "Insufficient {resource}"),
            Self::VolumeMissing => "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
            Self::VolumeOutOfReach => "node(s) didn't match PersistentVolume's node affinity",
            Self::DiskTaken => "node(s) had no available disk",
            Self::ClaimTaken => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by \
                 another pod"
            }
            Self::TooManyVolumes => "node(s) exceed max volume count",
            Self::NoVolumeToBind => "node(s) didn't find available persistent volumes to bind",
            Self::NoStorageLeft => "node(s) did not have enough free storage",
            Self::VolumeInOtherZone => "node(s) had no available volume zone",
            Self::DevicesOutOfReach => "resourceclaim not available on the node",
            Self::NoDevices => "cannot allocate all claims",
            Self::DeviceSearchTooLong => "timed out trying to allocate devices",
            Self::NoVictims => "No preemption victims found for incoming pod",
            Self::PreemptionIsFutile => "Preemption is not helpful for scheduling",
            Self::SpreadLabelMissing => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::SpreadTooUneven => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::OthersAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }
}

/// How many nodes gave each reason.
pub(crate) type Counts<'a> = HashMap<Refusal<'a>, usize>;

pub(crate) fn unavailable(nodes: usize, why: &str) -> Text {
    match nodes {
        0 => Text::new_static("no nodes available to schedule pods"),
        _ => text!("0/{nodes} nodes are available: {why}."),
    }
}

pub(crate) fn counted(nodes: usize, refusals: &Counts<'_>) -> Text {
    let counts = refusals.iter().filter(|(_, count)| **count > 0);
    let mut counts: Vec<_> = counts.map(|(refusal, count)| format!("{count} {refusal}")).collect();
    counts.sort();
    unavailable(nodes, &counts.join(", "))
}

/// The answer to a pod that no node will take.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Verdict {
    /// That of its `PodScheduled` condition. With none it is told nothing, since what it waits for is under way.
    pub(crate) reason: Option<&'static str>,
    pub(crate) message: Text,
    /// Whether no change to a node could help.
    pub(crate) is_outright: bool,
    /// Whether some node would do, but for the pods around it.
    pub(crate) rests_on_neighbours: bool,
    /// Whether some node's devices are at fault, so that any change there may clear the way to another.
    pub(crate) rests_on_error: bool,
    /// What else it rests on.
    pub(crate) subjects: Vec<Subject>,
}

impl Verdict {
    pub(crate) fn unschedulable(message: Text) -> Self {
        Self { reason: Some("Unschedulable"), message, ..Self::default() }
    }
}
