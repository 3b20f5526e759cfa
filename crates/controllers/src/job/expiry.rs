//! Deletes a Job, and its pods, when it has been finished for its `ttlSecondsAfterFinished`.

use coracle_api::batch::v1::shape::Job;
use coracle_control::{Action, Controller, Identity, Name, Plan, Queue, Type};
use coracle_object::ToText;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

use super::JobSummary;

pub fn job_expiry(registry: &Registry) -> impl Controller + use<> {
    Expiry { jobs: registry.objects() }
}

struct Expiry {
    jobs: Objects<Job>,
}

impl Controller for Expiry {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller("ttl-after-finished-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.jobs.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        queue.extend(self.jobs.all().iter().map(|job| Name::of(job)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        queue.extend(change.sides().map(|job| Name::of(job)));
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        self.jobs.get(&key.namespace, &key.name).map(|job| plan(&job, now)).unwrap_or_default()
    }
}

fn plan(job: &Stored<Job>, now: Timestamp) -> Plan {
    match job.summary::<JobSummary>().expires_at.filter(|_| !job.is_being_deleted()) {
        Some(time) if time <= now => {
            Plan::from_iter([Action::delete_with(Type::of::<Job>(), Name::of(job), job.uid(), |options| {
                options.propagation_policy().set("Foreground");
                // The next revision may have been given longer.
                options.preconditions().edit().resource_version().set(job.revision().to_smolstr());
            })])
        }
        again_at => Plan { again_at, ..Plan::default() },
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago};

    #[test]
    fn a_job_goes_once_it_has_been_finished_for_long_enough() {
        for (metadata, ttl, condition, deletes, again_at) in [
            ("", "10", "Complete", 1, None),
            ("", "0", "Failed", 1, None),
            ("", "11", "Complete", 0, Some(ago(-1))),
            ("", "null", "Complete", 0, None),
            ("", "0", "FailureTarget", 0, None),
            ("deletionTimestamp: '2020-01-01T00:00:00Z'", "0", "Complete", 0, None),
        ] {
            let job = stored(&format!(
                "{{metadata: {{{metadata}}}, spec: {{ttlSecondsAfterFinished: {ttl}}}, \
                 status: {{conditions: [{{type: {condition}, status: 'True', lastTransitionTime: {}}}]}}}}",
                ago(10)
            ));
            let plan = plan(&job, NOW);
            assert_eq!((plan.actions.len(), plan.again_at), (deletes, again_at), "{ttl} {condition}");
        }
    }
}
