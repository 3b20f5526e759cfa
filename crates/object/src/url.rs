//! URLs as Go reads them. It is laxer than the WHATWG standard that Rust's crates follow, and normalizes nothing.

/// The parts of a URL, as they are spelled. One that is missing is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Url<'a> {
    pub scheme: &'a str,
    pub user: Option<&'a str>,
    /// With its port, if it has one.
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub fragment: &'a str,
}

impl<'a> Url<'a> {
    /// Any reference, even a relative one.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        Some(Self { fragment, ..Self::split(rest, !rest.starts_with("///"))? }).filter(|_| has_good_escapes(fragment))
    }

    /// What a request may ask for: an absolute URL or an absolute path, in which `#` is not special.
    pub fn of_request(text: &'a str) -> Option<Self> {
        Self::split(text, false).filter(|url| !url.scheme.is_empty() || text.starts_with('/') || text == "*")
    }

    /// Whether it is HTTPS with a host, and has no user, query or fragment.
    pub fn is_plain_https(&self) -> bool {
        *self == Self { scheme: "https", host: self.host, path: self.path, ..Self::default() } && !self.host.is_empty()
    }

    fn split(text: &'a str, allows_bare_host: bool) -> Option<Self> {
        let (rest, query) = text.split_once('?').unwrap_or((text, ""));
        let (scheme, rest) = rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", rest));
        let (authority, path) = match rest.strip_prefix("//").filter(|_| allows_bare_host || !scheme.is_empty()) {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let port = host.rsplit(']').next().and_then(|end| end.rsplit_once(':')).map_or("", |(_, port)| port);
        let is_opaque = !scheme.is_empty() && !rest.starts_with('/');
        let has_bad_scheme = scheme.is_empty() && rest.split('/').next().is_some_and(|first| first.contains(':'));
        let is_readable = !has_bad_scheme
            && !text.bytes().any(|byte| byte.is_ascii_control())
            && !authority.contains([' ', '#', '\\', '^', '`', '{', '|', '}'])
            && is_host(host)
            && port.bytes().all(|byte| byte.is_ascii_digit())
            && (is_opaque || has_good_escapes(rest));
        is_readable.then_some(Self { scheme, user, host, path, query, fragment: "" })
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

/// Of ASCII, only the `%` of a zone may be escaped in one.
fn is_host(host: &str) -> bool {
    let ends_well = |(_, port): (&str, &str)| port.is_empty() || port.starts_with(':');
    (!host.starts_with('[') || host.rsplit_once(']').is_some_and(ends_well))
        && host.split('%').skip(1).all(|escape| escape.starts_with("25") || escape >= "8")
}

/// Whether two hex digits follow each `%`.
pub fn has_good_escapes(text: &str) -> bool {
    let is_escape = |after: &str| after.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    text.split('%').skip(1).all(is_escape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_cut_into_its_parts_as_they_are_spelled() {
        let want =
            Url { scheme: "HTTPS", user: Some("a:b"), host: "[::1]:8", path: "//x/../y", query: "q=%", fragment: "f" };
        assert_eq!(Url::parse("HTTPS://a:b@[::1]:8//x/../y?q=%#f"), Some(want));
        for bad in [":x", "2001:db8::1", "a_b:c/d", "https://a b", "https://a:port", "https://[::1", "/%zz", "/a\n"] {
            assert_eq!(Url::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_request_is_never_relative() {
        assert!(["/a", "mailto:a", "*"].iter().all(|text| Url::of_request(text).is_some()));
        assert!(["", "a/b", "../a"].iter().all(|text| Url::of_request(text).is_none()));
    }
}
