//! A rule whose stored value cannot be read must not count as no rule.

use async_trait::async_trait;
use coracle_api::admissionregistration::v1::shape as extension;
use coracle_api::core::v1::shape as core;
use coracle_object::{Map, Status};

use super::{Attempt, Plugin};
use crate::Catalog;

pub(crate) struct ReadableRules;

#[async_trait]
impl Plugin for ReadableRules {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        !attempt.request.is_bookkeeping && attempt.registry.has_unreadable(&[])
    }

    async fn validate(&self, attempt: &Attempt<'_>, _: Option<&Map>) -> Result<(), Status> {
        let (kinds, here): (&Catalog, _) = (&attempt.registry.built_in, attempt.request.namespace);
        let rules = [
            (kinds.of::<extension::MutatingWebhookConfiguration>(), ""),
            (kinds.of::<extension::ValidatingWebhookConfiguration>(), ""),
            (kinds.of::<extension::ValidatingAdmissionPolicy>(), ""),
            (kinds.of::<extension::ValidatingAdmissionPolicyBinding>(), ""),
            (kinds.of::<core::LimitRange>(), here),
            (kinds.of::<core::ResourceQuota>(), here),
        ];
        rules
            .into_iter()
            .try_for_each(|(kind, namespace)| attempt.registry.require_readable(kind.collection, Some(namespace), None))
    }
}
