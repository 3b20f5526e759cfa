//! `clusterIP`, `clusterIPs`, `ipFamilies` and `ipFamilyPolicy`, which must tell one story.

use coracle_api::core::v1::ServiceSpec;

use super::families::family_of;
use super::needs::{is_headless, needs_cluster_ip};
use crate::Problems;
use crate::shared::network::legacy_ip;

pub(super) const SET_ONCE: &str = "may not change once set";

/// The four fields agree with each other. Any of them may still be unset, as they are before allocation.
pub(super) fn validate_ip_fields(spec: ServiceSpec<'_>, problems: &mut Problems) {
    if !needs_cluster_ip(spec) {
        return;
    }
    let addresses = spec.cluster_ips();
    match (*spec.cluster_ip(), addresses.first()) {
        ("", None) => {}
        ("", Some(_)) => problems.invalid(addresses, "must be empty while `clusterIP` is"),
        (_, None) => problems.required(addresses, ""),
        (single, Some(first)) if first != single => problems.invalid(addresses, "must begin with `clusterIP`"),
        _ => {}
    }
    for family in spec.ip_families().iter() {
        problems.always(family).one_of(&["IPv4", "IPv6"]);
    }
    problems.unique(spec.ip_families().iter());
    problems.optional(spec.ip_family_policy()).one_of(&["PreferDualStack", "RequireDualStack", "SingleStack"]);
    if !is_headless(spec) {
        validate_addresses(spec, problems);
    }
}

fn validate_addresses(spec: ServiceSpec<'_>, problems: &mut Problems) {
    let addresses = spec.cluster_ips();
    for (index, address) in addresses.iter().enumerate() {
        if index == 0 && address == "None" {
            problems.invalid(addresses, "may hold nothing after None");
        } else {
            problems.always(address).check(legacy_ip);
        }
    }
    if addresses.len() > 2 {
        problems.invalid(addresses, "may hold at most two addresses");
    }
    let families: Result<Vec<_>, _> = addresses.texts().map(|address| legacy_ip(address).map(family_of)).collect();
    let Ok(families) = families else { return };
    if matches!(families[..], [first, second] if first == second) {
        problems.invalid(addresses, "may hold at most one address of each IP family");
    }
    for ((address, actual), stated) in addresses.iter().zip(families).zip(spec.ip_families().texts()) {
        if matches!(stated, "IPv4" | "IPv6") && stated != actual {
            problems.invalid(address, format_args!("must be an {stated} address, as `ipFamilies` says"));
        }
    }
}

/// A second address and family may come and go, but none may be replaced.
pub(super) fn validate_ip_changes(spec: ServiceSpec<'_>, old: ServiceSpec<'_>, problems: &mut Problems) {
    if !needs_cluster_ip(spec) || !needs_cluster_ip(old) {
        return;
    }
    let (addresses, old_addresses) = (spec.cluster_ips(), old.cluster_ips());
    let compared = if addresses.len() == old_addresses.len() { addresses.len() } else { 1 };
    for (index, was) in old_addresses.iter().enumerate().take(compared) {
        if addresses.get(index) != Some(was) {
            problems.invalid(addresses.place().index(index).holding(addresses), SET_ONCE);
        }
    }
    let mut is_narrowed = addresses.len() == 1 && old_addresses.len() > 1;

    // Without an address there is nothing that a family could contradict.
    if !is_headless(spec) && !is_headless(old) {
        let (families, old_families) = (spec.ip_families(), old.ip_families());
        let compared = if families.len() == old_families.len() { families.len() } else { 1 };
        let is_replaced = families.iter().zip(old_families.iter()).take(compared).any(|(now, was)| now != was);
        if is_replaced || addresses.is_empty() && families.len() < old_families.len() {
            // Upstream blames the first, whichever changed.
            problems.invalid(families.place().index(0).holding(families), SET_ONCE);
        }
        is_narrowed |= families.len() == 1 && old_families.len() > 1;
    }
    if is_narrowed && spec.ip_family_policy() != Some("SingleStack") {
        problems.invalid(spec.ip_family_policy(), "must be SingleStack to give up the second address or family");
    }
}

#[cfg(test)]
mod tests {
    use crate::core::service::Services;
    use crate::testing::Trial;

    fn service(addresses: &[&str], rest: &str) -> String {
        let first = addresses.first().unwrap_or(&"");
        format!("spec: {{ports: [{{port: 80}}], clusterIP: '{first}', clusterIPs: {addresses:?}, {rest}}}")
    }

    #[test]
    fn addresses_and_families_agree() {
        let whole_list: &[&str] = &["Invalid spec.clusterIPs"];
        Trial::of(Services).judges(&[
            (&service(&["10.0.0.1", "fd00::1"], "ipFamilies: [IPv4, IPv6]"), &[]),
            (&service(&["None"], "ipFamilies: [IPv6]"), &[]),
            ("spec: {ports: [{port: 80}], clusterIP: 10.0.0.1}", &["Required spec.clusterIPs"]),
            ("spec: {ports: [{port: 80}], clusterIPs: [10.0.0.1]}", whole_list),
            ("spec: {ports: [{port: 80}], clusterIP: 10.0.0.2, clusterIPs: [10.0.0.1]}", whole_list),
            (&service(&["None", "10.0.0.1"], ""), whole_list),
            (&service(&["10.0.0.1", "10.0.0.2"], ""), whole_list),
            (&service(&["10.0.0.1", "fd00::1", "fd00::2"], ""), whole_list),
            (&service(&["10.0.0.1", "None"], "ipFamilies: [IPv6]"), &["Invalid spec.clusterIPs[1]"]),
            (&service(&["10.0.0.1"], "ipFamilies: [IPv6]"), &["Invalid spec.clusterIPs[0]"]),
            (
                &service(&[], "ipFamilies: [IPv4, IPv4, IPv5], ipFamilyPolicy: ''"),
                &[
                    "Duplicate spec.ipFamilies[1]",
                    "NotSupported spec.ipFamilies[2]",
                    "NotSupported spec.ipFamilyPolicy",
                ],
            ),
        ]);
    }

    #[test]
    fn only_the_second_stack_comes_and_goes() {
        let trial = Trial::of(Services);
        let single = service(&["10.0.0.1"], "ipFamilies: [IPv4], ipFamilyPolicy: SingleStack");
        let dual = service(&["10.0.0.1", "fd00::1"], "ipFamilies: [IPv4, IPv6]");
        let both: &[&str] = &["Invalid spec.clusterIPs[0]", "Invalid spec.ipFamilies[0]"];
        trial.judges_updates(
            &single,
            &[
                (&dual, &[]),
                (&service(&["None"], "ipFamilies: [IPv6]"), &["Invalid spec.clusterIPs[0]"]),
                (&service(&["fd00::1"], "ipFamilies: [IPv6]"), both),
                (&service(&[], ""), both),
            ],
        );
        trial.judges_updates(
            &dual,
            &[
                (&single, &[]),
                (&service(&["10.0.0.1"], "ipFamilies: [IPv4, IPv6]"), &["Invalid spec.ipFamilyPolicy"]),
                (&service(&["10.0.0.1", "fd00::2"], "ipFamilies: [IPv4, IPv6]"), &["Invalid spec.clusterIPs[1]"]),
            ],
        );
        let headless = |family| service(&["None"], &format!("ipFamilies: [{family}]"));
        trial.judges_updates(&headless("IPv4"), &[(&headless("IPv6"), &[])]);
    }
}
