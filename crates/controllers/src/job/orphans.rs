//! Takes the tracking finalizer off pods that have no Job left to count them.

use coracle_api::Shape;
use coracle_api::batch::v1::shape::Job;
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Controller, Identity, Name, Plan, Queue};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

use super::attempt::{TRACKING, release};

/// Unlike the rest of the Job controller, this has work when there are no Jobs.
pub fn job_orphans(registry: &Registry) -> impl Controller + use<> {
    Orphans { jobs: registry.objects(), pods: registry.objects() }
}

struct Orphans {
    jobs: Objects<Job>,
    pods: Objects<Pod>,
}

impl Orphans {
    /// A controller of another kind may have its own use for the finalizer.
    fn is_stuck(&self, pod: &Stored<Pod>) -> bool {
        let is_orphan = pod.controller().is_none_or(|owner| {
            (owner.api_version, owner.kind) == (Job::TYPE.api_version, Job::TYPE.kind)
                && self.jobs.get(pod.namespace(), owner.name).is_none_or(|job| job.uid() != owner.uid)
        });
        is_orphan && pod.served().decode_metadata(pod).view().metadata().finalizers().contains(TRACKING)
    }

    fn enter(&self, pods: &[Stored<Pod>], queue: &mut Queue<Name>) {
        queue.extend(pods.iter().filter(|pod| self.is_stuck(pod)).map(|pod| Name::of(pod)));
    }
}

impl Controller for Orphans {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller(super::ACCOUNT)
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.jobs.collection(), self.pods.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.enter(&self.pods.all(), queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        if let Some([Some(job), None]) = self.jobs.sides(change) {
            self.enter(&self.pods.owned_by(job.uid()), queue);
        } else if let Some([old, Some(new)]) = self.pods.sides(change)
            // Other writes are spared the look. A finalizer that one of them adds is found when it matters.
            && (new.is_being_deleted() || old.is_none_or(|old| old.controller() != new.controller()))
        {
            self.enter(&[new], queue);
        }
    }

    fn plan(&mut self, key: &Name, _: Timestamp) -> Plan {
        self.pods.get(&key.namespace, &key.name).iter().filter(|pod| self.is_stuck(pod)).map(release).collect()
    }
}
