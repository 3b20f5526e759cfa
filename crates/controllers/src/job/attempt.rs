//! One of a Job's pods, as the Job sees it.

use coracle_api::core::v1::{ContainerStatus, Pod, shape};
use coracle_control::Action;
use coracle_object::Text;
use coracle_registry::{Stored, Summary};
use jiff::Timestamp;

/// Keeps a pod until its Job's status has it.
pub(super) const TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// Both an annotation and a label.
pub(super) const INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub(super) const FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
pub(super) const IGNORED_FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Active,
    Terminating,
    Failed,
    Succeeded,
}

#[derive(PartialEq)]
pub(super) struct Attempt {
    pub(super) stage: Stage,
    pub(super) is_tracked: bool,
    pub(super) is_ready: bool,
    pub(super) index: Option<i32>,
    /// How many pods of its index failed before it, and how many more whose failure was ignored.
    pub(super) earlier_failures: [i32; 2],
    /// Of all its containers.
    pub(super) restarts: i64,
    /// Blank while it is active.
    pub(super) end: End,
}

#[derive(Default, PartialEq)]
pub(super) struct End {
    pub(super) at: Timestamp,
    /// The containers that ended with a code other than 0.
    pub(super) exits: Vec<(Text, i32)>,
    /// Each type and its status.
    pub(super) conditions: Vec<(Text, Text)>,
}

impl Summary for Attempt {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let (metadata, status) = (pod.metadata(), pod.status());
        let stage = match *status.phase() {
            "Succeeded" => Stage::Succeeded,
            "Failed" => Stage::Failed,
            _ if metadata.is_being_deleted() => Stage::Terminating,
            _ => Stage::Active,
        };
        let number = |key| metadata.annotations().text(key)?.parse().ok().filter(|number| *number >= 0);
        let is_tracked = metadata.finalizers().contains(TRACKING);
        Self {
            stage,
            is_tracked,
            is_ready: status.conditions().is_true("Ready"),
            index: number(INDEX),
            earlier_failures: [FAILURE_COUNT, IGNORED_FAILURE_COUNT].map(|key| number(key).unwrap_or(0)),
            restarts: containers(pod).map(|container| i64::from(*container.restart_count())).sum(),
            end: if is_tracked && stage != Stage::Active { End::of(pod) } else { End::default() },
        }
    }
}

fn containers(pod: Pod<'_>) -> impl Iterator<Item = ContainerStatus<'_>> {
    pod.status().container_statuses().iter().chain(pod.status().init_container_statuses().iter())
}

impl End {
    fn of(pod: Pod<'_>) -> Self {
        let exits = containers(pod).filter_map(|container| {
            let code = *container.state().terminated().get()?.exit_code();
            (code != 0).then(|| (container.name().get().into(), code))
        });
        let conditions = pod.status().conditions().iter();
        let conditions = conditions.map(|each| (each.type_().get().into(), each.status().get().into()));
        Self { at: end_time(pod).unwrap_or_default(), exits: exits.collect(), conditions: conditions.collect() }
    }
}

/// The best evidence that the pod has of when it ended.
fn end_time(pod: Pod<'_>) -> Option<Timestamp> {
    let (metadata, status) = (pod.metadata(), pod.status());
    let is_sidecar = |name| pod.spec().init_containers().iter().any(|each| each.is_sidecar() && each.name() == name);
    let sidecars = status.init_container_statuses().iter().filter(|each| is_sidecar(each.name()));
    let stops = status.container_statuses().iter().chain(sidecars);
    let stops: Option<Vec<_>> = stops.map(|each| *each.state().terminated().get()?.finished_at()).collect();
    let unready = status.conditions().of_type("Ready").filter(|condition| condition.status() == "False");
    let grace = metadata.deletion_grace_period_seconds().unwrap_or(0);
    stops
        .and_then(|stops| stops.into_iter().max())
        .or_else(|| *unready?.last_transition_time())
        .or_else(|| Some(coracle_clock::after(metadata.deletion_timestamp().get()?, grace.saturating_neg())))
        .or(*metadata.creation_timestamp())
}

impl Attempt {
    /// Whether its Job has nothing more to do with it.
    pub(super) fn is_closed(&self) -> bool {
        !self.is_tracked && matches!(self.stage, Stage::Failed | Stage::Succeeded)
    }
}

pub(super) fn attempt(pod: &Stored<shape::Pod>) -> &Attempt {
    pod.summary()
}

/// Takes off the finalizer, after which the pod is never counted.
pub(super) fn release(pod: &Stored<shape::Pod>) -> Action {
    let mut pod = pod.decode();
    pod.metadata().finalizers().retain(|finalizer| finalizer != TRACKING);
    Action::update(pod)
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodDraft;

    use super::*;

    #[test]
    fn the_end_of_a_pod_is_told_by_the_best_evidence() {
        let stopped = |year| format!("state: {{terminated: {{finishedAt: '{year}-01-01T00:00:00Z'}}}}");
        let (main, unready) = (
            format!("containerStatuses: [{{{}}}, {{{}}}]", stopped(2005), stopped(2004)),
            "conditions: [{type: Ready, status: 'False', lastTransitionTime: '2003-01-01T00:00:00Z'}]",
        );
        let deleted = "deletionTimestamp: '2002-01-01T00:00:30Z', deletionGracePeriodSeconds: 30";
        for (metadata, status, year) in [
            ("", String::new(), 2001),
            (deleted, String::new(), 2002),
            (deleted, unready.into(), 2003),
            ("", format!("{unready}, {main}"), 2005),
            ("", format!("{main}, initContainerStatuses: [{{name: side, {}}}]", stopped(2006)), 2006),
            ("", format!("{unready}, {main}, initContainerStatuses: [{{name: side}}]"), 2003),
        ] {
            let pod = PodDraft::from_yaml(&format!(
                "{{metadata: {{creationTimestamp: '2001-01-01T00:00:00Z', {metadata}}}, status: {{{status}}}, \
                 spec: {{initContainers: [{{name: side, restartPolicy: Always}}]}}}}"
            ));
            assert_eq!(end_time(pod.unwrap().view()), format!("{year}-01-01T00:00:00Z").parse().ok(), "{status}");
        }
    }
}
