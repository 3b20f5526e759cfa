use std::collections::HashSet;

use coracle_api::core::v1::{
    ResourceQuota, ResourceQuotaDraft, ResourceQuotaSpec, ScopedResourceSelectorRequirement, shape,
};
use coracle_api::{At, Entries, Located};
use coracle_merge::Scope;
use coracle_object::Quantity;
use coracle_object::names::{self, Flaw};

use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::shared::resources::{is_standard_quota_resource, round_resources, validate_amount};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

const POD_RESOURCES: &[&str] =
    &["pods", "cpu", "memory", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory"];

/// Each scope, and the standard resources that a quota with that scope can limit.
const SCOPES: [(&str, &[&str]); 7] = [
    ("BestEffort", &["pods"]),
    ("CrossNamespacePodAffinity", POD_RESOURCES),
    ("NotBestEffort", POD_RESOURCES),
    ("NotTerminating", POD_RESOURCES),
    ("PriorityClass", POD_RESOURCES),
    ("Terminating", POD_RESOURCES),
    ("VolumeAttributesClass", &["persistentvolumeclaims", "requests.storage"]),
];

const OPPOSITE_SCOPES: [[&str; 2]; 2] = [["BestEffort", "NotBestEffort"], ["Terminating", "NotTerminating"]];

pub(super) struct ResourceQuotas;

impl Strategy for ResourceQuotas {
    type Shape = shape::ResourceQuota;

    const RESOURCE: Resource = Resource {
        short_names: &["quota"],
        scope: Scope::Except(&["status"]),
        returns_deleted: true,
        ..Resource::namespaced("resourcequotas")
    };

    fn default(&self, quota: &mut ResourceQuotaDraft) {
        round_resources(quota.spec().hard());
        round_resources(quota.status().hard());
        round_resources(quota.status().used());
    }

    fn prepare_create(&self, quota: &mut ResourceQuotaDraft, _: &Context<'_>) {
        quota.status().reset();
    }

    fn prepare_update(&self, quota: &mut ResourceQuotaDraft, old: ResourceQuota<'_>, _: &Context<'_>) {
        quota.status().assign(old.status());
    }

    fn validate(&self, quota: ResourceQuota<'_>, problems: &mut Problems) {
        validate_metadata(quota.metadata(), names::dns_subdomain, problems);
        validate_spec(quota.spec(), problems);
    }

    fn validate_update(&self, quota: ResourceQuota<'_>, old: ResourceQuota<'_>, problems: &mut Problems) {
        validate_finalizers(quota.metadata(), problems);
        validate_spec(quota.spec(), problems);
        let scopes = quota.spec().scopes();
        if scopes.texts().collect::<HashSet<_>>() != old.spec().scopes().texts().collect() {
            problems.invalid(scopes, "field is immutable");
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![
            Column::name(),
            Column::text("Request", "What is used of each request and count.", |quota| usage(quota, false)),
            Column::text("Limit", "What is used of each limit.", |quota| usage(quota, true)),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::ResourceQuota> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, quota: &mut ResourceQuotaDraft, old: ResourceQuota<'_>, _: &Context<'_>) {
        quota.spec().assign(old.spec());
    }

    fn validate(&self, quota: ResourceQuota<'_>, _: ResourceQuota<'_>, problems: &mut Problems) {
        validate_finalizers(quota.metadata(), problems);
        validate_amounts(quota.status().hard(), problems);
        validate_amounts(quota.status().used(), problems);
    }
}

fn quota_resource_name(name: &str) -> Result<(), Flaw> {
    names::qualified_name(name)?;
    names::ensure(name.contains('/') || is_standard_quota_resource(name), "is not a resource that a quota counts")
}

fn validate_amounts<'a>(amounts: Entries<'a, At<'a, Quantity>>, problems: &mut Problems) {
    for (name, amount) in amounts.iter() {
        problems.always(amount.place().holding(name)).check(quota_resource_name);
        validate_amount(name, amount, problems);
    }
}

fn validate_spec(spec: ResourceQuotaSpec<'_>, problems: &mut Problems) {
    validate_amounts(spec.hard(), problems);
    // Upstream leaves the index out of all these paths.
    let (scopes, terms) = (spec.scopes(), spec.scope_selector().or_blank().match_expressions());
    for scope in scopes.iter() {
        problems.always(scope.at(scopes.place())).check(known_scope);
    }
    validate_scope_set(scopes, &scopes.texts().collect(), spec, problems);
    terms.iter().for_each(|term| validate_scope_term(term.at(terms.place()), problems));
    validate_scope_set(terms, &terms.iter().map(|term| *term.scope_name()).collect(), spec, problems);
}

fn known_scope(scope: &str) -> Result<(), Flaw> {
    names::ensure(SCOPES.iter().any(|(name, _)| *name == scope), "unsupported scope")
}

/// The scopes can all match one object, and that object uses each resource that is limited.
fn validate_scope_set<'a>(
    at: impl Located<'a>,
    scopes: &HashSet<&str>,
    spec: ResourceQuotaSpec<'_>,
    problems: &mut Problems,
) {
    for (scope, tracked) in SCOPES.iter().filter(|(scope, _)| scopes.contains(scope)) {
        if let Some(other) = spec.hard().keys().find(|name| is_standard_quota_resource(name) && !tracked.contains(name))
        {
            problems.invalid(at, format_args!("the scope {scope} does not apply to {other}"));
        }
    }
    for [one, other] in OPPOSITE_SCOPES.iter().filter(|pair| pair.iter().all(|scope| scopes.contains(scope))) {
        problems.invalid(at, format_args!("nothing is both {one} and {other}"));
    }
}

fn validate_scope_term(term: ScopedResourceSelectorRequirement<'_>, problems: &mut Problems) {
    let (scope, operator, values) = (term.scope_name(), term.operator(), term.values());
    problems.always(scope).check(known_scope);
    let is_yes_or_no = known_scope(&scope).is_ok() && !matches!(*scope, "PriorityClass" | "VolumeAttributesClass");
    if is_yes_or_no && operator != "Exists" {
        problems.invalid(operator, format_args!("must be Exists for the scope {scope}"));
    }
    match *operator {
        "In" | "NotIn" if values.is_empty() => problems.required(values, "this operator needs values"),
        "Exists" | "DoesNotExist" if !values.is_empty() => problems.invalid(values, "this operator takes no values"),
        "In" | "NotIn" | "Exists" | "DoesNotExist" => {}
        _ => problems.invalid(operator, "not a valid selector operator"),
    }
}

/// `cpu: 1/4, pods: 0/10`
fn usage(quota: ResourceQuota<'_>, of_limits: bool) -> String {
    let status = quota.status();
    let shown = status.hard().iter().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let used = |name| status.used().get(name).map_or(Quantity::ZERO, At::get);
    shown.map(|(name, hard)| format!("{name}: {}/{hard}", used(name))).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn names_and_amounts_are_checked_in_spec_and_status() {
        let trial = Trial::of(ResourceQuotas);
        trial.judges(&[
            ("spec: {hard: {count/jobs.batch: 1, requests.storage: 1Gi, cpu: 0.5}}", &[]),
            ("spec: {hard: {storage: 1, pods: 0.5}}", &["Invalid spec.hard[pods]", "Invalid spec.hard[storage]"]),
            ("status: {used: {cpu: -1}}", &[]),
        ]);
        trial.judges_statuses("", &[("status: {used: {cpu: -1}}", &["Invalid status.used[cpu]"])]);
    }

    #[test]
    fn scopes_fit_the_resources_and_each_other() {
        let refused: &[&str] = &["Invalid spec.scopes"];
        let trial = Trial::of(ResourceQuotas);
        trial.judges(&[
            ("spec: {scopes: [BestEffort, Terminating], hard: {pods: 1, a.b/c: 1}}", &[]),
            ("spec: {scopes: [BestEffort], hard: {cpu: 1}}", refused),
            ("spec: {scopes: [Terminating, NotTerminating]}", refused),
            ("spec: {scopes: [Other]}", refused),
        ]);
        trial.judges_updates(
            "spec: {scopes: [BestEffort, Terminating]}",
            &[("spec: {scopes: [Terminating, BestEffort]}", &[]), ("spec: {scopes: [BestEffort]}", refused)],
        );
    }

    #[test]
    fn only_scopes_with_names_take_values() {
        for (term, want) in [
            ("scopeName: PriorityClass, operator: In, values: [a]", ""),
            ("scopeName: PriorityClass, operator: In", "Required .values"),
            ("scopeName: Terminating, operator: DoesNotExist", "Invalid .operator"),
            ("scopeName: Terminating, operator: Exists, values: [a]", "Invalid .values"),
            ("scopeName: VolumeAttributesClass, operator: Exists", "Invalid "),
            ("scopeName: Other, operator: Near", "Invalid .operator, Invalid .scopeName"),
        ] {
            let text = format!("spec: {{hard: {{cpu: 1}}, scopeSelector: {{matchExpressions: [{{{term}}}]}}}}");
            let problems = Trial::of(ResourceQuotas).create(&text).problems;
            assert_eq!(problems.join(", ").replace("spec.scopeSelector.matchExpressions", ""), want, "for {term}");
        }
    }

    #[test]
    fn its_row_sets_limits_apart() {
        let text = "status: {hard: {cpu: 4, pods: 9, limits.memory: 1Gi}, used: {cpu: 0.5}}";
        assert_eq!(
            Trial::of(ResourceQuotas).row(text),
            "a | cpu: 500m/4, pods: 0/9 | limits.memory: 0/1Gi | <unknown>"
        );
    }
}
