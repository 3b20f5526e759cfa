//! Claims on storage, whether they stand alone or are a template in a pod or a StatefulSet.

use coracle_api::core::v1::{
    PersistentVolumeClaimDraft, PersistentVolumeClaimSpec, PersistentVolumeClaimSpecDraft, TypedLocalObjectReference,
};
use coracle_api::{At, Items};
use coracle_object::names;

use super::label_selector::validate_label_selector;
use super::metadata::Texts;
use super::resources::{round_resources, warn_fractional_bytes};
use crate::table::joined;
use crate::{Problems, Warnings};

pub(crate) const CLASS_ANNOTATION: &str = coracle_api::core::v1::PersistentVolumeClaim::CLASS_ANNOTATION;

pub(crate) const VOLUME_MODES: [&str; 2] = ["Block", "Filesystem"];

const SINGLE_POD: &str = "ReadWriteOncePod";
const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", SINGLE_POD];

pub(crate) fn default_claim(claim: &mut PersistentVolumeClaimDraft) {
    default_claim_spec(claim.spec());
    let status = claim.status();
    status.phase().or("Pending");
    round_resources(status.capacity());
    round_resources(status.allocated_resources());
}

pub(crate) fn default_claim_spec(spec: &mut PersistentVolumeClaimSpecDraft) {
    spec.volume_mode().or("Filesystem");
    round_resources(spec.resources().limits());
    round_resources(spec.resources().requests());
}

pub(crate) fn validate_claim_spec(spec: PersistentVolumeClaimSpec<'_>, problems: &mut Problems) {
    validate_claim_spec_but_groups(spec, problems);
    for group in data_source_groups(spec) {
        problems.optional(group).check(names::dns_subdomain);
    }
}

/// The API groups that the data sources name.
pub(crate) fn data_source_groups(spec: PersistentVolumeClaimSpec<'_>) -> impl Iterator<Item = At<'_, &str>> {
    data_sources(spec).filter_map(|source| source.api_group().present())
}

fn data_sources(spec: PersistentVolumeClaimSpec<'_>) -> impl Iterator<Item = TypedLocalObjectReference<'_>> {
    spec.data_source().into_iter().chain(spec.data_source_ref().map(|source| source.cast()))
}

pub(crate) fn validate_claim_spec_but_groups(spec: PersistentVolumeClaimSpec<'_>, problems: &mut Problems) {
    validate_access_modes(spec.access_modes(), problems);
    if let Some(selector) = *spec.selector() {
        validate_label_selector(selector, problems);
    }
    // Upstream leaves `requests` out of this path.
    let size = spec.resources().requests().get("storage").map(At::get);
    problems.require(spec.resources().place().key("storage").holding(size)).positive();
    for class in [spec.storage_class_name(), spec.volume_attributes_class_name()].into_iter().filter_map(At::present) {
        problems.optional(class).check(names::dns_subdomain);
    }
    problems.optional(spec.volume_mode()).one_of(&VOLUME_MODES);
    validate_data_sources(spec, problems);
}

fn validate_data_sources(spec: PersistentVolumeClaimSpec<'_>, problems: &mut Problems) {
    for source in data_sources(spec) {
        problems.require(source.name());
        problems.require(source.kind());
        if source.api_group().unwrap_or_default().is_empty() && source.kind() != "PersistentVolumeClaim" {
            problems
                .invalid(source.kind().at(source.place()), "the core group has no source but PersistentVolumeClaim");
        }
    }
    let Some(reference) = *spec.data_source_ref() else { return };
    let namespace = reference.namespace().present().filter(|namespace| !namespace.is_empty());
    if let Some(namespace) = namespace {
        problems.always(namespace).check(names::dns_label);
    }
    if let Some(source) = *spec.data_source() {
        let agrees = namespace.is_none() && source == reference.cast();
        if !agrees {
            problems.invalid(source.at(spec.place()), "dataSource must be the same as dataSourceRef, or be left out");
        }
    }
}

pub(crate) fn validate_access_modes<'a>(modes: Items<'a, At<'a, &'a str>>, problems: &mut Problems) {
    // Upstream leaves the index out of this path.
    problems.require(modes).each(|mode, problems| _ = problems.always(mode.at(modes.place())).one_of(&ACCESS_MODES));
    if modes.contains(SINGLE_POD) && modes.texts().any(|mode| mode != SINGLE_POD && ACCESS_MODES.contains(&mode)) {
        problems.forbidden(modes, "ReadWriteOncePod must be the only access mode");
    }
}

pub(crate) fn warn_claim_spec(spec: PersistentVolumeClaimSpec<'_>, warnings: &mut Warnings) {
    warn_fractional_bytes(spec.resources().requests(), &["storage"], warnings);
    warn_fractional_bytes(spec.resources().limits(), &["storage"], warnings);
}

pub(crate) fn warn_class_annotation(annotations: Texts<'_>, warnings: &mut Warnings) {
    if let Some(annotation) = annotations.get(CLASS_ANNOTATION) {
        warnings.about(annotation, "deprecated since v1.8: set the field storageClassName");
    }
}

/// `RWO,RWX`
pub(crate) fn abbreviated_modes<'a>(modes: Items<'a, At<'a, &'a str>>) -> String {
    let known = ACCESS_MODES.into_iter().zip(["RWO", "ROX", "RWX", "RWOP"]);
    joined(known.filter(|(mode, _)| modes.contains(mode)).map(|(_, short)| short))
}
