//! Both kinds of webhook configuration. A mutating webhook has all the fields of a validating one, and one more.

use std::collections::HashSet;

use coracle_api::admissionregistration::v1::{
    MutatingWebhookConfiguration, MutatingWebhookConfigurationDraft, ValidatingWebhook, ValidatingWebhookConfiguration,
    ValidatingWebhookConfigurationDraft, shape,
};
use coracle_api::{At, Items, Shape, View};
use coracle_object::names::{self, Flaw};
use coracle_policy::admission::Compiler;

use super::client_config::validate_client_config;
use super::expressions::validate_match_conditions;
use super::matching::{default_matching, default_rule, validate_matching, validate_rule};
use super::{FAILURE_POLICIES, resource};
use crate::shared::metadata::{next_generation_if, validate_name};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct ValidatingConfigurations;

impl Strategy for ValidatingConfigurations {
    type Shape = shape::ValidatingWebhookConfiguration;

    const RESOURCE: Resource = resource("validatingwebhookconfigurations");

    fn default(&self, configuration: &mut ValidatingWebhookConfigurationDraft) {
        for webhook in configuration.webhooks().iter_mut() {
            webhook.failure_policy().or("Fail");
            webhook.timeout_seconds().or(10);
            webhook.client_config().service().if_set(|service| service.port().or(443));
            webhook.rules().iter_mut().for_each(default_rule);
            default_matching(webhook.cast());
        }
    }

    fn prepare_create(&self, configuration: &mut ValidatingWebhookConfigurationDraft, _: &Context<'_>) {
        configuration.metadata().generation().set(1);
    }

    fn prepare_update(
        &self,
        configuration: &mut ValidatingWebhookConfigurationDraft,
        old: ValidatingWebhookConfiguration<'_>,
        _: &Context<'_>,
    ) {
        next_generation_if(configuration.view().webhooks() != old.webhooks(), configuration.metadata());
    }

    fn validate(&self, configuration: ValidatingWebhookConfiguration<'_>, problems: &mut Problems) {
        validate_name(configuration.metadata(), names::dns_subdomain, problems);
        let webhooks = configuration.webhooks().iter();
        webhooks.clone().for_each(|webhook| validate_webhook(webhook, problems));
        problems.unique(webhooks.map(|webhook| webhook.name()).filter(|name| !name.is_empty()));
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns()
    }
}

pub(super) struct MutatingConfigurations;

impl Strategy for MutatingConfigurations {
    type Shape = shape::MutatingWebhookConfiguration;

    const RESOURCE: Resource = resource("mutatingwebhookconfigurations");

    fn default(&self, configuration: &mut MutatingWebhookConfigurationDraft) {
        ValidatingConfigurations.default(configuration.cast());
        configuration.webhooks().iter_mut().for_each(|webhook| webhook.reinvocation_policy().or("Never"));
    }

    fn prepare_create(&self, configuration: &mut MutatingWebhookConfigurationDraft, _: &Context<'_>) {
        configuration.metadata().generation().set(1);
    }

    fn prepare_update(
        &self,
        configuration: &mut MutatingWebhookConfigurationDraft,
        old: MutatingWebhookConfiguration<'_>,
        _: &Context<'_>,
    ) {
        next_generation_if(configuration.view().webhooks() != old.webhooks(), configuration.metadata());
    }

    fn validate(&self, configuration: MutatingWebhookConfiguration<'_>, problems: &mut Problems) {
        ValidatingConfigurations.validate(configuration.cast(), problems);
        for webhook in configuration.webhooks().iter() {
            problems.optional(webhook.reinvocation_policy()).one_of(&["IfNeeded", "Never"]);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns()
    }
}

fn columns<S: Shape>() -> Vec<Column<S>> {
    let count = |configuration: View<'_, S>| {
        configuration.cast::<shape::ValidatingWebhookConfiguration>().webhooks().len() as i64
    };
    vec![Column::name(), Column::integer("Webhooks", "How many webhooks it has.", count), Column::age()]
}

