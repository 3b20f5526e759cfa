//! Which IP families a service gets, from what it asks for and what the cluster has.

use std::net::IpAddr;

use coracle_api::Trail;
use coracle_api::core::v1::{Service, ServiceDraft, ServiceSpec, ServiceSpecDraft};

use super::ip_fields::validate_ip_fields;
use super::needs::{is_headless, needs_cluster_ip};
use crate::Problems;
use crate::shared::network::legacy_ip;

const SINGLE: &str = "SingleStack";
const PREFER_DUAL: &str = "PreferDualStack";
const REQUIRE_DUAL: &str = "RequireDualStack";

/// As `ipFamilies` spells it.
pub fn family_of(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

/// Those of its `clusterIPs` that are addresses.
pub fn cluster_addresses(spec: ServiceSpec<'_>) -> impl Iterator<Item = IpAddr> {
    spec.cluster_ips().texts().flat_map(legacy_ip)
}

/// Fills in `ipFamilyPolicy` and `ipFamilies`. `configured` has the cluster's families, its default one first.
pub fn choose_families(
    service: &mut ServiceDraft,
    old: Option<ServiceSpec<'_>>,
    configured: &[&'static str],
) -> Result<(), Problems> {
    let spec = service.spec();
    if !needs_cluster_ip(spec.view()) || old.is_some_and(|old| keeps_its_stacks(spec.view(), old)) {
        return Ok(());
    }
    let old = old.unwrap_or_else(ServiceSpec::blank);
    // Its endpoints are someone's own work, so they may be of any family, whatever the cluster has.
    let is_bare_name = is_headless(spec.view()) && spec.view().selector().is_empty();
    spec.ip_family_policy().or(old.ip_family_policy().unwrap_or(if is_bare_name { REQUIRE_DUAL } else { SINGLE }));
    judge(service, validate_ip_fields)?;

    let is_single = service.view().spec().ip_family_policy() == Some(SINGLE);
    if is_single {
        drop_second_stack(service.spec(), old);
    }
    judge(service, |spec, problems| check_stacks(spec, old, configured, problems))?;

    let spec = service.spec();
    let implied: Vec<_> = cluster_addresses(spec.view()).skip(spec.view().ip_families().len()).map(family_of).collect();
    spec.ip_families().extend(implied);
    if !is_bare_name {
        judge(service, |spec, problems| check_configured(spec, configured, problems))?;
    }

    let spec = service.spec();
    spec.ip_families().or([configured.first().copied()]);
    let families = spec.view().ip_families();
    if !is_single && families.len() == 1 && (is_bare_name || configured.len() == 2) {
        let other = if families.contains("IPv4") { "IPv6" } else { "IPv4" };
        spec.ip_families().push(other);
    }
    Ok(())
}

fn judge(service: &ServiceDraft, rule: impl FnOnce(ServiceSpec<'_>, &mut Problems)) -> Result<(), Problems> {
    let mut problems = Problems::default();
    rule(Service::on_trail(service.view().as_map(), &Trail::default()).spec(), &mut problems);
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// A service that only prefers two stacks does not gain or lose one when the cluster does.
fn keeps_its_stacks(spec: ServiceSpec<'_>, old: ServiceSpec<'_>) -> bool {
    [spec, old].iter().all(|spec| spec.ip_family_policy() == Some(PREFER_DUAL))
        && spec.type_() == old.type_()
        && spec.cluster_ips() == old.cluster_ips()
        && spec.ip_families() == old.ip_families()
}

/// A change of policy alone is enough to go from two stacks to one.
fn drop_second_stack(spec: &mut ServiceSpecDraft, old: ServiceSpec<'_>) {
    if old.cluster_ips().len() > 1 && spec.view().cluster_ips() == old.cluster_ips() {
        spec.cluster_ips().set([old.cluster_ips().first()]);
    }
    if old.ip_families().len() > 1 && spec.view().ip_families() == old.ip_families() {
        spec.ip_families().set([old.ip_families().first()]);
    }
}

/// The policy allows as many stacks as are named, and each address can be had.
fn check_stacks(spec: ServiceSpec<'_>, old: ServiceSpec<'_>, configured: &[&str], problems: &mut Problems) {
    let policy = spec.ip_family_policy();
    for (now, before) in [(spec.cluster_ips(), old.cluster_ips()), (spec.ip_families(), old.ip_families())] {
        if policy == Some(SINGLE) && now.len() == 2 {
            problems.invalid(policy, "must be RequireDualStack or PreferDualStack for two addresses or families");
        } else if policy != Some(SINGLE) && (1..before.len()).contains(&now.len()) {
            problems.invalid(policy, "must be SingleStack to give up the second address or family");
        }
    }
    let families = spec.cluster_ips().iter().zip(cluster_addresses(spec).map(family_of));
    for (address, family) in families.skip(spec.ip_families().len()) {
        problems
            .always(address)
            .must(|_| configured.contains(&family), format_args!("{family} is not configured on this cluster"));
    }
}

fn check_configured(spec: ServiceSpec<'_>, configured: &[&str], problems: &mut Problems) {
    if spec.ip_family_policy() == Some(REQUIRE_DUAL) && configured.len() < 2 {
        problems.invalid(spec.ip_family_policy(), "this cluster gives Services only one IP family");
    }
    for family in spec.ip_families().iter() {
        problems.always(family).must(|family| configured.contains(&family), "not configured on this cluster");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::joined;

    const V4: &[&str] = &["IPv4"];
    const BOTH: &[&str] = &["IPv6", "IPv4"];
    const HEADLESS: &str = "clusterIP: None, clusterIPs: [None]";

    /// The policy, families and addresses, or the fields that were refused.
    fn chosen(configured: &[&'static str], old: Option<&str>, new: &str) -> String {
        let read = |fields| ServiceDraft::from_yaml(&format!("spec: {{{fields}}}")).unwrap();
        let (mut service, old) = (read(new), old.map(read));
        if let Err(problems) = choose_families(&mut service, old.as_ref().map(|old| old.view().spec()), configured) {
            return joined(problems.as_slice().iter().map(|problem| &problem.field));
        }
        let spec = service.view().spec();
        joined(spec.ip_family_policy().into_iter().chain(spec.ip_families().texts()).chain(spec.cluster_ips().texts()))
    }

    #[test]
    fn a_new_service_gets_what_it_asks_for_as_far_as_the_cluster_has_it() {
        for (configured, spec, want) in [
            (BOTH, "", "SingleStack,IPv6"),
            (BOTH, "type: ExternalName", ""),
            (BOTH, "ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4]", "PreferDualStack,IPv4,IPv6"),
            (BOTH, "clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1]", "SingleStack,IPv4,10.0.0.1"),
            (BOTH, "ipFamilies: [IPv4, IPv6]", "spec.ipFamilyPolicy"),
            (V4, "ipFamilyPolicy: PreferDualStack", "PreferDualStack,IPv4"),
            (V4, "ipFamilyPolicy: RequireDualStack", "spec.ipFamilyPolicy"),
            (V4, "ipFamilies: [IPv6]", "spec.ipFamilies[0]"),
            (V4, "clusterIP: 'fd00::1', clusterIPs: ['fd00::1']", "spec.clusterIPs[0]"),
            (V4, HEADLESS, "RequireDualStack,IPv4,IPv6,None"),
            (V4, &format!("{HEADLESS}, selector: {{a: b}}"), "SingleStack,IPv4,None"),
        ] {
            assert_eq!(chosen(configured, None, spec), want, "for {spec}");
        }
    }

    #[test]
    fn stacks_change_only_with_the_policy() {
        let one = "clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4]";
        let two = "clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1, 'fd00::1'], ipFamilies: [IPv4, IPv6]";
        let with = |stacks, policy| format!("{stacks}, ipFamilyPolicy: {policy}");
        for (old, new, want) in [
            (with(one, PREFER_DUAL), with(one, PREFER_DUAL), "PreferDualStack,IPv4,10.0.0.1"),
            (with(one, SINGLE), with(one, PREFER_DUAL), "PreferDualStack,IPv4,IPv6,10.0.0.1"),
            (with(two, REQUIRE_DUAL), with(two, SINGLE), "SingleStack,IPv4,10.0.0.1"),
            (with(two, REQUIRE_DUAL), one.into(), "spec.ipFamilyPolicy,spec.ipFamilyPolicy"),
        ] {
            assert_eq!(chosen(BOTH, Some(&old), &new), want, "for {new}");
        }
    }
}
