//! The review that lists all that the asker may do.

use async_trait::async_trait;
use coracle_api::authorization::v1::{
    SelfSubjectRulesReview, SelfSubjectRulesReviewDraft, SubjectRulesReviewStatusDraft, shape,
};
use coracle_api::rbac::v1::PolicyRule;
use coracle_object::{List, Map, Status};
use coracle_policy::rbac;

use super::Operation;
use crate::{Authorizer, Registry, Reply, Request};

pub(super) struct ReviewRules;

#[async_trait]
impl Operation for ReviewRules {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let (mut review, mut remarks) = (SelfSubjectRulesReviewDraft::new(), Vec::new());
        let status = review.status();
        // With no rules, upstream sends empty lists and not null.
        status.as_map_mut().insert("resourceRules", List::default());
        status.as_map_mut().insert("nonResourceRules", List::default());
        for authorizer in &registry.settings.authorizers {
            let mut cannot_list = |name| {
                status.incomplete().set(true);
                remarks.push(format!("{name} authorizer does not support user rule resolution"));
            };
            match authorizer {
                Authorizer::Node if request.user.as_node().is_some() => cannot_list("node"),
                Authorizer::Node => {}
                Authorizer::Webhook(_) => cannot_list("webhook"),
                Authorizer::AllowAll => list(rbac::everything().view(), status),
                Authorizer::Roles => {
                    let namespace = *SelfSubjectRulesReview::of(&body).spec().namespace();
                    let (roles, missing) = registry.roles_of(request.user, namespace);
                    roles.iter().flat_map(|role| role.view().rules().iter()).for_each(|rule| list(rule, status));
                    remarks.extend(missing);
                }
            }
        }
        status.evaluation_error().set(remarks.join("; "));
        Ok(Reply::of::<shape::SelfSubjectRulesReview>(review.into_map()))
    }
}

fn list(rule: PolicyRule<'_>, status: &mut SubjectRulesReviewStatusDraft) {
    if !rule.resources().is_empty() {
        let listed = status.resource_rules().append();
        listed.verbs().set(rule.verbs());
        listed.api_groups().set(rule.api_groups());
        listed.resources().set(rule.resources());
        listed.resource_names().set(rule.resource_names());
    }
    if !rule.non_resource_urls().is_empty() {
        let listed = status.non_resource_rules().append();
        listed.verbs().set(rule.verbs());
        listed.non_resource_urls().set(rule.non_resource_urls());
    }
}
