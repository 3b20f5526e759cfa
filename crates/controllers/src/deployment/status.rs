//! A Deployment's counts and conditions, and its progress deadline.

use coracle_api::apps::v1::{
    Deployment, DeploymentCondition, DeploymentStatus, DeploymentStatusDraft, ReplicaSet, ReplicaSetCondition,
};
use coracle_object::Text;
use jiff::Timestamp;

use super::revision::{self, REVISION};
use super::sets::{self, Sets};

const PROGRESSING: &str = "Progressing";
const REPLICA_FAILURE: &str = "ReplicaFailure";

/// The reasons for `Progressing` that are read again.
const COMPLETE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";
pub(super) const REFUSED: &str = "ReplicaSetCreateError";

/// How the last attempt to make a set went.
pub(super) enum Creation {
    /// With its name.
    Made(Text),
    /// With the reason, for people.
    Refused(String),
}

/// Whether the status shows every pod as wanted, current and available.
pub(super) fn is_complete(deployment: Deployment<'_>, status: DeploymentStatus<'_>) -> bool {
    let counts = [status.replicas(), status.updated_replicas(), status.available_replicas()];
    counts.iter().all(|count| Some(**count) == *deployment.spec().replicas())
        && status.observed_generation() >= deployment.metadata().generation()
}

/// The new status, and when its progress deadline falls due.
pub(super) fn status(
    deployment: Deployment<'_>,
    sets: &Sets<'_>,
    creation: Option<&Creation>,
    now: Timestamp,
) -> (DeploymentStatusDraft, Option<Timestamp>) {
    let mut report = Report { deployment, sets, status: deployment.status().to_draft(), now };
    // The largest value means that there is no deadline, and then nothing is said of progress.
    let deadline = deployment.spec().progress_deadline_seconds().filter(|seconds| *seconds < i32::MAX);
    if deadline.is_some() {
        report.note_pause();
        report.note_creation(creation);
    }
    report.count();
    if *deployment.spec().paused() || deployment.metadata().is_being_deleted() {
        return (report.status, None);
    }
    let due = match deadline {
        Some(_) if matches!(creation, Some(Creation::Refused(_))) => None,
        Some(seconds) => report.note_progress(seconds),
        None => {
            report.status.conditions().remove_type(PROGRESSING);
            None
        }
    };
    report.note_replica_failure();
    (report.status, due)
}

struct Report<'a> {
    deployment: Deployment<'a>,
    sets: &'a Sets<'a>,
    status: DeploymentStatusDraft,
    now: Timestamp,
}

