//! Nothing is written to a namespace that does not exist, or added to one that is going.

use async_trait::async_trait;
use coracle_api::authorization::v1::shape::LocalSubjectAccessReview;
use coracle_api::core::v1::shape;
use coracle_object::{Map, Qualified, Status};

use super::{Attempt, Operation, Plugin};

const PERMANENT: [&str; 3] = ["default", "kube-public", "kube-system"];

pub(super) struct NamespaceLifecycle;

#[async_trait]
impl Plugin for NamespaceLifecycle {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        match attempt.operation {
            Operation::Delete => attempt.request.served.is::<shape::Namespace>(),
            // The answer would tell anyone who may ask which namespaces exist.
            _ if attempt.request.served.is::<LocalSubjectAccessReview>() => false,
            _ => !attempt.request.namespace.is_empty(),
        }
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        if attempt.operation == Operation::Delete {
            let is_permanent = PERMANENT.contains(&attempt.request.name);
            return if is_permanent { Err(attempt.forbid(None, "this namespace may not be deleted")) } else { Ok(()) };
        }
        let name = attempt.request.namespace;
        let namespace = attempt.registry.objects::<shape::Namespace>().get("", name);
        let namespace =
            namespace.ok_or_else(|| Status::not_found(Qualified { name: "namespaces", group: "" }, name))?;
        if attempt.operation == Operation::Create && namespace.is_being_deleted() {
            let why = format!("unable to create new content in namespace {name} because it is being terminated");
            let cause = format!("namespace {name} is being terminated");
            return Err(attempt.forbid(object.as_deref(), why).with_cause(
                "NamespaceTerminating",
                "metadata.namespace",
                cause,
            ));
        }
        Ok(())
    }
}
