//! What an autoscaler measures, and what it aims for.

use coracle_api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscaler, MetricIdentifier, MetricSpec, MetricSpecDraft, MetricStatus,
    MetricTarget,
};
use coracle_object::{Quantity, names};

use crate::Problems;
use crate::shared::resources::container_resource_name;

pub(super) fn cpu_target(percent: i32) -> MetricSpecDraft {
    MetricSpecDraft::build(|metric| {
        metric.type_().set("Resource");
        let source = metric.resource().edit();
        source.name().set("cpu");
        source.target().type_().set("Utilization");
        source.target().average_utilization().set(percent);
    })
}

pub(super) fn validate_reference(
    reference: CrossVersionObjectReference<'_>,
    may_be_core: bool,
    problems: &mut Problems,
) {
    problems.require(reference.kind()).check(names::path_segment);
    problems.require(reference.name()).check(names::path_segment);
    let has_group = |text: &str| text.split_once('/').is_some_and(|(group, _)| !group.is_empty());
    problems
        .always(reference.api_version())
        .must(|text| text.matches('/').count() < 2, "is not a group and a version")
        .must(|text| may_be_core || has_group(text), "apiVersion must specify API group");
}

pub(super) fn validate_metric(metric: MetricSpec<'_>, problems: &mut Problems) {
    let sources = [
        ("Object", metric.object().place(), metric.object().is_some()),
        ("External", metric.external().place(), metric.external().is_some()),
        ("Pods", metric.pods().place(), metric.pods().is_some()),
        ("Resource", metric.resource().place(), metric.resource().is_some()),
        ("ContainerResource", metric.container_resource().place(), metric.container_resource().is_some()),
    ];
    problems.require(metric.type_());
    problems.always(metric.type_()).one_of(&["ContainerResource", "External", "Object", "Pods", "Resource"]);
    let has_several = sources.iter().filter(|(.., is_set)| *is_set).count() > 1;
    for (name, place, is_set) in sources {
        match (metric.type_() == name, is_set) {
            (true, false) => problems.required(place, "the metric's type calls for it"),
            (false, true) if has_several => {
                problems.forbidden(place, "a metric has only the source that its type names")
            }
            _ => {}
        }
    }
    validate_first_source(metric, problems);
}

fn validate_first_source(metric: MetricSpec<'_>, problems: &mut Problems) {
    let needs_amount = |target: MetricTarget<'_>, problems: &mut Problems| {
        if target.value().is_none() && target.average_value().is_none() {
            problems.required(target.average_value(), "must set value or averageValue");
        }
    };
    if let Some(source) = *metric.object() {
        validate_reference(source.described_object(), true, problems);
        validate_named(source.metric(), source.target(), problems);
        needs_amount(source.target(), problems);
    } else if let Some(source) = *metric.external() {
        validate_named(source.metric(), source.target(), problems);
        needs_amount(source.target(), problems);
        if source.target().average_value().is_some() {
            problems.forbid(source.target().value(), "may not be set with averageValue");
        }
    } else if let Some(source) = *metric.pods() {
        validate_named(source.metric(), source.target(), problems);
        problems.require(source.target().average_value());
    } else if let Some(source) = *metric.resource() {
        problems.require(source.name());
        validate_resource_target(source.target(), problems);
    } else if let Some(source) = *metric.container_resource() {
        problems.require(source.name()).check(container_resource_name);
        problems.require(source.container()).check(names::dns_label);
        validate_resource_target(source.target(), problems);
    }
}

fn validate_named(metric: MetricIdentifier<'_>, target: MetricTarget<'_>, problems: &mut Problems) {
    problems.require(metric.name()).check(names::path_segment);
    validate_target(target, problems);
}

fn validate_resource_target(target: MetricTarget<'_>, problems: &mut Problems) {
    validate_target(target, problems);
    if target.average_utilization().is_some() {
        problems.forbid(target.average_value(), "may not be set with averageUtilization");
    } else if target.average_value().is_none() {
        problems.required(target.average_utilization(), "must set averageValue or averageUtilization");
    }
}

fn validate_target(target: MetricTarget<'_>, problems: &mut Problems) {
    let is_known = |name: &str| matches!(name, "Utilization" | "Value" | "AverageValue");
    problems.require(target.type_());
    problems.always(target.type_()).must(is_known, "must be Utilization, Value or AverageValue");
    problems.optional(target.value()).positive();
    problems.optional(target.average_value()).positive();
    problems.optional(target.average_utilization()).positive();
}

/// `cpu: 7%/50%, 3/10 (avg) + 1 more...`
pub(super) fn describe_targets(autoscaler: HorizontalPodAutoscaler<'_>) -> String {
    const SHOWN: usize = 2;
    let (metrics, statuses) = (autoscaler.spec().metrics(), autoscaler.status().current_metrics());
    let shown = metrics.iter().take(SHOWN).enumerate();
    let shown: Vec<_> =
        shown.map(|(index, metric)| describe(metric, statuses.get(index).unwrap_or(MetricStatus::blank()))).collect();
    match metrics.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} + {more} more...", shown.join(", ")),
    }
}

fn describe(metric: MetricSpec<'_>, status: MetricStatus<'_>) -> String {
    let (resource, target, current) = match *metric.type_() {
        "Object" => ("", metric.object().or_blank().target(), status.object().or_blank().current()),
        "External" => ("", metric.external().or_blank().target(), status.external().or_blank().current()),
        "Pods" => ("", metric.pods().or_blank().target(), status.pods().or_blank().current()),
        "Resource" => {
            let source = metric.resource().or_blank();
            (*source.name(), source.target(), status.resource().or_blank().current())
        }
        _ => {
            let source = metric.container_resource().or_blank();
            (*source.name(), source.target(), status.container_resource().or_blank().current())
        }
    };
    let amount = |amount: Option<Quantity>| amount.map_or("<unknown>".to_owned(), |amount| amount.to_string());
    let percent = |percent: Option<i32>| percent.map_or("<unknown>".to_owned(), |percent| format!("{percent}%"));
    let average = format!("{}/{}", amount(*current.average_value()), amount(*target.average_value()));
    match (resource, target.average_value().is_some()) {
        ("", true) if metric.type_() == "Pods" => average,
        ("", true) => format!("{average} (avg)"),
        ("", false) => format!("{}/{}", amount(*current.value()), amount(*target.value())),
        (_, true) => format!("{resource}: {average}"),
        (_, false) => format!(
            "{resource}: {}/{}",
            percent(*current.average_utilization()),
            percent(*target.average_utilization())
        ),
    }
}
