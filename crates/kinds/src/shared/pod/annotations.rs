//! Annotations that mean something on a pod.

use coracle_api::core::v1::{PodSpec, shape};
use coracle_api::{Items, Read};

use super::profiles::validate_profile_annotations;
use super::tolerations::validate_tolerations;
use crate::shared::json_annotation::parse_records;
use crate::shared::metadata::Texts;
use crate::{Problems, Warnings};

/// Marks the copy that a kubelet makes of a static pod.
pub const MIRROR: &str = "kubernetes.io/config.mirror";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";

/// These are dropped, so that no old kubelet runs containers that nothing has checked.
pub(super) const RETIRED: [&str; 4] = [
    "pod.alpha.kubernetes.io/init-container-statuses",
    "pod.alpha.kubernetes.io/init-containers",
    "pod.beta.kubernetes.io/init-container-statuses",
    "pod.beta.kubernetes.io/init-containers",
];

/// Annotations that do nothing any more, and the field that took the place of each.
const SUPERSEDED: [(&str, &str); 3] = [
    ("scheduler.alpha.kubernetes.io/critical-pod", "priorityClassName"),
    ("security.alpha.kubernetes.io/sysctls", "sysctls"),
    ("security.alpha.kubernetes.io/unsafe-sysctls", "sysctls"),
];

pub(super) fn has_retired(annotations: Texts<'_>) -> bool {
    RETIRED.iter().any(|key| annotations.contains_key(key))
}

pub(crate) fn validate_pod_annotations(annotations: Texts<'_>, spec: PodSpec<'_>, problems: &mut Problems) {
    if let Some(mirror) = annotations.get(MIRROR).filter(|_| spec.node_name().is_empty()) {
        problems.invalid(mirror, "a mirror pod needs a spec.nodeName");
    }
    if let Some(cost) = annotations.get(DELETION_COST) {
        let is_padded = cost.starts_with(['+', '0']) && cost != "0";
        problems.always(cost).must(|cost| !is_padded && cost.parse::<i32>().is_ok(), "must be a 32bit integer");
    }
    match annotations.text(TOLERATIONS).filter(|text| !text.is_empty()).map(parse_records::<shape::Toleration>) {
        None => {}
        Some(Err(flaw)) => problems.invalid(annotations.place().holding(TOLERATIONS), flaw),
        Some(Ok(tolerations)) => {
            validate_tolerations(
                Items::read(Some(&tolerations), annotations.place().dotted_key(TOLERATIONS)),
                problems,
            );
        }
    }
    validate_profile_annotations(annotations, spec, problems);
}

pub(super) fn warn_superseded_annotations(annotations: Texts<'_>, warnings: &mut Warnings) {
    for (key, field) in SUPERSEDED {
        if let Some(annotation) = annotations.get(key) {
            warnings.about(annotation, format_args!("does nothing any more: set the field {field}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{annotated, create, judges, warned_paths};

    #[test]
    fn annotations_with_a_meaning_are_checked() {
        judges(
            "metadata.annotations",
            |annotations| annotated(annotations, ""),
            &[
                ("controller.kubernetes.io/pod-deletion-cost: '-5'", &[]),
                (
                    "controller.kubernetes.io/pod-deletion-cost: '05'",
                    &["Invalid _[controller.kubernetes.io/pod-deletion-cost]"],
                ),
                ("kubernetes.io/config.mirror: ''", &["Invalid _[kubernetes.io/config.mirror]"]),
                ("scheduler.alpha.kubernetes.io/tolerations: '[{\"KEY\": \"a\"}]'", &[]),
                ("scheduler.alpha.kubernetes.io/tolerations: '{}'", &["Invalid _"]),
                (
                    "scheduler.alpha.kubernetes.io/tolerations: '[null]'",
                    &["Invalid _.scheduler.alpha.kubernetes.io/tolerations[0].operator"],
                ),
            ],
        );
    }

    #[test]
    fn old_annotations_are_dropped_or_warned_of() {
        let pod = annotated("pod.beta.kubernetes.io/init-containers: a, security.alpha.kubernetes.io/sysctls: b", "");
        assert_eq!(create(&pod).at("metadata.annotations"), r#"{"security.alpha.kubernetes.io/sysctls":"b"}"#);
        assert_eq!(warned_paths(&pod), ["metadata.annotations[security.alpha.kubernetes.io/sysctls]"]);
    }
}
