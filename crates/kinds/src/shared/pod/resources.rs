//! Requests and limits, of each container and of the pod as a whole.

use coracle_api::core::v1::{Container, PodSpec, ResourceClaim, ResourceRequirements};
use coracle_api::{At, Items, Place};
use coracle_object::{Quantity, names};
use coracle_policy::resources::{Bound, containers_total, huge_page_size, is_huge_pages, is_pod_level, may_overcommit};

use super::containers::Surroundings;
use crate::Problems;
use crate::seen::Seen;
use crate::shared::resources::{Amounts, container_resource_name, resource_name, validate_amount};

type NameRule = fn(At<'_, &str>, &mut Problems);

pub(super) fn validate_container_resources<'a>(
    container: Container<'a>,
    pod: &Surroundings<'a, '_>,
    problems: &mut Problems,
) {
    let resources = container.resources();
    validate_bounds(resources.place(), resources.limits(), resources.requests(), container_name, problems);
    validate_claims(resources.claims(), pod.claims, problems);
    validate_resize_policy(container, pod.spec, problems);
}

pub(super) fn validate_pod_resources<'a>(spec: PodSpec<'a>, claims: &Seen<&'a str>, problems: &mut Problems) {
    validate_overhead(spec.overhead(), problems);
    let Some(resources) = *spec.resources() else { return };
    if spec.is_for_windows() {
        return problems.forbidden(resources, "is not for a Windows pod");
    }
    if resources.claims().is_given() {
        problems.forbidden(resources.claims(), "only a container may have claims");
    }
    validate_bounds(resources.place(), resources.limits(), resources.requests(), pod_level_name, problems);
    validate_claims(resources.claims(), claims, problems);
    validate_containers_fit(spec, resources, problems);
}

pub(crate) fn validate_overhead(overhead: Amounts<'_>, problems: &mut Problems) {
    if !overhead.is_empty() {
        // Upstream judges overhead as the limits of a container, and its paths say so.
        let (place, no_requests) = (overhead.place(), ResourceRequirements::blank().requests());
        validate_bounds(place, overhead.at(place.child("limits")), no_requests, container_name, problems);
    }
}

fn container_name(name: At<'_, &str>, problems: &mut Problems) {
    problems.always(name).check(container_resource_name);
}

fn pod_level_name(name: At<'_, &str>, problems: &mut Problems) {
    match resource_name(&name) {
        Err(flaw) => problems.invalid(name, flaw),
        Ok(()) if !is_pod_level(&name) => problems.unsupported(name, &["cpu", "hugepages-", "memory"]),
        Ok(()) => {}
    }
}

fn validate_bounds<'a>(
    place: Place<'a>,
    limits: Amounts<'a>,
    requests: Amounts<'a>,
    validate_name: NameRule,
    problems: &mut Problems,
) {
    for (name, amount) in limits.iter().chain(requests.iter()) {
        validate_name(amount.place().holding(name), problems);
        validate_amount(name, amount, problems);
        if is_huge_pages(name) {
            problems.always(amount).must(|amount| is_whole_pages(name, amount), "must be a whole number of pages");
        }
    }
    for (name, request) in requests.iter() {
        // Upstream leaves the name out of these paths.
        let request = request.at(requests.place());
        match limits.get(name) {
            None if !may_overcommit(name) => {
                problems.required(limits, format_args!("a request of {name} needs a limit"))
            }
            Some(limit) if request != limit && !may_overcommit(name) => {
                problems.invalid(request, format_args!("must be equal to {name} limit of {limit}"));
            }
            Some(limit) if request > limit => {
                problems.invalid(request, format_args!("must be less than or equal to {name} limit of {limit}"));
            }
            _ => {}
        }
    }
    let names = || limits.keys().chain(requests.keys());
    if names().any(is_huge_pages) && !names().any(|name| matches!(name, "cpu" | "memory")) {
        problems.forbidden(place, "huge pages go only with an amount of cpu or memory");
    }
}

fn is_whole_pages(name: &str, amount: Quantity) -> bool {
    huge_page_size(name)
        .is_some_and(|page| page > Quantity::ZERO && page.is_whole() && amount.units() % page.units() == 0)
}

/// A container takes a claim whole or by its requests, and nothing twice.
fn validate_claims<'a>(claims: Items<'a, ResourceClaim<'a>>, known: &Seen<&'a str>, problems: &mut Problems) {
    let (mut touched, mut taken) = (Seen::new(), Seen::new());
    for claim in claims.iter() {
        // Upstream reports a claim's name at the claim.
        let Some(name) = problems.require(claim.name().at(claim.place())).get() else { continue };
        let (request, is_touched) = (claim.request(), !touched.insert(*name));
        if taken.contains((*name, "")) {
            problems.duplicate(name);
        } else {
            problems.optional(request).check(names::dns_label);
            if !taken.insert((*name, *request)) || request.is_empty() && is_touched {
                problems.duplicate(name);
            }
        }
        if !known.contains(*name) {
            problems.not_found(name);
        }
    }
}

