//! ValidatingAdmissionPolicy. Every binding that matches is evaluated, for its warnings and annotations, and the first
//! denial gives the reply.

mod binding;
mod compiled;

use std::collections::BTreeMap;
use std::fmt::Display;

use async_trait::async_trait;
use coracle_api::Shape;
use coracle_api::admissionregistration::v1::shape::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use coracle_api::core::v1::{Namespace, shape};
use coracle_kinds::Nature;
use coracle_merge::json_form;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Reason, Status, Text, Value, map};
use itertools::Itertools;

use self::binding::Binding;
use self::compiled::{Policy, Verdict, Violation};
use super::Configurations;
use super::expressions::Scene;
use super::subject::Subject;
use crate::Summary;
use crate::admission::{Attempt, Plugin};

#[derive(Default)]
pub(in crate::admission) struct Policies(Configurations<ValidatingAdmissionPolicyBinding>);

#[async_trait]
impl Plugin for Policies {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        // Without the reviews, other servers could let no one in.
        self.0.bear_on(attempt)
            && !matches!(attempt.request.served.group(), "authentication.k8s.io" | "authorization.k8s.io")
    }

    fn sees_connections(&self) -> bool {
        true
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let stored = attempt.registry.objects::<ValidatingAdmissionPolicyBinding>().all();
        let mut bindings: Vec<&Binding> = stored.iter().map(|binding| binding.summary()).collect();
        bindings.sort_by_key(|binding| &binding.policy);
        let (subject, policies) =
            (Subject::new(attempt, object), attempt.registry.objects::<ValidatingAdmissionPolicy>());
        let mut denial = None;
        for bindings in bindings.chunk_by(|a, b| a.policy == b.policy) {
            let Some(stored) = policies.get("", &bindings[0].policy) else { continue };
            let (name, policy, annotations) = (stored.name(), stored.summary(), BTreeMap::new());
            let mut hearing = Hearing { subject: &subject, object, name, policy, annotations, denial: &mut denial };
            hearing.hold(bindings).await?;
        }
        denial.map_or(Ok(()), Err)
    }
}

/// One policy's look at one write.
struct Hearing<'a> {
    subject: &'a Subject<'a>,
    object: Option<&'a Map>,
    name: &'a str,
    policy: &'a Policy,
    /// The values that its bindings give each key.
    annotations: BTreeMap<Text, Vec<Text>>,
    denial: &'a mut Option<Status>,
}

impl Hearing<'_> {
    async fn hold(&mut self, bindings: &[&Binding]) -> Result<(), Status> {
        let (subject, policy) = (self.subject, self.policy);
        let version = match policy.matching.version(subject, self.object) {
            Ok(Some(version)) => version,
            Ok(None) => return Ok(()),
            Err(why) => {
                self.misconfigured(None, why);
                return Ok(());
            }
        };
        let catalog = subject.attempt.registry.catalog();
        let parameter_kind = match &policy.parameter_type {
            Some([api_version, kind]) => match catalog.by_type(TypeMeta { api_version, kind }) {
                Some(served) if served.resource.nature == Nature::Stored => Some(&**served),
                _ => {
                    self.misconfigured(None, format!("its paramKind, {kind} in {api_version}, is not served"));
                    return Ok(());
                }
            },
            None => None,
        };
        let mut shown = None;
        for binding in bindings {
            let parameters = match binding.matching.version(subject, self.object) {
                Ok(Some(_)) => binding.parameters(subject, parameter_kind).await,
                Ok(None) => continue,
                Err(why) => Err(why.message),
            };
            if parameters.as_ref().is_ok_and(|parameters| !parameters.is_empty()) && shown.is_none() {
                shown = Some(subject.show(version, self.object).await);
            }
            match (parameters, &shown) {
                (Err(why), _) => self.misconfigured(Some(binding), why),
                (Ok(_), None) => {}
                (Ok(_), Some(Err(why))) => self.misconfigured(Some(binding), why),
                (Ok(parameters), Some(Ok(shown))) => {
                    let (scene, namespace) = (Scene::new(subject, shown), namespace_object(subject)?);
                    for parameter in &parameters {
                        let parameter = parameter_kind.map(|kind| (parameter, &kind.type_));
                        let judge = || policy.judge(&scene, parameter, &namespace);
                        let verdict = subject.inquiry.settle(subject.attempt.registry, judge).await;
                        self.act_on(verdict, binding);
                        // Each has a budget of its own, and there may be very many.
                        tokio::task::consume_budget().await;
                    }
                }
            }
        }
        for (key, values) in &self.annotations {
            subject.attempt.request.annotate(format_args!("{}/{key}", self.name), values.iter().unique().format(", "));
        }
        Ok(())
    }

    fn act_on(&mut self, verdict: Verdict, binding: &Binding) {
        let request = self.subject.attempt.request;
        for (violation, action) in verdict.violations.iter().cartesian_product(&binding.actions) {
            let Violation { index, reason, message } = violation;
            match action.as_str() {
                "Deny" => self.deny(Some(binding), *reason, message),
                "Warn" => request.warn(format_args!(
                    "Validation failed for ValidatingAdmissionPolicy '{}' with binding '{}': {message}",
                    self.name, binding.name
                )),
                _ => {
                    let failure = map! {
                        "message": &**message, "policy": self.name, "binding": binding.name.clone(),
                        "expressionIndex": *index as i64, "validationActions": Value::from_iter(binding.actions.clone()),
                    };
                    request
                        .annotate("validation.policy.admission.k8s.io/validation_failure", Value::from_iter([failure]));
                }
            }
        }
        verdict.fault.into_iter().for_each(|why| self.deny(Some(binding), Reason::Invalid, why));
        verdict.annotations.into_iter().for_each(|(key, value)| self.annotations.entry(key).or_default().push(value));
    }

    /// It denies the write, whatever the binding's actions are, unless the policy is to ignore failures.
    fn misconfigured(&mut self, binding: Option<&Binding>, why: impl Display) {
        if !self.policy.fails_open {
            let what = if binding.is_some() { "binding" } else { "policy" };
            self.deny(binding, Reason::Invalid, format_args!("failed to configure {what}: {why}"));
        }
    }

    fn deny(&mut self, binding: Option<&Binding>, reason: Reason, why: impl Display) {
        self.denial.get_or_insert_with(|| {
            let with = binding.map(|binding| format!(" with binding '{}'", binding.name)).unwrap_or_default();
            let said = format!("ValidatingAdmissionPolicy '{}'{with} denied request: {why}", self.name);
            let Status { message, details, .. } = self.subject.attempt.forbid(self.object, &said);
            Status { details, ..Status::new(reason, message) }.with_cause("", "", said)
        });
    }
}

/// A namespace without its type, its owners or the owners of its fields.
struct NamespaceObject(Value);

impl Summary for NamespaceObject {
    type Shape = shape::Namespace;

    fn of(namespace: Namespace<'_>) -> Self {
        let mut plain = namespace.to_draft();
        plain.api_version().clear();
        plain.kind().clear();
        plain.metadata().managed_fields().clear();
        plain.metadata().owner_references().clear();
        Self(json_form(shape::Namespace::RECORD, &plain.into_map()).into())
    }
}

fn namespace_object(subject: &Subject<'_>) -> Result<Value, Status> {
    if subject.attempt.request.namespace.is_empty() {
        return Ok(Value::Null);
    }
    Ok(subject.stored_namespace()?.summary::<NamespaceObject>().0.clone())
}
