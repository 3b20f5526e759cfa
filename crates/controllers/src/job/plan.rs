use coracle_api::Shape;
use coracle_api::batch::v1::{Job, JobStatusDraft, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Notice, Plan};
use coracle_registry::Stored;
use coracle_store::Object;
use jiff::Timestamp;

use super::attempt::{Stage, attempt, release};
use super::backoff::Streak;
use super::staffing;
use super::summary::is_finished;
use super::tally::Tally;
use super::verdict::{self, Verdict};
use crate::BURST;
use crate::claims::{Claim, claim};
use crate::pace::Pace;

/// `candidates` need not include the pods that are closed.
pub(super) fn plan(
    stored: &Object,
    job: Job<'_>,
    candidates: Vec<Stored<Pod>>,
    streak: &mut Streak,
    pace: &Pace,
    now: Timestamp,
) -> Plan {
    if is_finished(job.status()) {
        return candidates.iter().filter(|pod| attempt(pod).is_tracked).take(BURST).map(release).collect();
    }
    let pods = match claim(job, candidates) {
        Claim::Settled(pods) => pods,
        Claim::Pending(changes) => return Plan::from_iter(changes),
    };
    streak.note(job.spec(), &pods);

    let (tally, recorded) = (Tally::new(job, &pods), Verdict::recorded(job.status()));
    let is_verdict_stored = recorded.is_some();
    let verdict = recorded.or_else(|| Verdict::reach(job, &tally, now));
    let mut report = Report { stored, job, status: job.status().to_draft(), notices: Vec::new(), now };
    let settled = tally.settle(verdict.as_ref(), &mut report.status);

    let mut plan = match &verdict {
        // Nothing is undone for a verdict that may yet be lost.
        Some(_) if !is_verdict_stored => Plan::default(),
        Some(_) => {
            let released = tally.at_stage(Stage::Active).filter(|pod| !attempt(pod).is_tracked);
            released.take(BURST).map(dismiss).collect()
        }
        None if job.metadata().is_being_deleted() => Plan::default(),
        None => match staffing::surplus(job.spec(), &tally) {
            surplus if surplus.is_empty() => staffing::recruits(job, &tally, pace.batch, streak.retry_at(), now),
            surplus => surplus.into_iter().take(BURST).map(dismiss).collect(),
        },
    };
    if verdict.is_none() || is_verdict_stored {
        plan.actions.extend(settled.into_iter().take(BURST).map(release));
    }

    // Pods that have ended are recorded at once. The rest of the status can wait for a plan that makes no pods.
    let is_status_due = report.status.view() != job.status() || pace.is_status_due(&plan);
    report.count(&tally);
    match &verdict {
        Some(verdict) => report.note_verdict(verdict, &tally),
        None => {
            report.note_suspension();
            let deadline = verdict::deadline(job.spec(), *report.status.view().start_time());
            plan.again_at = plan.again_at.into_iter().chain(deadline).min();
        }
    }
    if is_status_due && report.status.view() != job.status() {
        let (mut updated, tells_of) = (job.to_draft(), Some(plan.actions.len()));
        *updated.status() = report.status;
        plan.actions.push(Action::update_status(updated));
        plan.notices.extend(report.notices.into_iter().map(|notice| Notice { tells_of, ..notice }));
    }
    plan
}

/// The finalizer goes first, or the pod would count as a failure.
fn dismiss(pod: &Stored<Pod>) -> Action {
    if attempt(pod).is_tracked { release(pod) } else { Action::delete::<Pod>(pod) }
}

struct Report<'a> {
    stored: &'a Object,
    job: Job<'a>,
    status: JobStatusDraft,
    notices: Vec<Notice>,
    now: Timestamp,
}

impl Report<'_> {
    fn count(&mut self, tally: &Tally<'_>) {
        let ready = tally.at_stage(Stage::Active).filter(|pod| attempt(pod).is_ready);
        self.status.active().set(tally.at_stage(Stage::Active).count() as i32);
        self.status.ready().set(ready.count() as i32);
        self.status.terminating().set(tally.at_stage(Stage::Terminating).count() as i32);
        if self.job.spec().suspend() != Some(true) {
            self.status.start_time().or(self.now);
        }
    }

    /// Says whether that is news.
    fn set(&mut self, type_: &str, status: &str, reason: &str, message: &str) -> bool {
        let conditions = self.status.view().conditions();
        if conditions.of_type(type_).map_or("False", |known| *known.status()) == status {
            return false;
        }
        let position = conditions.iter().position(|condition| condition.type_() == type_);
        let condition = self.status.conditions().at_or_appended(position);
        condition.type_().set(type_);
        condition.status().set(status);
        condition.reason().set(reason);
        condition.message().set(message);
        condition.last_probe_time().set(self.now);
        condition.last_transition_time().set(self.now);
        true
    }

    fn tell(&mut self, is_warning: bool, reason: &'static str, message: &str) {
        self.notices.push(Notice { is_warning, ..Notice::normal(shape::Job::TYPE, self.stored, reason, message) });
    }

    fn note_suspension(&mut self) {
        if self.job.metadata().is_being_deleted() {
            return;
        }
        if self.job.spec().suspend() == Some(true) {
            if self.set("Suspended", "True", "JobSuspended", "Job suspended") {
                self.tell(false, "Suspended", "Job suspended");
            }
        } else if self.set("Suspended", "False", "JobResumed", "Job resumed") {
            self.tell(false, "Resumed", "Job resumed");
            self.status.start_time().set(self.now);
        }
    }

    fn note_verdict(&mut self, verdict: &Verdict, tally: &Tally<'_>) {
        let ([decided, ended], completions) = (Verdict::conditions(verdict.is_success), *self.job.spec().completions());
        self.set(decided, "True", &verdict.reason, &verdict.message);
        if !tally.pods.iter().all(|pod| attempt(pod).is_closed()) {
            return;
        }
        self.set(ended, "True", &verdict.reason, &verdict.message);
        if completions != Some(0) {
            // It may have adopted all its pods while it was suspended.
            self.status.start_time().or(self.now);
        }
        if !verdict.is_success {
            return self.tell(true, verdict.failure_reason(), &verdict.message);
        }
        self.status.completion_time().set(self.now.max(self.job.status().start_time().unwrap_or(self.now)));
        if completions.is_some_and(|completions| tally.succeeded > completions.into()) {
            self.tell(true, "TooManySucceededPods", "More pods succeeded than were needed.");
        }
        self.tell(false, "Completed", "Job completed");
    }
}

#[cfg(test)]
mod tests;
