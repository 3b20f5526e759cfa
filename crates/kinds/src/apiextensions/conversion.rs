//! How objects get from one version to another. Upstream reports the webhook's fields at the paths of an older API.

use coracle_api::apiextensions::v1::{CustomResourceDefinition, CustomResourceDefinitionSpec};
use coracle_api::{At, Items};
use coracle_object::names;
use x509_parser::pem::Pem;

use crate::Problems;
use crate::admissionregistration::validate_client_config;
use crate::custom::REVIEW_VERSIONS;
use crate::seen::Seen;

pub(super) fn validate(
    spec: CustomResourceDefinitionSpec<'_>,
    old: Option<CustomResourceDefinition<'_>>,
    problems: &mut Problems,
) {
    let conversion = spec.conversion().or_blank();
    let (strategy, webhook) = (conversion.strategy(), conversion.webhook().or_blank());
    let config = webhook.client_config().at(conversion.place().child("webhookClientConfig"));
    let versions = webhook.conversion_review_versions().at(conversion.place().child("conversionReviewVersions"));
    problems.require(strategy).one_of(&["None", "Webhook"]);
    if strategy != "None" && *spec.preserve_unknown_fields() {
        problems.invalid(strategy, "must be None while preserveUnknownFields is true");
    }
    if strategy != "Webhook" {
        if config.is_some() {
            problems.forbidden(config.place(), "is only for the Webhook strategy");
        }
        return problems.forbid(versions, "is only for the Webhook strategy");
    }
    match *config {
        Some(given) => validate_client_config(given.cast().at(config.place()), problems),
        None => problems.required(config.place(), "the Webhook strategy needs it"),
    }
    // Until a definition is established, its bundle may be a placeholder that some injector will replace.
    let was_usable =
        old.is_some_and(|old| old.status().conditions().is_true("Established") && has_usable_bundle(old.spec()));
    if was_usable && !has_usable_bundle(spec) {
        problems.invalid(config.place().child("caBundle"), "unable to load root certificates: it holds none in PEM");
    }
    problems.require(versions).then(validate_review_versions);
}

fn validate_review_versions<'a>(versions: Items<'a, At<'a, &'a str>>, problems: &mut Problems) {
    let mut seen = Seen::new();
    for version in versions.iter() {
        problems.always(version).must(|version| seen.insert(version), "duplicate version").check(names::dns_1035_label);
    }
    if !versions.texts().any(|version| REVIEW_VERSIONS.contains(&version)) {
        problems.invalid(versions, format_args!("must include at least one of {}", REVIEW_VERSIONS.join(", ")));
    }
}

/// Whether the conversion webhook's `caBundle`, if there is one, has a certificate in it.
pub fn has_usable_bundle(spec: CustomResourceDefinitionSpec<'_>) -> bool {
    let bundle = spec.conversion().or_blank().webhook().or_blank().client_config().or_blank().ca_bundle().to_vec();
    let mut blocks = Pem::iter_from_buffer(&bundle).map_while(Result::ok);
    bundle.is_empty() || blocks.any(|block| block.label == "CERTIFICATE" && block.parse_x509().is_ok())
}
