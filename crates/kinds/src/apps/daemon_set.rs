use coracle_api::apps::v1::{DaemonSet, DaemonSetDraft, DaemonSetUpdateStrategy, RollingUpdateDaemonSet, shape};
use coracle_api::core::v1::PodTemplateSpec;
use coracle_merge::Scope;
use coracle_object::names;

use super::number_annotation::NumberAnnotation;
use crate::shared::int_or_percent::{count_or_share, is_zero};
use crate::shared::label_selector::print_label_selector;
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::{default_pod_template, prepare_pod_template, validate_pod_template};
use crate::shared::workload::{self, Workload};
use crate::table::{Column, labels};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

/// Counts changes of the template alone. Every DaemonSet has it.
const TEMPLATE_GENERATION: NumberAnnotation = NumberAnnotation("deprecated.daemonset.template.generation");

pub(super) struct DaemonSets;

impl Workload for shape::DaemonSet {
    fn pod_template(set: DaemonSet<'_>) -> PodTemplateSpec<'_> {
        set.spec().template()
    }
}

impl Strategy for DaemonSets {
    type Shape = shape::DaemonSet;

    const RESOURCE: Resource = Resource {
        short_names: &["ds"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        ..Resource::namespaced("daemonsets")
    };

    fn check_decoded(&self, set: DaemonSet<'_>) -> Result<(), String> {
        TEMPLATE_GENERATION.check(set.metadata())
    }

    fn default(&self, set: &mut DaemonSetDraft) {
        TEMPLATE_GENERATION.set(Some(template_generation(set.view())), set.metadata());
        set.spec().revision_history_limit().or(10);
        default_pod_template(set.spec().template());
        let strategy = set.spec().update_strategy();
        strategy.type_().or("RollingUpdate");
        if strategy.view().type_() == "RollingUpdate" {
            strategy.rolling_update().edit().max_unavailable().or(1);
        }
        if let Some(rolling) = strategy.rolling_update().existing() {
            rolling.max_unavailable().or(0);
            rolling.max_surge().or(0);
        }
    }

    fn prepare_create(&self, set: &mut DaemonSetDraft, _: &Context<'_>) {
        set.status().reset();
        set.metadata().generation().set(1);
        TEMPLATE_GENERATION.set(Some(template_generation(set.view()).max(1)), set.metadata());
        prepare_pod_template(set.spec().template(), None);
    }

    fn prepare_update(&self, set: &mut DaemonSetDraft, old: DaemonSet<'_>, _: &Context<'_>) {
        set.status().assign(old.status());
        prepare_pod_template(set.spec().template(), Some(old.spec().template()));
        let is_new_template = set.view().spec().template() != old.spec().template();
        TEMPLATE_GENERATION.set(Some(template_generation(old).saturating_add(is_new_template.into())), set.metadata());
        next_generation_if(set.view().spec() != old.spec(), set.metadata());
    }

    fn validate(&self, set: DaemonSet<'_>, problems: &mut Problems) {
        validate_metadata(set.metadata(), names::dns_subdomain, problems);
        validate_spec(set, None, problems);
    }

    fn validate_update(&self, set: DaemonSet<'_>, old: DaemonSet<'_>, problems: &mut Problems) {
        validate_finalizers(set.metadata(), problems);
        validate_spec(set, Some(old.spec().template()), problems);
        problems.immutable(set.spec().selector(), old.spec().selector());
    }

    fn warn(&self, set: DaemonSet<'_>, old: Option<DaemonSet<'_>>, warnings: &mut Warnings) {
        if old.is_none_or(|old| template_generation(old) != template_generation(set)) {
            workload::warn_new_generation(set, old, warnings);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let desired = |set: DaemonSet<'_>| set.status().desired_number_scheduled().get().into();
        let current = |set: DaemonSet<'_>| set.status().current_number_scheduled().get().into();
        let ready = |set: DaemonSet<'_>| set.status().number_ready().get().into();
        let updated = |set: DaemonSet<'_>| set.status().updated_number_scheduled().get().into();
        let available = |set: DaemonSet<'_>| set.status().number_available().get().into();
        let nodes = |set: DaemonSet<'_>| labels(set.spec().template().spec().node_selector().as_map());
        vec![
            Column::name(),
            Column::integer("Desired", "How many nodes should run its pod.", desired),
            Column::integer("Current", "How many of those do.", current),
            Column::integer("Ready", "On how many the pod is ready.", ready),
            Column::integer("Up-to-date", "On how many it has the present template.", updated),
            Column::integer("Available", "On how many it has been ready long enough.", available),
            Column::text("Node Selector", "The labels that those nodes must have.", nodes),
            Column::age(),
            workload::containers_column(),
            workload::images_column(),
            workload::selector_column(|set: DaemonSet<'_>| print_label_selector(*set.spec().selector())),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::DaemonSet> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, set: &mut DaemonSetDraft, old: DaemonSet<'_>, _: &Context<'_>) {
        set.spec().assign(old.spec());
        TEMPLATE_GENERATION.set(Some(template_generation(old)), set.metadata());
    }

    fn validate(&self, set: DaemonSet<'_>, old: DaemonSet<'_>, problems: &mut Problems) {
        validate_finalizers(set.metadata(), problems);
        let status = set.status();
        for count in [
            status.current_number_scheduled(),
            status.number_misscheduled(),
            status.desired_number_scheduled(),
            status.number_ready(),
            status.updated_number_scheduled(),
            status.number_available(),
            status.number_unavailable(),
        ] {
            problems.always(count).non_negative();
        }
        problems.always(status.observed_generation()).non_negative();
        workload::validate_collision_count(status.collision_count(), *old.status().collision_count(), problems);
    }
}

fn template_generation(set: DaemonSet<'_>) -> i64 {
    TEMPLATE_GENERATION.get(set.metadata()).unwrap_or_default()
}

fn validate_spec(set: DaemonSet<'_>, old_template: Option<PodTemplateSpec<'_>>, problems: &mut Problems) {
    let spec = set.spec();
    // The flaws of a malformed selector have been reported one by one, and here upstream adds nothing to them.
    let _ = workload::validate_selector(spec.selector(), spec.template(), problems);
    validate_pod_template(spec.template(), old_template, problems);
    workload::validate_runs_forever(spec.template(), problems);
    problems.always(spec.min_ready_seconds()).non_negative();
    validate_strategy(spec.update_strategy(), problems);
    problems.optional(spec.revision_history_limit()).non_negative();
}

fn validate_strategy(strategy: DaemonSetUpdateStrategy<'_>, problems: &mut Problems) {
    match *strategy.type_() {
        "OnDelete" => {}
        "RollingUpdate" => validate_rolling_update(strategy.rolling_update().or_blank(), problems),
        // Upstream blames the whole strategy.
        _ => problems.unsupported(strategy, &["RollingUpdate", "OnDelete"]),
    }
}

/// On each node the old pod goes first or the new one comes first, so exactly one of the two bounds is above zero.
fn validate_rolling_update(rolling: RollingUpdateDaemonSet<'_>, problems: &mut Problems) {
    let (unavailable, surge) = (rolling.max_unavailable(), rolling.max_surge());
    problems.optional(unavailable).check(count_or_share);
    problems.optional(surge).check(count_or_share);
    match (is_zero(*unavailable), is_zero(*surge)) {
        (true, true) => problems.required(unavailable, "with maxSurge at 0 too, no pod could be replaced"),
        (false, false) => problems.invalid(surge, "must be 0 unless maxUnavailable is"),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Outcome, Trial, workload};

    #[test]
    fn it_surges_or_goes_unavailable_but_not_both() {
        let rolling = |bounds| workload(&format!("updateStrategy: {{rollingUpdate: {{{bounds}}}}}"));
        let surge: &[&str] = &["Invalid spec.updateStrategy.rollingUpdate.maxSurge"];
        Trial::of(DaemonSets).judges(&[
            (&rolling(""), &[]),
            (&rolling("maxUnavailable: 0, maxSurge: 10%"), &[]),
            (&rolling("maxSurge: 1"), surge),
            (&rolling("maxUnavailable: 0, maxSurge: 101%"), surge),
            (&rolling("maxUnavailable: 0"), &["Required spec.updateStrategy.rollingUpdate.maxUnavailable"]),
            (&workload("updateStrategy: {type: OnDelete, rollingUpdate: {maxSurge: -1}}"), &[]),
            (&workload("updateStrategy: {type: Recreate}"), &["NotSupported spec.updateStrategy"]),
            (&workload("").replacen("{matchLabels: {app: a}}", "null", 1), &["Invalid spec.template.metadata.labels"]),
        ]);
    }

    #[test]
    fn only_a_new_template_is_a_template_generation() {
        let generations = |outcome: Outcome| {
            let set = DaemonSet::of(&outcome.object);
            (*set.metadata().generation(), template_generation(set))
        };
        let (trial, bare) = (Trial::of(DaemonSets), workload(""));
        let old = format!("{bare}metadata: {{generation: 9, annotations: {{{}: '4'}}}}", TEMPLATE_GENERATION.0);
        let outcomes = [
            trial.create(&bare),
            trial.create(&old),
            trial.update(&old, &workload("minReadySeconds: 1")),
            trial.update(&old, &bare.replace("image: i", "image: j")),
            trial.update_subresource("status", &old, ""),
        ];
        assert_eq!(outcomes.map(generations), [(1, 1), (1, 4), (10, 4), (10, 5), (9, 4)]);
        assert!(
            DaemonSets.check_decoded(DaemonSetDraft::from_yaml(&old.replace("'4'", "''")).unwrap().view()).is_err()
        );
    }

    #[test]
    fn its_status_counts_nodes() {
        let trial = Trial::of(DaemonSets);
        trial.judges_statuses(
            "",
            &[("status: {numberReady: 9, numberMisscheduled: -1}", &["Invalid status.numberMisscheduled"])],
        );
        let text = workload("") + "status: {desiredNumberScheduled: 3, currentNumberScheduled: 2, numberReady: 1}";
        assert_eq!(trial.row(&text), "a | 3 | 2 | 1 | 0 | 0 | <none> | <unknown> | c | i | app=a");
    }
}
