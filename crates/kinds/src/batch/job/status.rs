//! A Job's status. Another controller may manage the Job, so it is held to what the built-in one would report.

use coracle_api::batch::v1::{Job, JobDraft, JobStatus, shape};
use coracle_merge::Scope;

use crate::batch::indexes;
use crate::batch::spec::is_indexed;
use crate::shared::metadata::validate_finalizers;
use crate::{Context, Problems, Update};

/// Each way to end: the condition that decides it, and the one that follows once no pod is left.
const SUCCESS: [&str; 2] = ["SuccessCriteriaMet", "Complete"];
const FAILURE: [&str; 2] = ["FailureTarget", "Failed"];

pub(super) struct Status;

impl Update<shape::Job> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, job: &mut JobDraft, old: Job<'_>, _: &Context<'_>) {
        job.spec().assign(old.spec());
    }

    fn validate(&self, job: Job<'_>, old: Job<'_>, problems: &mut Problems) {
        validate_finalizers(job.metadata(), problems);
        validate_counts(job, old.status(), problems);
        validate_uncounted(job.status(), problems);
        validate_ending(job.status(), old.status(), problems);
        validate_times(job, old.status(), problems);
        validate_indexes(job, old.status(), problems);
    }
}

/// Nothing keeps a type from being listed twice, and any entry counts.
fn says(status: JobStatus<'_>, type_: &str, answer: &str) -> bool {
    status.conditions().iter().any(|condition| condition.type_() == type_ && condition.status() == answer)
}

fn is(status: JobStatus<'_>, type_: &str) -> bool {
    says(status, type_, "True")
}

fn is_finished(status: JobStatus<'_>) -> bool {
    is(status, "Complete") || is(status, "Failed")
}

fn validate_counts(job: Job<'_>, old: JobStatus<'_>, problems: &mut Problems) {
    const UNFINISHED: &str = "must be 0 once the Job has finished";
    const FALLEN: &str = "may not decrease";
    let (spec, status) = (job.spec(), job.status());
    let may_remain = |count| count <= 0 || !is_finished(status);
    problems.always(status.active()).non_negative().must(may_remain, UNFINISHED);
    problems.optional(status.terminating()).non_negative().must(may_remain, UNFINISHED);
    problems.optional(status.ready()).non_negative().must(|ready| status.active() >= ready, "may not exceed `active`");
    problems.always(status.failed()).non_negative().must(|failed| old.failed() <= failed, FALLEN);
    // An elastic Job forgets the indexes that it is scaled down from.
    let is_elastic = is_indexed(spec) && spec.completions() == spec.parallelism();
    problems.always(status.succeeded()).non_negative().must(|count| is_elastic || old.succeeded() <= count, FALLEN);
}

fn validate_uncounted(status: JobStatus<'_>, problems: &mut Problems) {
    let Some(pods) = *status.uncounted_terminated_pods() else { return };
    let uids = || pods.succeeded().iter().chain(pods.failed().iter());
    uids().filter(|uid| uid.is_empty()).for_each(|uid| problems.invalid(uid, "must not be empty"));
    problems.unique(uids().filter(|uid| !uid.is_empty()));
    if is_finished(status) && !pods.is_blank() {
        problems.invalid(pods, "must be empty once the Job has finished");
    }
}

fn validate_ending(status: JobStatus<'_>, old: JobStatus<'_>, problems: &mut Problems) {
    let conditions = status.conditions().place();
    for [decided, ended] in [SUCCESS, FAILURE] {
        if is(status, ended) && !is(status, decided) {
            problems.invalid(conditions, format_args!("{ended}=True needs {decided}=True"));
        }
        for withdrawn in [decided, ended].into_iter().filter(|type_| is(old, type_) && !is(status, type_)) {
            problems.invalid(conditions, format_args!("{withdrawn}=True is final"));
        }
    }
    if is(status, SUCCESS[0]) && is(status, FAILURE[0]) {
        problems.invalid(conditions, "a Job cannot both succeed and fail");
    }
}

fn validate_times(job: Job<'_>, old: JobStatus<'_>, problems: &mut Problems) {
    let (spec, status) = (job.spec(), job.status());
    let (start, completion) = (status.start_time(), status.completion_time());
    let (is_suspended, is_moved) = (spec.suspend() == Some(true), start != old.start_time());

    let has_nothing_to_start = is_suspended && spec.completions() == Some(0);
    if start.is_none() && is_finished(status) && (is_moved || !is_finished(old)) && !has_nothing_to_start {
        problems.required(start, "a Job that has finished must have started");
    }
    let is_resuming = is(old, "Suspended") && says(status, "Suspended", "False");
    if is_moved && old.start_time().is_some() && !is_suspended && !is_resuming {
        // Upstream calls it missing even if it has only changed.
        problems.required(start, "may change only while the Job is suspended, or as it resumes");
    }

    if is(status, "Complete") {
        problems.require(completion);
    }
    problems
        .optional(completion)
        .must(|_| is(status, "Complete"), "needs the condition Complete=True")
        .must(|time| start <= Some(time), "may not be before `startTime`")
        .must(|time| old.completion_time().is_none_or(|old| old == time), "field is immutable");
}

