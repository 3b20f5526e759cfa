//! The plugins whose behaviour is in objects that users write: webhooks and policies.

mod expressions;
mod matching;
mod mutating;
mod policy;
mod review;
mod subject;
mod validating;
mod webhook;

use std::marker::PhantomData;
use std::sync::OnceLock;

use coracle_api::Shape;
use coracle_store::Census;
pub(super) use mutating::MutatingWebhooks;
pub(super) use policy::Policies;
pub(super) use validating::ValidatingWebhooks;

use super::Attempt;

/// Tells, without taking a lock, whether any `S` may bear on a write.
struct Configurations<S> {
    census: OnceLock<Census>,
    shape: PhantomData<fn() -> S>,
}

impl<S> Default for Configurations<S> {
    fn default() -> Self {
        Self { census: OnceLock::new(), shape: PhantomData }
    }
}

impl<S: Shape> Configurations<S> {
    fn bear_on(&self, attempt: &Attempt<'_>) -> bool {
        let (registry, request) = (attempt.registry, attempt.request);
        let census = self.census.get_or_init(|| registry.store.census(registry.objects::<S>().collection()));
        // A bad configuration must never be able to prevent its own repair.
        !census.is_empty() && request.served.group() != "admissionregistration.k8s.io" && !request.is_bookkeeping
    }
}
