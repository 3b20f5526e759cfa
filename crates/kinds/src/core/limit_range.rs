use std::collections::BTreeSet;

use coracle_api::core::v1::{LimitRange, LimitRangeDraft, LimitRangeItem, LimitRangeItemDraft, shape};
use coracle_api::{At, Entries, Slot, written};
use coracle_object::Quantity;
use coracle_object::names::{self, Flaw};
use coracle_policy::resources::may_overcommit;

use crate::shared::metadata::validate_metadata;
use crate::shared::resources::{container_resource_name, resource_name, round_resources};
use crate::{Context, Problems, Resource, Strategy};

type Amounts<'a> = Entries<'a, At<'a, Quantity>>;

pub(super) struct LimitRanges;

impl Strategy for LimitRanges {
    type Shape = shape::LimitRange;

    const RESOURCE: Resource =
        Resource { short_names: &["limits"], creates_on_update: true, ..Resource::namespaced("limitranges") };

    fn default(&self, range: &mut LimitRangeDraft) {
        range.spec().limits().iter_mut().for_each(default_limit);
    }

    /// This kind alone needs no name: it gets a UUID.
    fn prepare_create(&self, range: &mut LimitRangeDraft, _: &Context<'_>) {
        let uid = range.view().metadata().uid().to_string();
        range.metadata().name().or(uid);
    }

    fn validate(&self, range: LimitRange<'_>, problems: &mut Problems) {
        validate_metadata(range.metadata(), names::dns_subdomain, problems);
        problems.unique(range.spec().limits().iter().map(LimitRangeItem::type_));
        problems.optional(range.spec().limits()).each(validate_limit);
    }
}

fn default_limit(limit: &mut LimitRangeItemDraft) {
    if limit.view().type_() == "Container" {
        let given = limit.clone();
        let given = given.view();
        fill(limit.default(), &[given.max(), given.default()]);
        fill(limit.default_request(), &[given.min(), given.max(), given.default(), given.default_request()]);
    }
    round_resources(limit.max());
    round_resources(limit.min());
    round_resources(limit.default());
    round_resources(limit.default_request());
    round_resources(limit.max_limit_request_ratio());
}

/// Each resource gets its amount from the last source that has it.
fn fill(list: Slot<'_, written::Map<Quantity>>, sources: &[Amounts<'_>]) {
    list.extend(sources.iter().flat_map(|source| source.iter()));
}

fn limit_type(name: &str) -> Result<(), Flaw> {
    names::qualified_name(name)?;
    let is_known = name.contains('/') || matches!(name, "Pod" | "Container" | "PersistentVolumeClaim");
    names::ensure(is_known, "must be Pod, Container or PersistentVolumeClaim, or begin with a domain and a slash")
}

fn validate_limit(limit: LimitRangeItem<'_>, problems: &mut Problems) {
    problems.always(limit.type_()).check(limit_type);
    let type_ = *limit.type_();
    let mut lists = vec![limit.max(), limit.min(), limit.max_limit_request_ratio()];
    if type_ == "Pod" {
        problems.forbid(limit.default(), "a pod has no defaults of its own");
        problems.forbid(limit.default_request(), "a pod has no defaults of its own");
    } else {
        lists.extend([limit.default(), limit.default_request()]);
    }
    if type_ == "PersistentVolumeClaim" && !limit.min().contains_key("storage") && !limit.max().contains_key("storage")
    {
        // Upstream names a field that does not exist.
        problems.required(limit.place().child("limits"), "a claim's limit needs a minimum or a maximum of storage");
    }
    let rule = if matches!(type_, "Pod" | "Container") { container_resource_name } else { resource_name };
    let mut resources = BTreeSet::new();
    for (resource, amount) in lists.iter().flat_map(|list| list.iter()) {
        problems.always(amount.place().holding(resource)).check(rule);
        resources.insert(resource);
    }
    for resource in resources {
        validate_order(limit, resource, problems);
        validate_ratio(limit, resource, problems);
    }
}

