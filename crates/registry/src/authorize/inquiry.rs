//! Lets code that cannot wait, such as CEL, consult a webhook: it is run again until it asks nothing new.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_clock::Clock;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::webhook::Question;
use super::{AuthorizationWebhook, Decision, Verdict};
use crate::Registry;
use crate::recent::Fingerprint;

/// What one piece of work has asked the webhook, and has been told. It allocates nothing while there is no webhook.
#[derive(Default)]
pub struct Inquiry(Mutex<State>);

#[derive(Default)]
struct State {
    open: BTreeMap<Fingerprint, (Arc<AuthorizationWebhook>, Question)>,
    /// Unlike the webhook's cache, this has failures too, and nothing in it expires.
    answered: BTreeMap<Fingerprint, Decision>,
}

impl Inquiry {
    /// The result of the first run of `work` that had all its answers.
    pub(crate) async fn settle<T>(&self, registry: &Registry, work: impl Fn() -> T) -> T {
        loop {
            match work() {
                result if !self.is_open() => return result,
                _ => {}
            }
            Box::pin(self.pursue(registry)).await;
        }
    }

    pub fn is_open(&self) -> bool {
        !self.0.lock().open.is_empty()
    }

    /// Puts the open questions.
    pub async fn pursue(&self, registry: &Registry) {
        let open = std::mem::take(&mut self.0.lock().open);
        let calls = open
            .into_iter()
            .map(|(key, (webhook, question))| async move { (key, webhook.ask(registry, question).await) });
        let answers = join_all(calls).await;
        self.0.lock().answered.extend(answers);
    }

    /// A question that has no answer yet is noted, and is denied meanwhile.
    pub(super) fn answer(&self, webhook: &Arc<AuthorizationWebhook>, question: Question, clock: &Clock) -> Decision {
        let mut state = self.0.lock();
        let known = state.answered.get(&question.key).cloned().or_else(|| webhook.recall(&question, clock.now()));
        known.unwrap_or_else(|| {
            state.open.insert(question.key, (webhook.clone(), question));
            Verdict::Deny.into()
        })
    }
}
