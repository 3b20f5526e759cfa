//! Job.

mod columns;
mod selector;
mod status;
mod update;

use coracle_api::batch::v1::{Job, JobDraft, shape};
use coracle_api::core::v1::PodTemplateSpec;
use coracle_merge::Scope;
use coracle_object::{ToText, names};

use super::spec::{default_spec, is_indexed, validate_spec, warn_spec};
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::shared::pod::prepare_pod_template;
use crate::shared::workload::{Workload, warn_pod_names};
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Context, Dependents, Problems, Resource, Strategy, Subresources, Warnings};

pub(super) struct Jobs;

impl Workload for shape::Job {
    fn pod_template(job: Job<'_>) -> PodTemplateSpec<'_> {
        job.spec().template()
    }
}

impl Strategy for Jobs {
    type Shape = shape::Job;

    const RESOURCE: Resource = Resource {
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        dependents: Dependents::Orphaned,
        default_policy_warning: Some(
            "a deleted Job leaves its pods behind, unless propagationPolicy is Background or Foreground",
        ),
        ..Resource::namespaced("jobs")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] =
        &[("status.successful", |job| job.status().succeeded().to_smolstr())];

    fn default(&self, job: &mut JobDraft) {
        inherit_labels(job);
        let spec = job.spec();
        // With only `parallelism`, it is a queue of work that is done when any pod succeeds.
        if !spec.parallelism().is_set() {
            spec.completions().or(1);
            spec.parallelism().set(1);
        }
        let backoff_limit = if spec.backoff_limit_per_index().is_set() { i32::MAX } else { 6 };
        spec.backoff_limit().or(backoff_limit);
        let replacement = if spec.pod_failure_policy().is_set() { "Failed" } else { "TerminatingOrFailed" };
        spec.pod_replacement_policy().or(replacement);
        spec.completion_mode().or("NonIndexed");
        spec.suspend().or(false);
        spec.manual_selector().or(false);
        default_spec(spec);
    }

    fn prepare_create(&self, job: &mut JobDraft, _: &Context<'_>) {
        job.status().reset();
        job.metadata().generation().set(1);
        // Inherited labels gain the generated ones too. Labels that were merely written the same do not.
        let (labels, template) = (job.view().metadata().labels(), job.view().spec().template().metadata());
        let are_inherited = !labels.is_empty() && labels.as_map().is(template.labels().as_map());
        selector::generate(job);
        if are_inherited {
            job.metadata().labels().clear();
            inherit_labels(job);
        }
        prepare_pod_template(job.spec().template(), None);
    }

    fn prepare_update(&self, job: &mut JobDraft, old: Job<'_>, _: &Context<'_>) {
        job.status().assign(old.status());
        prepare_pod_template(job.spec().template(), Some(old.spec().template()));
        next_generation_if(job.view().spec() != old.spec(), job.metadata());
    }

    fn validate(&self, job: Job<'_>, problems: &mut Problems) {
        validate_job(job, None, problems);
    }

    fn validate_update(&self, job: Job<'_>, old: Job<'_>, problems: &mut Problems) {
        validate_job(job, Some(old), problems);
        update::validate_changes(job.spec(), old, problems);
    }

    fn warn(&self, job: Job<'_>, old: Option<Job<'_>>, warnings: &mut Warnings) {
        if old.is_none() {
            warn_pod_names(job.metadata(), warnings);
        }
        if old.is_none_or(|old| old.metadata().generation() != job.metadata().generation()) {
            warn_spec(job.spec(), old.map(Job::spec), warnings);
        }
    }

    /// The template may have had no labels until they were generated, or put back by a write of the status.
    fn finish(&self, job: &mut JobDraft) {
        inherit_labels(job);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns::all()
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", status::Status);
    }
}

/// A Job without labels shares the very map that its template has.
fn inherit_labels(job: &mut JobDraft) {
    if job.view().metadata().labels().is_empty() {
        let template = job.view().spec().template().metadata().to_draft();
        job.metadata().labels().set(template.view().labels());
    }
}

fn validate_job(job: Job<'_>, old: Option<Job<'_>>, problems: &mut Problems) {
    let spec = job.spec();
    validate_metadata(job.metadata(), names::dns_subdomain, problems);
    selector::validate(job, old, problems);
    validate_spec(spec, old.map(Job::spec), problems);
    if let Some(completions @ 1..) = *spec.completions()
        && is_indexed(spec)
    {
        problems.always(job.metadata().name()).check(|name| {
            let hostname = format!("{name}-{}", completions - 1);
            names::dns_label(&hostname).map_err(|flaw| format!("its last pod's hostname would be {hostname}: {flaw}"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::job_spec;
    use crate::testing::Trial;

    fn job(metadata: &str, fields: &str) -> String {
        format!("{{metadata: {{uid: u, {metadata}}}, spec: {}}}", job_spec(fields))
    }

    #[test]
    fn its_defaults_depend_on_what_is_given() {
        for (fields, want) in [
            ("", ["1", "1", "6", r#""TerminatingOrFailed""#]),
            ("parallelism: 2, podFailurePolicy: {}", ["null", "2", "6", r#""Failed""#]),
            ("completions: 3, backoffLimitPerIndex: 0", ["3", "1", "2147483647", r#""TerminatingOrFailed""#]),
        ] {
            let created = Trial::of(Jobs).create(&job("", fields));
            let fields = ["completions", "parallelism", "backoffLimit", "podReplacementPolicy"];
            assert_eq!(fields.map(|field| created.at(&format!("spec.{field}"))), want);
        }
    }

    #[test]
    fn only_a_job_without_labels_gains_the_generated_ones() {
        let labelled = "template: {metadata: {labels: {b: c}}}";
        let jobs = [job("", ""), job("", labelled), job("labels: {b: c}", labelled)];
        assert_eq!(
            jobs.map(|job| Trial::of(Jobs).create(&job).at("metadata.labels.job-name")),
            [r#""a""#, r#""a""#, "null"]
        );
    }

    #[test]
    fn an_indexed_jobs_name_leaves_room_for_its_indexes() {
        let (trial, name) = (Trial::of(Jobs), format!("name: {}", "a".repeat(61)));
        trial.judges(&[
            (&job(&name, "completionMode: Indexed, completions: 10"), &[]),
            (&job(&name, "completionMode: Indexed, completions: 11"), &["Invalid metadata.name"]),
        ]);
        let huge = job("", "completionMode: Indexed, completions: 100001, parallelism: 10001");
        assert_eq!([job("", ""), job("name: a.b", ""), huge].map(|job| trial.create(&job).warnings.len()), [0, 1, 1]);
    }

    #[test]
    fn it_can_be_selected_by_its_successes() {
        assert_eq!(Trial::of(Jobs).selected("status: {succeeded: 2}"), "status.successful=2");
    }
}
