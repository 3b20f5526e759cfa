//! What the kinds that make pods from a template have in common.

use coracle_api::apps::v1::shape::{ReplicaSet, ReplicaSetStatus};
use coracle_api::core::v1::{Container, PodTemplateSpec};
use coracle_api::meta::v1::{LabelSelector, ObjectMeta};
use coracle_api::{AnyObject, At, Shape, View};
use coracle_object::names;
use coracle_object::selector::ParseError;

use super::label_selector::validate_label_selector;
use super::pod::{validate_pod_template, warn_pod_template};
use crate::table::{Column, joined};
use crate::{Problems, Warnings};

pub(crate) type Selector<'a> = At<'a, Option<LabelSelector<'a>>>;

pub(crate) trait Workload: Shape + Sized {
    fn pod_template(object: View<'_, Self>) -> PodTemplateSpec<'_>;
}

/// A selector that must be given, and a template of pods that it selects and that run until they are deleted.
pub(crate) fn validate_replicated_pods(
    selector: Selector<'_>,
    template: PodTemplateSpec<'_>,
    old: Option<PodTemplateSpec<'_>>,
    problems: &mut Problems,
) {
    if validate_required_selector(selector, template, problems) {
        validate_pod_template(template, old, problems);
        validate_runs_forever(template, problems);
    }
}

/// Returns whether the selector is well formed. Upstream goes on to the template only if it is.
pub(crate) fn validate_required_selector(
    selector: Selector<'_>,
    template: PodTemplateSpec<'_>,
    problems: &mut Problems,
) -> bool {
    problems.require(selector);
    validate_selector(selector, template, problems).map_err(|flaw| problems.invalid(selector, flaw)).is_ok()
}

/// The selector picks the template's pods, and not every pod. An absent one picks none.
pub(crate) fn validate_selector(
    selector: Selector<'_>,
    template: PodTemplateSpec<'_>,
    problems: &mut Problems,
) -> Result<(), ParseError> {
    let Some(selector) = *selector else {
        report_unselected(template, problems);
        return Ok(());
    };
    validate_label_selector(selector, problems);
    if selector.is_blank() {
        problems.invalid(selector, "empty selector is invalid, since it would claim every pod");
    }
    if !selector.parse()?.matches_map(template.metadata().labels().as_map()) {
        report_unselected(template, problems);
    }
    Ok(())
}

pub(crate) fn report_unselected(template: PodTemplateSpec<'_>, problems: &mut Problems) {
    problems.invalid(template.metadata().labels(), "`selector` does not match template `labels`");
}

pub(crate) fn validate_runs_forever(template: PodTemplateSpec<'_>, problems: &mut Problems) {
    problems.always(template.spec().restart_policy()).one_of(&["Always"]);
    problems.forbid(template.spec().active_deadline_seconds(), "these pods run until they are deleted");
}

/// The counts that every status with `replicas` has, and `subsets`, which also count some of those replicas.
pub(crate) fn validate_replica_counts<S: Shape>(status: View<'_, S>, subsets: &[At<'_, i32>], problems: &mut Problems) {
    let status = status.cast::<ReplicaSetStatus>();
    let (all, ready, available) = (status.replicas(), status.ready_replicas(), status.available_replicas());
    problems.always(status.observed_generation()).non_negative();
    problems.always(all).non_negative();
    for count in subsets.iter().chain([&ready, &available]) {
        problems.always(*count).non_negative().must(|count| count <= *all, "cannot be greater than status.replicas");
    }
    problems.always(available).must(|count| count <= *ready, "cannot be greater than status.readyReplicas");
}

/// It goes into the hash that names a revision, so going back would bring back a collision.
pub(crate) fn validate_collision_count(count: At<'_, Option<i32>>, old: Option<i32>, problems: &mut Problems) {
    problems.optional(count).non_negative();
    if *count < old {
        problems.invalid(count, "cannot be decremented");
    }
}

/// For a new workload whose pods are named after it.
pub(crate) fn warn_pod_names(metadata: ObjectMeta<'_>, warnings: &mut Warnings) {
    if let Err(flaw) = names::dns_label(&metadata.name()) {
        warnings
            .about(metadata.name(), format_args!("pods' hostnames begin with this, so a DNS label is best: {flaw}"));
    }
}

/// Warns of the template when the workload is new or has a new generation, and not at every touch.
pub(crate) fn warn_new_generation<S: Workload>(object: View<'_, S>, old: Option<View<'_, S>>, warnings: &mut Warnings) {
    if old.is_none_or(|old| generation(old) != generation(object)) {
        warn_pod_template(S::pod_template(object), old.map(S::pod_template), warnings);
    }
}

fn generation<S: Shape>(object: View<'_, S>) -> i64 {
    *AnyObject::of(object.as_map()).metadata().generation()
}

/// The table of a ReplicaSet, or of a kind that has its fields but for the selector.
pub(crate) fn replica_columns<S: Workload>(selector: fn(View<'_, S>) -> String) -> Vec<Column<S>> {
    let wanted = |set: View<'_, S>| set.cast::<ReplicaSet>().spec().replicas().unwrap_or_default().into();
    let current = |set: View<'_, S>| set.cast::<ReplicaSet>().status().replicas().get().into();
    let ready = |set: View<'_, S>| set.cast::<ReplicaSet>().status().ready_replicas().get().into();
    vec![
        Column::name(),
        Column::integer("Desired", "How many pods it wants.", wanted),
        Column::integer("Current", "How many pods it has.", current),
        Column::integer("Ready", "How many of those are ready.", ready),
        Column::age(),
        containers_column(),
        images_column(),
        selector_column(selector),
    ]
}

pub(crate) fn containers_column<S: Workload>() -> Column<S> {
    let names = |object: View<'_, S>| joined(S::pod_template(object).spec().containers().iter().map(Container::name));
    Column::text("Containers", "The names of its pods' containers.", names).wide()
}

pub(crate) fn images_column<S: Workload>() -> Column<S> {
    let images = |object: View<'_, S>| joined(S::pod_template(object).spec().containers().iter().map(Container::image));
    Column::text("Images", "The images that its pods run.", images).wide()
}

pub(crate) fn selector_column<S: Shape>(cell: fn(View<'_, S>) -> String) -> Column<S> {
    Column::text("Selector", "The labels of its pods.", cell).wide()
}
