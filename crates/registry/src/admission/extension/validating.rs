use async_trait::async_trait;
use coracle_api::admissionregistration::v1::shape::ValidatingWebhookConfiguration as Kind;
use coracle_object::{Map, Status};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::Configurations;
use super::subject::Subject;
use super::webhook::Configuration;
use crate::admission::{Attempt, Plugin};

#[derive(Default)]
pub(in crate::admission) struct ValidatingWebhooks(Configurations<Kind>);

#[async_trait]
impl Plugin for ValidatingWebhooks {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        self.0.bear_on(attempt)
    }

    fn sees_connections(&self) -> bool {
        true
    }

    /// All are asked at once, and all are heard out for their warnings. The first to refuse gives the reply.
    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let (subject, configurations) = (&Subject::new(attempt, object), attempt.registry.objects::<Kind>().all());
        let calls = FuturesUnordered::new();
        for configuration in &configurations {
            for webhook in &configuration.summary::<Configuration<Kind>>().webhooks {
                let Some(shown) = webhook.concern(subject, object).await? else { continue };
                let index = calls.len();
                calls.push(async move {
                    let Err(objection) = webhook.ask(subject, &shown).await else { return Ok(()) };
                    let key = format_args!("validating.webhook.admission.k8s.io/round_0_index_{index}");
                    webhook.weigh(objection, subject, key)
                });
            }
        }
        calls.collect::<Vec<_>>().await.into_iter().collect()
    }
}
