//! The reviews that ask what someone may do.

use async_trait::async_trait;
use coracle_api::authorization::v1::{
    ResourceAttributes, SelfSubjectRulesReview, SelfSubjectRulesReviewDraft, SubjectAccessReviewDraft,
    SubjectAccessReviewSpec, shape,
};
use coracle_object::selector::{FieldSelector, LabelSelector, Operator};
use coracle_object::{Map, Status, Text};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};

use super::Operation;
use crate::{Registry, Reply, Request};

/// All three access reviews, which share the fields that matter.
pub(super) struct ReviewAccess;

#[async_trait]
impl Operation for ReviewAccess {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let mut review = SubjectAccessReviewDraft::from_map(body);
        let spec = review.view().spec();
        let user = if request.served.is::<shape::SelfSubjectAccessReview>() { request.user } else { &subject(spec) };
        let (permission, doubts) =
            (registry.permission(user, &access(spec)), doubts(spec.resource_attributes().or_blank()));
        let status = review.status();
        status.reset();
        status.allowed().set(permission.is_some());
        status.reason().set(permission.map(|permission| permission.to_string()));
        status.evaluation_error().set(doubts);
        Ok(Reply::Value(request.endpoint.type_.clone(), review.into_map()))
    }
}

fn subject(spec: SubjectAccessReviewSpec<'_>) -> User {
    let extra = spec.extra().iter().map(|(key, values)| (key.into(), values.texts().map(Text::new).collect()));
    User {
        name: spec.user().get().into(),
        uid: spec.uid().get().into(),
        groups: spec.groups().texts().map(Text::new).collect(),
        extra: extra.collect(),
    }
}

fn access(spec: SubjectAccessReviewSpec<'_>) -> Access<'_> {
    let Some(asked) = *spec.resource_attributes() else {
        let asked = spec.non_resource_attributes().or_blank();
        return Access { verb: *asked.verb(), target: Target::Path(*asked.path()) };
    };
    let resource = Resource {
        group: *asked.group(),
        resource: *asked.resource(),
        subresource: *asked.subresource(),
        namespace: *asked.namespace(),
        name: *asked.name(),
    };
    Access { verb: *asked.verb(), target: Target::Resource(resource) }
}

/// Says which selectors could not be understood. Roles take no notice of selectors, so the answer stands.
fn doubts(asked: ResourceAttributes<'_>) -> String {
    let (fields, labels) = (asked.field_selector().or_blank(), asked.label_selector().or_blank());
    let are_fields_clear = fields.raw_selector().parse::<FieldSelector>().is_ok()
        && fields.requirements().iter().all(|one| matches!(*one.operator(), "In" | "NotIn") && one.values().len() == 1);
    let are_labels_clear = labels.raw_selector().parse::<LabelSelector>().is_ok()
        && labels.requirements().iter().all(|one| Operator::named(&one.operator()).is_ok());
    let unclear = [("fieldSelector", are_fields_clear), ("labelSelector", are_labels_clear)].into_iter();
    let unclear = unclear.filter(|(_, is_clear)| !is_clear);
    let notes = unclear.map(|(field, _)| format!("spec.resourceAttributes.{field} ignored due to parse error"));
    notes.collect::<Vec<_>>().join("; ")
}

pub(super) struct ReviewRules;

#[async_trait]
impl Operation for ReviewRules {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let roles = registry.roles_of(request.user, &SelfSubjectRulesReview::of(&body).spec().namespace());
        let mut review = SelfSubjectRulesReviewDraft::new();
        let status = review.status();
        // With no rules, upstream sends empty lists and not null.
        status.as_map_mut().insert("resourceRules", coracle_object::List::default());
        status.as_map_mut().insert("nonResourceRules", coracle_object::List::default());
        for rule in roles.iter().flat_map(|role| role.view().rules().iter()) {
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
        Ok(Reply::of::<shape::SelfSubjectRulesReview>(review.into_map()))
    }
}
