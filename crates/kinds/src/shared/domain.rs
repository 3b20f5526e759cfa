//! The grammars that are built on a DNS subdomain.

use coracle_object::names::{self, Flaw};

/// A host that may begin with a wildcard: `example.com`, `*.example.com`.
pub(crate) fn host_pattern(text: &str) -> Result<(), Flaw> {
    names::at_most(text, 253)?;
    let domain = text.strip_prefix("*.").unwrap_or(text);
    names::ensure(!domain.contains('*'), "a wildcard may only be the whole first part, as in *.example.com")?;
    names::dns_subdomain(domain)
}

/// `example.com`, with or without a dot at its end.
pub(crate) fn fully_qualified_domain(text: &str) -> Result<(), Flaw> {
    let domain = text.strip_suffix('.').unwrap_or(text);
    names::dns_subdomain(domain)?;
    names::ensure(domain.contains('.'), "must have at least two parts, with a dot between them")?;
    domain.split('.').try_for_each(names::dns_label)
}

/// The name of a controller: `example.com/ingress/v2`.
pub(crate) fn domain_prefixed_path(text: &str) -> Result<(), Flaw> {
    let parts = text.split_once('/').filter(|(_, path)| !path.is_empty());
    let (domain, path) = parts.ok_or("must be a domain-prefixed path, such as example.com/controller")?;
    names::dns_subdomain(domain)?;
    let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte));
    names::ensure(is_plain, "after the domain, may have only the characters of a URL's path")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_grammar_takes_its_own_and_nothing_else() {
        let (long_label, long_pattern) = ("a".repeat(64) + ".b", format!("*.{}", "a".repeat(252)));
        let cases: [(names::Rule, &[&str], &[&str]); 3] = [
            (host_pattern, &["a", "*.a.b", &long_label], &["", "*", "*.", "*a.b", "a.*.b", "*.*.b", &long_pattern]),
            (fully_qualified_domain, &["a.b", "a.b."], &["", "a", "a.", "a.b..", "A.b", &long_label]),
            (domain_prefixed_path, &["a/b", "a.b/C/%2f:*"], &["", "a", "a/", "/b", "A/b", "a/b c", "a/b?c"]),
        ];
        for (rule, good, bad) in cases {
            good.iter().for_each(|text| assert_eq!(rule(text), Ok(()), "{text}"));
            bad.iter().for_each(|text| assert!(rule(text).is_err(), "{text}"));
        }
    }
}
