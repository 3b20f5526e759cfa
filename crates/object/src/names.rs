//! The grammars of names, label keys and label values.

use std::borrow::Cow;

/// Why some text is not allowed, as the end of a sentence about it.
pub type Flaw = Cow<'static, str>;

/// A grammar for names.
pub type Rule = fn(&str) -> Result<(), Flaw>;

pub fn at_most(text: &str, bytes: usize) -> Result<(), Flaw> {
    if text.len() <= bytes { Ok(()) } else { Err(format!("must be no more than {bytes} characters").into()) }
}

/// Whether `domain` is `parent` or one of its subdomains.
pub fn is_in_domain(domain: &str, parent: &str) -> bool {
    domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub fn ensure(holds: bool, flaw: &'static str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(flaw.into()) }
}

/// Whether `text` begins and ends with an `edge`, and has nothing but those and `inner` between.
pub fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|b| edge(b) || inner.contains(b))
}

fn is_dns_label(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_label_word(text: &str) -> bool {
    is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

/// `web-1`
pub fn dns_label(text: &str) -> Result<(), Flaw> {
    at_most(text, 63)?;
    ensure(is_dns_label(text), "a lowercase RFC 1123 label has only a-z, 0-9 and '-', with no '-' at either end")
}

/// A DNS label that begins with a letter.
pub fn dns_1035_label(text: &str) -> Result<(), Flaw> {
    at_most(text, 63)?;
    ensure(
        is_dns_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase()),
        "a DNS-1035 label has only a-z, 0-9 and '-', begins with a letter, and does not end with '-'",
    )
}

/// `web.example.com`
pub fn dns_subdomain(text: &str) -> Result<(), Flaw> {
    at_most(text, 253)?;
    ensure(
        text.split('.').all(is_dns_label),
        "a lowercase RFC 1123 subdomain has only a-z, 0-9, '-' and '.', with a letter or digit at each end of each part",
    )
}

/// The start of a name, which may end in a dash. Upstream then overlooks the byte before the dash as well.
pub fn prefix(prefix: &str, rule: Rule) -> Result<(), Flaw> {
    match prefix.strip_suffix('-').filter(|stem| !stem.is_empty()) {
        Some(stem) => rule(&crate::text!("{}a", &stem[..stem.floor_char_boundary(stem.len() - 1)])),
        None => rule(prefix),
    }
}

/// A label key, among others: `app`, `example.com/My_app`.
pub fn qualified_name(text: &str) -> Result<(), Flaw> {
    let name = match text.split_once('/') {
        Some((prefix, name)) => dns_subdomain(prefix).map(|()| name).map_err(|flaw| format!("prefix part: {flaw}"))?,
        None => text,
    };
    at_most(name, 63).map_err(|flaw| format!("name part {flaw}"))?;
    ensure(
        is_label_word(name),
        "name part has only letters, digits, '-', '_' and '.', with a letter or digit at each end",
    )
}

pub fn label_value(text: &str) -> Result<(), Flaw> {
    at_most(text, 63)?;
    ensure(
        text.is_empty() || is_label_word(text),
        "a valid label is empty, or has only letters, digits, '-', '_' and '.', with a letter or digit at each end",
    )
}

/// A key of a ConfigMap or a Secret, which may become a file's name.
pub fn data_key(key: &str) -> Result<(), Flaw> {
    at_most(key, 253)?;
    let is_plain = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    ensure(is_plain, "a valid config key has only letters, digits, '-', '_' and '.'")?;
    ensure(key != "." && !key.starts_with(".."), "may not be '.' or begin with '..'")
}

/// The least that any object's name must be, since it is part of a URL.
pub fn path_segment(text: &str) -> Result<(), Flaw> {
    ensure(text != "." && text != "..", "may not be '.' or '..'")?;
    ensure(!text.contains(['/', '%']), "may not contain '/' or '%'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_grammar_takes_its_own_and_nothing_else() {
        let (long_label, long_domain) = ("a".repeat(64), "a".repeat(254));
        let cases: [(Rule, &[&str], &[&str]); 6] = [
            (dns_label, &["a", "1-a", &long_label[1..]], &["", "-a", "a-", "A", "a.b", "é", &long_label]),
            (dns_1035_label, &["a-1"], &["1-a", ""]),
            (dns_subdomain, &["a.b-c.1", &long_label], &["", ".a", "a..b", "a.-b", "a_b", &long_domain]),
            (qualified_name, &["a", "A_b.c", "a.b/C"], &["", "/a", "a/", "a/b/c", "A/b", "_a", &long_label]),
            (label_value, &["", "A_b"], &["a b", "a/b", "a.", &long_label]),
            (path_segment, &["system:Node é", "..."], &[".", "..", "a/b", "5%"]),
        ];
        for (rule, good, bad) in cases {
            good.iter().for_each(|text| assert_eq!(rule(text), Ok(()), "{text}"));
            bad.iter().for_each(|text| assert!(rule(text).is_err(), "{text}"));
        }
    }
}
