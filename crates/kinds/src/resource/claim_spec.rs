//! What a claim asks for, in a ResourceClaim or in a template of one.

use coracle_api::resource::v1::{
    DeviceConstraint, DeviceRequest, DeviceToleration, ExactDeviceRequest, ExactDeviceRequestDraft, ResourceClaimSpec,
    ResourceClaimSpecDraft,
};
use coracle_api::{At, Items};
use coracle_object::names;

use super::names::validate_attribute_name;
use super::parameters::{MAX_CONFIGS, validate_opaque};
use super::selectors::validate_selectors;
use crate::Problems;
use crate::seen::Seen;

pub(super) const MAX_REQUESTS: usize = 32;

/// An alternative in `firstAvailable` is edited as an exact request, whose fields it has.
fn each_request(spec: &mut ResourceClaimSpecDraft, edit: fn(&mut ExactDeviceRequestDraft)) {
    for request in spec.devices().requests().iter_mut() {
        request.exactly().if_set(edit);
        request.first_available().iter_mut().for_each(|alternative| edit(alternative.cast()));
    }
}

pub(super) fn default_spec(spec: &mut ResourceClaimSpecDraft) {
    each_request(spec, |request| {
        request.allocation_mode().or("ExactCount");
        if request.view().allocation_mode() == "ExactCount" {
            request.count().or(1);
        }
        request.tolerations().iter_mut().for_each(|toleration| toleration.operator().or("Equal"));
    });
}

/// Upstream keeps `tolerations` and `distinctAttribute`, although their gates are off too.
pub(super) fn drop_gated(spec: &mut ResourceClaimSpecDraft) {
    each_request(spec, |request| request.capacity().clear());
}

pub(super) fn validate_spec(spec: ResourceClaimSpec<'_>, problems: &mut Problems) {
    let (devices, requests) = (spec.devices(), RequestNames::of(spec));
    problems.optional(devices.requests()).max_items(MAX_REQUESTS).each(validate_request);
    problems.unique(devices.requests().iter().map(DeviceRequest::name));
    problems.optional(devices.constraints()).max_items(32).each(|constraint, problems| {
        requests.validate_references(constraint.requests(), problems);
        validate_constraint(constraint, problems);
    });
    problems.optional(devices.config()).max_items(MAX_CONFIGS).each(|config, problems| {
        requests.validate_references(config.requests(), problems);
        validate_opaque(config.opaque(), problems);
    });
}

fn validate_request(request: DeviceRequest<'_>, problems: &mut Problems) {
    const ONE: &str = "must have either `exactly` or `firstAvailable`";
    let alternatives = request.first_available();
    problems.always(request.name()).check(names::dns_label);
    problems.optional(request.exactly()).then(|exact, problems| validate_exact(*exact, problems));
    problems.optional(alternatives).max_items(8).each(|alternative, problems| {
        problems.always(alternative.name()).check(names::dns_label);
        validate_exact(alternative.cast(), problems);
    });
    problems.unique(alternatives.iter().map(|alternative| alternative.name()));
    match (request.exactly().is_some(), !alternatives.is_empty()) {
        (false, false) => problems.required(request, ONE),
        (true, true) => problems.invalid(request.place(), format_args!("{ONE}, not both")),
        _ => {}
    }
}

fn validate_exact(request: ExactDeviceRequest<'_>, problems: &mut Problems) {
    problems.require(request.device_class_name()).check(names::dns_subdomain);
    validate_selectors(request.selectors(), problems);
    match *request.allocation_mode() {
        "All" => drop(problems.always(request.count()).must(|count| count == 0, "is only for the mode ExactCount")),
        "ExactCount" => drop(problems.always(request.count()).positive()),
        _ => problems.unsupported(request.allocation_mode(), &["All", "ExactCount"]),
    }
    problems.optional(request.tolerations()).each(validate_toleration);
}

fn validate_toleration(toleration: DeviceToleration<'_>, problems: &mut Problems) {
    problems.optional(toleration.key()).check(names::qualified_name);
    match *toleration.operator() {
        "Equal" => drop(problems.always(toleration.value()).check(names::label_value)),
        "Exists" => drop(problems.always(toleration.value()).must(str::is_empty, "is only for the operator Equal")),
        _ => problems.unsupported(toleration.operator(), &["Equal", "Exists"]),
    }
    problems.optional(toleration.effect()).one_of(&["NoExecute", "NoSchedule"]);
}

fn validate_constraint(constraint: DeviceConstraint<'_>, problems: &mut Problems) {
    match constraint.match_attribute().present().or(constraint.distinct_attribute().present()) {
        Some(name) => {
            validate_attribute_name(name, problems);
            problems.optional(name).must(|name| name.contains('/'), "must begin with a domain and a slash");
        }
        None => problems.required(constraint.match_attribute(), ""),
    }
}

