use coracle_api::storage::v1::{VolumeAttachment, VolumeAttachmentDraft, VolumeAttachmentSource, shape};
use coracle_merge::Scope;
use coracle_object::names;

use crate::core::validate_inline_volume;
use crate::shared::metadata::{keep_metadata, total_bytes, validate_metadata};
use crate::shared::resources::round_resources;
use crate::shared::volume_sources::{default_sources, validate_csi_driver_name};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

const MAX_METADATA_BYTES: usize = 256 << 10;

pub(super) struct VolumeAttachments;

impl Strategy for VolumeAttachments {
    type Shape = shape::VolumeAttachment;

    const RESOURCE: Resource = Resource {
        scope: Scope::Except(&["status"]),
        requires_version: true,
        returns_deleted: true,
        ..Resource::cluster_wide("volumeattachments")
    };

    fn default(&self, attachment: &mut VolumeAttachmentDraft) {
        attachment.spec().source().inline_volume_spec().if_set(|volume| {
            round_resources(volume.capacity());
            default_sources(volume.cast());
        });
    }

    fn prepare_create(&self, attachment: &mut VolumeAttachmentDraft, _: &Context<'_>) {
        attachment.status().reset();
    }

    fn prepare_update(&self, attachment: &mut VolumeAttachmentDraft, old: VolumeAttachment<'_>, _: &Context<'_>) {
        attachment.status().assign(old.status());
    }

    fn validate(&self, attachment: VolumeAttachment<'_>, problems: &mut Problems) {
        validate_metadata(attachment.metadata(), names::dns_subdomain, problems);
        validate_spec(attachment, problems);
        // Upstream asks these two only of a new one.
        validate_csi_driver_name(attachment.spec().attacher(), problems);
        problems.optional(attachment.spec().source().persistent_volume_name()).check(names::dns_subdomain);
    }

    fn validate_update(&self, attachment: VolumeAttachment<'_>, old: VolumeAttachment<'_>, problems: &mut Problems) {
        validate_metadata(attachment.metadata(), names::dns_subdomain, problems);
        validate_spec(attachment, problems);
        problems.require(attachment.spec().attacher());
        problems.immutable(attachment.spec(), old.spec());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let attacher = |attachment: VolumeAttachment<'_>| attachment.spec().attacher().to_string();
        let volume = |attachment: VolumeAttachment<'_>| {
            attachment.spec().source().persistent_volume_name().unwrap_or_default().to_owned()
        };
        let node = |attachment: VolumeAttachment<'_>| attachment.spec().node_name().to_string();
        let attached = |attachment: VolumeAttachment<'_>| *attachment.status().attached();
        vec![
            Column::name(),
            Column::text("Attacher", "The driver that must act on it.", attacher).of_names(),
            Column::text("PV", "The volume to attach.", volume),
            Column::text("Node", "The node to attach it to.", node),
            Column::boolean("Attached", "Whether that has been done.", attached),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn validate_spec(attachment: VolumeAttachment<'_>, problems: &mut Problems) {
    validate_source(attachment.spec().source(), problems);
    problems.always(attachment.spec().node_name()).check(names::dns_subdomain);
}

fn validate_source(source: VolumeAttachmentSource<'_>, problems: &mut Problems) {
    const ONE: &str = "must have either `inlineVolumeSpec` or `persistentVolumeName`";
    match (*source.inline_volume_spec(), source.persistent_volume_name().present()) {
        (None, None) => problems.required(source, ONE),
        (Some(_), Some(_)) => problems.forbidden(source, format_args!("{ONE}, not both")),
        (Some(volume), None) => validate_inline_volume(volume, problems),
        (None, Some(name)) => drop(problems.require(name)),
    }
}

struct Status;

impl Update<shape::VolumeAttachment> for Status {
    const SCOPE: Scope = Scope::Except(&["metadata", "spec"]);

    fn prepare(&self, attachment: &mut VolumeAttachmentDraft, old: VolumeAttachment<'_>, _: &Context<'_>) {
        attachment.spec().assign(old.spec());
        keep_metadata(attachment.metadata(), old.metadata());
        // The gate MutableCSINodeAllocatableCount is off.
        attachment.status().attach_error().if_set(|error| error.error_code().clear());
        attachment.status().detach_error().if_set(|error| error.error_code().clear());
    }

    fn validate(&self, attachment: VolumeAttachment<'_>, _: VolumeAttachment<'_>, problems: &mut Problems) {
        validate_metadata(attachment.metadata(), names::dns_subdomain, problems);
        let status = attachment.status();
        if total_bytes(status.attachment_metadata()) > MAX_METADATA_BYTES {
            problems.too_long(status.attachment_metadata(), MAX_METADATA_BYTES);
        }
        for error in [status.attach_error(), status.detach_error()] {
            problems.always(error.or_blank().message()).max_bytes(1024);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn attaching(source: &str) -> String {
        format!("spec: {{attacher: d, nodeName: m, source: {{{source}}}}}\n")
    }

    fn inline(fields: &str) -> String {
        let volume = merged("accessModes: [ReadWriteOnce], csi: {driver: d, volumeHandle: h}", fields);
        attaching(&format!("inlineVolumeSpec: {volume}"))
    }

    #[test]
    fn it_names_one_volume_or_describes_it() {
        Trial::of(VolumeAttachments).judges(&[
            (&attaching("persistentVolumeName: v"), &[]),
            (&inline("volumeMode: Filesystem, persistentVolumeReclaimPolicy: Retain"), &[]),
            ("", &["Invalid spec.attacher", "Invalid spec.nodeName", "Required spec.attacher", "Required spec.source"]),
            (&attaching("persistentVolumeName: V"), &["Invalid spec.source.persistentVolumeName"]),
            (&attaching("persistentVolumeName: v, inlineVolumeSpec: {}"), &["Forbidden spec.source"]),
        ]);
    }

    #[test]
    fn an_inline_volume_has_nothing_that_binding_needs() {
        for (fields, problem) in [
            ("claimRef: {}", "Forbidden claimRef"),
            ("capacity: {storage: 1}", "Forbidden capacity"),
            ("nodeAffinity: {}", "Forbidden nodeAffinity"),
            ("storageClassName: a", "Forbidden storageClassName"),
            ("volumeMode: Block", "Forbidden volumeMode"),
            ("persistentVolumeReclaimPolicy: Delete", "Forbidden persistentVolumeReclaimPolicy"),
            ("csi: null, hostPath: {path: /a}", "Required csi"),
            ("accessModes: []", "Required accessModes"),
        ] {
            let want = problem.replace(' ', " spec.source.inlineVolumeSpec.");
            assert_eq!(Trial::of(VolumeAttachments).create(&inline(fields)).problems, [want]);
        }
    }

    #[test]
    fn only_its_status_changes() {
        let (trial, old) = (Trial::of(VolumeAttachments), attaching("persistentVolumeName: v"));
        trial.judges_updates(&old, &[(&attaching("persistentVolumeName: V"), &["Invalid spec"])]);
        let failed = format!("status: {{attachError: {{errorCode: -1, message: {}}}}}", "x".repeat(1025));
        let updated = trial.update_subresource("status", &old, &(failed + "\nmetadata: {labels: {a: b}}"));
        assert_eq!(updated.problems, ["TooLong status.attachError.message"]);
        assert_eq!([updated.at("status.attachError.errorCode"), updated.at("metadata.labels")], ["null", "null"]);
        assert_eq!(trial.row(&(old + "status: {attached: true}")), "a | d | v | m | true | <unknown>");
    }
}
