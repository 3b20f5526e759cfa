use coracle_api::apps::v1::{ReplicaSet, ReplicaSetDraft, shape};
use coracle_api::core::v1::PodTemplateSpec;
use coracle_merge::Scope;
use coracle_object::names;

use crate::shared::label_selector::print_label_selector;
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::{default_pod_template, prepare_pod_template};
use crate::shared::workload::{self, Workload};
use crate::table::Column;
use crate::{Context, Problems, Resource, Scaled, Strategy, Subresources, Update, Warnings};

pub(super) struct ReplicaSets;

impl Workload for shape::ReplicaSet {
    fn pod_template(set: ReplicaSet<'_>) -> PodTemplateSpec<'_> {
        set.spec().template()
    }
}

impl Strategy for ReplicaSets {
    type Shape = shape::ReplicaSet;

    const RESOURCE: Resource = Resource {
        short_names: &["rs"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        ..Resource::namespaced("replicasets")
    };

    fn default(&self, set: &mut ReplicaSetDraft) {
        set.spec().replicas().or(1);
        default_pod_template(set.spec().template());
    }

    fn prepare_create(&self, set: &mut ReplicaSetDraft, _: &Context<'_>) {
        set.status().reset();
        set.metadata().generation().set(1);
        prepare_pod_template(set.spec().template(), None);
    }

    fn prepare_update(&self, set: &mut ReplicaSetDraft, old: ReplicaSet<'_>, _: &Context<'_>) {
        set.status().assign(old.status());
        prepare_pod_template(set.spec().template(), Some(old.spec().template()));
        next_generation_if(set.view().spec() != old.spec(), set.metadata());
    }

    fn validate(&self, set: ReplicaSet<'_>, problems: &mut Problems) {
        validate_metadata(set.metadata(), names::dns_subdomain, problems);
        validate_spec(set, None, problems);
    }

    fn validate_update(&self, set: ReplicaSet<'_>, old: ReplicaSet<'_>, problems: &mut Problems) {
        validate_finalizers(set.metadata(), problems);
        validate_spec(set, Some(old.spec().template()), problems);
        problems.immutable(set.spec().selector(), old.spec().selector());
    }

    fn warn(&self, set: ReplicaSet<'_>, old: Option<ReplicaSet<'_>>, warnings: &mut Warnings) {
        if old.is_none() {
            workload::warn_pod_names(set.metadata(), warnings);
        }
        workload::warn_new_generation(set, old, warnings);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        workload::replica_columns(selector)
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.scale(|set| Scaled {
            wanted: wanted(set),
            running: *set.status().replicas(),
            selector: selector(set),
        });
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::ReplicaSet> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, set: &mut ReplicaSetDraft, old: ReplicaSet<'_>, _: &Context<'_>) {
        set.spec().assign(old.spec());
        // The gate DeploymentReplicaSetTerminatingReplicas is off.
        set.status().terminating_replicas().clear();
    }

    fn validate(&self, set: ReplicaSet<'_>, _: ReplicaSet<'_>, problems: &mut Problems) {
        validate_finalizers(set.metadata(), problems);
        workload::validate_replica_counts(set.status(), &[set.status().fully_labeled_replicas()], problems);
    }
}

fn validate_spec(set: ReplicaSet<'_>, old_template: Option<PodTemplateSpec<'_>>, problems: &mut Problems) {
    let spec = set.spec();
    problems.optional(spec.replicas()).non_negative();
    problems.always(spec.min_ready_seconds()).non_negative();
    workload::validate_replicated_pods(spec.selector(), spec.template(), old_template, problems);
}

fn wanted(set: ReplicaSet<'_>) -> i32 {
    set.spec().replicas().unwrap_or_default()
}

fn selector(set: ReplicaSet<'_>) -> String {
    print_label_selector(*set.spec().selector())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, workload};

    const UNSELECTED: &str = "Invalid spec.template.metadata.labels";

    fn selecting(selector: &str) -> String {
        workload("").replacen("{matchLabels: {app: a}}", selector, 1)
    }

    #[test]
    fn its_selector_picks_its_own_pods_and_is_fixed() {
        let (trial, by_expression) =
            (Trial::of(ReplicaSets), selecting("{matchExpressions: [{key: app, operator: Exists}]}"));
        trial.judges(&[
            (&by_expression, &[]),
            (&selecting("null"), &[UNSELECTED, "Required spec.selector"]),
            (&selecting("{}"), &["Invalid spec.selector"]),
            (&selecting("{matchLabels: {app: b}}"), &[UNSELECTED]),
            (&selecting("{matchLabels: {app: '!'}}"), &["Invalid spec.selector", "Invalid spec.selector.matchLabels"]),
        ]);
        trial.judges_updates(&workload(""), &[(&by_expression, &["Invalid spec.selector"])]);
    }

    #[test]
    fn its_pods_are_valid_and_run_until_deleted() {
        let pods = |fields| workload("").replace("containers", &format!("{fields}, containers"));
        Trial::of(ReplicaSets).judges(&[
            (
                &workload("replicas: -1, minReadySeconds: -1"),
                &["Invalid spec.minReadySeconds", "Invalid spec.replicas"],
            ),
            (&pods("dnsPolicy: X"), &["NotSupported spec.template.spec.dnsPolicy"]),
            (&pods("restartPolicy: Never"), &["NotSupported spec.template.spec.restartPolicy"]),
            (&pods("activeDeadlineSeconds: 1"), &["Forbidden spec.template.spec.activeDeadlineSeconds"]),
        ]);
    }

    #[test]
    fn a_change_of_spec_is_a_generation_and_brings_the_warnings_back() {
        let odd =
            |fields| workload(fields).replace("containers", "nodeSelector: {beta.kubernetes.io/os: a}, containers");
        let (trial, old) = (Trial::of(ReplicaSets), odd("") + "metadata: {name: a.b, generation: 5}");
        let relabelled = odd("") + "metadata: {labels: {a: b}}";
        let outcomes = [trial.create(&old), trial.update(&old, &relabelled), trial.update(&old, &odd("replicas: 2"))];
        let seen = outcomes.map(|outcome| format!("{} {}", outcome.at("metadata.generation"), outcome.warnings.len()));
        assert_eq!(seen, ["1 2", "5 0", "6 1"]);
    }

    #[test]
    fn the_counts_in_its_status_nest() {
        let trial = Trial::of(ReplicaSets);
        trial.judges_statuses(
            &workload(""),
            &[
                ("status: {replicas: 2, readyReplicas: 2, availableReplicas: 1, terminatingReplicas: -1}", &[]),
                ("status: {replicas: 1, availableReplicas: 1}", &["Invalid status.availableReplicas"]),
                ("status: {fullyLabeledReplicas: 1}", &["Invalid status.fullyLabeledReplicas"]),
                ("status: {observedGeneration: -1}", &["Invalid status.observedGeneration"]),
            ],
        );
        let running = workload("replicas: 3") + "status: {replicas: 2, readyReplicas: 1}";
        assert_eq!(trial.create(&running).at("status"), "{}");
        assert_eq!(trial.update(&running, &workload("")).at("status.replicas"), "2");
        assert_eq!(trial.row(&running), "a | 3 | 2 | 1 | <unknown> | c | i | app=a");
        assert_eq!(trial.scaled(&running), (3, 2, "app=a".into()));
    }
}
