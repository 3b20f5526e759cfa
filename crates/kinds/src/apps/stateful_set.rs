use std::collections::BTreeSet;

use coracle_api::apps::v1::{
    StatefulSet, StatefulSetDraft, StatefulSetSpec, StatefulSetSpecDraft, StatefulSetUpdateStrategy,
    StatefulSetUpdateStrategyDraft, shape,
};
use coracle_api::core::v1::{PodTemplateSpec, PodTemplateSpecDraft};
use coracle_merge::Scope;
use coracle_object::names;

use crate::shared::claim::{default_claim, validate_claim_spec, warn_claim_spec};
use crate::shared::label_selector::print_label_selector;
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::{default_pod_template, prepare_pod_template, validate_pod_template};
use crate::shared::workload::{self, Workload};
use crate::table::Column;
use crate::{Context, Problems, Resource, Scaled, Strategy, Subresources, Update, Warnings};

const FIXED_FIELDS: &str = "updates to statefulset spec for fields other than replicas, ordinals, template, \
    updateStrategy, revisionHistoryLimit, persistentVolumeClaimRetentionPolicy and minReadySeconds are forbidden";

pub(super) struct StatefulSets;

impl Workload for shape::StatefulSet {
    fn pod_template(set: StatefulSet<'_>) -> PodTemplateSpec<'_> {
        set.spec().template()
    }
}

impl Strategy for StatefulSets {
    type Shape = shape::StatefulSet;

