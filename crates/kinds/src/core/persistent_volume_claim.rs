use coracle_api::At;
use coracle_api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimDraft, PersistentVolumeClaimSpec, PersistentVolumeClaimSpecDraft,
    TypedLocalObjectReference, TypedLocalObjectReferenceDraft, TypedObjectReferenceDraft, shape,
};
use coracle_merge::Scope;
use coracle_object::{Quantity, names};
use coracle_policy::resources::is_native;

use crate::shared::claim::{
    CLASS_ANNOTATION, abbreviated_modes, data_source_groups, default_claim, validate_claim_spec,
    validate_claim_spec_but_groups, warn_claim_spec, warn_class_annotation,
};
use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::shared::resources::Amounts;
use crate::table::{Column, joined, or_unset};
use crate::{Context, Problems, Resource, Strategy, Subresources, Update, Warnings};

const RESIZE_STATES: [&str; 5] = [
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
];

pub(super) struct PersistentVolumeClaims;

impl Strategy for PersistentVolumeClaims {
    type Shape = shape::PersistentVolumeClaim;

    const RESOURCE: Resource = Resource {
        short_names: &["pvc"],
        scope: Scope::Except(&["status"]),
        returns_deleted: true,
        ..Resource::namespaced("persistentvolumeclaims")
    };

    fn default(&self, claim: &mut PersistentVolumeClaimDraft) {
        default_claim(claim);
    }

    fn prepare_create(&self, claim: &mut PersistentVolumeClaimDraft, _: &Context<'_>) {
        claim.status().reset();
        claim.status().phase().set("Pending");
        align_data_sources(claim.spec(), false);
    }

    fn prepare_update(&self, claim: &mut PersistentVolumeClaimDraft, old: PersistentVolumeClaim<'_>, _: &Context<'_>) {
        claim.status().assign(old.status());
        align_data_sources(claim.spec(), old.spec().data_source_ref().is_some());
    }

    fn validate(&self, claim: PersistentVolumeClaim<'_>, problems: &mut Problems) {
        validate_metadata(claim.metadata(), names::dns_subdomain, problems);
        validate_claim_spec(claim.spec(), problems);
    }

    fn validate_update(
        &self,
        claim: PersistentVolumeClaim<'_>,
        old: PersistentVolumeClaim<'_>,
        problems: &mut Problems,
    ) {
        // Upstream stops checking the group of a data source once there is one.
        if data_source_groups(old.spec()).next().is_some() {
            validate_metadata(claim.metadata(), names::dns_subdomain, problems);
            validate_claim_spec_but_groups(claim.spec(), problems);
        } else {
            self.validate(claim, problems);
        }
        validate_changes(claim, old, problems);
    }

