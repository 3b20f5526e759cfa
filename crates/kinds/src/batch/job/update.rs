//! What may change in a Job's spec.

use coracle_api::batch::v1::{Job, JobSpec};
use coracle_api::core::v1::{PodTemplateSpec, PodTemplateSpecDraft};

use crate::Problems;
use crate::batch::spec::is_indexed;

pub(super) fn validate_changes<'a>(spec: JobSpec<'a>, old: Job<'a>, problems: &mut Problems) {
    let is_waiting = old.spec().suspend() == Some(true) && old.status().start_time().is_none();
    let old = old.spec();
    problems.immutable(spec.selector(), old.selector());
    problems.immutable(spec.completion_mode(), old.completion_mode());
    problems.immutable(spec.pod_failure_policy(), old.pod_failure_policy());
    problems.immutable(spec.success_policy(), old.success_policy());
    problems.immutable(spec.backoff_limit_per_index(), old.backoff_limit_per_index());
    problems.immutable(spec.managed_by(), old.managed_by());
    if !is_indexed(spec) {
        problems.immutable(spec.completions(), old.completions());
    } else if spec.completions() != old.completions() {
        let is_elastic = |completions| spec.parallelism() == Some(completions);
        problems
            .optional(spec.completions())
            .must(is_elastic, "may change only together with spec.parallelism, and must equal it");
    }
    if is_waiting {
        problems.immutable(spec.template(), placed_like(old.template(), spec.template()).view());
    } else {
        problems.immutable(spec.template(), old.template());
    }
}

/// `old`, with the parts of `new` that say where pods go. A queue may choose those until the Job first starts.
fn placed_like(old: PodTemplateSpec<'_>, new: PodTemplateSpec<'_>) -> PodTemplateSpecDraft {
    let mut template = old.to_draft();
    template.metadata().labels().set(new.metadata().labels());
    template.metadata().annotations().set(new.metadata().annotations());
    let (spec, new) = (template.spec(), new.spec());
    spec.node_selector().set(new.node_selector());
    spec.tolerations().set(new.tolerations());
    spec.scheduling_gates().set(new.scheduling_gates());
    spec.affinity().edit().node_affinity().set(new.affinity().or_blank().node_affinity());
    if new.affinity().is_none() && spec.view().affinity().or_blank().is_blank() {
        spec.affinity().clear();
    }
    template
}

#[cfg(test)]
mod tests {
    use crate::batch::job::Jobs;
    use crate::batch::job_spec;
    use crate::testing::Trial;

    fn job(fields: &str) -> String {
        format!("spec: {}\n", job_spec(&format!("selector: {{}}, manualSelector: true, {fields}")))
    }

    fn suspended(pod: &str) -> String {
        job(&format!(
            "suspend: true, template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: i}}], {pod}}}}}"
        ))
    }

    #[test]
    fn what_decides_its_outcome_is_fixed() {
        Trial::of(Jobs).judges_updates(
            &job(""),
            &[
                (&job("completions: 1, parallelism: 5, backoffLimit: 1, suspend: true, activeDeadlineSeconds: 1"), &[]),
                (&job("completions: 2, parallelism: 2"), &["Invalid spec.completions"]),
                (
                    &job("podFailurePolicy: {}, managedBy: a/b"),
                    &["Invalid spec.managedBy", "Invalid spec.podFailurePolicy"],
                ),
                (
                    &job("completionMode: Indexed, backoffLimitPerIndex: 1"),
                    &["Invalid spec.backoffLimitPerIndex", "Invalid spec.completionMode"],
                ),
                (&suspended("nodeSelector: {a: b}"), &["Invalid spec.template"]),
            ],
        );
    }

    #[test]
    fn an_indexed_job_can_be_resized_as_a_whole() {
        Trial::of(Jobs).judges_updates(
            &job("completionMode: Indexed"),
            &[
                (&job("completionMode: Indexed, completions: 3, parallelism: 3"), &[]),
                (&job("completionMode: Indexed, completions: 3"), &["Invalid spec.completions"]),
            ],
        );
    }

    #[test]
    fn its_pods_can_be_placed_until_it_first_starts() {
        let (trial, refused): (_, &[&str]) = (Trial::of(Jobs), &["Invalid spec.template"]);
        let placed = suspended("nodeSelector: {a: b}, tolerations: [{key: a}], affinity: {nodeAffinity: {}}");
        let cases = [
            (placed.as_str(), &[][..]),
            (&suspended("affinity: {podAffinity: {}}"), refused),
            (&suspended("hostname: a"), refused),
        ];
        trial.judges_updates(&suspended(""), &cases);
        trial.judges_updates(&placed, &[(&suspended(""), &[])]);
        trial.judges_updates(&(suspended("") + "status: {startTime: '2020-01-01T00:00:00Z'}"), &[(&placed, refused)]);
    }
}
