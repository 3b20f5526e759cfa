//! PersistentVolume.

mod inline;
mod sources;

use coracle_api::core::v1::{
    NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume, PersistentVolumeDraft, PersistentVolumeSpec, shape,
};
use coracle_merge::Scope;
use coracle_object::names;

pub(crate) use self::inline::validate_inline_volume;
use crate::shared::claim::{
    CLASS_ANNOTATION, VOLUME_MODES, abbreviated_modes, validate_access_modes, warn_class_annotation,
};
use crate::shared::file_path;
use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::shared::node_selector::{RENAMED_NODE_LABELS, validate_node_selector, warn_node_selector};
use crate::shared::resources::round_resources;
use crate::shared::volume_sources::{default_sources, warn_removed_driver};
use crate::table::{Column, or_unset};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

const MOUNT_OPTIONS_ANNOTATION: &str = "volume.beta.kubernetes.io/mount-options";

pub(super) struct PersistentVolumes;

impl Strategy for PersistentVolumes {
    type Shape = shape::PersistentVolume;

    const RESOURCE: Resource = Resource {
        short_names: &["pv"],
        scope: Scope::Except(&["status"]),
        returns_deleted: true,
        ..Resource::cluster_wide("persistentvolumes")
    };

    fn default(&self, volume: &mut PersistentVolumeDraft) {
        volume.status().phase().or("Pending");
        let spec = volume.spec();
        spec.persistent_volume_reclaim_policy().or("Retain");
        spec.volume_mode().or("Filesystem");
        round_resources(spec.capacity());
        default_sources(spec.cast());
    }

    fn prepare_create(&self, volume: &mut PersistentVolumeDraft, context: &Context<'_>) {
        let status = volume.status();
        status.reset();
        status.phase().set("Pending");
        status.last_phase_transition_time().set(context.now);
    }

    fn prepare_update(&self, volume: &mut PersistentVolumeDraft, old: PersistentVolume<'_>, _: &Context<'_>) {
        volume.status().assign(old.status());
    }

    fn validate(&self, volume: PersistentVolume<'_>, problems: &mut Problems) {
        let (metadata, spec) = (volume.metadata(), volume.spec());
        validate_metadata(metadata, names::dns_subdomain, problems);
        validate_terms(spec, problems);
        sources::validate_source(spec, &metadata.name(), problems);
        if metadata.annotations().contains_key(MOUNT_OPTIONS_ANNOTATION) && !sources::takes_mount_options(spec) {
            let annotation = metadata.annotations().place().dotted_key(MOUNT_OPTIONS_ANNOTATION);
            problems.forbidden(annotation, "this type of volume takes no mount options");
        }
    }

    fn validate_update(&self, volume: PersistentVolume<'_>, old: PersistentVolume<'_>, problems: &mut Problems) {
        self.validate(volume, problems);
        // The first three of these paths are upstream's, and name no field.
        let (spec, old, root) = (volume.spec(), old.spec(), volume.place());
        if !sources::is_same_source(spec, old) {
            problems.forbidden(spec.place().child("persistentvolumesource"), "is immutable after creation");
        }
        problems.immutable(spec.volume_mode().at(root.child("volumeMode")), old.volume_mode());
        if old.node_affinity().is_some() && !is_same_affinity(spec, old) {
            let affinity = spec.node_affinity().at(root.child("nodeAffinity"));
            problems.invalid(affinity, "field is immutable, but that a beta label may give way to its successor");
        }
        if old.volume_attributes_class_name().is_some() && spec.volume_attributes_class_name().is_none() {
            problems.forbidden(spec.volume_attributes_class_name(), "may not be removed once it is set");
        }
    }