/// A list that has not changed is let be, since `completions` may have shrunk below it.
fn validate_indexes(job: Job<'_>, old: JobStatus<'_>, problems: &mut Problems) {
    let (spec, completed, failed) = (job.spec(), job.status().completed_indexes(), job.status().failed_indexes());
    let completions = spec.completions().unwrap_or(i32::MAX);
    let well_formed = |text| indexes::count(text, completions);
    if completed != old.completed_indexes() {
        problems.optional(completed).must(|_| is_indexed(spec), "requires indexed completion mode").check(well_formed);
    }
    if failed != old.failed_indexes() {
        let can_fail = spec.backoff_limit_per_index().is_some();
        problems.optional(failed).must(|_| can_fail, "needs `backoffLimitPerIndex`").check(well_formed);
    }
    if let Some(index) = indexes::first_shared([*completed, failed.unwrap_or_default()], completions) {
        problems.invalid(failed, format_args!("index {index} has also completed"));
    }
}

#[cfg(test)]
mod tests {
    use crate::batch::job::Jobs;
    use crate::table::joined;
    use crate::testing::Trial;

    const STARTED: &str = "startTime: '2021-01-01T00:00:00Z'";

    /// Checks a table of old statuses, new ones and their problems, for a Job with `spec`.
    #[track_caller]
    fn judges(spec: &str, cases: &[(&str, &str, &str)]) {
        for (old, new, problems) in cases {
            let job = |status| format!("{{spec: {{{spec}}}, status: {{{status}}}}}");
            let judged = Trial::of(Jobs).update_subresource("status", &job(old), &job(new)).problems;
            assert_eq!(judged.join(", ").replace("status.", ""), *problems, "for {new}");
        }
    }

    fn being(types: &[&str]) -> String {
        format!("conditions: [{}]", joined(types.iter().map(|type_| format!("{{type: {type_}, status: 'True'}}"))))
    }

    #[test]
    fn pods_are_counted_once_and_not_forgotten() {
        judges(
            "",
            &[
                ("", "active: 1, ready: 1, terminating: 1", ""),
                ("", "ready: 1, terminating: -1", "Invalid ready, Invalid terminating"),
                ("failed: 1, succeeded: 1", "", "Invalid failed, Invalid succeeded"),
                (
                    "",
                    "uncountedTerminatedPods: {succeeded: [a], failed: [a, '']}",
                    "Duplicate uncountedTerminatedPods.failed[0], Invalid uncountedTerminatedPods.failed[1]",
                ),
            ],
        );
        judges("completionMode: Indexed", &[("succeeded: 1", "", "")]);
    }

    #[test]
    fn it_ends_one_way_in_two_steps_and_for_good() {
        let failed = being(&["FailureTarget", "Failed"]);
        let busy = "active: 1, terminating: 1, uncountedTerminatedPods: {failed: [a]}";
        judges(
            "",
            &[
                ("", &format!("{STARTED}, {failed}"), ""),
                ("", &format!("{STARTED}, {}", being(&["Failed"])), "Invalid conditions"),
                ("", &being(&["FailureTarget", "SuccessCriteriaMet"]), "Invalid conditions"),
                (&being(&["SuccessCriteriaMet"]), "", "Invalid conditions"),
                (
                    "",
                    &format!("{failed}, {busy}"),
                    "Invalid active, Invalid terminating, Invalid uncountedTerminatedPods, Required startTime",
                ),
            ],
        );
        judges("suspend: true, completions: 0", &[("", &failed, "")]);
    }

    #[test]
    fn its_times_are_set_once_and_in_order() {
        let complete = format!("{STARTED}, {}", being(&["SuccessCriteriaMet", "Complete"]));
        let complete_in = |year| format!("{complete}, completionTime: '{year}-01-01T00:00:00Z'");
        let (paused, restarted) = (format!("{STARTED}, {}", being(&["Suspended"])), STARTED.replace("21", "22"));
        judges(
            "",
            &[
                ("", &complete_in(2021), ""),
                ("", &complete, "Required completionTime"),
                ("", &complete_in(2020), "Invalid completionTime"),
                (&complete_in(2021), &complete_in(2022), "Invalid completionTime"),
                ("", "completionTime: '2021-01-01T00:00:00Z'", "Invalid completionTime"),
                (STARTED, &restarted, "Required startTime"),
                (&paused, &format!("{restarted}, conditions: [{{type: Suspended, status: 'False'}}]"), ""),
            ],
        );
        judges("suspend: true", &[(STARTED, "", "")]);
    }

    #[test]
    fn an_index_completes_or_fails_but_not_both() {
        judges(
            "",
            &[("", "completedIndexes: '0', failedIndexes: ''", "Invalid completedIndexes, Invalid failedIndexes")],
        );
        judges(
            "completionMode: Indexed, completions: 5, backoffLimitPerIndex: 1",
            &[
                ("", "completedIndexes: 0-2, failedIndexes: '4'", ""),
                ("", "completedIndexes: 0-2, failedIndexes: '2'", "Invalid failedIndexes"),
                ("", "completedIndexes: 0-9", "Invalid completedIndexes"),
                ("completedIndexes: 0-9", "completedIndexes: 0-9", ""),
            ],
        );
    }
}