    const RESOURCE: Resource = Resource {
        short_names: &["sts"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        ..Resource::namespaced("statefulsets")
    };

    fn default(&self, set: &mut StatefulSetDraft) {
        let spec = set.spec();
        spec.replicas().or(1);
        spec.revision_history_limit().or(10);
        spec.pod_management_policy().or("OrderedReady");
        default_strategy(spec.update_strategy());
        let retention = spec.persistent_volume_claim_retention_policy().edit();
        retention.when_deleted().or("Retain");
        retention.when_scaled().or("Retain");
        default_pod_template(spec.template());
        for claim in spec.volume_claim_templates().iter_mut() {
            claim.api_version().set("v1");
            claim.kind().set("PersistentVolumeClaim");
            default_claim(claim);
        }
    }

    fn prepare_create(&self, set: &mut StatefulSetDraft, _: &Context<'_>) {
        set.status().reset();
        set.metadata().generation().set(1);
        prepare_spec(set.spec(), None);
    }

    fn prepare_update(&self, set: &mut StatefulSetDraft, old: StatefulSet<'_>, _: &Context<'_>) {
        set.status().assign(old.status());
        prepare_spec(set.spec(), Some(old.spec().template()));
        next_generation_if(set.view().spec() != old.spec(), set.metadata());
    }

    fn validate(&self, set: StatefulSet<'_>, problems: &mut Problems) {
        // The name goes into each pod's hostname.
        validate_metadata(set.metadata(), names::dns_label, problems);
        validate_spec(set.spec(), None, problems);
        problems.optional(set.spec().service_name()).check(names::dns_label);
        set.spec().volume_claim_templates().iter().for_each(|claim| validate_claim_spec(claim.spec(), problems));
    }

    fn validate_update(&self, set: StatefulSet<'_>, old: StatefulSet<'_>, problems: &mut Problems) {
        validate_finalizers(set.metadata(), problems);
        let (spec, old) = (set.spec(), old.spec());
        validate_spec(spec, Some(old.template()), problems);
        let is_kept = spec.selector() == old.selector()
            && spec.service_name() == old.service_name()
            && spec.pod_management_policy() == old.pod_management_policy()
            && spec.volume_claim_templates() == old.volume_claim_templates();
        if !is_kept {
            problems.forbidden(spec, FIXED_FIELDS);
        }
    }

    fn warn(&self, set: StatefulSet<'_>, old: Option<StatefulSet<'_>>, warnings: &mut Warnings) {
        workload::warn_new_generation(set, old, warnings);
        set.spec().volume_claim_templates().iter().for_each(|claim| warn_claim_spec(claim.spec(), warnings));
        if set.spec().revision_history_limit().is_some_and(i32::is_negative) {
            warnings.about(set.spec().revision_history_limit(), "a limit below zero keeps every revision forever");
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let ready = |set: StatefulSet<'_>| format!("{}/{}", set.status().ready_replicas(), wanted(set));
        vec![
            Column::name(),
            Column::text("Ready", "How many pods are ready, of those that it wants.", ready),
            Column::age(),
            workload::containers_column(),
            workload::images_column(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.scale(|set| Scaled {
            wanted: wanted(set),
            running: *set.status().replicas(),
            selector: print_label_selector(*set.spec().selector()),
        });
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::StatefulSet> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, set: &mut StatefulSetDraft, old: StatefulSet<'_>, _: &Context<'_>) {
        set.spec().assign(old.spec());
    }

    fn validate(&self, set: StatefulSet<'_>, old: StatefulSet<'_>, problems: &mut Problems) {
        validate_finalizers(set.metadata(), problems);
        let status = set.status();
        workload::validate_replica_counts(status, &[status.current_replicas(), status.updated_replicas()], problems);
        workload::validate_collision_count(status.collision_count(), *old.status().collision_count(), problems);
    }
}

fn wanted(set: StatefulSet<'_>) -> i32 {
    set.spec().replicas().unwrap_or_default()
}

/// A client that states the type and leaves out `rollingUpdate` does not get one.
fn default_strategy(strategy: &mut StatefulSetUpdateStrategyDraft) {
    if !strategy.type_().is_set() {
        strategy.type_().set("RollingUpdate");
        strategy.rolling_update().edit();
    }
    if let Some(rolling) = strategy.rolling_update().existing() {
        rolling.partition().or(0);
    }
}

fn prepare_spec(spec: &mut StatefulSetSpecDraft, old_template: Option<PodTemplateSpec<'_>>) {
    prepare_pod_template(spec.template(), old_template);
    if let Some(rolling) = spec.update_strategy().rolling_update().existing() {
        // The gate MaxUnavailableStatefulSet is off.
        rolling.max_unavailable().clear();
    }
}

fn validate_spec(spec: StatefulSetSpec<'_>, old_template: Option<PodTemplateSpec<'_>>, problems: &mut Problems) {
    let is_policy = |policy| matches!(policy, "OrderedReady" | "Parallel");
    problems.require(spec.pod_management_policy()).must(is_policy, "must be OrderedReady or Parallel");
    validate_strategy(spec.update_strategy(), problems);
    if let Some(retention) = *spec.persistent_volume_claim_retention_policy() {
        problems.always(retention.when_deleted()).one_of(&["Retain", "Delete"]);
        problems.always(retention.when_scaled()).one_of(&["Retain", "Delete"]);
    }
    problems.optional(spec.replicas()).non_negative();
    problems.always(spec.min_ready_seconds()).non_negative();
    problems.always(spec.ordinals().or_blank().start()).non_negative();
    if workload::validate_required_selector(spec.selector(), spec.template(), problems) {
        validate_pod_template(as_stamped(spec).view().at(spec.template().place()), old_template, problems);
    }
    workload::validate_runs_forever(spec.template(), problems);
}

/// The template as the controller will use it: with a volume for each claim, and with no say in a pod's DNS name.
fn as_stamped(spec: StatefulSetSpec<'_>) -> PodTemplateSpecDraft {
    let claims: BTreeSet<&str> = spec.volume_claim_templates().iter().map(|claim| *claim.metadata().name()).collect();
    let mut template = spec.template().to_draft();
    let pod = template.spec();
    pod.hostname().clear();
    pod.subdomain().clear();
    pod.volumes().clear();
    for claim in &claims {
        let volume = pod.volumes().append();
        volume.name().set(*claim);
        volume.persistent_volume_claim().edit().claim_name().set(*claim);
    }
    pod.volumes().extend(spec.template().spec().volumes().iter().filter(|volume| !claims.contains(*volume.name())));
    template
}

fn validate_strategy(strategy: StatefulSetUpdateStrategy<'_>, problems: &mut Problems) {
    let rolling = strategy.rolling_update();
    match *strategy.type_() {
        "OnDelete" if rolling.is_some() => problems.invalid(rolling, "only the type RollingUpdate may have this"),
        "OnDelete" => {}
        "RollingUpdate" => {
            problems.optional(rolling.or_blank().partition()).non_negative();
        }
        _ => problems.invalid(strategy, "its type must be RollingUpdate or OnDelete"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, workload};

    const CLAIMS: &str = "volumeClaimTemplates: \
        [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";

    #[test]
    fn defaults_reach_the_strategy_and_the_claims() {
        let created = |fields| Trial::of(StatefulSets).create(&workload(fields));
        let rolling = |fields| created(fields).at("spec.updateStrategy.rollingUpdate");
        assert_eq!(rolling(""), r#"{"partition":0}"#);
        assert_eq!(rolling("updateStrategy: {rollingUpdate: {maxUnavailable: 2}}"), r#"{"partition":0}"#);
        assert_eq!(rolling("updateStrategy: {type: RollingUpdate}"), "null");
        let claim =
            ["kind", "status.phase"].map(|path| created(CLAIMS).at(&format!("spec.volumeClaimTemplates.0.{path}")));
        assert_eq!(claim, [r#""PersistentVolumeClaim""#, r#""Pending""#]);
    }

    #[test]
    fn its_policies_are_known_ones() {
        Trial::of(StatefulSets).judges(&[
            (
                &(workload("serviceName: a.b") + "metadata: {name: a.b}"),
                &["Invalid metadata.name", "Invalid spec.serviceName"],
            ),
            (&workload("podManagementPolicy: X"), &["Invalid spec.podManagementPolicy"]),
            (&workload("ordinals: {start: -1}"), &["Invalid spec.ordinals.start"]),
            (&workload("updateStrategy: {type: X}"), &["Invalid spec.updateStrategy"]),
            (
                &workload("updateStrategy: {type: OnDelete, rollingUpdate: {}}"),
                &["Invalid spec.updateStrategy.rollingUpdate"],
            ),
            (
                &workload("updateStrategy: {rollingUpdate: {partition: -1}}"),
                &["Invalid spec.updateStrategy.rollingUpdate.partition"],
            ),
            (
                &workload("persistentVolumeClaimRetentionPolicy: {whenScaled: X}"),
                &["NotSupported spec.persistentVolumeClaimRetentionPolicy.whenScaled"],
            ),
        ]);
        let odd = workload(&format!("revisionHistoryLimit: -1, {}", CLAIMS.replace("1Gi", "1.5")));
        assert_eq!(Trial::of(StatefulSets).create(&odd).warnings.len(), 2);
    }

    #[test]
    fn its_pods_may_mount_its_claims() {
        let mounting =
            |fields| workload(fields).replace("image: i", "image: i, volumeMounts: [{name: data, mountPath: /d}]");
        let overridden =
            mounting(CLAIMS).replace("containers", "hostname: '!', volumes: [{name: data, nfs: {}}], containers");
        Trial::of(StatefulSets).judges(&[
            (&mounting(CLAIMS), &[]),
            (&overridden, &[]),
            (&mounting(""), &["NotFound spec.template.spec.containers[0].volumeMounts[0].name"]),
            (
                &workload(&CLAIMS.replace("ReadWriteOnce", "")),
                &["Required spec.volumeClaimTemplates[0].spec.accessModes"],
            ),
        ]);
    }

    #[test]
    fn what_gives_its_pods_their_identity_is_fixed() {
        let refused: &[&str] = &["Forbidden spec"];
        Trial::of(StatefulSets).judges_updates(
            &workload(""),
            &[
                (&workload("replicas: 2, revisionHistoryLimit: 1, ordinals: {start: 1}, minReadySeconds: 1"), &[]),
                (&workload("serviceName: '!'"), refused),
                (&workload("podManagementPolicy: Parallel"), refused),
                (&workload(CLAIMS), refused),
                (&workload("").replace("app: a", "app: b"), refused),
            ],
        );
    }

    #[test]
    fn its_status_is_checked_and_shown() {
        let trial = Trial::of(StatefulSets);
        trial.judges_statuses("", &[("status: {currentReplicas: 1}", &["Invalid status.currentReplicas"])]);
        let text = workload("replicas: 3") + "status: {replicas: 2, readyReplicas: 1}";
        assert_eq!(trial.row(&text), "a | 1/3 | <unknown> | c | i");
        assert_eq!(trial.scaled(&text), (3, 2, "app=a".into()));
    }
}
