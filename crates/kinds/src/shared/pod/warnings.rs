//! What is allowed in a spec, but is probably not what was meant.

use coracle_api::core::v1::PodSpec;

use super::{Holder, annotations, dns, env, files, placement, ports, profiles};
use crate::Warnings;
use crate::seen::Seen;
use crate::shared::claim::warn_claim_spec;
use crate::shared::metadata::Texts;
use crate::shared::resources::warn_fractional_bytes;
use crate::shared::volume_sources::warn_removed_driver;

const BYTE_RESOURCES: [&str; 2] = ["memory", "ephemeral-storage"];

pub(crate) fn warn_pod_spec(annotations: Texts<'_>, spec: PodSpec<'_>, holder: Holder<'_>, warnings: &mut Warnings) {
    annotations::warn_superseded_annotations(annotations, warnings);
    profiles::warn_profile_annotations(annotations, spec, holder, warnings);
    placement::warn_placement(spec, warnings);
    dns::warn_dns(spec, warnings);
    ports::warn_ports(spec, warnings);
    warn_pull_secrets(spec, warnings);
    for volume in spec.volumes().iter() {
        warn_removed_driver(volume, &[], warnings);
        files::warn_files(volume, warnings);
        if let Some(claim) = volume.ephemeral().and_then(|source| *source.volume_claim_template()) {
            warn_claim_spec(claim.spec(), warnings);
        }
    }
    warn_fractional_bytes(spec.overhead(), &BYTE_RESOURCES, warnings);
    for container in spec.all_containers() {
        warn_fractional_bytes(container.resources().limits(), &BYTE_RESOURCES, warnings);
        warn_fractional_bytes(container.resources().requests(), &BYTE_RESOURCES, warnings);
        env::warn_hidden_variables(container, warnings);
    }
    let grace_period = spec.termination_grace_period_seconds();
    if grace_period.is_some_and(i64::is_negative) {
        warnings.about(grace_period, "is negative, and will be taken as 1");
    }
}

fn warn_pull_secrets(spec: PodSpec<'_>, warnings: &mut Warnings) {
    let mut seen = Seen::new();
    for name in spec.image_pull_secrets().iter().map(|secret| secret.name()) {
        if name.is_empty() {
            warnings.about(name, "is empty");
        } else if !seen.insert(*name) {
            warnings.about(name, format_args!("duplicate name {name:?}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{warned_paths, with_spec};

    #[test]
    fn likely_slips_are_warned_of() {
        let cases: &[(&str, &[&str])] = &[
            (
                "imagePullSecrets: [{name: a}, {name: a}, {}]",
                &["spec.imagePullSecrets[1].name", "spec.imagePullSecrets[2].name"],
            ),
            ("overhead: {cpu: 100m, memory: 100m}", &["spec.overhead[memory]"]),
            ("volumes: [{name: v, gitRepo: {repository: a}}]", &["spec.volumes[0].gitRepo"]),
        ];
        for (fields, paths) in cases {
            assert_eq!(warned_paths(&with_spec(fields)), *paths, "for {fields}");
        }
    }
}
