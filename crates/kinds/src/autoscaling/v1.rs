//! Version 1 knows only of CPU. All else travels in annotations, so that a version 1 client's update loses nothing.

use coracle_api::autoscaling::v2::{HorizontalPodAutoscalerBehavior as Behavior, MetricSpec, MetricStatusDraft};
use coracle_api::autoscaling::{v1, v2};
use coracle_api::{Draft, Shape};
use coracle_object::schema::Link;
use coracle_object::{Map, Oddities, Quantity, Text, Value, conform_record, json, protobuf, text};

use super::metrics::cpu_target;
use crate::Version;
use crate::shared::json_annotation;

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";

/// Whether an annotation is one of those that exist only in version 1.
pub(super) fn is_carrier(key: &str) -> bool {
    let tolerance = key.strip_prefix("autoscaling.alpha.kubernetes.io/");
    [METRICS, CURRENT_METRICS, CONDITIONS, BEHAVIOR].contains(&key)
        || matches!(tolerance, Some("scale-down-tolerance" | "scale-up-tolerance"))
}

pub(super) struct V1;

impl Version for V1 {
    type Served = v1::shape::HorizontalPodAutoscaler;
    type Stored = v2::shape::HorizontalPodAutoscaler;

    /// An annotation that cannot be read is dropped.
    fn to_stored(old: v1::HorizontalPodAutoscaler<'_>) -> v2::HorizontalPodAutoscalerDraft {
        let mut new: v2::HorizontalPodAutoscalerDraft = common_fields(old.as_map());
        let annotation = |key| old.metadata().annotations().text(key);
        let metrics = annotation(METRICS).and_then(read::<v1::shape::MetricSpec>).unwrap_or_default();
        new.spec().metrics().extend(metrics.iter().map(|metric| Draft::from_map(nested(metric, "target"))));
        new.spec().metrics().extend(old.spec().target_cpu_utilization_percentage().map(cpu_target));
        new.spec().behavior().set(annotation(BEHAVIOR).and_then(read_behavior));

        let cpu = old.status().current_cpu_utilization_percentage().map(|percent| {
            MetricStatusDraft::build(|status| {
                status.type_().set("Resource");
                status.resource().edit().name().set("cpu");
                status.resource().edit().current().average_utilization().set(percent);
            })
        });
        match annotation(CURRENT_METRICS).and_then(read::<v1::shape::MetricStatus>) {
            Some(all) => new
                .status()
                .current_metrics()
                .extend(all.iter().map(|status| Draft::from_map(nested(status, "current")))),
            None => new.status().current_metrics().extend(cpu),
        }
        let conditions = annotation(CONDITIONS).and_then(read::<v1::shape::HorizontalPodAutoscalerCondition>);
        new.status().conditions().extend(conditions.into_iter().flatten().map(Draft::from_map));
        new.metadata().annotations().retain(|key| !is_carrier(key));
        new
    }

    fn from_stored(new: v2::HorizontalPodAutoscaler<'_>) -> v1::HorizontalPodAutoscalerDraft {
        let (mut old, spec, status): (v1::HorizontalPodAutoscalerDraft, _, _) =
            (common_fields(new.as_map()), new.spec(), new.status());
        old.spec().target_cpu_utilization_percentage().set(spec.metrics().iter().find_map(cpu_percentage));
        let resources = status
            .current_metrics()
            .iter()
            .filter(|status| status.type_() == "Resource")
            .map(|status| status.resource().or_blank());
        let mut cpu = resources
            .filter(|resource| resource.name() == "cpu")
            .filter_map(|cpu| *cpu.current().average_utilization());
        old.status().current_cpu_utilization_percentage().set(cpu.next_back());

        let others = spec.metrics().iter().filter(|metric| cpu_percentage(*metric).is_none());
        let carried = [
            (METRICS, print::<v1::shape::MetricSpec>(others.map(|metric| flattened(metric.as_map(), "target")))),
            (
                CURRENT_METRICS,
                print::<v1::shape::MetricStatus>(
                    status.current_metrics().iter().map(|one| flattened(one.as_map(), "current")),
                ),
            ),
            (
                CONDITIONS,
                print::<v1::shape::HorizontalPodAutoscalerCondition>(
                    status.conditions().iter().map(|one| one.as_map().clone()),
                ),
            ),
            (BEHAVIOR, spec.behavior().map(print_behavior)),
        ];
        old.metadata().annotations().extend(carried.into_iter().filter_map(|(key, text)| Some((key, text?))));
        old
    }
}

