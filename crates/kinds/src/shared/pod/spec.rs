//! A spec as a whole, and its small fields.

use coracle_api::core::v1::{PodResourceClaim, PodSpec};
use coracle_object::names;

use super::{Holder, MIRROR, containers, dns, os, placement, ports, resources, security, tolerations, volumes};
use crate::Problems;
use crate::seen::Seen;
use crate::shared::metadata::validate_labels;

pub(crate) fn validate_pod_spec(
    spec: PodSpec<'_>,
    old: Option<PodSpec<'_>>,
    holder: Holder<'_>,
    problems: &mut Problems,
) {
    let volumes = volumes::validate_volumes(spec, holder, problems);
    let claims = validate_resource_claims(spec, holder, problems);
    containers::validate_containers(&containers::Surroundings { spec, volumes: &volumes, claims: &claims }, problems);
    resources::validate_pod_resources(spec, &claims, problems);
    ports::validate_host_ports(spec, holder, problems);
    security::validate_pod_security(spec, old, problems);
    os::validate_os(spec, problems);
    dns::validate_dns(spec, problems);

    validate_labels(spec.node_selector(), problems);
    placement::validate_affinity(spec, problems);
    placement::validate_spread(spec, problems);
    tolerations::validate_tolerations(spec.tolerations(), problems);
    // Upstream reports a scheduling gate's name at the gate.
    let gates = spec.scheduling_gates().iter().map(|gate| gate.name().at(gate.place()));
    for gate in gates.clone().chain(spec.readiness_gates().iter().map(|gate| gate.condition_type())) {
        problems.always(gate).check(names::qualified_name);
    }
    problems.unique(gates);

    problems.require(spec.restart_policy()).one_of(&["Always", "OnFailure", "Never"]);
    if let Some(policy) = spec.preemption_policy().present() {
        problems.require(policy).one_of(&["PreemptLowerPriority", "Never"]);
    }
    problems.optional(spec.active_deadline_seconds()).within(1..=i32::MAX.into());
    for name in [spec.service_account_name(), spec.node_name(), spec.priority_class_name()] {
        problems.optional(name).check(names::dns_subdomain);
    }
    problems.optional(spec.runtime_class_name()).check(names::dns_subdomain);
}

/// Returns the names of the claims.
fn validate_resource_claims<'a>(spec: PodSpec<'a>, holder: Holder<'_>, problems: &mut Problems) -> Seen<&'a str> {
    let mut known = Seen::new();
    for claim in spec.resource_claims().iter() {
        let is_new = claim.name().is_empty() || known.insert(*claim.name());
        if matches!(holder, Holder::Pod(metadata) if metadata.annotations().contains_key(MIRROR)) {
            problems.forbidden(spec.place().root().key(""), "a static pod takes no resource claims");
            continue;
        }
        if is_new {
            problems.require(claim.name()).check(names::dns_label);
        } else {
            problems.duplicate(claim.name());
        }
        validate_claim_source(claim, problems);
    }
    known
}

fn validate_claim_source(claim: PodResourceClaim<'_>, problems: &mut Problems) {
    let (name, template) = (claim.resource_claim_name(), claim.resource_claim_template_name());
    if name.is_some() == template.is_some() {
        problems.invalid(claim, "needs exactly one of resourceClaimName and resourceClaimTemplateName");
    }
    problems.optional(name).check(names::dns_subdomain);
    problems.optional(template).check(names::dns_subdomain);
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::judges_specs;

    #[test]
    fn small_fields_have_their_grammars() {
        judges_specs(&[
            ("restartPolicy: Never, preemptionPolicy: Never, activeDeadlineSeconds: 1, runtimeClassName: a.b", &[]),
            (
                "restartPolicy: a, preemptionPolicy: ''",
                &["NotSupported _.restartPolicy", "Required _.preemptionPolicy"],
            ),
            (
                "activeDeadlineSeconds: 0, runtimeClassName: ''",
                &["Invalid _.activeDeadlineSeconds", "Invalid _.runtimeClassName"],
            ),
            ("serviceAccount: A, nodeSelector: {a: '!'}", &["Invalid _.serviceAccountName", "Invalid _.nodeSelector"]),
            (
                "schedulingGates: [{name: a}, {name: a}, {}]",
                &["Duplicate _.schedulingGates[1]", "Invalid _.schedulingGates[2]"],
            ),
            ("readinessGates: [{conditionType: '!'}]", &["Invalid _.readinessGates[0].conditionType"]),
            (
                "resourceClaims: [{name: a, resourceClaimName: b}, {name: a}]",
                &["Duplicate _.resourceClaims[1].name", "Invalid _.resourceClaims[1]"],
            ),
        ]);
    }
}
