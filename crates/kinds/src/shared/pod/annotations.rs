//! Annotations that mean something on a pod.

use coracle_api::Shape;
use coracle_api::core::v1::{PodSpec, Toleration, shape};
use coracle_object::schema::Link;
use coracle_object::{Map, Oddities, Value, conform_record, json};

use super::profiles::validate_profile_annotations;
use super::tolerations::validate_toleration;
use crate::shared::metadata::Texts;
use crate::{Problems, Warnings};

/// Marks the copy that a kubelet makes of a static pod.
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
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
        problems.invalid(mirror, "must set spec.nodeName if mirror pod annotation is set");
    }
    if let Some(cost) = annotations.get(DELETION_COST) {
        let is_padded = cost.starts_with(['+', '0']) && cost != "0";
        problems.always(cost).must(|cost| !is_padded && cost.parse::<i32>().is_ok(), "must be a 32bit integer");
    }
    match annotations.text(TOLERATIONS).filter(|text| !text.is_empty()).map(parse_tolerations) {
        None => {}
        Some(Err(flaw)) => problems.invalid(annotations.place().holding(TOLERATIONS), flaw),
        Some(Ok(tolerations)) => {
            let list = annotations.place().dotted_key(TOLERATIONS);
            for (index, toleration) in tolerations.iter().enumerate() {
                validate_toleration(Toleration::of(toleration).at(list.index(index)), problems);
            }
        }
    }
    validate_profile_annotations(annotations, spec, problems);
}

fn parse_tolerations(text: &str) -> Result<Vec<Map>, String> {
    let record = shape::Toleration::RECORD;
    // Upstream reads these keys in any case.
    let respelled = |map: &Map| {
        let field = |key: &str| record.fields.iter().find(|field| field.name.eq_ignore_ascii_case(key));
        map.iter().filter_map(|(key, value)| Some((field(key)?.name.clone(), value.clone()))).collect::<Map>()
    };
    let read = |item: &Value| {
        let item = if item.is_null() {
            Map::new().into()
        } else {
            item.as_map().map_or(item.clone(), |map| respelled(map).into())
        };
        conform_record(&item, &Link::Static(record), &mut Oddities::default()).map_err(|mismatch| mismatch.to_string())
    };
    match json::parse(text.as_bytes()).map_err(|error| error.to_string())? {
        Value::Null => Ok(Vec::new()),
        list => list.as_list().ok_or("must be a JSON list of tolerations")?.iter().map(read).collect(),
    }
}

pub(super) fn warn_superseded_annotations(annotations: Texts<'_>, warnings: &mut Warnings) {
    for (key, field) in SUPERSEDED {
        if let Some(annotation) = annotations.get(key) {
            warnings.about(annotation, format_args!("does nothing any more: set the field {field}"));
        }
    }
}
