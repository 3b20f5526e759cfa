//! Another program that decides, by answering a SubjectAccessReview.

use std::fmt;
use std::time::Duration;

use coracle_api::Shape;
use coracle_api::authorization::v1::{SubjectAccessReview, shape};
use coracle_object::selector::{FieldTerm, Operator, Requirement};
use coracle_object::{Map, Oddities, Text, Value, json, map, text};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
use jiff::Timestamp;

use super::{Decision, Verdict};
use crate::recent::{Fingerprint, Recent, fingerprint};
use crate::{CallError, Registry};

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_ANSWERS: usize = 8192;
const MOST_REASON_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewVersion {
    V1,
    V1Beta1,
}

pub struct AuthorizationWebhook {
    target: crate::Target,
    version: ReviewVersion,
    allowed_for: Duration,
    refused_for: Duration,
    /// With the time at which each is forgotten.
    answers: Recent<(Decision, Timestamp), MOST_ANSWERS>,
}

pub(super) struct Question {
    pub(super) key: Fingerprint,
    review: Vec<u8>,
}

impl AuthorizationWebhook {
    /// A yes is remembered for `allowed_for`, and any other answer for `refused_for`.
    pub fn new(target: crate::Target, version: ReviewVersion, allowed_for: Duration, refused_for: Duration) -> Self {
        Self { target, version, allowed_for, refused_for, answers: Recent::default() }
    }

    pub(super) fn question(&self, user: &User, access: &Access<'_>) -> Question {
        let (api_version, groups_field) = match self.version {
            ReviewVersion::V1 => ("authorization.k8s.io/v1", "groups"),
            ReviewVersion::V1Beta1 => ("authorization.k8s.io/v1beta1", "group"),
        };
        let extra = user.extra.iter().map(|(key, values)| (key.clone(), Value::from_iter(values.iter().cloned())));
        let mut spec = map! { "user": user.name.clone(), "uid": user.uid.clone(), "extra": Map::from_iter(extra) };
        spec.insert(groups_field, Value::from_iter(user.groups.iter().cloned()));
        match access.target {
            Target::Path(path) => spec.insert("nonResourceAttributes", map! { "verb": access.verb, "path": path }),
            Target::Resource(resource) => spec.insert("resourceAttributes", attributes(access.verb, &resource)),
        }
        let review = map! {
            "apiVersion": api_version, "kind": "SubjectAccessReview", "metadata": Map::new(),
            "spec": without_blanks(spec), "status": map! { "allowed": false },
        };
        let review = json::to_vec(&review.into());
        Question { key: fingerprint(&review), review }
    }

    pub(super) fn recall(&self, question: &Question, now: Timestamp) -> Option<Decision> {
        self.answers.get(&question.key).filter(|(_, end)| now < *end).map(|(decision, _)| decision)
    }

    /// A webhook that fails has no opinion, and is asked again the next time.
    pub(super) async fn ask(&self, registry: &Registry, question: Question) -> Decision {
        match registry.post(&self.target, TIMEOUT, question.review).await.and_then(|reply| read_answer(&reply)) {
            Ok(decision) => {
                let lifetime = if decision.is_allowed() { self.allowed_for } else { self.refused_for };
                let end = registry.clock.now().saturating_add(lifetime).unwrap_or(Timestamp::MAX);
                self.answers.insert(question.key, (decision.clone(), end));
                decision
            }
            Err(why) => {
                Decision { error: Some(text!("the authorization webhook failed: {why}")), ..Decision::default() }
            }
        }
    }
}

fn attributes(verb: &str, asked: &Resource<'_>) -> Map {
    let selector = |requirements: Value| without_blanks(map! { "requirements": requirements });
    without_blanks(map! {
        "verb": verb, "group": asked.group, "version": asked.version, "resource": asked.resource,
        "subresource": asked.subresource, "namespace": asked.namespace, "name": asked.name,
        "fieldSelector": selector(asked.fields.iter().map(field_requirement).collect()),
        "labelSelector": selector(asked.labels.iter().filter_map(label_requirement).collect()),
    })
}

fn field_requirement(term: &FieldTerm) -> Map {
    let operator = if term.negated { "NotIn" } else { "In" };
    map! { "key": term.field.clone(), "operator": operator, "values": Value::from_iter([term.value.clone()]) }
}

/// A review cannot state a comparison. Leaving one out only asks for more.
fn label_requirement(requirement: &Requirement) -> Option<Map> {
    let operator = match requirement.operator() {
        Operator::Equals | Operator::In => "In",
        Operator::NotEquals | Operator::NotIn => "NotIn",
        Operator::Exists => "Exists",
        Operator::DoesNotExist => "DoesNotExist",
        Operator::GreaterThan | Operator::LessThan => return None,
    };
    let values = Value::from_iter(requirement.values().iter().cloned());
    Some(without_blanks(map! { "key": requirement.key(), "operator": operator, "values": values }))
}

fn without_blanks(mut fields: Map) -> Map {
    fields.retain(|_, value| match value {
        Value::Text(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
        _ => true,
    });
    fields
}

/// Both versions have the same status.
fn read_answer(reply: &[u8]) -> Result<Decision, CallError> {
    let unreadable = |why: &dyn fmt::Display| CallError(format!("its reply is not a SubjectAccessReview: {why}"));
    let reply = json::parse(reply).map_err(|why| unreadable(&why))?;
    let record = coracle_object::schema::Link::Static(shape::SubjectAccessReview::RECORD);
    let review = coracle_object::conform_record(&reply, &record, &mut Oddities::default());
    let review = review.map_err(|why| unreadable(&why))?;
    let status = SubjectAccessReview::of(&review).status();
    let (verdict, error) = match (*status.allowed(), *status.denied()) {
        (true, true) => (Verdict::Deny, Some(Text::new_static("the authorization webhook both allowed and denied it"))),
        (true, false) => (Verdict::Allow, None),
        (false, true) => (Verdict::Deny, None),
        (false, false) => (Verdict::NoOpinion, None),
    };
    let reason = *status.reason();
    Ok(Decision { verdict, error, remark: reason[..reason.floor_char_boundary(MOST_REASON_BYTES)].into(), grant: None })
}

impl fmt::Debug for AuthorizationWebhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthorizationWebhook").field("target", &self.target).finish_non_exhaustive()
    }
}