/// What the rest of a claim may refer to: `request`, and `request/alternative`.
pub(super) struct RequestNames<'a>(Seen<(&'a str, Option<&'a str>)>);

impl<'a> RequestNames<'a> {
    pub(super) fn of(spec: ResourceClaimSpec<'a>) -> Self {
        let names = |request: DeviceRequest<'a>| {
            let alternatives = request.first_available().iter().map(|alternative| Some(*alternative.name()));
            alternatives.chain([None]).map(move |alternative| (*request.name(), alternative))
        };
        Self(spec.devices().requests().iter().flat_map(names).collect())
    }

    pub(super) fn validate_reference(&self, reference: At<'a, &'a str>, problems: &mut Problems) {
        problems.always(reference).check(|text| {
            text.split('/').try_for_each(names::dns_label)?;
            let key = text.split_once('/').map_or((text, None), |(request, alternative)| (request, Some(alternative)));
            names::ensure(self.0.contains(key), "must name one of the claim's requests, or be REQUEST/SUBREQUEST")
        });
    }

    pub(super) fn validate_references(&self, references: Items<'a, At<'a, &'a str>>, problems: &mut Problems) {
        problems
            .optional(references)
            .max_items(MAX_REQUESTS)
            .each(|one, problems| self.validate_reference(one, problems));
        problems.unique(references.iter());
    }
}

#[cfg(test)]
mod tests {
    use crate::resource::claim::ResourceClaims;
    use crate::testing::{Trial, merged};

    /// `_` in a problem stands for `spec.devices.{list}[0]`.
    #[track_caller]
    fn judges(list: &str, base: &str, cases: &[(&str, &[&str])]) {
        for (fields, problems) in cases {
            let requests = "requests: [{name: r, firstAvailable: [{name: s, deviceClassName: c}]}]";
            let devices = merged(requests, &format!("{list}: [{}]", merged(base, fields)));
            let want: Vec<_> =
                problems.iter().map(|one| one.replace('_', &format!("spec.devices.{list}[0]"))).collect();
            let outcome = Trial::of(ResourceClaims).create(&format!("spec: {{devices: {devices}}}"));
            assert_eq!(outcome.problems, want, "for {fields}");
        }
    }

    #[test]
    fn a_request_is_exact_or_has_alternatives() {
        let exactly = |fields: &str| format!("exactly: {{deviceClassName: c, {fields}}}");
        let alternatives = |count| format!("firstAvailable: [{}]", "{name: s, deviceClassName: c},".repeat(count));
        judges(
            "requests",
            "name: r",
            &[
                (&exactly("allocationMode: All"), &[]),
                ("name: R", &["Invalid _.name", "Required _"]),
                (&format!("{}, {}", exactly(""), alternatives(1)), &["Invalid _"]),
                (&alternatives(2), &["Duplicate _.firstAvailable[1].name"]),
                (
                    "firstAvailable: [{name: s, count: -1}]",
                    &["Invalid _.firstAvailable[0].count", "Required _.firstAvailable[0].deviceClassName"],
                ),
                (&exactly("allocationMode: All, count: 1"), &["Invalid _.exactly.count"]),
                (&exactly("allocationMode: Some"), &["NotSupported _.exactly.allocationMode"]),
                (&exactly("tolerations: [{value: a}]"), &[]),
                (&exactly("tolerations: [{operator: Exists, value: a}]"), &["Invalid _.exactly.tolerations[0].value"]),
                (
                    &exactly("tolerations: [{effect: PreferNoSchedule}]"),
                    &["NotSupported _.exactly.tolerations[0].effect"],
                ),
            ],
        );
    }

    #[test]
    fn a_constraint_names_requests_and_an_attribute_with_its_domain() {
        judges(
            "constraints",
            "matchAttribute: A.io/b",
            &[
                ("requests: [r, r/s]", &[]),
                (
                    "requests: [r, r, s, r/s/t]",
                    &["Duplicate _.requests[1]", "Invalid _.requests[2]", "Invalid _.requests[3]"],
                ),
                ("matchAttribute: null", &["Required _.matchAttribute"]),
                ("matchAttribute: /", &["Required _.matchAttribute"]),
                ("matchAttribute: a/1", &["Invalid _.matchAttribute"]),
                (&format!("matchAttribute: a/{}", "b".repeat(33)), &["TooLong _.matchAttribute"]),
                ("matchAttribute: null, distinctAttribute: b", &["Invalid _.distinctAttribute"]),
            ],
        );
    }
}
