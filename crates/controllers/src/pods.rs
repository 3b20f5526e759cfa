//! What every controller of pods needs: a summary to count them by, and a way to make them.

use std::collections::BTreeSet;

use coracle_api::Shape;
use coracle_api::core::v1::{ContainerStatus, Pod, PodDraft, PodTemplateSpec, shape};
use coracle_api::meta::v1::ObjectMeta;
use coracle_control::owner_reference;
use coracle_object::text;
use coracle_registry::{Stored, Summary};
use jiff::Timestamp;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// In the order of how far a pod has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Pending,
    Unknown,
    Running,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Unready,
    /// The condition need not say since when.
    Ready(Option<Timestamp>),
}

/// The facts of a pod that its header lacks.
pub(crate) struct PodSummary {
    pub(crate) phase: Phase,
    pub(crate) readiness: Readiness,
    pub(crate) created: Option<Timestamp>,
    /// The most restarts of any ordinary container, and of any sidecar.
    pub(crate) restarts: [i32; 2],
    pub(crate) deletion_cost: i32,
}

impl Summary for PodSummary {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let (metadata, status) = (pod.metadata(), pod.status());
        let ready = status.conditions().of_type("Ready").filter(|condition| condition.status() == "True");
        let count = |container: ContainerStatus<'_>| *container.restart_count();
        let sidecars = pod.spec().init_containers().iter().filter(|each| each.is_sidecar());
        let sidecars: BTreeSet<&str> = sidecars.map(|each| *each.name()).collect();
        let is_sidecar = |status: &ContainerStatus<'_>| sidecars.contains(*status.name());
        let restarts = [
            status.container_statuses().iter().map(count).max(),
            status.init_container_statuses().iter().filter(is_sidecar).map(count).max(),
        ];
        Self {
            phase: match *status.phase() {
                _ if status.is_finished() => Phase::Finished,
                "Running" => Phase::Running,
                "Unknown" => Phase::Unknown,
                _ => Phase::Pending,
            },
            readiness: ready.map_or(Readiness::Unready, |ready| Readiness::Ready(*ready.last_transition_time())),
            created: *metadata.creation_timestamp(),
            restarts: restarts.map(Option::unwrap_or_default),
            deletion_cost: metadata.annotations().text(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
        }
    }
}

impl PodSummary {
    pub(crate) fn is_ready(&self) -> bool {
        self.readiness != Readiness::Unready
    }

    /// When the pod has been ready for long enough, if it ever will have been as things stand.
    pub(crate) fn available_at(&self, min_ready_seconds: i32) -> Option<Timestamp> {
        match self.readiness {
            Readiness::Unready => None,
            Readiness::Ready(_) if min_ready_seconds == 0 => Some(Timestamp::MIN),
            Readiness::Ready(since) => Some(coracle_clock::after(since?, min_ready_seconds.into())),
        }
    }

    pub(crate) fn is_available(&self, min_ready_seconds: i32, now: Timestamp) -> bool {
        self.available_at(min_ready_seconds).is_some_and(|time| time <= now)
    }
}

pub(crate) fn summary(pod: &Stored<shape::Pod>) -> &PodSummary {
    pod.summary()
}

/// Whether the pod counts as a replica: it is neither finished nor on its way out.
pub(crate) fn is_active(pod: &Stored<shape::Pod>) -> bool {
    !pod.is_being_deleted() && summary(pod).phase != Phase::Finished
}

/// A pod that `owner`, of the kind `O`, controls. Its name is yet to be generated.
pub(crate) fn pod_from<O: Shape>(template: PodTemplateSpec<'_>, owner: ObjectMeta<'_>) -> PodDraft {
    let mut pod = PodDraft::new();
    let metadata = pod.metadata();
    metadata.namespace().set(owner.namespace());
    metadata.generate_name().set(text!("{}-", owner.name()));
    metadata.labels().set(template.metadata().labels());
    metadata.annotations().set(template.metadata().annotations());
    metadata.finalizers().set(template.metadata().finalizers());
    metadata.owner_references().push(owner_reference::<O>(owner));
    pod.spec().assign(template.spec());
    pod
}
