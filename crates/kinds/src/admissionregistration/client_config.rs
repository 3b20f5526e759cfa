//! Where a webhook is: at a URL, or behind a Service.

use coracle_api::At;
use coracle_api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use coracle_object::names::{self, Flaw};

use crate::Problems;
use crate::shared::network::port_number;

pub(super) fn validate_client_config(config: WebhookClientConfig<'_>, problems: &mut Problems) {
    match (problems.optional(config.url()).get(), *config.service()) {
        (Some(url), None) => validate_url(url, problems),
        (None, Some(service)) => validate_service(service, problems),
        _ => problems.required(config, "exactly one of url or service is required"),
    }
}

fn validate_url(url: At<'_, &str>, problems: &mut Problems) {
    let (rest, fragment) = url.split_once('#').unwrap_or((*url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = rest.split_once("://").unwrap_or(("", rest));
    let authority = if scheme.is_empty() { "" } else { rest.split('/').next().unwrap_or_default() };
    let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));

    let port = host.rsplit(']').next().and_then(|end| end.rsplit_once(':')).map_or("", |(_, port)| port);
    let is_escape =
        |after: &str| after.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    let is_readable = !url.starts_with(':')
        && !url.bytes().any(|byte| byte.is_ascii_control())
        && !host.contains([' ', '\\', '^', '`', '{', '|', '}'])
        && port.bytes().all(|byte| byte.is_ascii_digit())
        && rest.split('%').skip(1).all(is_escape);
    if !is_readable {
        // Upstream reports a URL that it cannot parse as a missing one.
        problems.required(url, "must be a valid URL, such as https://host/path");
    } else if !scheme.eq_ignore_ascii_case("https") || host.is_empty() {
        problems.invalid(url, "must begin with https:// and a host");
    } else if user.is_some() || !query.is_empty() || !fragment.is_empty() {
        problems.invalid(url, "may not have a user, a query or a fragment");
    }
}

fn validate_service(service: ServiceReference<'_>, problems: &mut Problems) {
    // Upstream reports each of these two at the other's path.
    if service.name().is_empty() {
        problems.required(service.namespace(), "the Service's name is missing");
    }
    if service.namespace().is_empty() {
        problems.required(service.name(), "the Service's namespace is missing");
    }
    problems.optional(service.port()).check(port_number);
    problems.optional(service.path()).check(service_path);
}

fn service_path(path: &str) -> Result<(), Flaw> {
    if matches!(path, "" | "/") {
        return Ok(());
    }
    let steps = path.strip_prefix('/').ok_or("must start with a '/'")?;
    steps.strip_suffix('/').unwrap_or(steps).split('/').try_for_each(names::dns_subdomain)
}
