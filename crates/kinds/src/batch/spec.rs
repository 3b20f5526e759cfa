//! The rules of a Job's spec, which a Job shares with the template in a CronJob.

use coracle_api::batch::v1::{JobSpec, JobSpecDraft};

use super::outcome_policies::{validate_failure_policy, validate_success_policy};
use crate::shared::domain::domain_prefixed_path;
use crate::shared::pod::{default_pod_template, validate_pod_template, warn_pod_template};
use crate::{Problems, Warnings};

/// The status lists indexes, so these limits keep it within the size of an object.
const MANY_INDEXES: i32 = 100_000;
const LIMIT_AMONG_MANY: i32 = 10_000;

pub(super) fn is_indexed(spec: JobSpec<'_>) -> bool {
    spec.completion_mode() == Some("Indexed")
}

pub(super) fn default_spec(spec: &mut JobSpecDraft) {
    spec.pod_failure_policy().if_set(|policy| {
        for pattern in policy.rules().iter_mut().flat_map(|rule| rule.on_pod_conditions().iter_mut()) {
            pattern.status().or("True");
        }
    });
    default_pod_template(spec.template());
}

/// All but the selector.
pub(super) fn validate_spec(spec: JobSpec<'_>, old: Option<JobSpec<'_>>, problems: &mut Problems) {
    for count in [
        spec.parallelism(),
        spec.completions(),
        spec.backoff_limit(),
        spec.backoff_limit_per_index(),
        spec.max_failed_indexes(),
        spec.ttl_seconds_after_finished(),
    ] {
        problems.optional(count).non_negative();
    }
    problems.optional(spec.active_deadline_seconds()).non_negative();
    if let Some(controller) = spec.managed_by().present() {
        problems.require(controller).check(domain_prefixed_path).max_bytes(63);
    }
    validate_completion_mode(spec, problems);
    validate_failure_policy(spec, problems);
    validate_success_policy(spec, problems);
    validate_pod_template(spec.template(), old.map(JobSpec::template), problems);
    validate_retries(spec, problems);
}

fn validate_completion_mode(spec: JobSpec<'_>, problems: &mut Problems) {
    if spec.max_failed_indexes().is_some() && spec.backoff_limit_per_index().is_none() {
        problems.required(spec.backoff_limit_per_index(), "`maxFailedIndexes` needs it");
    }
    match spec.completion_mode().unwrap_or("NonIndexed") {
        "Indexed" => validate_index_limits(spec, problems),
        "NonIndexed" => {
            for limit in [spec.backoff_limit_per_index(), spec.max_failed_indexes()] {
                problems.optional(limit).must(|_| false, "requires indexed completion mode");
            }
        }
        _ => problems.unsupported(spec.completion_mode(), &["NonIndexed", "Indexed"]),
    }
}

fn validate_index_limits(spec: JobSpec<'_>, problems: &mut Problems) {
    let completions = problems.require(spec.completions()).get().map(|completions| *completions);
    let tracks_many = completions > Some(MANY_INDEXES) && spec.backoff_limit_per_index().is_some();
    if tracks_many && spec.max_failed_indexes().is_none() {
        problems.required(spec.max_failed_indexes(), format_args!("needed above {MANY_INDEXES} completions"));
    }
    let most = if tracks_many { LIMIT_AMONG_MANY } else { MANY_INDEXES };
    let most_failed = completions.unwrap_or(most).min(most);
    for (count, most) in [(spec.parallelism(), most), (spec.max_failed_indexes(), most_failed)] {
        problems
            .optional(count)
            .must(|count| count <= most, format_args!("may be at most {most} for these completions"));
    }
}

/// A failure policy judges pods that have failed, so they may not be restarted or replaced before that.
fn validate_retries(spec: JobSpec<'_>, problems: &mut Problems) {
    let (restart, is_judged) = (spec.template().spec().restart_policy(), spec.pod_failure_policy().is_some());
    match *restart {
        "Always" => problems.required(restart, r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if is_judged => problems.invalid(restart, "must be Never when there is a podFailurePolicy"),
        _ => drop(problems.always(restart).one_of(&["OnFailure", "Never"])),
    }
    let replacements: &[&str] = if is_judged { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] };
    problems.optional(spec.pod_replacement_policy()).one_of(replacements);
}

pub(super) fn warn_spec(spec: JobSpec<'_>, old: Option<JobSpec<'_>>, warnings: &mut Warnings) {
    if is_indexed(spec) && spec.completions() > Some(MANY_INDEXES) && spec.parallelism() > Some(LIMIT_AMONG_MANY) {
        warnings.about(spec, "with so many completions and pods at once, completedIndexes may outgrow the object");
    }
    warn_pod_template(spec.template(), old.map(JobSpec::template), warnings);
}

/// The problems of a spec with `fields`, without the `spec.` in front of each.
#[cfg(test)]
pub(super) fn judge(fields: &str) -> String {
    let job = format!("{{metadata: {{uid: u}}, spec: {}}}", super::job_spec(fields));
    crate::testing::Trial::of(super::job::Jobs).create(&job).problems.join(", ").replace(" spec.", " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_by_index_need_indexes_and_shrink_when_those_are_many() {
        for (fields, problems) in [
            ("completions: 100000, parallelism: 100000, backoffLimitPerIndex: 0, maxFailedIndexes: 100000", ""),
            ("parallelism: 100001", "Invalid parallelism, Required completions"),
            ("completions: 2, maxFailedIndexes: 3", "Invalid maxFailedIndexes, Required backoffLimitPerIndex"),
            ("completions: 100001, parallelism: 10001", ""),
            (
                "completions: 100001, parallelism: 10001, backoffLimitPerIndex: 0",
                "Invalid parallelism, Required maxFailedIndexes",
            ),
            ("completions: 100001, backoffLimitPerIndex: 0, maxFailedIndexes: 10001", "Invalid maxFailedIndexes"),
        ] {
            assert_eq!(judge(&format!("completionMode: Indexed, {fields}")), problems, "for {fields}");
        }
        assert_eq!(judge("backoffLimitPerIndex: 1"), "Invalid backoffLimitPerIndex");
        assert_eq!(judge("backoffLimitPerIndex: 1, completionMode: ''"), "NotSupported completionMode");
    }

    #[test]
    fn its_pods_must_be_able_to_end() {
        let restarting =
            |policy| format!("template: {{spec: {{restartPolicy: {policy}, containers: [{{name: c, image: i}}]}}}}");
        for (fields, problems) in [
            (restarting("OnFailure").as_str(), ""),
            (&restarting("null"), "Required template.spec.restartPolicy"),
            (&(restarting("OnFailure") + ", podFailurePolicy: {}"), "Invalid template.spec.restartPolicy"),
            ("podFailurePolicy: {}, podReplacementPolicy: TerminatingOrFailed", "NotSupported podReplacementPolicy"),
            ("activeDeadlineSeconds: -1, backoffLimit: -1", "Invalid activeDeadlineSeconds, Invalid backoffLimit"),
            ("managedBy: ''", "Required managedBy"),
            (&format!("managedBy: {}", "a".repeat(64)), "Invalid managedBy, TooLong managedBy"),
        ] {
            assert_eq!(judge(fields), problems, "for {fields}");
        }
    }
}