    fn warn(&self, claim: PersistentVolumeClaim<'_>, _: Option<PersistentVolumeClaim<'_>>, warnings: &mut Warnings) {
        warn_class_annotation(claim.metadata().annotations(), warnings);
        warn_claim_spec(claim.spec(), warnings);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        type Text = fn(PersistentVolumeClaim<'_>) -> String;
        let text = |name, description, cell: Text| Column::text(name, description, cell);
        vec![
            Column::name(),
            text("Status", "Whether it is bound.", |claim| {
                if claim.metadata().is_being_deleted() { "Terminating" } else { *claim.status().phase() }.to_owned()
            }),
            text("Volume", "The volume that it is bound to.", |claim| claim.spec().volume_name().to_string()),
            text("Capacity", "How much that volume holds.", |claim| {
                if_bound(claim, storage(claim.status().capacity()).to_string())
            }),
            text("Access Modes", "How that volume can be mounted.", |claim| {
                if_bound(claim, abbreviated_modes(claim.status().access_modes()))
            }),
            text("StorageClass", "Its storage class.", |claim| {
                annotated_class(claim).or(*claim.spec().storage_class_name()).unwrap_or_default().to_owned()
            }),
            text("VolumeAttributesClass", "The class of its volume's changeable attributes.", |claim| {
                or_unset(*claim.spec().volume_attributes_class_name())
            }),
            Column::age(),
            text("VolumeMode", "Whether it asks for a file system or a block device.", |claim| {
                or_unset(*claim.spec().volume_mode())
            })
            .wide(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn if_bound(claim: PersistentVolumeClaim<'_>, cell: String) -> String {
    if claim.spec().volume_name().is_empty() { String::new() } else { cell }
}

fn storage(amounts: Amounts<'_>) -> Quantity {
    amounts.get("storage").map(At::get).unwrap_or_default()
}

fn annotated_class(claim: PersistentVolumeClaim<'_>) -> Option<&str> {
    claim.metadata().annotations().text(CLASS_ANNOTATION)
}

/// `dataSource` and `dataSourceRef` say the same, and either is filled in from the other.
fn align_data_sources(spec: &mut PersistentVolumeClaimSpecDraft, had_source: bool) {
    let is_foreign = |spec: PersistentVolumeClaimSpec<'_>| {
        spec.data_source_ref().or_blank().namespace().is_some_and(|namespace| !namespace.is_empty())
    };
    // A source in another namespace is behind a feature gate that is off.
    if is_foreign(spec.view()) && !had_source {
        spec.data_source_ref().clear();
    }
    match (*spec.view().data_source(), *spec.view().data_source_ref()) {
        (Some(source), None) if had_source || predates_references(source) => {
            let reference = TypedObjectReferenceDraft::build(|reference| copy_source(source, reference.cast()));
            spec.data_source_ref().set(reference);
        }
        (Some(_), None) => spec.data_source().clear(),
        (None, Some(reference)) if !is_foreign(spec.view()) => {
            let source = TypedLocalObjectReferenceDraft::build(|source| copy_source(reference.cast(), source));
            spec.data_source().set(source);
        }
        _ => {}
    }
}

/// `dataSource` alone has always dropped any other sort.
fn predates_references(source: TypedLocalObjectReference<'_>) -> bool {
    let sort = (source.api_group().unwrap_or_default(), *source.kind());
    matches!(sort, ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot"))
}

fn copy_source(from: TypedLocalObjectReference<'_>, to: &mut TypedLocalObjectReferenceDraft) {
    to.api_group().set(from.api_group());
    to.kind().set(from.kind());
    to.name().set(from.name());
}

fn validate_changes<'a>(claim: PersistentVolumeClaim<'a>, old: PersistentVolumeClaim<'a>, problems: &mut Problems) {
    let (spec, before, is_bound) = (claim.spec(), old.spec(), old.status().phase() == "Bound");

    // A class may be given late, or move from its annotation to its field.
    let (class, annotated) = (*spec.storage_class_name(), annotated_class(old));
    let gains_class =
        before.storage_class_name().is_none() && class.is_some() && (annotated.is_none() || annotated == class);
    let may_drop_annotation = gains_class && annotated_class(claim).is_none();
    if annotated_class(claim).unwrap_or_default() != annotated.unwrap_or_default() && !may_drop_annotation {
        let annotation = claim.metadata().annotations().place().dotted_key(CLASS_ANNOTATION);
        problems.invalid(annotation.holding(annotated_class(claim)), "field is immutable");
    }

    let (requests, old_requests) = (spec.resources().requests(), before.resources().requests());
    let others = |amounts: Amounts<'a>| amounts.iter().filter(|(name, _)| *name != "storage");
    let only_size_differs = spec.resources().limits() == before.resources().limits()
        && !requests.is_empty()
        && others(requests).eq(others(old_requests));
    let may_differ = |field: &str| match field {
        "volumeName" => before.volume_name().is_empty(),
        "storageClassName" => gains_class,
        "resources" => is_bound && only_size_differs,
        "volumeAttributesClassName" => is_bound,
        _ => false,
    };
    let changed = joined(spec.differences(before).filter(|field| !may_differ(field)));
    if !changed.is_empty() {
        // Clients match on the start of this.
        let detail = "spec is immutable after creation except resources.requests and volumeAttributesClassName";
        problems.forbidden(spec.place(), format_args!("{detail} for bound claims, but this update changes {changed}"));
    }

    // A request may shrink to give up on an expansion, but not to the size that the volume has.
    if storage(requests) < storage(old_requests) && storage(requests) <= storage(old.status().capacity()) {
        problems.forbidden(requests.place().dotted_key("storage"), "may not shrink to status.capacity or below");
    }
    // Upstream leaves `spec` out of this path.
    problems.immutable(spec.volume_mode().at(claim.place().child("volumeMode")), before.volume_mode());
    let attributes = spec.volume_attributes_class_name();
    let is_removed = attributes != before.volume_attributes_class_name() && attributes.unwrap_or_default().is_empty();
    if is_removed && old.status().current_volume_attributes_class_name().is_some() {
        problems.forbidden(attributes, "may not be removed once the volume has taken a class on");
    }
}

struct Status;

impl Update<shape::PersistentVolumeClaim> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, claim: &mut PersistentVolumeClaimDraft, old: PersistentVolumeClaim<'_>, _: &Context<'_>) {
        claim.spec().assign(old.spec());
    }

    fn validate(&self, claim: PersistentVolumeClaim<'_>, _: PersistentVolumeClaim<'_>, problems: &mut Problems) {
        validate_finalizers(claim.metadata(), problems);
        let status = claim.status();
        for (_, size) in status.capacity().iter() {
            problems.always(size).non_negative();
        }
        // Upstream reports a name, and a state too, at its map.
        let (states, allocated) = (status.allocated_resource_statuses(), status.allocated_resources());
        for (name, state) in states.iter() {
            validate_resource(states.place().holding(name), problems);
            problems.always(state.at(states.place())).one_of(&RESIZE_STATES);
        }
        for (name, size) in allocated.iter() {
            if validate_resource(allocated.place().holding(name), problems) {
                problems.always(size).non_negative();
            }
        }
    }
}

/// Returns whether it is `storage` or a third party's.
fn validate_resource(name: At<'_, &str>, problems: &mut Problems) -> bool {
    match names::qualified_name(&name) {
        Err(flaw) => problems.invalid(name, flaw),
        Ok(()) if is_native(&name) && name != "storage" => problems.unsupported(name, &["storage"]),
        Ok(()) => return true,
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn claim(fields: &str) -> String {
        format!("spec: {}", merged("accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}", fields))
    }

    #[test]
    fn a_claim_asks_for_a_size_and_modes() {
        Trial::of(PersistentVolumeClaims).judges(&[
            (&claim("storageClassName: '', volumeMode: Block"), &[]),
            ("", &["Required spec.accessModes", "Required spec.resources[storage]"]),
            (&claim("resources: {requests: {storage: 0}}, storageClassName: A"), &["Invalid spec.resources[storage]", "Invalid spec.storageClassName"]),
            (&claim("accessModes: [ReadWriteOncePod, ReadOnlyMany, a]"), &["Forbidden spec.accessModes", "NotSupported spec.accessModes"]),
            (&claim("dataSourceRef: {kind: Pod, name: a}"), &["Invalid spec.dataSource", "Invalid spec.dataSourceRef"]),
            (&claim("dataSource: {kind: PersistentVolumeClaim, name: a}, dataSourceRef: {apiGroup: A, kind: K, name: a}"), &["Invalid spec", "Invalid spec.dataSourceRef.apiGroup"]),
        ]);
    }

    #[test]
    fn each_data_source_is_filled_in_from_the_other() {
        for (fields, kind) in [
            ("dataSource: {kind: PersistentVolumeClaim, name: a}", r#""PersistentVolumeClaim""#),
            ("dataSourceRef: {apiGroup: a, kind: K, name: a}", r#""K""#),
            ("dataSource: {apiGroup: a, kind: K, name: a}", "null"),
            ("dataSourceRef: {apiGroup: a, kind: K, name: a, namespace: b}", "null"),
        ] {
            let created = Trial::of(PersistentVolumeClaims).create(&claim(fields));
            assert_eq!(
                [created.at("spec.dataSource.kind"), created.at("spec.dataSourceRef.kind")],
                [kind; 2],
                "{fields}"
            );
        }
    }

    #[test]
    fn a_pending_claim_may_only_gain_a_volume_and_a_class() {
        let annotated =
            |class, fields| format!("metadata: {{annotations: {{{CLASS_ANNOTATION}: {class}}}}}\n{}", claim(fields));
        let trial = Trial::of(PersistentVolumeClaims);
        trial.judges_updates(
            &claim(""),
            &[
                (&claim("volumeName: a, storageClassName: b"), &[]),
                (&claim("resources: {requests: {storage: 6Gi}}"), &["Forbidden spec"]),
                (&claim("volumeMode: Block"), &["Forbidden spec", "Invalid volumeMode"]),
            ],
        );
        trial.judges_updates(
            &annotated("a", ""),
            &[
                (&claim("storageClassName: a"), &[]),
                (&annotated("a", "storageClassName: b"), &["Forbidden spec"]),
                (&annotated("b", ""), &[&format!("Invalid metadata.annotations.{CLASS_ANNOTATION}")]),
            ],
        );
    }

    #[test]
    fn a_bound_claim_may_change_its_size_down_to_its_capacity() {
        let status = "status: {phase: Bound, capacity: {storage: 2Gi}, currentVolumeAttributesClassName: a}";
        let sized =
            |size| claim(&format!("volumeAttributesClassName: b, resources: {{requests: {{storage: {size}}}}}"));
        Trial::of(PersistentVolumeClaims).judges_updates(
            &format!("{status}\n{}", claim("volumeAttributesClassName: a")),
            &[
                (&sized("9Gi"), &[]),
                (&sized("3Gi"), &[]),
                (&sized("2Gi"), &["Forbidden spec.resources.requests.storage"]),
                (&claim(""), &["Forbidden spec.volumeAttributesClassName"]),
            ],
        );
    }

    #[test]
    fn its_status_tracks_storage_and_what_third_parties_add() {
        Trial::of(PersistentVolumeClaims).judges_statuses(
            &claim(""),
            &[
                ("status: {allocatedResources: {storage: 1, a.b/c: 1}, allocatedResourceStatuses: {storage: NodeResizePending}}", &[]),
                ("status: {capacity: {storage: -1}, allocatedResources: {cpu: -1}}", &["Invalid status.capacity[storage]", "NotSupported status.allocatedResources"]),
                ("status: {allocatedResourceStatuses: {'!': a}}", &["Invalid status.allocatedResourceStatuses", "NotSupported status.allocatedResourceStatuses"]),
            ],
        );
    }

    #[test]
    fn its_row_shows_a_size_only_once_it_has_a_volume() {
        let row = |fields| {
            let status = "status: {capacity: {storage: 2Gi}, accessModes: [ReadWriteMany, ReadWriteOnce]}";
            Trial::of(PersistentVolumeClaims).row(&format!("{status}\n{}", claim(fields)))
        };
        assert_eq!(row("volumeName: v"), "a | Pending | v | 2Gi | RWO,RWX |  | <unset> | <unknown> | Filesystem");
        assert_eq!(row("storageClassName: c"), "a | Pending |  |  |  | c | <unset> | <unknown> | Filesystem");
    }
}
