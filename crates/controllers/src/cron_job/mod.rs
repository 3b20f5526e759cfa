//! Makes a Job each time that a schedule falls due, and keeps the last few.

mod plan;
mod timetable;

use coracle_api::batch::v1::shape::{CronJob, Job};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

use crate::claims::{controller_of, is_controlled_by};
use crate::job::JobSummary;
use crate::pace;

pub fn cron_jobs(registry: &Registry) -> impl Controller + use<> {
    CronJobs { crons: registry.objects(), jobs: registry.objects() }
}

struct CronJobs {
    crons: Objects<CronJob>,
    jobs: Objects<Job>,
}

impl Controller for CronJobs {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller("cronjob-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.crons.collection(), self.jobs.collection()]
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.crons.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        queue.extend(self.crons.all().iter().map(|cron| Name::of(cron)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let Some(sides) = self.jobs.sides(change) else {
            return queue.extend(change.sides().map(|cron| Name::of(cron)));
        };
        let standing = |job: &Stored<Job>| {
            Some((controller_of::<CronJob>(job)?, job.is_being_deleted(), job.summary::<JobSummary>().is_success))
        };
        let [old, new] = sides.map(|side| standing(&side?));
        if old != new {
            queue.extend(old.into_iter().chain(new).map(|(cron, ..)| cron));
        }
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let Some(cron) = self.crons.get(&key.namespace, &key.name) else { return Plan::default() };
        let mut jobs = self.jobs.owned_by(cron.uid());
        jobs.retain(|job| is_controlled_by(job, &cron));
        plan::plan(&cron, &jobs, |name| self.jobs.get(&key.namespace, name).is_some(), now)
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], _: &mut Queue<Name>) -> Vec<Notice> {
        pace::notices(key, &self.crons, outcomes)
    }
}
