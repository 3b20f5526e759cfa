//! `/healthz`, `/livez` and `/readyz`. A server listens only once it is ready, so the three agree.

use crate::handle::Call;
use crate::response::{self, Response};

/// Upstream's name for the check of its storage is the one that scripts ask for.
const CHECKS: [&str; 2] = ["ping", "etcd"];

pub(crate) fn paths() -> impl Iterator<Item = String> {
    let paths_of = |probe| CHECKS.map(|check| format!("{probe}/{check}")).into_iter().chain([String::from(probe)]);
    ["/healthz", "/livez", "/readyz"].into_iter().flat_map(paths_of)
}

pub(crate) fn probe(call: &Call<'_>, probe: &str, check: &[&str]) -> Response {
    let [ping, storage] = CHECKS;
    let checks = [(ping, true), (storage, call.server.registry.store().is_writable())];
    if !check.is_empty() {
        return match checks.iter().find(|(name, _)| [*name] == check) {
            Some((_, true)) => response::text(200, "ok"),
            Some((name, false)) => response::text(500, format!("internal server error: {name} failed\n")),
            None => response::no_such_page(),
        };
    }

    let (mut report, mut has_passed) = (String::new(), true);
    for (name, is_well) in checks {
        let is_excluded = call.query.all("exclude").any(|excluded| excluded.trim() == name);
        has_passed &= is_well || is_excluded;
        report += &match (is_excluded, is_well) {
            (true, _) => format!("[+]{name} excluded: ok\n"),
            (_, true) => format!("[+]{name} ok\n"),
            (_, false) => format!("[-]{name} failed: reason withheld\n"),
        };
    }
    match (has_passed, call.query.get("verbose")) {
        (true, None) => response::text(200, "ok"),
        (true, Some(_)) => response::text(200, format!("{report}{probe} check passed\n")),
        (false, _) => response::text(500, format!("{report}{probe} check failed\n")),
    }
}
