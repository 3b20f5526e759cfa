use coracle_api::Shape;
use coracle_api::batch::v1::shape::{self, Job};
use coracle_api::batch::v1::{CronJob, CronJobStatusDraft, JobDraft};
use coracle_api::core::v1::ObjectReferenceDraft;
use coracle_control::{Action, Name, Notice, Plan, Type, owner_reference};
use coracle_object::ToText;
use coracle_registry::Stored;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::Timestamp;

use super::timetable::{MANY_RUNS, Timetable};
use crate::BURST;
use crate::job::{JobSummary, SCHEDULED_AT};

/// The status is put right first, in a plan of its own, so that no run is forgotten with its Job.
pub(super) fn plan(
    stored: &Stored<shape::CronJob>,
    jobs: &[Stored<Job>],
    is_name_taken: impl Fn(&str) -> bool,
    now: Timestamp,
) -> Plan {
    let decoded = stored.decode();
    let cron = decoded.view();
    let is_running = cron.spec().suspend() != Some(true) && !stored.is_being_deleted();
    let mut planner = Planner { stored, cron, jobs, plan: Plan::default() };
    let timetable = is_running.then(|| Timetable::of(cron, now)).transpose().unwrap_or_else(|(reason, message)| {
        planner.tell(true, reason, message);
        None
    });

    let status = planner.status(timetable.as_ref().and_then(|timetable| timetable.due));
    if status.view() != cron.status() {
        let mut updated = cron.to_draft();
        *updated.status() = status;
        planner.plan.actions.push(Action::update_status(updated));
        return planner.plan;
    }
    planner.prune();
    if let Some(timetable) = timetable {
        planner.plan.again_at = timetable.next;
        if let Some(due) = timetable.due.filter(|due| !is_name_taken(&job_name(cron, *due))) {
            planner.start(&timetable, due);
        }
    }
    planner.plan
}

/// The name is what keeps a run from being started twice.
fn job_name(cron: CronJob<'_>, run: Timestamp) -> String {
    format!("{}-{}", cron.metadata().name(), run.as_second() / 60)
}

fn summary(job: &Stored<Job>) -> &JobSummary {
    job.summary()
}

fn delete(job: &Stored<Job>) -> Action {
    Action::delete_with(Type::of::<Job>(), Name::of(job), job.uid(), |options| {
        options.propagation_policy().set("Background");
    })
}

fn reference(job: &Stored<Job>) -> ObjectReferenceDraft {
    ObjectReferenceDraft::build(|reference| {
        reference.api_version().set(Job::TYPE.api_version);
        reference.kind().set(Job::TYPE.kind);
        reference.namespace().set(job.namespace());
        reference.name().set(job.name());
        reference.uid().set(job.uid());
        reference.resource_version().set(job.revision().to_smolstr());
    })
}

struct Planner<'a> {
    stored: &'a Stored<shape::CronJob>,
    cron: CronJob<'a>,
    jobs: &'a [Stored<Job>],
    plan: Plan,
}

