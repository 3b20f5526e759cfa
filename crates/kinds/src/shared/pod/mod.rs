//! The rules of a pod's spec, which a Pod shares with the template in every workload.

mod annotations;
mod containers;
mod defaults;
mod dns;
mod env;
mod files;
mod gates;
mod image;
mod mounts;
mod os;
mod placement;
mod ports;
mod probes;
mod profiles;
mod resources;
mod security;
mod spec;
#[cfg(test)]
pub(crate) mod testing;
mod tolerations;
mod volumes;
mod warnings;

use coracle_api::core::v1::{PodSpec, PodTemplateSpec, PodTemplateSpecDraft};
use coracle_api::meta::v1::ObjectMeta;

pub use self::annotations::MIRROR;
pub(crate) use self::annotations::validate_pod_annotations;
pub(crate) use self::containers::validate_image;
pub(crate) use self::gates::drop_gated_fields;
pub(crate) use self::profiles::{APPARMOR_PREFIX, adopt_apparmor_annotations, validate_profiles_agree};
pub(crate) use self::resources::validate_overhead;
pub(crate) use self::security::IDS;
pub(crate) use self::spec::validate_pod_spec;
pub(crate) use self::tolerations::validate_tolerations;
pub(crate) use self::warnings::warn_pod_spec;
use super::metadata::{validate_annotations, validate_labels};
use crate::{Problems, Warnings};

/// What a pod's spec is part of.
#[derive(Clone, Copy)]
pub(crate) enum Holder<'a> {
    Pod(ObjectMeta<'a>),
    Template,
}

pub(crate) fn default_pod_template(template: &mut PodTemplateSpecDraft) {
    if annotations::has_retired(template.view().metadata().annotations()) {
        template.metadata().annotations().retain(|key| !annotations::RETIRED.contains(&key));
    }
    defaults::default_spec(template.spec());
}

pub(crate) fn prepare_pod_template(template: &mut PodTemplateSpecDraft, _old: Option<PodTemplateSpec<'_>>) {
    drop_gated_fields(template.spec());
}

pub(crate) fn validate_pod_template(
    template: PodTemplateSpec<'_>,
    old: Option<PodTemplateSpec<'_>>,
    problems: &mut Problems,
) {
    // Upstream leaves `metadata` out of these paths.
    let (metadata, spec) = (template.metadata().at(template.place()), template.spec());
    validate_labels(metadata.labels(), problems);
    validate_annotations(metadata.annotations(), problems);
    validate_pod_annotations(metadata.annotations(), spec, problems);
    validate_pod_spec(spec, old.map(PodTemplateSpec::spec), Holder::Template, problems);
    validate_profiles_agree(metadata.annotations(), spec, Holder::Template, problems);
    problems.forbid(spec.ephemeral_containers(), "a template takes no ephemeral containers");
}

pub(crate) fn warn_pod_template(
    template: PodTemplateSpec<'_>,
    _old: Option<PodTemplateSpec<'_>>,
    warnings: &mut Warnings,
) {
    warn_pod_spec(template.metadata().annotations(), template.spec(), Holder::Template, warnings);
}

fn uses_host_users(spec: PodSpec<'_>) -> bool {
    spec.host_users() != Some(false)
}
