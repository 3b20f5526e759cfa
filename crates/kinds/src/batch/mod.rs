//! The group `batch`.

mod cron_job;
mod indexes;
mod job;
mod outcome_policies;
mod spec;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(cron_job::CronJobs), Kind::of(job::Jobs)]
}

/// A valid Job spec that also has `fields`.
#[cfg(test)]
fn job_spec(fields: &str) -> coracle_object::Value {
    crate::testing::merged("template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}", fields)
}