/// All that `S` has a field of the same name for.
fn common_fields<S: Shape>(object: &Map) -> Draft<S> {
    Draft::from_map(
        conform_record(&object.clone().into(), &Link::Static(S::RECORD), &mut Oddities::default()).unwrap_or_default(),
    )
}

fn cpu_percentage(metric: MetricSpec<'_>) -> Option<i32> {
    let source = metric.resource().filter(|source| metric.type_() == "Resource" && source.name() == "cpu")?;
    *source.target().average_utilization()
}

fn read<S: Shape>(text: &str) -> Option<Vec<Map>> {
    let items = json_annotation::parse_records::<S>(text).ok()?;
    Some(items.as_list().unwrap_or_default().iter().filter_map(Value::as_map).cloned().collect())
}

/// As Go prints a list of `S`, or `None` for no items.
fn print<S: Shape>(items: impl Iterator<Item = Map>) -> Option<String> {
    let printed = items.map(|item| {
        let mut text = Vec::new();
        json::transcode(&protobuf::to_vec(&item, S::RECORD), S::RECORD, None, &mut text).ok()?;
        String::from_utf8(text).ok()
    });
    let printed = printed.collect::<Option<Vec<_>>>()?;
    (!printed.is_empty()).then(|| format!("[{}]", printed.join(",")))
}

/// Where each field of a version 1 source is in version 2. `side` is `target` for a spec, and `current` for a status.
fn moves(source: &str, side: &'static str) -> Vec<(Text, &'static str, &'static str)> {
    let amount = |suffix: &str, name| (text!("{side}{suffix}"), side, name);
    let identifier =
        |selector: &str| [("metricName".into(), "metric", "name"), (selector.into(), "metric", "selector")];
    let (value, average) = (amount("Value", "value"), amount("AverageValue", "averageValue"));
    match source {
        "object" => {
            let own = [("target".into(), "", "describedObject"), value, ("averageValue".into(), side, "averageValue")];
            [&identifier("selector")[..], &own].concat()
        }
        "pods" => [&identifier("selector")[..], &[average]].concat(),
        "external" => [&identifier("metricSelector")[..], &[value, average]].concat(),
        _ => vec![
            ("name".into(), "", "name"),
            ("container".into(), "", "container"),
            amount("AverageUtilization", "averageUtilization"),
            average,
        ],
    }
}

fn with_sources(metric: &Map, convert: impl Fn(&str, &Map) -> Map) -> Map {
    metric
        .iter()
        .map(|(key, value)| (key.clone(), value.as_map().map_or(value.clone(), |source| convert(key, source).into())))
        .collect()
}

fn flattened(metric: &Map, side: &'static str) -> Map {
    with_sources(metric, |name, source| {
        let moved = moves(name, side).into_iter().filter_map(|(flat, outer, inner)| {
            let holder = if outer.is_empty() { source } else { source.get(outer)?.as_map()? };
            Some((flat, holder.get(inner)?.clone()))
        });
        moved.collect()
    })
}

fn nested(metric: &Map, side: &'static str) -> Map {
    with_sources(metric, |name, source| {
        let mut nested = Map::new();
        for (flat, outer, inner) in moves(name, side) {
            if let Some(value) = source.get(&flat) {
                if outer.is_empty() { &mut nested } else { nested.slot(outer).make_map() }.insert(inner, value.clone());
            }
        }
        let target = nested.slot(side).make_map();
        if let Some(amount) = unavoidable_amount(name, side).filter(|amount| !target.contains_key(amount)) {
            target.insert(amount, Quantity::default());
        }
        if side == "target" {
            let is_absolute =
                target.contains_key("value") && (name == "external" || !target.contains_key("averageValue"));
            let by_amount = if is_absolute { "Value" } else { "AverageValue" };
            target.insert("type", if target.contains_key("averageUtilization") { "Utilization" } else { by_amount });
        }
        nested
    })
}

/// The amount that version 1 cannot leave out. Upstream reads a missing one as zero, and in a target then refuses it.
fn unavoidable_amount(source: &str, side: &str) -> Option<&'static str> {
    match (source, side) {
        ("object", _) | ("external", "current") => Some("value"),
        ("pods", _) | (_, "current") => Some("averageValue"),
        _ => None,
    }
}