fn validate_resize_policy(container: Container<'_>, spec: PodSpec<'_>, problems: &mut Problems) {
    let policies = container.resize_policy();
    problems.unique(policies.iter().map(|policy| policy.resource_name().at(policy.place())));
    for policy in policies.iter() {
        // Upstream reports both fields at the list.
        let (resource, restart) = (policy.resource_name(), policy.restart_policy().at(policies.place()));
        problems.require(resource.at(policies.place())).one_of(&["cpu", "memory"]);
        problems.require(restart).one_of(&["NotRequired", "RestartContainer"]);
        if spec.restart_policy() == "Never" && restart != "NotRequired" {
            problems.invalid(restart, "must be NotRequired in a pod that never restarts");
        }
    }
}

fn validate_containers_fit(spec: PodSpec<'_>, pod: ResourceRequirements<'_>, problems: &mut Problems) {
    let mut validate_total = |allowance: Option<At<'_, Quantity>>, total: Quantity| {
        if let Some(allowance) = allowance.filter(|allowance| *allowance < total) {
            problems.invalid(allowance, format_args!("must be at least the {total} of the containers together"));
        }
    };
    for (name, total) in containers_total(spec, Bound::Requests) {
        validate_total(pod.requests().get(name), total);
    }
    for (name, total) in containers_total(spec, Bound::Limits).into_iter().filter(|(name, _)| is_huge_pages(name)) {
        validate_total(pod.limits().get(name), total);
    }
    for (index, container) in spec.containers().iter().enumerate() {
        for (name, limit) in container.resources().limits().iter() {
            if let Some(most) = pod.limits().get(name).filter(|most| limit > *most) {
                // No such field exists, but it is upstream's path.
                let place = pod.place().child("containers").index(index).key(name).child("limits");
                problems.invalid(limit.at(place), format_args!("is over the pod's own limit of {most}"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, judges_containers, judges_specs, with_container, with_spec};

    #[test]
    fn requests_stay_within_limits() {
        let pod = |resources: &str| with_container(&format!("resources: {{{resources}}}"));
        judges(
            "spec.containers[0].resources",
            pod,
            &[
                ("requests: {cpu: 1}, limits: {cpu: 2, a.b/c: 1, hugepages-2Mi: 4Mi}", &[]),
                ("requests: {cpu: 2, gpu: 1}, limits: {cpu: 1}", &["Invalid _.requests", "Invalid _.requests[gpu]"]),
                ("requests: {a.b/c: 1}", &["Required _.limits"]),
                ("requests: {a.b/c: 1}, limits: {a.b/c: 2}", &["Invalid _.requests"]),
                (
                    "limits: {hugepages-2Mi: 3Mi}",
                    &["Forbidden _", "Invalid _.limits[hugepages-2Mi]", "Invalid _.requests[hugepages-2Mi]"],
                ),
                ("claims: [{}, {name: a}]", &["Required _.claims[0]", "NotFound _.claims[1]"]),
            ],
        );
    }

    #[test]
    fn a_claim_is_taken_whole_or_by_its_requests() {
        let pod = |claims: &str| {
            let container = format!("{{name: a, image: b, resources: {{claims: [{claims}]}}}}");
            with_spec(&format!("resourceClaims: [{{name: a, resourceClaimName: b}}], containers: [{container}]"))
        };
        judges(
            "spec.containers[0].resources.claims",
            pod,
            &[
                ("{name: a, request: b}, {name: a, request: c}", &[]),
                ("{name: a, request: b}, {name: a}", &["Duplicate _[1]"]),
                ("{name: a}, {name: a, request: B}", &["Duplicate _[1]"]),
            ],
        );
    }

    #[test]
    fn a_resource_has_one_resize_policy() {
        judges_containers(&[
            ("resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]", &[]),
            (
                "resizePolicy: [{resourceName: a}, {resourceName: a}]",
                &["Duplicate _.resizePolicy[1]", "NotSupported _.resizePolicy", "Required _.resizePolicy"],
            ),
        ]);
    }

    #[test]
    fn the_pods_own_resources_cover_its_containers() {
        judges_specs(&[
            ("overhead: {cpu: -1}", &["Invalid _.overhead.limits[cpu]"]),
            (
                "resources: {requests: {storage: 1}, claims: []}",
                &["NotSupported _.resources.requests[storage]", "Forbidden _.resources.claims"],
            ),
            ("resources: {}, os: {name: windows}", &["Forbidden _.resources"]),
            (
                "resources: {limits: {cpu: 1}, requests: {cpu: 1}}, containers: [{name: a, image: b, resources: {limits: {cpu: 2}}}]",
                &["Invalid _.resources.requests[cpu]", "Invalid _.resources.containers[0][cpu].limits"],
            ),
        ]);
    }
}
