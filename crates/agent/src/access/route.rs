//! What a request is aimed at, read from the place of each part in its path.

#[derive(Debug, Default)]
pub(super) struct Route<'a> {
    pub(super) group: &'a str,
    pub(super) namespace: Option<&'a str>,
    /// `None` for discovery, `/version` and the like.
    pub(super) resource: Option<&'a str>,
    pub(super) name: Option<&'a str>,
    pub(super) subresource: Option<&'a str>,
}

const OTHER_ROOTS: [&str; 6] = ["version", "openapi", "healthz", "livez", "readyz", "metrics"];

impl<'a> Route<'a> {
    /// `None` if it is no route of the API, or if a server or a proxy might read it as another one.
    pub(super) fn parse(path: &'a str) -> Option<Self> {
        let parts = Vec::from_iter(path.strip_prefix('/')?.split('/'));
        if !parts.iter().all(|part| is_unambiguous(part)) {
            return None;
        }
        let (group, rest) = match parts[..] {
            ["api", _, ref rest @ ..] => ("", rest),
            ["apis", group, _, ref rest @ ..] => (group, rest),
            ["api"] | ["apis"] | ["apis", _] => return Some(Self::default()),
            [root, ..] if OTHER_ROOTS.contains(&root) => return Some(Self::default()),
            _ => return None,
        };
        let (namespace, rest) = match *rest {
            ["watch" | "proxy", ..] => return None,
            ["namespaces", name] | ["namespaces", name, "status" | "finalize"] => (Some(name), rest),
            ["namespaces", name, ref rest @ ..] => (Some(name), rest),
            _ => (None, rest),
        };
        let [resource, name, subresource, beyond] = [0, 1, 2, 3].map(|at| rest.get(at).copied());
        beyond.is_none().then_some(Self { group, namespace, resource, name, subresource })
    }
}

fn is_unambiguous(part: &str) -> bool {
    let decoded = Vec::from_iter(percent_encoding::percent_decode_str(part));
    let escapes_only_the_unusual = crate::link::encoded(&String::from_utf8_lossy(&decoded)) == part;
    escapes_only_the_unusual && !matches!(part, "" | "." | "..") && !decoded.iter().any(|byte| b"/\\%".contains(byte))
}
