//! Pod. The rules that it shares with templates are in `shared::pod`.

mod columns;
mod create;
mod defaults;
mod ephemeral_containers;
mod resize;
mod status;
mod update;

use coracle_api::core::v1::{Pod, PodDraft, shape};
use coracle_merge::Scope;
use coracle_object::{Text, ToText, names};

use crate::seen::Seen;
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::shared::pod::{
    Holder, adopt_apparmor_annotations, drop_gated_fields, validate_image, validate_pod_annotations, validate_pod_spec,
    validate_profiles_agree, warn_pod_spec,
};
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Warnings};

pub(crate) struct Pods;

impl Strategy for Pods {
    type Shape = shape::Pod;

    const RESOURCE: Resource = Resource {
        short_names: &["po"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        returns_deleted: true,
        ..Resource::namespaced("pods")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] = &[
        ("spec.nodeName", |pod| Text::new(*pod.spec().node_name())),
        // An older name for the same.
        ("spec.host", |pod| Text::new(*pod.spec().node_name())),
        ("spec.hostNetwork", |pod| pod.spec().host_network().to_smolstr()),
        ("spec.restartPolicy", |pod| Text::new(*pod.spec().restart_policy())),
        ("spec.schedulerName", |pod| Text::new(*pod.spec().scheduler_name())),
        ("spec.serviceAccountName", |pod| Text::new(*pod.spec().service_account_name())),
        ("status.nominatedNodeName", |pod| Text::new(*pod.status().nominated_node_name())),
        ("status.phase", |pod| Text::new(*pod.status().phase())),
        ("status.podIP", |pod| Text::new(*pod.status().pod_ip())),
        // Upstream lets a selector name this, and finds it empty on every pod.
        ("status.podIPs", |_| Text::default()),
    ];

    fn default(&self, pod: &mut PodDraft) {
        defaults::default_pod(pod);
    }

    fn prepare_create(&self, pod: &mut PodDraft, context: &Context<'_>) {
        pod.metadata().generation().set(1);
        drop_gated_fields(pod.spec());
        create::begin_status(pod, context.now);
        create::merge_label_keys(pod);
    }

    fn prepare_update(&self, pod: &mut PodDraft, old: Pod<'_>, _: &Context<'_>) {
        pod.status().assign(old.status());
        settle_spec(pod, old);
    }

    fn validate(&self, pod: Pod<'_>, problems: &mut Problems) {
        let spec = pod.spec();
        validate_any_pod(pod, None, problems);
        validate_profiles_agree(pod.metadata().annotations(), spec, Holder::Pod(pod.metadata()), problems);
        problems.forbid(spec.ephemeral_containers(), "cannot be set on create");
        if !spec.scheduling_gates().is_empty() {
            problems.forbid(spec.node_name(), "must stay empty while the pod has schedulingGates");
        }
    }

    fn validate_update(&self, pod: Pod<'_>, old: Pod<'_>, problems: &mut Problems) {
        validate_any_pod(pod, Some(old), problems);
        update::refuse_annotation_changes(pod, old, problems);
        update::validate_spec_changes(pod.spec(), old.spec(), problems);
    }

    fn warn(&self, pod: Pod<'_>, old: Option<Pod<'_>>, warnings: &mut Warnings) {
        // Nearly all that there is to warn of can no longer be changed.
        if old.is_some() {
            return;
        }
        let metadata = pod.metadata();
        if let Err(flaw) = names::dns_label(&metadata.name()) {
            warnings
                .about(metadata.name(), format_args!("is also the pod's hostname, so had best be a DNS label: {flaw}"));
        }
        warn_pod_spec(metadata.annotations(), pod.spec(), Holder::Pod(metadata), warnings);
    }

    fn finish(&self, pod: &mut PodDraft) {
        // This waits until now so that `warn` can tell the fields that a client set from those made of annotations.
        adopt_apparmor_annotations(pod);
        // Admission may have given containers new requests. Left to the next update, this would be a forbidden change.
        defaults::default_pod_resources(pod.spec());
    }

    fn grace_period(&self, pod: Pod<'_>, requested: Option<i64>) -> Option<i64> {
        let has_nothing_to_stop = pod.spec().node_name().is_empty() || pod.status().is_finished();
        Some(match requested.or(*pod.spec().termination_grace_period_seconds()).unwrap_or_default() {
            _ if has_nothing_to_stop => 0,
            ..0 => 1,
            seconds => seconds,
        })
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns::all()
    }

    fn completion(&self, pod: Pod<'_>) -> Option<&'static str> {
        ["Succeeded", "Failed"].into_iter().find(|phase| pod.status().phase() == *phase)
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("ephemeralcontainers", ephemeral_containers::EphemeralContainers);
        subresources.update("resize", resize::Resize);
        subresources.update("status", status::Status);
    }
}

/// What holds after any write that can change the spec.
fn validate_any_pod(pod: Pod<'_>, old: Option<Pod<'_>>, problems: &mut Problems) {
    let (metadata, spec) = (pod.metadata(), pod.spec());
    validate_metadata(metadata, names::dns_subdomain, problems);
    validate_pod_annotations(metadata.annotations(), spec, problems);
    validate_pod_spec(spec, old.map(Pod::spec), Holder::Pod(metadata), problems);
    spec.all_containers().for_each(|container| validate_image(container, problems));
    if spec.service_account_name().is_empty() {
        let projected = spec.volumes().iter().filter_map(|volume| *volume.projected());
        for source in projected.flat_map(|volume| volume.sources().iter()) {
            problems.forbid(source.service_account_token(), "needs the pod to have a serviceAccountName");
        }
    }
}

/// Ends the preparation of any update that can change the spec.
fn settle_spec(pod: &mut PodDraft, old: Pod<'_>) {
    drop_gated_fields(pod.spec());
    next_generation_if(pod.view().spec() != old.spec(), pod.metadata());
}

/// Undoes all of an update but its name, version and field owners, so that a subresource can put its own part back.
fn revert(pod: &mut PodDraft, old: Pod<'_>) {
    pod.spec().assign(old.spec());
    pod.status().assign(old.status());
    let (metadata, old) = (pod.metadata(), old.metadata());
    metadata.labels().set(old.labels());
    metadata.annotations().set(old.annotations());
    metadata.finalizers().set(old.finalizers());
    metadata.owner_references().set(old.owner_references());
    metadata.deletion_timestamp().set(old.deletion_timestamp());
}

/// The names of the init containers that go on running.
fn sidecar_names(pod: Pod<'_>) -> Seen<&str> {
    pod.spec().init_containers().iter().filter(|container| container.is_sidecar()).map(|one| *one.name()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn a_new_pod_has_rules_that_a_template_lacks() {
        Trial::of(Pods).judges(&[
            ("spec: {containers: [{name: a, image: b}]}", &[]),
            ("{metadata: {name: A}, spec: {containers: [{name: a, image: ' b'}]}}", &["Invalid metadata.name", "Invalid spec.containers[0].image"]),
            ("spec: {containers: [{name: a, image: b}], nodeName: m, schedulingGates: [{name: g}]}", &["Forbidden spec.nodeName"]),
            ("spec: {containers: [{name: a, image: b}], ephemeralContainers: [{name: c, image: d}]}", &["Forbidden spec.ephemeralContainers"]),
            (
                "spec: {containers: [{name: a, image: b}], volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}",
                &["Forbidden spec.volumes[0].projected.sources[0].serviceAccountToken"],
            ),
        ]);
    }

    #[test]
    fn only_a_new_pod_is_warned_of() {
        let pod = "{metadata: {name: a.b}, spec: {containers: [{name: a, image: b}]}}";
        assert!(Trial::of(Pods).create(pod).warnings[0].starts_with("metadata.name: "));
        assert_eq!(Trial::of(Pods).update(pod, pod).warnings, [""; 0]);
    }

    #[test]
    fn only_a_running_pod_gets_time_to_stop() {
        let running = "spec: {nodeName: m, terminationGracePeriodSeconds: 30}";
        for (text, requested, granted) in [
            (running, None, 30),
            (running, Some(5), 5),
            (running, Some(-5), 1),
            ("spec: {terminationGracePeriodSeconds: 30}", Some(5), 0),
            ("{spec: {nodeName: m}, status: {phase: Failed}}", Some(5), 0),
        ] {
            assert_eq!(
                Pods.grace_period(PodDraft::from_yaml(text).unwrap().view(), requested),
                Some(granted),
                "{text}"
            );
        }
    }

    #[test]
    fn selectors_see_where_and_how_it_runs() {
        assert_eq!(
            Trial::of(Pods).selected("{spec: {nodeName: m, serviceAccount: s}, status: {podIPs: [{ip: 10.0.0.1}]}}"),
            "spec.nodeName=m,spec.host=m,spec.hostNetwork=false,spec.restartPolicy=Always,\
             spec.schedulerName=default-scheduler,spec.serviceAccountName=s,status.nominatedNodeName=,status.phase=,\
             status.podIP=10.0.0.1,status.podIPs="
        );
    }
}