impl Planner<'_> {
    fn tell(&mut self, is_warning: bool, reason: &'static str, message: String) {
        let notice = Notice::normal(shape::CronJob::TYPE, self.stored, reason, message);
        self.plan.notices.push(Notice { is_warning, ..notice });
    }

    fn status(&mut self, due: Option<Timestamp>) -> CronJobStatusDraft {
        let (cron, jobs, before) = (self.cron, self.jobs, self.cron.status());
        let is_replacing = due.is_some() && cron.spec().concurrency_policy() == "Replace";
        let by_uid: HashMap<&str, _> = jobs.iter().map(|job| (job.uid(), job)).collect();
        let mut status = before.to_draft();
        status.active().retain(|listed| {
            let (name, job) = (listed.name(), by_uid.get(*listed.uid()));
            match job.map(|job| summary(job).is_success) {
                None | Some(None) if is_replacing => return job.is_some_and(|job| !job.is_being_deleted()),
                Some(None) => return true,
                Some(Some(is_success)) => {
                    let condition = if is_success { "Complete" } else { "Failed" };
                    self.tell(false, "SawCompletedJob", format!("The job {name} has finished: {condition}"));
                }
                None => self.tell(false, "MissingJob", format!("The job {name} was active, and has gone.")),
            }
            false
        });

        let listed: HashSet<&str> = before.active().iter().map(|listed| *listed.uid()).collect();
        let (mut last_run, mut last_success) = (*before.last_schedule_time(), *before.last_successful_time());
        for job in jobs {
            let runs = [summary(job).scheduled_at, due].into_iter().flatten();
            let run =
                runs.filter(|run| Some(*run) > *before.last_schedule_time() && job.name() == job_name(cron, *run));
            let run = run.max();
            last_run = last_run.max(run);
            last_success = last_success.max(summary(job).completed_at);
            if listed.contains(job.uid()) || job.is_being_deleted() {
                continue;
            }
            if run.is_some() {
                status.active().push(reference(job));
            } else if summary(job).is_success.is_none() {
                self.tell(true, "UnexpectedJob", format!("The job {} was not started by the schedule.", job.name()));
            }
        }
        status.last_schedule_time().set(last_run);
        status.last_successful_time().set(last_success);
        status
    }

    fn prune(&mut self) {
        let spec = self.cron.spec();
        let limits = [(true, spec.successful_jobs_history_limit()), (false, spec.failed_jobs_history_limit())];
        for (is_success, limit) in limits {
            let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
            let alike = self.jobs.iter().filter(|job| summary(job).is_success == Some(is_success));
            let start = |job: &Stored<Job>| summary(job).started_at.unwrap_or(Timestamp::MAX);
            let by_age = alike.filter(|job| !job.is_being_deleted()).sorted_by_key(|job| (start(job), job.name()));
            self.plan.actions.extend(by_age.rev().skip(limit).take(BURST).map(delete));
        }
    }

    fn start(&mut self, timetable: &Timetable, run: Timestamp) {
        let (cron, active) = (self.cron, self.cron.status().active());
        match *cron.spec().concurrency_policy() {
            "Forbid" if !active.is_empty() => {
                let message = "A run is due, but the last one has not finished and the policy is Forbid.";
                return self.tell(false, "JobAlreadyActive", message.into());
            }
            "Replace" if !active.is_empty() => {
                let uids: HashSet<&str> = active.iter().map(|listed| *listed.uid()).collect();
                return self.plan.actions.extend(self.jobs.iter().filter(|job| uids.contains(job.uid())).map(delete));
            }
            _ => {}
        }
        if timetable.has_missed_many {
            let message = format!("Over {MANY_RUNS} runs were missed. Only the last of them is started.");
            self.tell(true, "TooManyMissedTimes", message);
        }
        let (mut job, template) = (JobDraft::new(), cron.spec().job_template());
        job.metadata().namespace().set(cron.metadata().namespace());
        job.metadata().name().set(job_name(cron, run));
        job.metadata().labels().set(template.metadata().labels());
        job.metadata().annotations().set(template.metadata().annotations());
        job.metadata().annotations().insert(SCHEDULED_AT, timetable.spell(run));
        job.metadata().owner_references().push(owner_reference::<shape::CronJob>(cron.metadata()));
        job.spec().assign(template.spec());
        self.plan.actions.push(Action::create(job));
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago, steps};

    /// The minutes since 1970 of the run that is due.
    const DUE: i64 = 28_333_333;

    fn run(minutes_ago: i64) -> Timestamp {
        ago(20 + 60 * minutes_ago)
    }

    /// Each Job is how many minutes ago it was due, and its condition. `active` and `last_run` count the same way.
    fn planned(spec: &str, last_run: i64, active: &[i64], jobs: &[(i64, &str)]) -> String {
        let active = active.iter().map(|age| format!("{{uid: u{age}}}")).join(", ");
        let cron = stored(&format!(
            "{{metadata: {{name: c}}, spec: {{schedule: '* * * * *', {spec}}}, \
             status: {{lastScheduleTime: {}, active: [{active}]}}}}",
            run(last_run)
        ));
        let job = |(age, condition): &(i64, &str)| {
            stored(&format!(
                "{{metadata: {{name: c-{}, uid: u{age}, annotations: {{{SCHEDULED_AT}: '{at}'}}}}, \
                 status: {{startTime: {at}, conditions: [{{type: {condition}, status: 'True'}}]}}}}",
                DUE - age,
                at = run(*age)
            ))
        };
        let plan = plan(&cron, &jobs.iter().map(job).collect_vec(), |_| false, NOW);
        let steps = match crate::testing::written::<shape::CronJob>(&plan).map(CronJob::status) {
            Some(status) => {
                let last_run = (0..9).find(|age| status.last_schedule_time() == Some(run(*age))).unwrap();
                vec![format!("last {last_run}, active [{}]", status.active().iter().map(|job| job.uid()).join(" "))]
            }
            None => steps(&plan),
        };
        let said = steps.iter().map(String::as_str).chain(plan.notices.iter().map(|notice| notice.reason));
        said.format("; ").to_string().replace("Job c-283333", "")
    }

    #[test]
    fn a_run_that_is_due_starts_as_the_concurrency_policy_allows() {
        let running = &[(1, "Running")];
        for (got, want) in [
            (planned("", 0, &[], &[]), ""),
            (planned("", 5, &[], &[]), "create 33"),
            (planned("", 101, &[], &[]), "create 33; TooManyMissedTimes"),
            (planned("suspend: true", 5, &[], &[]), ""),
            (planned("", 1, &[1], running), "create 33"),
            (planned("concurrencyPolicy: Forbid", 1, &[1], running), "JobAlreadyActive"),
            (planned("concurrencyPolicy: Replace", 1, &[1], running), "delete 32"),
            (planned("concurrencyPolicy: Replace", 1, &[1], &[]), "last 1, active []"),
        ] {
            assert_eq!(got, want);
        }
    }

    #[test]
    fn the_status_follows_the_jobs_and_only_then_is_history_cut() {
        let old = [(1, "Failed"), (2, "Complete"), (3, "Failed"), (4, "Complete"), (5, "Complete")];
        for (got, want) in [
            (planned("", 1, &[], &[(0, "Running")]), "last 0, active [u0]"),
            (planned("suspend: true", 3, &[], &[(2, "Complete")]), "last 2, active [u2]"),
            (planned("", 0, &[0], &[]), "last 0, active []; MissingJob"),
            (planned("", 0, &[], &[(3, "Running")]), "UnexpectedJob"),
            (planned("", 0, &[1], &old), "last 0, active []; SawCompletedJob"),
            (planned("successfulJobsHistoryLimit: 1", 0, &[], &old), "delete 29; delete 28; delete 30"),
        ] {
            assert_eq!(got, want);
        }
    }
}