/// min ≤ defaultRequest ≤ default ≤ max
fn validate_order<'a>(limit: LimitRangeItem<'a>, resource: &'a str, problems: &mut Problems) {
    let (min, max) = (limit.min().get(resource), limit.max().get(resource));
    let default_in = |list: Amounts<'a>| list.get(resource).filter(|_| limit.type_() != "Pod");
    let (request, default) = (default_in(limit.default_request()), default_in(limit.default()));
    let mut bound =
        |amount: Option<At<'a, Quantity>>, least: Option<At<'a, Quantity>>, most: Option<At<'a, Quantity>>| {
            let Some(amount) = amount else { return };
            if let Some(least) = least.filter(|least| amount < *least) {
                problems.invalid(amount, format_args!("must not be less than {}, which is {least}", least.place()));
            }
            if let Some(most) = most.filter(|most| amount > *most) {
                problems.invalid(amount, format_args!("must not be greater than {}, which is {most}", most.place()));
            }
        };
    bound(min, None, max);
    bound(default, min, max);
    bound(request, min, max);
    bound(request, default.filter(|_| !may_overcommit(resource)), default);
}

fn validate_ratio<'a>(limit: LimitRangeItem<'a>, resource: &'a str, problems: &mut Problems) {
    let Some(ratio) = limit.max_limit_request_ratio().get(resource) else { return };
    let millis = |amount: At<'_, Quantity>| (amount.nanos() / 1_000_000) as f64;
    if millis(ratio) < 1000.0 {
        problems.invalid(ratio, "must be at least 1");
    }
    if let (Some(min), Some(max)) = (limit.min().get(resource), limit.max().get(resource))
        && millis(ratio) / 1000.0 > millis(max) / millis(min)
    {
        problems.invalid(ratio, format_args!("must not be greater than max/min, which is {max}/{min}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn a_containers_defaults_come_from_its_bounds() {
        let bounds = "max: {cpu: 2, memory: 2Gi}, min: {cpu: 1, a.b/c: 1u}, default: {memory: 1Gi}";
        let created = Trial::of(LimitRanges)
            .create(&format!("spec: {{limits: [{{type: Container, {bounds}}}, {{type: a.b/c, {bounds}}}]}}"));
        assert_eq!(created.at("spec.limits.0.default"), r#"{"cpu":"2","memory":"1Gi"}"#);
        assert_eq!(created.at("spec.limits.0.defaultRequest"), r#"{"a.b/c":"1m","cpu":"2","memory":"1Gi"}"#);
        assert_eq!(created.at("spec.limits.1.defaultRequest"), "null");
    }

    #[test]
    fn types_names_and_amounts_fit_together() {
        for (limits, want) in [
            ("{type: Container, min: {cpu: 1}, max: {cpu: 2}, maxLimitRequestRatio: {cpu: 2}}", ""),
            ("{type: Pod}, {type: Pod}, {type: Node}", "Duplicate [1].type, Invalid [2].type"),
            ("{type: Pod, default: {cpu: 9}, max: {cpu: 1, pods: 1}}", "Forbidden [0].default, Invalid [0].max[pods]"),
            ("{type: PersistentVolumeClaim, max: {pods: 1}}", "Required [0].limits"),
            ("{type: Pod, min: {cpu: 2}, max: {cpu: 1}}", "Invalid [0].min[cpu]"),
            ("{type: a.b/c, min: {cpu: 2}, default: {cpu: 1}}", "Invalid [0].default[cpu]"),
            ("{type: Container, default: {cpu: 1}, defaultRequest: {cpu: 2}}", "Invalid [0].defaultRequest[cpu]"),
            ("{type: Container, default: {a.b/c: 2}, defaultRequest: {a.b/c: 1}}", "Invalid [0].defaultRequest[a.b/c]"),
            ("{type: Pod, maxLimitRequestRatio: {cpu: 0.9}}", "Invalid [0].maxLimitRequestRatio[cpu]"),
            (
                "{type: Pod, min: {cpu: 2}, max: {cpu: 3}, maxLimitRequestRatio: {cpu: 1.6}}",
                "Invalid [0].maxLimitRequestRatio[cpu]",
            ),
        ] {
            let problems = Trial::of(LimitRanges).create(&format!("spec: {{limits: [{limits}]}}")).problems;
            assert_eq!(problems.join(", ").replace("spec.limits", ""), want, "for {limits}");
        }
    }

    #[test]
    fn one_without_a_name_takes_its_uid() {
        let mut range = LimitRangeDraft::from_yaml("metadata: {uid: 1-a}").unwrap();
        LimitRanges.prepare_create(&mut range, &Trial::of(LimitRanges).context());
        assert_eq!(range.view().metadata().name(), "1-a");
    }
}
