use coracle_api::batch::v1::{CronJob, CronJobDraft, JobSpec, JobSpecDraft, shape};
use coracle_api::core::v1::PodTemplateSpec;
use coracle_merge::Scope;
use coracle_object::names;
use coracle_policy::cron::{Schedule, time_zone};
use jiff::Timestamp;

use super::spec::{default_spec, validate_spec, warn_spec};
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::prepare_pod_template;
use crate::shared::workload::{self, Workload};
use crate::table::{Column, age, or_none};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

/// Its Jobs are named after it with up to 11 more characters, and those names go into labels.
const MAX_NAME_BYTES: usize = 52;

pub(super) struct CronJobs;

impl Workload for shape::CronJob {
    fn pod_template(cron: CronJob<'_>) -> PodTemplateSpec<'_> {
        job_spec(cron).template()
    }
}

impl Strategy for CronJobs {
    type Shape = shape::CronJob;

    const RESOURCE: Resource = Resource {
        short_names: &["cj"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        ..Resource::namespaced("cronjobs")
    };

    fn default(&self, cron: &mut CronJobDraft) {
        let spec = cron.spec();
        spec.concurrency_policy().or("Allow");
        spec.suspend().or(false);
        spec.successful_jobs_history_limit().or(3);
        spec.failed_jobs_history_limit().or(1);
        default_spec(job_spec_draft(cron));
    }

    fn prepare_create(&self, cron: &mut CronJobDraft, _: &Context<'_>) {
        cron.status().reset();
        cron.metadata().generation().set(1);
        prepare_pod_template(job_spec_draft(cron).template(), None);
    }

    fn prepare_update(&self, cron: &mut CronJobDraft, old: CronJob<'_>, _: &Context<'_>) {
        cron.status().assign(old.status());
        prepare_pod_template(job_spec_draft(cron).template(), Some(job_spec(old).template()));
        next_generation_if(cron.view().spec() != old.spec(), cron.metadata());
    }

    fn validate(&self, cron: CronJob<'_>, problems: &mut Problems) {
        validate_metadata(cron.metadata(), names::dns_subdomain, problems);
        problems.always(cron.metadata().name()).check(|name| names::at_most(name, MAX_NAME_BYTES));
        validate_cron_spec(cron, None, problems);
    }

    fn validate_update(&self, cron: CronJob<'_>, old: CronJob<'_>, problems: &mut Problems) {
        validate_finalizers(cron.metadata(), problems);
        validate_cron_spec(cron, Some(old), problems);
    }

    fn warn(&self, cron: CronJob<'_>, old: Option<CronJob<'_>>, warnings: &mut Warnings) {
        if old.is_none() {
            workload::warn_pod_names(cron.metadata(), warnings);
        }
        if old.is_none_or(|old| old.metadata().generation() != cron.metadata().generation()) {
            warn_spec(job_spec(cron), old.map(job_spec), warnings);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let schedule = |cron: CronJob<'_>| cron.spec().schedule().to_string();
        let zone = |cron: CronJob<'_>| or_none(cron.spec().time_zone().unwrap_or_default());
        let suspended =
            |cron: CronJob<'_>| if cron.spec().suspend() == Some(true) { "True" } else { "False" }.to_owned();
        let active = |cron: CronJob<'_>| cron.status().active().len() as i64;
        vec![
            Column::name(),
            Column::text("Schedule", "When it runs.", schedule),
            Column::text("Timezone", "The zone that its schedule is in.", zone),
            Column::text("Suspend", "Whether new runs are held back.", suspended).declared_as("boolean"),
            Column::integer("Active", "How many of its Jobs are running.", active),
            Column::timed("Last Schedule", "How long ago it last ran.", last_run),
            Column::age(),
            workload::containers_column(),
            workload::images_column(),
            // A template with a selector is invalid.
            workload::selector_column(|_| or_none("")),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn job_spec(cron: CronJob<'_>) -> JobSpec<'_> {
    cron.spec().job_template().spec()
}

fn job_spec_draft(cron: &mut CronJobDraft) -> &mut JobSpecDraft {
    cron.spec().job_template().spec()
}

fn validate_cron_spec(cron: CronJob<'_>, old: Option<CronJob<'_>>, problems: &mut Problems) {
    let (spec, job) = (cron.spec(), job_spec(cron));
    problems
        .require(spec.schedule())
        .check(Schedule::parse)
        .must(|schedule| !schedule.contains("TZ"), "may not hold TZ or CRON_TZ: set `timeZone`");
    problems.optional(spec.time_zone()).check(time_zone);
    problems.optional(spec.starting_deadline_seconds()).non_negative();
    problems.require(spec.concurrency_policy()).one_of(&["Allow", "Forbid", "Replace"]);
    problems.optional(spec.successful_jobs_history_limit()).non_negative();
    problems.optional(spec.failed_jobs_history_limit()).non_negative();

    validate_spec(job, old.map(job_spec), problems);
    problems.optional(job.selector()).must(|_| false, "each Job is given a selector of its own");
    if job.manual_selector() == Some(true) {
        problems.unsupported(job.manual_selector(), &["false"]);
    }
}

fn last_run(cron: CronJob<'_>, now: Timestamp) -> String {
    or_none(cron.status().last_schedule_time().map(|time| age(Some(time), now)).unwrap_or_default())
}

struct Status;

impl Update<shape::CronJob> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, cron: &mut CronJobDraft, old: CronJob<'_>, _: &Context<'_>) {
        cron.spec().assign(old.spec());
    }

    /// Upstream takes any status.
    fn validate(&self, _: CronJob<'_>, _: CronJob<'_>, _: &mut Problems) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn cron(fields: &str, job: &str) -> String {
        let base = format!("schedule: '@daily', jobTemplate: {{spec: {}}}", crate::batch::job_spec(job));
        format!("spec: {}\n", merged(&base, fields))
    }

    #[test]
    fn its_zone_is_a_field_and_not_part_of_its_schedule() {
        Trial::of(CronJobs).judges(&[
            (&cron("schedule: '*/5 * ? * MON', timeZone: Europe/Paris", ""), &[]),
            (&cron("schedule: '', timeZone: ''", ""), &["Invalid spec.timeZone", "Required spec.schedule"]),
            (&cron("schedule: '* * * * 7', timeZone: Local", ""), &["Invalid spec.schedule", "Invalid spec.timeZone"]),
            (&cron("schedule: TZ=UTC @daily", ""), &["Invalid spec.schedule"]),
            (
                &cron("concurrencyPolicy: a, failedJobsHistoryLimit: -1", ""),
                &["Invalid spec.failedJobsHistoryLimit", "NotSupported spec.concurrencyPolicy"],
            ),
            (&(cron("", "") + "metadata: {name: " + &"a".repeat(53) + "}"), &["Invalid metadata.name"]),
        ]);
    }

    #[test]
    fn its_template_is_a_job_without_a_selector_or_a_jobs_defaults() {
        let trial = Trial::of(CronJobs);
        let created = trial.create(&cron("", "selector: {}, manualSelector: true, completionMode: Indexed"));
        let problems = created.problems.join(", ").replace("spec.jobTemplate.spec.", "");
        assert_eq!(problems, "Invalid selector, NotSupported manualSelector, Required completions");
        let fields = ["concurrencyPolicy", "successfulJobsHistoryLimit", "jobTemplate.spec.backoffLimit"];
        assert_eq!(fields.map(|field| created.at(&format!("spec.{field}"))), [r#""Allow""#, "3", "null"]);
        let updated = trial.update(&cron("", ""), &cron("", "completions: 2"));
        assert_eq!((updated.problems.len(), updated.at("metadata.generation").as_str()), (0, "1"));
    }

    #[test]
    fn its_row_shows_its_last_run() {
        let (trial, status) = (Trial::of(CronJobs), "status: {active: [{}], lastScheduleTime: '2023-11-14T22:13:00Z'}");
        assert_eq!(
            trial.row(&(cron("", "") + status)),
            "a | @daily | <none> | False | 1 | 20s | <unknown> | c | i | <none>"
        );
        assert_eq!(trial.update_subresource("status", &cron("", ""), status).at("spec.schedule"), r#""@daily""#);
    }
}
