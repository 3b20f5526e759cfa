//! Where a webhook is: at a URL, or behind a Service.

use coracle_api::At;
use coracle_api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use coracle_object::names::{self, Flaw};
use coracle_object::url::Url;

use crate::Problems;
use crate::shared::network::port_number;

pub(crate) fn validate_client_config(config: WebhookClientConfig<'_>, problems: &mut Problems) {
    match (problems.optional(config.url()).get(), *config.service()) {
        (Some(url), None) => validate_url(url, problems),
        (None, Some(service)) => validate_service(service, problems),
        _ => problems.required(config, "exactly one of url or service is required"),
    }
}

fn validate_url(text: At<'_, &str>, problems: &mut Problems) {
    match Url::parse(&text) {
        // Upstream reports a URL that it cannot parse as a missing one.
        None => problems.required(text, "must be a valid URL, such as https://host/path"),
        Some(url) if !url.scheme.eq_ignore_ascii_case("https") || url.host.is_empty() => {
            problems.invalid(text, "must begin with https:// and a host");
        }
        Some(Url { user: None, query: "", fragment: "", .. }) => {}
        Some(_) => problems.invalid(text, "may not have a user, a query or a fragment"),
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
