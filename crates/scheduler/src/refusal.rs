//! Why a pod does not fit. People and tools know these phrases, so they are upstream's.

use std::fmt;

use coracle_object::{Text, text};
use coracle_policy::placement::Misfit;
use foldhash::HashMap;

/// One node's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Refusal<'a> {
    NotNamed,
    Misfit(Misfit),
    PortsTaken,
    TooManyPods,
    Insufficient(&'a str),
    VolumeMissing,
    VolumeOutOfReach,
    SpreadLabelMissing,
    SpreadTooUneven,
    PodAffinity,
    PodAntiAffinity,
    OthersAntiAffinity,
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
            Self::SpreadLabelMissing => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::SpreadTooUneven => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::OthersAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }
}

/// The answer to a pod that no node will take.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) message: Text,
    /// Whether some node would do, but for the pods around it.
    pub(crate) rests_on_neighbours: bool,
}

impl Verdict {
    /// For an obstacle that no node could get around.
    pub(crate) fn outright(nodes: usize, obstacle: &str) -> Self {
        let message = match nodes {
            0 => Text::new_static("no nodes available to schedule pods"),
            _ => text!("0/{nodes} nodes are available: {obstacle}."),
        };
        Self { message, rests_on_neighbours: false }
    }

    pub(crate) fn counted(nodes: usize, refusals: &HashMap<Refusal<'_>, usize>, rests_on_neighbours: bool) -> Self {
        let mut counts: Vec<_> = refusals.iter().map(|(refusal, count)| format!("{count} {refusal}")).collect();
        counts.sort();
        Self { rests_on_neighbours, ..Self::outright(nodes, &counts.join(", ")) }
    }
}
