//! The group `apps`.

mod controller_revision;
mod daemon_set;
mod deployment;
mod number_annotation;
mod replica_set;
mod stateful_set;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(controller_revision::ControllerRevisions),
        Kind::of(daemon_set::DaemonSets),
        Kind::of(deployment::Deployments),
        Kind::of(replica_set::ReplicaSets),
        Kind::of(stateful_set::StatefulSets),
    ]
}
