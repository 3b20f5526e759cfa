//! The values of a metric in one form, whoever reported them.

use coracle_api::autoscaling::v2::MetricSpec;
use coracle_api::core::v1::shape::Pod;
use coracle_object::{Quantity, Text, Value, duration, time};
use coracle_registry::{Registry, Stored, Usage};
use jiff::Timestamp;

use super::survey::Survey;

#[derive(Debug, PartialEq)]
pub(super) struct Reading {
    /// The name of what was measured, if it has one.
    pub(super) of: Text,
    pub(super) millis: i64,
    /// When the measuring began, if it took time.
    pub(super) since: Option<Timestamp>,
}

pub(super) type Readings = Result<Vec<Reading>, String>;

pub(super) fn of_each_metric(registry: &Registry, survey: &Survey, pods: &[Stored<Pod>]) -> Vec<Readings> {
    let read = |(metric, answer): (MetricSpec<'_>, &Option<Result<Value, String>>)| match answer {
        Some(answer) => reported(answer.as_ref().map_err(String::clone)?, resource_of(metric)),
        None => simulated(registry, pods, resource_of(metric).unwrap_or_default()),
    };
    survey.spec.view().metrics().iter().zip(&survey.answers).map(read).collect()
}

/// A resource, and the container that uses it. That is empty for a whole pod.
pub(super) fn resource_of(metric: MetricSpec<'_>) -> Option<(&str, &str)> {
    let of_container = metric.container_resource().map(|source| (*source.name(), *source.container()));
    metric.resource().map(|source| (*source.name(), "")).or(of_container)
}

/// `None` unless each container that counts has an amount, and there is one.
pub(super) fn total<'a>(amounts: impl Iterator<Item = (&'a str, Option<i64>)>, container: &str) -> Option<i64> {
    let counted = amounts.filter(|(name, _)| container.is_empty() || *name == container).map(|(_, amount)| amount);
    counted.reduce(|sum, amount| Some(sum?.saturating_add(amount?)))?
}

fn simulated(registry: &Registry, pods: &[Stored<Pod>], (resource, container): (&str, &str)) -> Readings {
    let simulator = registry.simulator().ok_or("no APIService of metrics.k8s.io is available")?;
    let amount = |usage: &Usage| match resource {
        "cpu" => Some(usage.cpu.millis()),
        "memory" => Some(usage.memory.millis()),
        _ => None,
    };
    let reading = |pod: &Stored<Pod>| {
        let millis = total(simulator.usage(registry, pod).iter().map(|it| (&*it.container, amount(it))), container)?;
        Some(Reading { of: pod.name().into(), millis, since: None })
    };
    Ok(pods.iter().filter_map(reading).collect())
}

fn reported(list: &Value, resource: Option<(&str, &str)>) -> Readings {
    let items = list_at(list, "items").iter();
    let Some((resource, container)) = resource else {
        let reading = |item: &Value| {
            let of = text_at(item, &["describedObject", "name"]).unwrap_or_default().into();
            Some(Reading { of, millis: millis(item.get("value")?)?, since: None })
        };
        return items.map(reading).collect::<Option<_>>().ok_or_else(|| "the reply has an item with no amount".into());
    };
    let reading = |pod: &Value| {
        let amount = |of: &Value| millis(of.get("usage")?.get(resource)?);
        let amounts =
            list_at(pod, "containers").iter().map(|it| (text_at(it, &["name"]).unwrap_or_default(), amount(it)));
        let (end, window) =
            (text_at(pod, &["timestamp"]).and_then(time::parse), text_at(pod, &["window"]).and_then(duration::parse));
        let since = end.zip(window).and_then(|(end, window)| end.checked_sub(window).ok());
        Some(Reading { of: text_at(pod, &["metadata", "name"])?.into(), millis: total(amounts, container)?, since })
    };
    Ok(items.filter_map(reading).collect())
}

fn list_at<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value.get(key).and_then(Value::as_list).unwrap_or_default()
}

fn text_at<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().try_fold(value, |value, key| value.get(key))?.as_str()
}

/// A quantity may be a number in JSON.
fn millis(amount: &Value) -> Option<i64> {
    amount.as_str().map_or_else(|| amount.to_string().parse(), str::parse).ok().map(Quantity::millis)
}
