//! Whether a Job has succeeded or failed, and why. It is finished only later, once its pods have stopped.

use coracle_api::batch::v1::{Job, JobSpec, JobStatus};
use jiff::Timestamp;

use super::attempt::{Stage, attempt};
use super::indexes::Indexes;
use super::tally::{Tally, is_indexed};

pub(super) struct Verdict {
    pub(super) is_success: bool,
    pub(super) reason: String,
    pub(super) message: String,
}

impl Verdict {
    /// The condition that decides it, and the one that follows once no pod is left.
    pub(super) fn conditions(is_success: bool) -> [&'static str; 2] {
        if is_success { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] }
    }

    /// The one that the status holds, which is final.
    pub(super) fn recorded(status: JobStatus<'_>) -> Option<Self> {
        [true, false].into_iter().find_map(|is_success| {
            let [decided, _] = Self::conditions(is_success);
            let found = status.conditions().iter().find(|each| each.type_() == decided && each.status() == "True")?;
            Some(Self { is_success, reason: found.reason().to_string(), message: found.message().to_string() })
        })
    }

    /// A failure outweighs a success that comes with it.
    pub(super) fn reach(job: Job<'_>, tally: &Tally<'_>, now: Timestamp) -> Option<Self> {
        let (is_success, (reason, message)) = match failure(job, tally, now) {
            Some(failure) => (false, failure),
            None => (true, success(job.spec(), tally)?),
        };
        Some(Self { is_success, reason: reason.into(), message })
    }

    /// The reason of the Event that tells of a failure.
    pub(super) fn failure_reason(&self) -> &'static str {
        FAILURES.into_iter().find(|known| *known == self.reason).unwrap_or("Failed")
    }
}

const FAILURES: [&str; 5] =
    ["PodFailurePolicy", "BackoffLimitExceeded", "DeadlineExceeded", "MaxFailedIndexesExceeded", "FailedIndexes"];

/// When the Job runs out of time, unless it is suspended. As upstream's does, one that resumes after this has failed.
pub(super) fn deadline(spec: JobSpec<'_>, start: Option<Timestamp>) -> Option<Timestamp> {
    let seconds = spec.active_deadline_seconds().filter(|_| spec.suspend() != Some(true))?;
    Some(coracle_clock::after(start?, seconds))
}

fn failure(job: Job<'_>, tally: &Tally<'_>, now: Timestamp) -> Option<(&'static str, String)> {
    let [by_policy, backoff_limit, past_deadline, too_many_indexes, some_indexes] = FAILURES;
    let (spec, lost) = (job.spec(), tally.failed_indexes.count());
    let limit = i64::from(spec.backoff_limit().unwrap_or(i32::MAX));
    let running = tally.at_stage(Stage::Active).chain(tally.at_stage(Stage::Terminating));
    let restarts: i64 = running.map(|pod| attempt(pod).restarts).sum();
    let start = job.status().start_time().unwrap_or(now);

    // Programs match on the first two of these messages.
    let (reason, message) = if let Some(why) = &tally.fatal {
        (by_policy, why.as_str())
    } else if tally.failed > limit || spec.template().spec().restart_policy() == "OnFailure" && restarts >= limit.max(1)
    {
        (backoff_limit, "Job has reached the specified backoff limit")
    } else if deadline(spec, Some(start)).is_some_and(|deadline| deadline <= now) {
        (past_deadline, "Job was active longer than specified deadline")
    } else if spec.max_failed_indexes().is_some_and(|most| lost > most) {
        (too_many_indexes, "More indexes have failed than maxFailedIndexes allows.")
    } else if lost > 0 && Some(lost.saturating_add(tally.completed_indexes.count())) >= *spec.completions() {
        (some_indexes, "Every index has ended, and some have failed.")
    } else {
        return None;
    };
    Some((reason, message.into()))
}

fn success(spec: JobSpec<'_>, tally: &Tally<'_>) -> Option<(&'static str, String)> {
    let completed = &tally.completed_indexes;
    let met = spec.success_policy().or_blank().rules().iter().position(|rule| {
        let listed = rule.succeeded_indexes().map(|text| Indexes::parse(text, spec.completions().unwrap_or(0)));
        let have = listed.as_ref().map_or(completed.count(), |listed| listed.intersection(completed).count());
        let needed = [*rule.succeeded_count(), listed.map(|listed| listed.count())];
        have > 0 && needed.into_iter().flatten().any(|needed| have >= needed)
    });
    if let Some(at) = met.filter(|_| is_indexed(spec)) {
        return Some(("SuccessPolicy", format!("Rule {at} of the success policy is met.")));
    }
    // Without `completions`, one success means that the work is done, and the other pods stop by themselves.
    let is_done = tally.succeeded >= spec.completions().unwrap_or(1).into();
    (is_done && tally.at_stage(Stage::Active).next().is_none())
        .then(|| ("CompletionsReached", "As many pods as were needed have succeeded.".into()))
}
