//! `autoscaling/v2beta1` spelled a metric flat, and kept `behavior` in an annotation.

use coracle_api::Shape;
use coracle_api::autoscaling::v1::shape::HorizontalPodAutoscaler;
use coracle_object::{Map, Value, map};

use crate::manifests::Remark;
use crate::manifests::loose::{fill, get, get_mut, items, shift, take};

const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";

pub(super) fn adapt(autoscaler: &mut Value) -> Result<(), Remark> {
    for (list, side) in [("spec.metrics", "target"), ("status.currentMetrics", "current")] {
        for metric in items(autoscaler, list) {
            for name in ["containerResource", "external", "object", "pods", "resource"] {
                get_mut(metric, name).into_iter().for_each(|source| nest(source, name, side));
            }
        }
    }
    let Some(Value::Map(annotations)) = get_mut(autoscaler, "metadata.annotations") else { return Ok(()) };
    let Some(annotation) = annotations.remove(BEHAVIOR) else { return Ok(()) };
    if annotations.is_empty() {
        take(autoscaler, "metadata.annotations");
    }
    let unreadable = || Remark::error(&format!("metadata.annotations[{BEHAVIOR}]"), "it holds no scaling behavior");
    fill(autoscaler, "spec.behavior", behavior_in(annotation).ok_or_else(unreadable)?);
    Ok(())
}

/// `side` is `target` for a spec, and `current` for a status.
fn nest(source: &mut Value, name: &str, side: &str) {
    if name == "object" {
        shift(source, "target", "describedObject");
    }
    shift(source, "metricName", "metric.name");
    shift(source, if name == "external" { "metricSelector" } else { "selector" }, "metric.selector");
    for (flat, nested) in [
        (format!("{side}AverageUtilization"), "averageUtilization"),
        (format!("{side}AverageValue"), "averageValue"),
        (format!("{side}Value"), "value"),
        ("averageValue".to_owned(), "averageValue"),
    ] {
        shift(source, &flat, &format!("{side}.{nested}"));
    }
    if let Some(target) = get(source, "target") {
        let has = |amount| get(target, amount).is_some();
        let type_ = match name {
            _ if has("averageUtilization") => "Utilization",
            "object" if !has("averageValue") => "Value",
            "external" if has("value") => "Value",
            _ => "AverageValue",
        };
        fill(source, "target.type", type_);
    }
}

/// Version 1 has the same annotation, so its conversion reads it.
fn behavior_in(annotation: Value) -> Option<Value> {
    let version_1 =
        coracle_kinds::built_in().into_iter().find(|kind| kind.type_.meta() == HorizontalPodAutoscaler::TYPE)?;
    let carrier = map! { "metadata": map! { "annotations": Map::from_iter([(BEHAVIOR, annotation)]) } };
    get(&(version_1.conversion?.to_stored)(&carrier).into(), "spec.behavior").cloned()
}
