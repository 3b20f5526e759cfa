//! The port through which the mesh, if there is one, judges Istio's kinds and tells of its proxies.

use std::fmt::Debug;

use async_trait::async_trait;
use coracle_object::{Map, Status};

use crate::admission::{Attempt, Operation, Plugin};

pub trait MeshPort: Debug + Send + Sync {
    /// `definition` is the name of the object's CustomResourceDefinition.
    fn review(&self, definition: &str, object: &Map) -> Review;

    /// In JSON.
    fn report(&self) -> String;
}

pub struct Review {
    /// Reasons to refuse the object.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

/// Stands where istiod has its validating webhook.
pub(crate) struct MeshReview;

#[async_trait]
impl Plugin for MeshReview {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        let request = attempt.request;
        request.served.is_custom() && attempt.operation != Operation::Delete && request.subresource().is_empty()
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let Some((mesh, object)) = attempt.registry.settings.mesh.as_ref().zip(object) else { return Ok(()) };
        let definition = attempt.request.served.qualified_resource().to_string();
        let Review { faults, warnings } = mesh.review(&definition, object);
        // Faults that are stored already must not keep a finalizer from being taken off.
        if !faults.is_empty() && attempt.old.is_none_or(|old| mesh.review(&definition, old).faults != faults) {
            return Err(attempt.forbid(Some(object), faults.join("; ")));
        }
        faults.into_iter().chain(warnings).for_each(|warning| attempt.request.warn(warning));
        Ok(())
    }
}