/// Upstream prints a struct that has no JSON names, so the keys are capitalised and nothing is left out.
fn print_behavior(behavior: Behavior<'_>) -> String {
    let [up, down] = [*behavior.scale_up(), *behavior.scale_down()].map(|rules| {
        let Some(rules) = rules else { return "null".to_owned() };
        let policies = rules.policies().iter().map(|policy| {
            format!(
                r#"{{"Type":{},"Value":{},"PeriodSeconds":{}}}"#,
                Value::from(policy.type_()),
                policy.value(),
                policy.period_seconds()
            )
        });
        format!(
            r#"{{"StabilizationWindowSeconds":{},"SelectPolicy":{},"Policies":[{}],"Tolerance":{}}}"#,
            Value::from(rules.stabilization_window_seconds()),
            Value::from(rules.select_policy()),
            policies.collect::<Vec<_>>().join(","),
            Value::from(rules.tolerance()),
        )
    });
    format!(r#"{{"ScaleUp":{up},"ScaleDown":{down}}}"#)
}

fn read_behavior(text: &str) -> Option<v2::HorizontalPodAutoscalerBehaviorDraft> {
    fn uncapitalised(value: &Value) -> Value {
        let lower = |key: &Text| {
            key.split_at_checked(1).map_or(key.clone(), |(first, rest)| text!("{}{rest}", first.to_lowercase()))
        };
        match value {
            Value::Map(map) => {
                map.iter().map(|(key, value)| (lower(key), uncapitalised(value))).collect::<Map>().into()
            }
            Value::List(items) => items.iter().map(uncapitalised).collect(),
            other => other.clone(),
        }
    }
    let behavior: v2::HorizontalPodAutoscalerBehaviorDraft =
        common_fields(uncapitalised(&json_annotation::parse(text).ok()?).as_map()?);
    (!behavior.view().is_blank()).then_some(behavior)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_on_the_way_through_version_1() {
        let stored = v2::HorizontalPodAutoscalerDraft::from_yaml(
            "spec:
               maxReplicas: 3
               behavior: {scaleUp: {selectPolicy: Min, policies: [{type: Pods, value: 4, periodSeconds: 15}]}}
               metrics:
               - {type: Pods, pods: {metric: {name: q}, target: {type: AverageValue, averageValue: 10}}}
               - {type: Object, object: {describedObject: {kind: K, name: o}, metric: {name: q}, target: {type: Value, value: 2}}}
               - {type: External, external: {metric: {name: q, selector: {matchLabels: {a: b}}}, target: {type: Value, value: 2}}}
               - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
status:
               conditions: [{type: AbleToScale, status: 'True'}]
               currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 7, averageValue: 1}}}]",
        )
        .unwrap();
        let old = V1::from_stored(stored.view());
        let (spec, annotations) = (old.view().spec(), old.view().metadata().annotations());
        assert_eq!(
            (*spec.target_cpu_utilization_percentage(), *old.view().status().current_cpu_utilization_percentage()),
            (Some(50), Some(7))
        );
        assert!(
            annotations
                .text(METRICS)
                .unwrap()
                .starts_with(r#"[{"type":"Pods","pods":{"metricName":"q","targetAverageValue":"10"}},"#)
        );
        assert_eq!(V1::to_stored(old.view()), stored);
    }

    #[test]
    fn an_object_metric_with_only_an_average_comes_back_with_a_value_of_zero() {
        let metric = |target| {
            let text =
                format!("spec: {{metrics: [{{type: Object, object: {{target: {{type: AverageValue, {target}}}}}}}]}}");
            v2::HorizontalPodAutoscalerDraft::from_yaml(&text).unwrap()
        };
        let back = V1::to_stored(V1::from_stored(metric("averageValue: 3").view()).view());
        assert_eq!(back.view().spec(), metric("averageValue: 3, value: 0").view().spec());
    }

    #[test]
    fn an_external_status_with_only_an_average_does_too() {
        let status = |current| {
            let text =
                format!("status: {{currentMetrics: [{{type: External, external: {{current: {{{current}}}}}}}]}}");
            v2::HorizontalPodAutoscalerDraft::from_yaml(&text).unwrap()
        };
        let back = V1::to_stored(V1::from_stored(status("averageValue: 3").view()).view());
        assert_eq!(back.view().status(), status("averageValue: 3, value: 0").view().status());
    }
}