    fn warn(&self, volume: PersistentVolume<'_>, _: Option<PersistentVolume<'_>>, warnings: &mut Warnings) {
        let (annotations, spec) = (volume.metadata().annotations(), volume.spec());
        warn_class_annotation(annotations, warnings);
        if let Some(annotation) = annotations.get(MOUNT_OPTIONS_ANNOTATION) {
            warnings.about(annotation, "deprecated since v1.31: set the field mountOptions");
        }
        if spec.persistent_volume_reclaim_policy() == "Recycle" {
            warnings
                .about(spec.persistent_volume_reclaim_policy(), "Recycle is deprecated: provision volumes on demand");
        }
        warn_node_selector(spec.node_affinity().or_blank().required().or_blank(), warnings);
        // Upstream warns of these two only in a pod.
        warn_removed_driver(spec.cast(), &["flocker", "quobyte"], warnings);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        type Text = fn(PersistentVolume<'_>) -> String;
        let text = |name, description, cell: Text| Column::text(name, description, cell);
        vec![
            Column::name(),
            text("Capacity", "How much it holds.", |volume| {
                volume.spec().capacity().get("storage").map(|size| *size).unwrap_or_default().to_string()
            }),
            text("Access Modes", "How it can be mounted.", |volume| abbreviated_modes(volume.spec().access_modes())),
            text("Reclaim Policy", "What becomes of it when its claim is deleted.", |volume| {
                volume.spec().persistent_volume_reclaim_policy().to_string()
            }),
            text("Status", "Whether it is free, bound or released.", |volume| {
                if volume.metadata().is_being_deleted() { "Terminating" } else { *volume.status().phase() }.to_owned()
            }),
            text("Claim", "The claim that it is kept for.", |volume| {
                let claim = volume.spec().claim_ref().map(|claim| format!("{}/{}", claim.namespace(), claim.name()));
                claim.unwrap_or_default()
            }),
            text("StorageClass", "Its storage class.", |volume| {
                let annotated = volume.metadata().annotations().text(CLASS_ANNOTATION);
                annotated.unwrap_or(*volume.spec().storage_class_name()).to_owned()
            }),
            text("VolumeAttributesClass", "The class of its changeable attributes.", |volume| {
                or_unset(*volume.spec().volume_attributes_class_name())
            }),
            text("Reason", "Why it has failed, if it has.", |volume| volume.status().reason().to_string()),
            Column::age(),
            text("VolumeMode", "Whether it is a file system or a block device.", |volume| {
                or_unset(*volume.spec().volume_mode())
            })
            .wide(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

/// All of the spec but its source.
fn validate_terms(spec: PersistentVolumeSpec<'_>, problems: &mut Problems) {
    validate_access_modes(spec.access_modes(), problems);
    let capacity = spec.capacity();
    problems.require(capacity);
    if !capacity.keys().eq(["storage"]) {
        problems.unsupported(capacity, &["storage"]);
    }
    for (_, size) in capacity.iter() {
        problems.always(size).positive();
    }
    let policy = spec.persistent_volume_reclaim_policy();
    problems.optional(policy).one_of(&["Delete", "Recycle", "Retain"]);
    if policy == "Recycle" && spec.host_path().is_some_and(|source| file_path::is_root(&source.path())) {
        problems.forbidden(policy, "recycling the hostPath '/' would wipe the node");
    }
    if let Some(affinity) = *spec.node_affinity() {
        problems.require(affinity.required()).then(|selector, problems| validate_node_selector(*selector, problems));
    }
    problems.optional(spec.storage_class_name()).check(names::dns_subdomain);
    problems.optional(spec.volume_mode()).one_of(&VOLUME_MODES);
    if let Some(class) = spec.volume_attributes_class_name().present() {
        problems.require(class).check(names::dns_subdomain);
        if spec.csi().is_none() {
            problems.required(spec.csi(), "only a CSI volume can have a volumeAttributesClassName");
        }
    }
}

fn is_same_affinity<'a>(spec: PersistentVolumeSpec<'a>, old: PersistentVolumeSpec<'a>) -> bool {
    let is_same_requirement = |(new, old): (NodeSelectorRequirement<'a>, NodeSelectorRequirement<'a>)| {
        new.differences(old).all(|field| field == "key" && RENAMED_NODE_LABELS.contains(&(*old.key(), *new.key())))
    };
    let is_same_term = |(new, old): (NodeSelectorTerm<'a>, NodeSelectorTerm<'a>)| {
        let (labels, old_labels) = (new.match_expressions(), old.match_expressions());
        new.match_fields() == old.match_fields()
            && labels.len() == old_labels.len()
            && labels.iter().zip(old_labels.iter()).all(is_same_requirement)
    };
    let [terms, old] =
        [spec, old].map(|spec| spec.node_affinity().or_blank().required().or_blank().node_selector_terms());
    terms.len() == old.len() && terms.iter().zip(old.iter()).all(is_same_term)
}

struct Status;

impl Update<shape::PersistentVolume> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, volume: &mut PersistentVolumeDraft, old: PersistentVolume<'_>, context: &Context<'_>) {
        volume.spec().assign(old.spec());
        // A time that the client chose is kept.
        let (status, before) = (volume.status(), *old.status().last_phase_transition_time());
        let sent = status.view().last_phase_transition_time().filter(|sent| Some(*sent) != before);
        let implied = if status.view().phase() == old.status().phase() { before } else { Some(context.now) };
        status.last_phase_transition_time().set(sent.or(implied));
    }

    fn validate(&self, volume: PersistentVolume<'_>, _: PersistentVolume<'_>, problems: &mut Problems) {
        validate_finalizers(volume.metadata(), problems);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn volume(fields: &str) -> String {
        format!("spec: {}", merged("accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}", fields))
    }

    fn near(label: &str) -> String {
        let term = format!("{{matchExpressions: [{{key: {label}, operator: Exists}}]}}");
        format!("local: {{path: /a}}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}")
    }

    #[test]
    fn a_volume_has_a_size_and_one_source() {
        for (fields, problems) in [
            (near("a").as_str(), &[][..]),
            ("", &["Required spec"]),
            (
                "nfs: {server: a, path: /}, cephfs: {}, flexVolume: {}",
                &["Forbidden spec.cephFS", "Required spec.flexVolume.driver"],
            ),
            ("hostPath: {path: /a}, capacity: {cpu: 0}", &["Invalid spec.capacity[cpu]", "NotSupported spec.capacity"]),
            (
                "hostPath: {path: /}, persistentVolumeReclaimPolicy: Recycle",
                &["Forbidden spec.persistentVolumeReclaimPolicy"],
            ),
            (
                "hostPath: {path: /}, volumeAttributesClassName: ''",
                &["Required spec.csi", "Required spec.volumeAttributesClassName"],
            ),
            ("local: {path: a/..}", &["Invalid spec.local.path", "Required spec.nodeAffinity"]),
            ("cinder: {volumeID: a, secretRef: {name: a}}", &["Required spec.cinder.secretRef.namespace"]),
            (
                "csi: {driver: A.b, nodeExpandSecretRef: {name: a}}",
                &["Required spec.csi.nodeExpandSecretRef.namespace", "Required spec.csi.volumeHandle"],
            ),
        ] {
            assert_eq!(Trial::of(PersistentVolumes).create(&volume(fields)).problems, problems, "for {fields}");
        }
    }

    #[test]
    fn its_source_and_place_are_fixed() {
        let (beta, csi) = (near("beta.kubernetes.io/os"), "csi: {driver: a, volumeHandle: b}");
        for (old, new, problems) in [
            (csi, "csi: {driver: a, volumeHandle: b, controllerExpandSecretRef: {name: a, namespace: b}}", &[][..]),
            (
                csi,
                "csi: {driver: a, volumeHandle: c}, volumeMode: Block",
                &["Forbidden spec.persistentvolumesource", "Invalid volumeMode"],
            ),
            (&format!("{csi}, volumeAttributesClassName: a"), csi, &["Forbidden spec.volumeAttributesClassName"]),
            ("local: {path: /a}", &beta, &[]),
            (&beta, &near("kubernetes.io/os"), &[]),
            (&near("kubernetes.io/os"), &beta, &["Invalid nodeAffinity"]),
        ] {
            assert_eq!(Trial::of(PersistentVolumes).update(&volume(old), &volume(new)).problems, problems, "for {new}");
        }
    }

    #[test]
    fn a_change_of_phase_is_timed() {
        let (then, now, chosen) = ("2020-01-01T00:00:00Z", "2023-11-14T22:13:20Z", "2021-01-01T00:00:00Z");
        let status = |phase, time: &str| format!("status: {{phase: {phase}, lastPhaseTransitionTime: {time}}}");
        for (phase, sent, kept) in
            [("Bound", "null", then), ("Failed", "null", now), ("Failed", then, now), ("Failed", chosen, chosen)]
        {
            let written =
                Trial::of(PersistentVolumes).update_subresource("status", &status("Bound", then), &status(phase, sent));
            assert_eq!(written.at("status.lastPhaseTransitionTime"), format!("{kept:?}"));
        }
    }

    #[test]
    fn what_is_on_its_way_out_is_warned_of() {
        let annotated =
            |source| format!("metadata: {{annotations: {{{MOUNT_OPTIONS_ANNOTATION}: a}}}}\n{}", volume(source));
        let created = Trial::of(PersistentVolumes).create(&annotated("rbd: {monitors: [a], image: b}"));
        assert_eq!(
            (created.problems.len(), created.warnings.len(), created.at("spec.rbd.pool").as_str()),
            (0, 2, r#""rbd""#)
        );
        let refused = Trial::of(PersistentVolumes).create(&annotated("hostPath: {path: /}"));
        assert_eq!(refused.problems, [format!("Forbidden metadata.annotations.{MOUNT_OPTIONS_ANNOTATION}")]);
    }

    #[test]
    fn its_row_names_its_claim() {
        let row = Trial::of(PersistentVolumes).row(&volume("claimRef: {namespace: b, name: c}, storageClassName: d"));
        assert_eq!(row, "a | 1Gi | RWO | Retain | Pending | b/c | d | <unset> |  | <unknown> | Filesystem");
    }
}