fn validate_webhook(webhook: ValidatingWebhook<'_>, problems: &mut Problems) {
    problems.require(webhook.name()).check(webhook_name);
    webhook.rules().iter().for_each(|rule| validate_rule(rule, problems));
    validate_matching(webhook.cast(), problems);
    validate_match_conditions(webhook.match_conditions(), &Compiler::for_webhook(), problems);
    validate_client_config(webhook.client_config(), problems);
    validate_review_versions(webhook.admission_review_versions(), problems);
    problems.optional(webhook.failure_policy()).one_of(FAILURE_POLICIES);
    problems.require(webhook.side_effects()).one_of(&["None", "NoneOnDryRun"]);
    problems.optional(webhook.timeout_seconds()).within(1..=30);
}

fn webhook_name(name: &str) -> Result<(), Flaw> {
    names::dns_subdomain(name)?;
    names::ensure(name.split('.').count() >= 3, "should be a domain with at least three segments separated by dots")
}

fn validate_review_versions<'a>(versions: Items<'a, At<'a, &'a str>>, problems: &mut Problems) {
    let mut seen = HashSet::new();
    problems.require(versions).each(|version, problems| {
        problems.always(version).must(|version| seen.insert(version), "is listed twice").check(names::dns_1035_label);
    });
    if !versions.is_empty() && !versions.contains("v1") && !versions.contains("v1beta1") {
        problems.invalid(versions, "must include at least one of v1, v1beta1");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn with(changes: &str) -> String {
        let base =
            "name: a.b.c, clientConfig: {url: 'https://h:1/p'}, sideEffects: None, admissionReviewVersions: [v1]";
        format!("webhooks: [{}]", merged(base, changes))
    }

    fn rule(changes: &str) -> String {
        let base = "operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]";
        format!("rules: [{}]", merged(base, changes))
    }

    #[test]
    fn a_webhook_gets_its_defaults() {
        let created = Trial::of(MutatingConfigurations).create(&with(&rule("")));
        for (path, want) in [
            ("failurePolicy", r#""Fail""#),
            ("namespaceSelector", "{}"),
            ("reinvocationPolicy", r#""Never""#),
            ("rules.0.scope", r#""*""#),
            ("timeoutSeconds", "10"),
        ] {
            assert_eq!(created.at(&format!("webhooks.0.{path}")), want);
        }
    }

    #[test]
    fn each_part_of_a_webhook_is_checked() {
        for (changes, want) in [
            ("", ""),
            ("name: a.b", "Invalid name"),
            ("sideEffects: Some", "NotSupported sideEffects"),
            ("admissionReviewVersions: [v2]", "Invalid admissionReviewVersions"),
            ("clientConfig: {}", "Required clientConfig"),
            ("clientConfig: {url: 'http://h'}", "Invalid clientConfig.url"),
            ("clientConfig: {url: 'https://h?q'}", "Invalid clientConfig.url"),
            ("clientConfig: {url: 'https://h:x'}", "Required clientConfig.url"),
            ("clientConfig: {url: 'https://[::1]:1/a%20b'}", ""),
            ("clientConfig: {service: {namespace: n1}}", "Required clientConfig.service.namespace"),
            ("clientConfig: {service: {namespace: n1, name: s, path: /a//}}", "Invalid clientConfig.service.path"),
            ("matchConditions: [{name: c, expression: ' '}]", "Required matchConditions[0].expression"),
            ("matchConditions: [{name: c, expression: 'has(object.a)'}]", ""),
            ("matchConditions: [{name: c, expression: 'params == null'}]", "Invalid matchConditions[0].expression"),
            (&rule("operations: ['*', CREATE]"), "Invalid rules[0].operations"),
            (&rule("resources: ['pods/*', pods/log]"), "Invalid rules[0].resources[1]"),
            (&rule("resources: ['*', pods]"), "Invalid rules[0].resources"),
            (&rule("resources: ['*', pods/log]"), ""),
        ] {
            let problems = Trial::of(MutatingConfigurations).create(&with(changes)).problems.join(", ");
            assert_eq!(problems.replace("webhooks[0].", ""), want, "{changes}");
        }
    }
}
