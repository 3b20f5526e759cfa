//! What other controllers need to know of a Job.

use coracle_api::batch::v1::{Job, JobCondition, JobStatus, shape};
use coracle_registry::Summary;
use jiff::Timestamp;

/// The annotation that says which run of its CronJob a Job is.
pub(crate) const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

pub(crate) struct JobSummary {
    /// Whether it succeeded, once it has finished.
    pub(crate) is_success: Option<bool>,
    pub(crate) scheduled_at: Option<Timestamp>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) completed_at: Option<Timestamp>,
    /// When its `ttlSecondsAfterFinished` runs out.
    pub(crate) expires_at: Option<Timestamp>,
}

fn ending(status: JobStatus<'_>) -> Option<JobCondition<'_>> {
    status.conditions().iter().find(|each| matches!(*each.type_(), "Complete" | "Failed") && each.status() == "True")
}

pub(super) fn is_finished(status: JobStatus<'_>) -> bool {
    ending(status).is_some()
}

impl Summary for JobSummary {
    type Shape = shape::Job;

    fn of(job: Job<'_>) -> Self {
        let (ending, ttl) = (ending(job.status()), *job.spec().ttl_seconds_after_finished());
        let finished_at = ending.and_then(|ending| *ending.last_transition_time());
        Self {
            is_success: ending.map(|ending| ending.type_() == "Complete"),
            scheduled_at: job.metadata().annotations().text(SCHEDULED_AT).and_then(coracle_object::time::parse),
            started_at: *job.status().start_time(),
            completed_at: *job.status().completion_time(),
            expires_at: finished_at.zip(ttl).map(|(time, seconds)| coracle_clock::after(time, seconds.into())),
        }
    }
}