impl<'a> Report<'a> {
    fn progressing(&self) -> Option<DeploymentCondition<'_>> {
        self.status.view().conditions().of_type(PROGRESSING)
    }

    fn is_progressing_for(&self, reason: &str) -> bool {
        self.progressing().is_some_and(|condition| condition.reason() == reason)
    }

    /// Leaves a condition alone, times and message too, if it already has this status and reason.
    fn set(&mut self, type_: &str, status: &str, reason: &str, message: &str) {
        let present = self.status.view().conditions().of_type(type_);
        if present.is_none_or(|present| present.status() != status || present.reason() != reason) {
            self.renew([type_, status, reason, message], self.now);
        }
    }

    /// As upstream's does, a condition that is renewed moves to the end of the list.
    fn renew(&mut self, [type_, status, reason, message]: [&str; 4], time: Timestamp) {
        let present = self.status.view().conditions().of_type(type_).filter(|present| present.status() == status);
        let since = present.and_then(|present| *present.last_transition_time()).unwrap_or(time);
        self.status.conditions().remove_type(type_);
        let condition = self.status.conditions().append();
        condition.type_().set(type_);
        condition.status().set(status);
        condition.reason().set(reason);
        condition.message().set(message);
        condition.last_update_time().set(time);
        condition.last_transition_time().set(since);
    }

    /// Time spent paused does not count against the deadline, but a pause does not hide one that has passed.
    fn note_pause(&mut self) {
        if self.is_progressing_for(TIMED_OUT) || self.deployment.metadata().is_being_deleted() {
            return;
        }
        if *self.deployment.spec().paused() {
            self.set(PROGRESSING, "Unknown", PAUSED, "The rollout is paused.");
        } else if self.is_progressing_for(PAUSED) {
            self.set(PROGRESSING, "Unknown", "DeploymentResumed", "The rollout has resumed.");
        }
    }

    fn note_creation(&mut self, creation: Option<&Creation>) {
        match (creation, self.sets.current().map(|set| set.stored.name())) {
            (Some(Creation::Refused(why)), _) => self.set(PROGRESSING, "False", REFUSED, why),
            (Some(Creation::Made(made)), Some(name)) if made == name && !*self.deployment.spec().paused() => {
                let message = format!("Replica set {name:?} was created.");
                self.renew([PROGRESSING, "True", "NewReplicaSetCreated", &message], self.now);
            }
            (_, Some(name)) if self.progressing().is_none() => {
                self.set(PROGRESSING, "True", "FoundNewReplicaSet", &format!("Replica set {name:?} has the template."));
            }
            _ => {}
        }
    }

    fn count(&mut self) {
        let sum = |count: fn(ReplicaSet<'_>) -> i32| {
            self.sets.all.iter().map(|set| count(set.view())).fold(0, i32::saturating_add)
        };
        let available = sum(|set| *set.status().available_replicas());
        let status = &mut self.status;
        status.observed_generation().set(self.deployment.metadata().generation());
        status.replicas().set(sum(|set| *set.status().replicas()));
        status.updated_replicas().set(self.sets.current().map(|set| set.view().status().replicas()));
        status.ready_replicas().set(sum(|set| *set.status().ready_replicas()));
        status.available_replicas().set(available);
        status.unavailable_replicas().set((sum(|set| sets::replicas(set) as i32) - available).max(0));
        if i64::from(available) >= self.sets.bounds.floor {
            self.set("Available", "True", "MinimumReplicasAvailable", "Enough pods are available.");
        } else {
            self.set("Available", "False", "MinimumReplicasUnavailable", "Too few pods are available.");
        }
    }

    /// Gives the time at which the rollout will have stalled, if it is under way.
    fn note_progress(&mut self, deadline_seconds: i32) -> Option<Timestamp> {
        let subject = match self.sets.current() {
            Some(set) => format!("Replica set {:?}", set.stored.name()),
            None => format!("Deployment {:?}", self.deployment.metadata().name()),
        };
        let after = self.status.view();
        // A rollout that has finished stays so, whatever then befalls its pods, until there are pods of two templates.
        // A quick rolling update may have been through that since the last status.
        let has_mixed = after.replicas() != after.updated_replicas() || self.sets.bounds.is_rolling && self.is_first();
        if self.is_progressing_for(COMPLETE) && !has_mixed {
            return None;
        }
        if is_complete(self.deployment, after) {
            self.renew([PROGRESSING, "True", COMPLETE, &format!("{subject} has rolled out.")], self.now);
        } else if self.has_advanced() {
            self.renew([PROGRESSING, "True", "ReplicaSetUpdated", &format!("{subject} is rolling out.")], self.now);
        }

        let last = self.progressing().filter(|condition| ![COMPLETE, TIMED_OUT].contains(&condition.reason()))?;
        // Times are kept to the second, so one more is sure to be past it.
        let due = coracle_clock::after(last.last_update_time().unwrap_or_default(), i64::from(deadline_seconds) + 1);
        if due <= self.now {
            self.set(PROGRESSING, "False", TIMED_OUT, &format!("{subject} made no progress before its deadline."));
        }
        (due > self.now).then_some(due)
    }

    /// Whether the last status is from before this rollout began, and so counts another template's pods as updated.
    fn is_first(&self) -> bool {
        let reported = revision::number(self.deployment.metadata(), REVISION);
        reported.zip(self.sets.current()).is_some_and(|(reported, set)| reported != set.revision())
    }

    fn has_advanced(&self) -> bool {
        let (before, after) = (self.deployment.status(), self.status.view());
        let updated_before = if self.is_first() { 0 } else { *before.updated_replicas() };
        after.updated_replicas() > updated_before
            || *after.replicas() - *after.updated_replicas() < *before.replicas() - updated_before
            || after.ready_replicas() > before.ready_replicas()
            || after.available_replicas() > before.available_replicas()
    }

    /// Shows the current set's failure, or else any other's.
    fn note_replica_failure(&mut self) {
        let mut sets = self.sets.current().into_iter().chain(self.sets.old());
        let failure: Option<ReplicaSetCondition<'a>> =
            sets.find_map(|set| set.view().status().conditions().of_type(REPLICA_FAILURE));
        let Some(failure) = failure else { return self.status.conditions().remove_type(REPLICA_FAILURE) };
        let shown = self.status.view().conditions().of_type(REPLICA_FAILURE);
        if shown.is_none_or(|shown| shown.status() != failure.status() || shown.reason() != failure.reason()) {
            let parts = [REPLICA_FAILURE, *failure.status(), *failure.reason(), *failure.message()];
            self.renew(parts, failure.last_transition_time().unwrap_or(self.now));
        }
    }
}
