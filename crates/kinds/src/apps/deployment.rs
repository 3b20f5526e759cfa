use coracle_api::apps::v1::{Deployment, DeploymentDraft, DeploymentStrategy, shape};
use coracle_api::core::v1::PodTemplateSpec;
use coracle_merge::Scope;
use coracle_object::names;

use super::number_annotation::NumberAnnotation;
use crate::shared::int_or_percent::{count_or_percent, count_or_share, is_zero};
use crate::shared::label_selector::print_label_selector;
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::{default_pod_template, prepare_pod_template};
use crate::shared::workload::{self, Workload};
use crate::table::Column;
use crate::{Context, Problems, Resource, Scaled, Strategy, Subresources, Update, Warnings};

const ROLLBACK_TO: NumberAnnotation = NumberAnnotation("deprecated.deployment.rollback.to");

pub(super) struct Deployments;

impl Workload for shape::Deployment {
    fn pod_template(deployment: Deployment<'_>) -> PodTemplateSpec<'_> {
        deployment.spec().template()
    }
}

impl Strategy for Deployments {
    type Shape = shape::Deployment;

    const RESOURCE: Resource = Resource {
        short_names: &["deploy"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        ..Resource::namespaced("deployments")
    };

    fn check_decoded(&self, deployment: Deployment<'_>) -> Result<(), String> {
        let is_blank = deployment.metadata().annotations().text(ROLLBACK_TO.0) == Some("");
        if is_blank { Ok(()) } else { ROLLBACK_TO.check(deployment.metadata()) }
    }

    fn default(&self, deployment: &mut DeploymentDraft) {
        ROLLBACK_TO.set(ROLLBACK_TO.get(deployment.view().metadata()), deployment.metadata());
        let spec = deployment.spec();
        spec.replicas().or(1);
        spec.revision_history_limit().or(10);
        spec.progress_deadline_seconds().or(600);
        spec.strategy().type_().or("RollingUpdate");
        if spec.view().strategy().type_() == "RollingUpdate" {
            let rolling = spec.strategy().rolling_update().edit();
            rolling.max_unavailable().or("25%");
            rolling.max_surge().or("25%");
        }
        default_pod_template(spec.template());
    }

    fn prepare_create(&self, deployment: &mut DeploymentDraft, _: &Context<'_>) {
        deployment.status().reset();
        deployment.metadata().generation().set(1);
        prepare_pod_template(deployment.spec().template(), None);
    }

    fn prepare_update(&self, deployment: &mut DeploymentDraft, old: Deployment<'_>, _: &Context<'_>) {
        deployment.status().assign(old.status());
        prepare_pod_template(deployment.spec().template(), Some(old.spec().template()));
        // Annotations count, because they are copied to its ReplicaSets.
        let new = deployment.view();
        let is_changed = new.spec() != old.spec() || new.metadata().annotations() != old.metadata().annotations();
        next_generation_if(is_changed, deployment.metadata());
    }

    fn validate(&self, deployment: Deployment<'_>, problems: &mut Problems) {
        validate_metadata(deployment.metadata(), names::dns_subdomain, problems);
        validate_spec(deployment, None, problems);
    }

    fn validate_update(&self, deployment: Deployment<'_>, old: Deployment<'_>, problems: &mut Problems) {
        validate_finalizers(deployment.metadata(), problems);
        validate_spec(deployment, Some(old.spec().template()), problems);
        problems.immutable(deployment.spec().selector(), old.spec().selector());
    }

    fn warn(&self, deployment: Deployment<'_>, old: Option<Deployment<'_>>, warnings: &mut Warnings) {
        if old.is_none() {
            workload::warn_pod_names(deployment.metadata(), warnings);
        }
        workload::warn_new_generation(deployment, old, warnings);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let ready =
            |deployment: Deployment<'_>| format!("{}/{}", deployment.status().ready_replicas(), wanted(deployment));
        let updated = |deployment: Deployment<'_>| deployment.status().updated_replicas().get().into();
        let available = |deployment: Deployment<'_>| deployment.status().available_replicas().get().into();
        vec![
            Column::name(),
            Column::text("Ready", "How many pods are ready, of those that it wants.", ready),
            Column::integer("Up-to-date", "How many have the present template.", updated).declared_as("string"),
            Column::integer("Available", "How many have been ready long enough.", available).declared_as("string"),
            Column::age(),
            workload::containers_column(),
            workload::images_column(),
            workload::selector_column(selector),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.scale(|deployment| Scaled {
            wanted: wanted(deployment),
            running: *deployment.status().replicas(),
            selector: selector(deployment),
        });
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::Deployment> for Status {
    const SCOPE: Scope = Scope::Except(&["spec", "metadata.labels"]);

    fn prepare(&self, deployment: &mut DeploymentDraft, old: Deployment<'_>, _: &Context<'_>) {
        deployment.spec().assign(old.spec());
        deployment.metadata().labels().set(old.metadata().labels());
        ROLLBACK_TO.set(ROLLBACK_TO.get(old.metadata()), deployment.metadata());
        // The gate DeploymentReplicaSetTerminatingReplicas is off.
        deployment.status().terminating_replicas().clear();
    }

    fn validate(&self, deployment: Deployment<'_>, old: Deployment<'_>, problems: &mut Problems) {
        validate_finalizers(deployment.metadata(), problems);
        let status = deployment.status();
        workload::validate_replica_counts(status, &[status.updated_replicas()], problems);
        problems.always(status.unavailable_replicas()).non_negative();
        workload::validate_collision_count(status.collision_count(), *old.status().collision_count(), problems);
    }
}

fn validate_spec(deployment: Deployment<'_>, old_template: Option<PodTemplateSpec<'_>>, problems: &mut Problems) {
    let spec = deployment.spec();
    problems.optional(spec.replicas()).non_negative();
    workload::validate_replicated_pods(spec.selector(), spec.template(), old_template, problems);
    validate_strategy(spec.strategy(), problems);
    problems.always(spec.min_ready_seconds()).non_negative();
    problems.optional(spec.revision_history_limit()).non_negative();
    let leaves_time = |deadline| deadline > *spec.min_ready_seconds();
    problems.optional(spec.progress_deadline_seconds()).non_negative().must(leaves_time, "must exceed minReadySeconds");
    let rollback = spec.place().child("rollback").child("version").holding(ROLLBACK_TO.get(deployment.metadata()));
    problems.optional(rollback).non_negative();
}

fn validate_strategy(strategy: DeploymentStrategy<'_>, problems: &mut Problems) {
    match *strategy.type_() {
        "Recreate" => problems.forbid(strategy.rolling_update(), "is only for the RollingUpdate strategy"),
        "RollingUpdate" => {
            let rolling = strategy.rolling_update().or_blank();
            problems.optional(rolling.max_unavailable()).check(count_or_share);
            problems.optional(rolling.max_surge()).check(count_or_percent);
            if is_zero(*rolling.max_unavailable()) && is_zero(*rolling.max_surge()) {
                problems.invalid(rolling.max_unavailable(), "with maxSurge at 0 too, no pod could be replaced");
            }
        }
        // Upstream blames the whole strategy.
        _ => problems.unsupported(strategy, &["Recreate", "RollingUpdate"]),
    }
}

fn wanted(deployment: Deployment<'_>) -> i32 {
    deployment.spec().replicas().unwrap_or_default()
}

fn selector(deployment: Deployment<'_>) -> String {
    print_label_selector(*deployment.spec().selector())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, workload};

    fn rolling_back(revision: &str) -> String {
        workload("") + &format!("metadata: {{annotations: {{{}: '{revision}'}}}}", ROLLBACK_TO.0)
    }

    #[test]
    fn it_rolls_by_quarters_unless_told_otherwise() {
        let created = Trial::of(Deployments).create(&workload("strategy: {rollingUpdate: {maxSurge: 0}}"));
        let strategy = r#"{"rollingUpdate":{"maxSurge":0,"maxUnavailable":"25%"},"type":"RollingUpdate"}"#;
        let fields = ["strategy", "replicas", "revisionHistoryLimit", "progressDeadlineSeconds"];
        assert_eq!(fields.map(|field| created.at(&format!("spec.{field}"))), [strategy, "1", "10", "600"]);
    }

    #[test]
    fn a_rollout_must_be_able_to_progress() {
        let rolling = |bounds| workload(&format!("strategy: {{rollingUpdate: {{{bounds}}}}}"));
        let stuck: &[&str] = &["Invalid spec.strategy.rollingUpdate.maxUnavailable"];
        Trial::of(Deployments).judges(&[
            (&rolling("maxSurge: 200%, maxUnavailable: 0"), &[]),
            (&rolling("maxSurge: 0%, maxUnavailable: 0"), stuck),
            (&rolling("maxUnavailable: 101%"), stuck),
            (&rolling("maxSurge: '1'"), &["Invalid spec.strategy.rollingUpdate.maxSurge"]),
            (&workload("strategy: {type: Recreate}"), &[]),
            (&workload("strategy: {type: Recreate, rollingUpdate: {}}"), &["Forbidden spec.strategy.rollingUpdate"]),
            (&workload("strategy: {type: Canary}"), &["NotSupported spec.strategy"]),
            (&workload("minReadySeconds: 600"), &["Invalid spec.progressDeadlineSeconds"]),
            (&workload("revisionHistoryLimit: -1"), &["Invalid spec.revisionHistoryLimit"]),
            (&rolling_back("-1"), &["Invalid spec.rollback.version"]),
        ]);
    }

    #[test]
    fn the_rollback_annotation_is_a_number() {
        let decoded =
            |revision| Deployments.check_decoded(DeploymentDraft::from_yaml(&rolling_back(revision)).unwrap().view());
        assert_eq!(["+02", "", "x"].map(|revision| decoded(revision).is_ok()), [true, true, false]);
        let stored = |revision| Trial::of(Deployments).create(&rolling_back(revision)).at("metadata.annotations");
        assert_eq!([stored("+02"), stored("")], [r#"{"deprecated.deployment.rollback.to":"2"}"#, "{}"]);
    }

    #[test]
    fn annotations_are_a_generation_and_labels_are_not() {
        let generation = |metadata| {
            let new = workload("") + &format!("metadata: {{{metadata}: {{a: b}}}}");
            Trial::of(Deployments).update(&(workload("") + "metadata: {generation: 1}"), &new).at("metadata.generation")
        };
        assert_eq!([generation("annotations"), generation("labels")], ["2", "1"]);
    }

    #[test]
    fn its_status_leaves_labels_alone_and_remembers_collisions() {
        let (trial, old) = (Trial::of(Deployments), workload("") + "status: {collisionCount: 0}");
        let updated = trial.update_subresource("status", &old, "metadata: {labels: {a: b}, annotations: {a: b}}");
        assert_eq!([updated.at("metadata.labels"), updated.at("metadata.annotations.a")], ["null", r#""b""#]);
        assert_eq!(updated.problems, ["Invalid status.collisionCount"]);
        let counts = "status: {collisionCount: 1, updatedReplicas: 1, unavailableReplicas: -1}";
        trial.judges_statuses(
            &old,
            &[(counts, &["Invalid status.unavailableReplicas", "Invalid status.updatedReplicas"])],
        );
    }

    #[test]
    fn its_row_and_scale_show_the_rollout() {
        let text = workload("replicas: 5")
            + "status: {replicas: 4, readyReplicas: 3, updatedReplicas: 2, availableReplicas: 1}";
        assert_eq!(Trial::of(Deployments).row(&text), "a | 3/5 | 2 | 1 | <unknown> | c | i | app=a");
        assert_eq!(Trial::of(Deployments).scaled(&text), (5, 4, "app=a".into()));
    }
}
