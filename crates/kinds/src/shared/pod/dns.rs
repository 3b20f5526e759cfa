//! A pod's own names, and how it looks up others.

use coracle_api::core::v1::{PodDNSConfig, PodSpec};
use coracle_object::names::{self, Flaw};

use crate::seen::Seen;
use crate::shared::network::{legacy_ip, warn_ip};
use crate::{Problems, Warnings};

const MAX_NAMESERVERS: usize = 3;
const MAX_SEARCHES: usize = 32;
const MAX_SEARCH_LINE_BYTES: usize = 2048;

pub(super) fn validate_dns(spec: PodSpec<'_>, problems: &mut Problems) {
    problems.optional(spec.hostname()).check(names::dns_label);
    problems.optional(spec.subdomain()).check(names::dns_label);
    for alias in spec.host_aliases().iter() {
        problems.always(alias.ip()).check(legacy_ip);
        for name in alias.hostnames().iter() {
            problems.always(name).check(names::dns_subdomain);
        }
    }

    const DETAIL: &str = "a nameserver is needed when `dnsPolicy` is None";
    problems.require(spec.dns_policy()).one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    match (*spec.dns_policy(), *spec.dns_config()) {
        ("None", None) => problems.required(spec.dns_config(), DETAIL),
        ("None", Some(config)) if config.nameservers().is_empty() => problems.required(config.nameservers(), DETAIL),
        (_, Some(config)) => validate_resolver(config, problems),
        (_, None) => {}
    }
}

fn validate_resolver(config: PodDNSConfig<'_>, problems: &mut Problems) {
    let (nameservers, searches) = (config.nameservers(), config.searches());
    if nameservers.len() > MAX_NAMESERVERS {
        problems.invalid(nameservers, format_args!("must not have more than {MAX_NAMESERVERS} nameservers"));
    }
    for nameserver in nameservers.iter() {
        problems.always(nameserver).check(legacy_ip);
    }
    if searches.len() > MAX_SEARCHES {
        problems.invalid(searches, format_args!("must not have more than {MAX_SEARCHES} search paths"));
    }
    if searches.texts().map(|domain| domain.len() + 1).sum::<usize>() > MAX_SEARCH_LINE_BYTES + 1 {
        problems.invalid(searches, format_args!("must fit in {MAX_SEARCH_LINE_BYTES} characters, with spaces between"));
    }
    for domain in searches.iter().filter(|domain| *domain != ".") {
        problems.always(domain).check(search_domain);
    }
    for option in config.options().iter() {
        // Upstream leaves `name` out of this path.
        problems.require(option.name().at(option.place()));
    }
}

/// `example.com.`, `_tcp.my_zone`
fn search_domain(domain: &str) -> Result<(), Flaw> {
    let domain = domain.strip_suffix('.').unwrap_or(domain);
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_label = |label: &str| names::is_word(label.strip_prefix('_').unwrap_or(label), is_plain, b"-_");
    names::at_most(domain, 253)?;
    names::ensure(domain.split('.').all(is_label), "must be a lowercase domain name, in which '_' is allowed too")
}

pub(super) fn warn_dns(spec: PodSpec<'_>, warnings: &mut Warnings) {
    let mut aliased = Seen::new();
    for ip in spec.host_aliases().iter().map(|alias| alias.ip()) {
        warn_ip(ip, warnings);
        if !aliased.insert(*ip) {
            warnings.about(ip, format_args!("duplicate ip {ip:?}"));
        }
    }
    spec.dns_config().or_blank().nameservers().iter().for_each(|nameserver| warn_ip(nameserver, warnings));
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges_specs, warned_paths, with_spec};

    #[test]
    fn names_and_addresses_are_well_formed() {
        judges_specs(&[
            ("dnsPolicy: None, dnsConfig: {nameservers: ['::1'], searches: [., _a.b_c.]}", &[]),
            ("dnsPolicy: None", &["Required _.dnsConfig"]),
            ("dnsPolicy: None, dnsConfig: {searches: [A]}", &["Required _.dnsConfig.nameservers"]),
            (
                "dnsConfig: {nameservers: ['::1', '::2', '::3', a]}",
                &["Invalid _.dnsConfig.nameservers", "Invalid _.dnsConfig.nameservers[3]"],
            ),
            (
                "dnsConfig: {searches: [a..], options: [{}]}",
                &["Invalid _.dnsConfig.searches[0]", "Required _.dnsConfig.options[0]"],
            ),
            (
                "hostname: a.b, hostAliases: [{hostnames: [A]}]",
                &["Invalid _.hostname", "Invalid _.hostAliases[0].ip", "Invalid _.hostAliases[0].hostnames[0]"],
            ),
        ]);
    }

    #[test]
    fn odd_addresses_are_warned_of() {
        let cases: &[(&str, &[&str])] = &[
            ("hostAliases: [{ip: '::1'}, {ip: '::1'}]", &["spec.hostAliases[1].ip"]),
            ("dnsConfig: {nameservers: [01.1.1.1]}", &["spec.dnsConfig.nameservers[0]"]),
        ];
        for (fields, paths) in cases {
            assert_eq!(warned_paths(&with_spec(fields)), *paths, "for {fields}");
        }
    }
}
