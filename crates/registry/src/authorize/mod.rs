//! Whether someone may do something. The authorizers are asked in turn, and the first that has an opinion decides.

mod decision;
mod inquiry;
mod node;
mod roles;
mod webhook;

use std::sync::Arc;

use coracle_object::Status;
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
pub use decision::{Decision, Verdict};
pub use inquiry::Inquiry;
pub(crate) use roles::AnyRole;
pub use webhook::{AuthorizationWebhook, ReviewVersion};

use crate::Registry;

/// Who the server is to kubelets, which ask back whether it may call them.
pub const KUBELET_CLIENT: &str = "system:apiserver:kubelet-client";

/// Whether a verb is allowed on a resource.
pub(crate) type May<'a> = &'a dyn Fn(&str, Resource<'_>) -> bool;

#[derive(Clone, Debug)]
pub enum Authorizer {
    Node,
    Roles,
    Webhook(Arc<AuthorizationWebhook>),
    AllowAll,
}

impl Registry {
    /// Refuses, in the words that clients know, unless `user` may do it.
    pub async fn authorize(&self, user: &User, access: &Access<'_>) -> Result<(), Status> {
        self.decide(user, access).await.enforce(user, access)
    }

    /// Runs a check that asks what `user` may do. It is run again whenever a webhook had to be waited for.
    pub(crate) async fn consult<T>(&self, user: &User, check: impl Fn(May<'_>) -> T) -> T {
        let inquiry = Inquiry::default();
        let may = |verb: &str, resource: Resource<'_>| {
            self.decide_so_far(&inquiry, user, &Access { verb, target: Target::Resource(resource) }).is_allowed()
        };
        inquiry.settle(self, || check(&may)).await
    }

    pub async fn decide(&self, user: &User, access: &Access<'_>) -> Decision {
        let inquiry = Inquiry::default();
        inquiry.settle(self, || self.decide_so_far(&inquiry, user, access)).await
    }

    /// For a caller that cannot wait. The decision is void if it leaves `inquiry` open.
    pub fn decide_so_far(&self, inquiry: &Inquiry, user: &User, access: &Access<'_>) -> Decision {
        if user.is_in(User::MASTERS) || user.name == KUBELET_CLIENT && is_on_a_kubelet(access) {
            return Verdict::Allow.into();
        }
        let mut undecided = Decision::default();
        for authorizer in &self.settings.authorizers {
            let decision = match authorizer {
                Authorizer::Node => self.decide_for_node(user, access),
                Authorizer::Roles => self.decide_by_roles(user, access),
                Authorizer::Webhook(webhook) => inquiry.answer(webhook, webhook.question(user, access), &self.clock),
                Authorizer::AllowAll => Verdict::Allow.into(),
            };
            if decision.verdict != Verdict::NoOpinion {
                return decision;
            }
            undecided.add_remarks(decision);
        }
        undecided
    }
}

/// A node chooses where it is called, so the identity that calls it must be good for nothing else.
fn is_on_a_kubelet(access: &Access<'_>) -> bool {
    let Target::Resource(Resource { group: "", resource: "nodes", subresource, .. }) = access.target else {
        return false;
    };
    !matches!(subresource, "" | "status")
}
