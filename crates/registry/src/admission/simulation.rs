//! Warns whoever writes an annotation that simulation will not understand.

use async_trait::async_trait;
use coracle_object::{Map, Status};

use super::{Attempt, Operation, Plugin};

pub(crate) struct SimulationWarnings;

#[async_trait]
impl Plugin for SimulationWarnings {
    /// An operator may hand a custom object's annotations on to its pods, so those are not judged.
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        let request = attempt.request;
        attempt.operation != Operation::Delete && request.subresource().is_empty() && !request.served.is_custom()
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        if let Some((simulator, object)) = attempt.registry.settings.simulator.as_ref().zip(object) {
            let flaws = simulator.review(attempt.request.served.type_.meta().kind, object);
            flaws.into_iter().for_each(|flaw| attempt.request.warn(flaw));
        }
        Ok(())
    }
}
