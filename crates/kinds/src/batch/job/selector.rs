//! Unless its selector is manual, a Job tells its pods from all others by labels that hold its uid and name.

use coracle_api::batch::v1::{Job, JobDraft};
use coracle_api::meta::v1::ObjectMeta;

use crate::Problems;
use crate::shared::label_selector::validate_label_selector;
use crate::shared::workload::report_unselected;

const PREFIX: &str = "batch.kubernetes.io/";
const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
const NAME_LABEL: &str = "batch.kubernetes.io/job-name";

fn identity(job: ObjectMeta<'_>) -> [(&'static str, &str); 4] {
    let (uid, name) = (*job.uid(), *job.name());
    [(UID_LABEL, uid), (NAME_LABEL, name), ("controller-uid", uid), ("job-name", name)]
}

/// A label that is already there is left for validation to refuse.
pub(super) fn generate(job: &mut JobDraft) {
    if job.view().spec().manual_selector() == Some(true) {
        return;
    }
    let (metadata, spec) = (job.view().metadata().to_draft(), job.spec());
    for (label, value) in identity(metadata.view()) {
        if !spec.view().template().metadata().labels().contains_key(label) {
            spec.template().metadata().labels().insert(label, value);
        }
    }
    if !spec.view().selector().or_blank().match_labels().contains_key(UID_LABEL) {
        spec.selector().edit().match_labels().insert(UID_LABEL, metadata.view().uid());
    }
}

pub(super) fn validate(job: Job<'_>, old: Option<Job<'_>>, problems: &mut Problems) {
    let (spec, labels) = (job.spec(), job.spec().template().metadata().labels());
    let Some(selector) = problems.require(spec.selector()).get() else {
        return report_unselected(spec.template(), problems);
    };
    validate_label_selector(*selector, problems);
    let parsed = selector.parse().ok();
    if parsed.as_ref().is_some_and(|parsed| !parsed.matches_map(labels.as_map())) {
        report_unselected(spec.template(), problems);
    }
    if spec.manual_selector() == Some(true) {
        return;
    }

    // A Job whose selector used to be manual need not have the labels with a prefix.
    let old_labels = old.map(|old| old.spec().template().metadata().labels());
    let needs_prefixed =
        old_labels.is_none_or(|labels| labels.contains_key(UID_LABEL) && labels.contains_key(NAME_LABEL));
    let expected =
        || identity(job.metadata()).into_iter().filter(|(label, _)| needs_prefixed || !label.starts_with(PREFIX));
    for (label, value) in expected() {
        let found = labels.place().key(label).holding(labels.text(label));
        problems.require(found).must(|found| found == value, format_args!("must be '{value}'"));
    }
    let value_of = |wanted: &str| expected().find(|(label, _)| *label == wanted).map(|(_, value)| value);
    if parsed.is_some_and(|parsed| !parsed.matches(value_of)) {
        problems.invalid(selector, "`selector` not auto-generated: set `manualSelector` to choose one");
    }
}

#[cfg(test)]
mod tests {
    use crate::batch::job::Jobs;
    use crate::testing::Trial;

    fn job(labels: &str, fields: &str) -> String {
        let pod = "{restartPolicy: Never, containers: [{name: c, image: i}]}";
        format!(
            "{{metadata: {{uid: u}}, spec: {{template: {{metadata: {{labels: {{{labels}}}}}, spec: {pod}}}, {fields}}}}}"
        )
    }

    #[test]
    fn a_selector_is_generated_unless_it_is_manual() {
        let (trial, unselected) = (Trial::of(Jobs), "Invalid spec.template.metadata.labels");
        assert_eq!(
            trial.create(&job("", "")).at("spec.selector.matchLabels"),
            r#"{"batch.kubernetes.io/controller-uid":"u"}"#
        );
        trial.judges(&[
            (&job("", "selector: {matchLabels: {job-name: a}}"), &[]),
            (&job("b: c", "selector: {matchLabels: {b: c}}"), &["Invalid spec.selector"]),
            (&job("job-name: b", ""), &["Invalid spec.template.metadata.labels[job-name]"]),
            (&job("b: c", "selector: {matchLabels: {b: c}}, manualSelector: true"), &[]),
            (&job("", "selector: {}, manualSelector: true"), &[]),
            (&job("", "selector: {matchLabels: {b: c}}, manualSelector: true"), &[unselected]),
            (&job("", "manualSelector: true"), &[unselected, "Required spec.selector"]),
        ]);
    }

    #[test]
    fn a_manual_selector_can_be_given_up_if_the_older_labels_are_there() {
        let give_up = |labels| {
            Trial::of(Jobs).update(&job(labels, "selector: {}, manualSelector: true"), &job(labels, "selector: {}"))
        };
        assert_eq!(give_up("job-name: a, controller-uid: u").problems, [""; 0]);
        assert_eq!(give_up("job-name: a").problems, ["Required spec.template.metadata.labels[controller-uid]"]);
    }
}
