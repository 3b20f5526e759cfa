//! The reviews that ask whether someone may do something.

use async_trait::async_trait;
use coracle_api::authorization::v1::{ResourceAttributes, SubjectAccessReviewDraft, SubjectAccessReviewSpec, shape};
use coracle_object::selector::{FieldSelector, FieldTerm, LabelSelector, Operator, Requirement};
use coracle_object::{Map, Status, Text, text};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
use itertools::Itertools;

use super::Operation;
use crate::{Registry, Reply, Request, Verdict};

/// All three access reviews, which share the fields that matter.
pub(super) struct ReviewAccess;

#[async_trait]
impl Operation for ReviewAccess {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let mut review = SubjectAccessReviewDraft::from_map(body);
        let is_own = request.served.is::<shape::SelfSubjectAccessReview>();
        let user = if is_own { request.user.clone() } else { subject(review.view().spec()) };
        let selectors = Selectors::of(review.view().spec().resource_attributes().or_blank());
        let access = access(review.view().spec(), &selectors);
        let decision = registry.decide(&user, &access).await;
        let status = review.status();
        status.reset();
        status.allowed().set(decision.is_allowed());
        status.denied().set(decision.verdict == Verdict::Deny);
        status.reason().set(decision.reason());
        status.evaluation_error().set(decision.error.iter().chain(&selectors.doubts).join("; "));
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

fn access<'a>(spec: SubjectAccessReviewSpec<'a>, selectors: &'a Selectors) -> Access<'a> {
    let Some(asked) = *spec.resource_attributes() else {
        let asked = spec.non_resource_attributes().or_blank();
        return Access { verb: *asked.verb(), target: Target::Path(*asked.path()) };
    };
    let resource = Resource {
        group: *asked.group(),
        version: Some(*asked.version()).filter(|version| !version.is_empty()).unwrap_or("*"),
        resource: *asked.resource(),
        subresource: *asked.subresource(),
        namespace: *asked.namespace(),
        name: *asked.name(),
        fields: &selectors.fields,
        labels: &selectors.labels,
    };
    Access { verb: *asked.verb(), target: Target::Resource(resource) }
}

/// What is not understood is left out, which only makes the question wider.
struct Selectors {
    fields: Vec<FieldTerm>,
    labels: Vec<Requirement>,
    doubts: Vec<Text>,
}

impl Selectors {
    fn of(asked: ResourceAttributes<'_>) -> Self {
        let (fields, labels) = (asked.field_selector().or_blank(), asked.label_selector().or_blank());
        let listed_fields = fields.requirements().iter().map(|one| {
            let value =
                one.values().texts().exactly_one().ok().filter(|_| matches!(*one.operator(), "In" | "NotIn"))?;
            Some(vec![FieldTerm {
                field: Text::new(*one.key()),
                value: value.into(),
                negated: one.operator() == "NotIn",
            }])
        });
        let listed_labels = labels.requirements().iter().map(|one| {
            let (operator, values) = (Operator::named(&one.operator()).ok()?, one.values().texts().map(Text::new));
            Some(vec![Requirement::new(&one.key(), operator, values.collect()).ok()?])
        });
        let raw_fields = fields.raw_selector().parse().ok().map(|raw: FieldSelector| raw.terms);
        let raw_labels = labels.raw_selector().parse().ok().map(|raw: LabelSelector| raw.requirements().to_vec());
        let (fields, labels) =
            (listed_fields.chain([raw_fields]).collect_vec(), listed_labels.chain([raw_labels]).collect_vec());
        let doubt = |is_unclear: bool, field| {
            is_unclear.then(|| text!("spec.resourceAttributes.{field} ignored due to parse error"))
        };
        let doubts = [doubt(fields.contains(&None), "fieldSelector"), doubt(labels.contains(&None), "labelSelector")];
        Self {
            fields: fields.into_iter().flatten().concat(),
            labels: labels.into_iter().flatten().concat(),
            doubts: doubts.into_iter().flatten().collect(),
        }
    }
}
