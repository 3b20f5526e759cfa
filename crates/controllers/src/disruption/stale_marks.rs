//! Takes back a pod's `DisruptionTarget` if whoever set it has not gone on to delete the pod.

use coracle_api::core::v1::{PodDraft, shape::Pod};
use coracle_control::{Action, Controller, Identity, Name, Plan, Queue};
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId, Object};
use jiff::Timestamp;
use memchr::memmem::Finder;

const MARK: &str = "DisruptionTarget";
const STALE_SECONDS: i64 = 120;

pub fn stale_disruption_marks(registry: &Registry) -> impl Controller + use<> {
    StaleMarks { pods: registry.objects(), mark: Finder::new(MARK) }
}

struct StaleMarks {
    pods: Objects<Pod>,
    mark: Finder<'static>,
}

impl StaleMarks {
    /// Protobuf holds text as it is, so nearly every pod is ruled out without being decoded.
    fn suspect(&self, pod: &Object) -> Option<Name> {
        (!pod.is_being_deleted() && self.mark.find(pod.body()).is_some()).then(|| Name::of(pod))
    }
}

impl Controller for StaleMarks {
    type Key = Name;

    fn identity(&self) -> Identity {
        super::identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.pods.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        queue.extend(self.pods.all().iter().filter_map(|pod| self.suspect(pod)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        queue.extend(change.new.as_ref().and_then(|pod| self.suspect(pod)));
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let pod = self.pods.get(&name.namespace, &name.name).filter(|pod| !pod.is_being_deleted());
        pod.map(|pod| plan(pod.decode(), now)).unwrap_or_default()
    }
}

fn plan(mut pod: PodDraft, now: Timestamp) -> Plan {
    let status = pod.view().status();
    // A kubelet may take any time to stop a pod that it has marked.
    let mark =
        status.conditions().of_type(MARK).filter(|it| it.status() == "True" && it.reason() != "TerminationByKubelet");
    let Some(mark) = mark.filter(|_| !status.is_finished()) else { return Plan::default() };
    let again_at = mark.last_transition_time().map(|since| coracle_clock::after(since, STALE_SECONDS));
    if again_at.is_some_and(|due| now < due) {
        return Plan { again_at, ..Plan::default() };
    }
    pod.set_condition(MARK, false, "", "", now);
    Plan::from_iter([Action::update_status(pod)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW, ago, written};

    #[test]
    fn a_mark_is_taken_back_after_two_minutes() {
        for (phase, reason, age, want) in [
            ("Running", "PreemptionByScheduler", 119, (None, Some(ago(-1)))),
            ("Running", "PreemptionByScheduler", 120, (Some(false), None)),
            ("Running", "TerminationByKubelet", 120, (None, None)),
            ("Failed", "DeletionByPodGC", 120, (None, None)),
        ] {
            let mut pod = PodDraft::build(|pod| pod.status().phase().set(phase));
            pod.set_condition(MARK, true, reason, "", ago(age));
            let plan = plan(pod, NOW);
            assert_eq!((written::<Pod>(&plan).map(|pod| pod.status().conditions().is_true(MARK)), plan.again_at), want);
        }
    }
}
