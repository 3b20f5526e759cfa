//! A policy's expressions, and what they make of one write and one set of parameters.

use coracle_api::admissionregistration::v1::{ValidatingAdmissionPolicy, Validation as ValidationView, shape};
use coracle_cel::limits::REQUEST_COST;
use coracle_cel::{Bindings, Budget};
use coracle_kinds::Type;
use coracle_object::{Reason, Text, Value};
use coracle_policy::admission::Compiler;

use crate::Summary;
use crate::admission::extension::expressions::{Conditions, Exhausted, Expression, Scene, with_object};
use crate::admission::extension::matching::Matching;

/// A longer result of a `messageExpression` is passed over.
const MESSAGE_BYTES: usize = 5 << 10;
/// A longer annotation is cut short.
const ANNOTATION_BYTES: usize = 10 << 10;

pub(super) struct Policy {
    pub(super) matching: Matching,
    pub(super) fails_open: bool,
    /// Its apiVersion and kind.
    pub(super) parameter_type: Option<[Text; 2]>,
    compiler: Compiler,
    conditions: Conditions,
    validations: Vec<Validation>,
    annotations: Vec<(Text, Expression)>,
}

struct Validation {
    expression: Expression,
    message: Text,
    message_expression: Option<Expression>,
    reason: Reason,
}

#[derive(Default)]
pub(super) struct Verdict {
    /// What comes of these is for the binding to say.
    pub(super) violations: Vec<Violation>,
    pub(super) annotations: Vec<(Text, Text)>,
    /// Why an annotation has no value. That denies the write whatever the binding says.
    pub(super) fault: Option<String>,
}

pub(super) struct Violation {
    /// Of the validation.
    pub(super) index: usize,
    pub(super) reason: Reason,
    pub(super) message: String,
}

impl Summary for Policy {
    type Shape = shape::ValidatingAdmissionPolicy;

    fn of(policy: ValidatingAdmissionPolicy<'_>) -> Self {
        let (spec, mut compiler) = (policy.spec(), Compiler::for_policy(policy.spec()));
        for variable in spec.variables().iter() {
            // One that does not compile fails where it is used.
            let _ = compiler.define(&variable.name(), &variable.expression());
        }
        let annotations = spec.audit_annotations().iter().map(|annotation| {
            let value = Expression::new(&annotation.value_expression(), |source| compiler.annotation(source));
            (annotation.key().get().into(), value)
        });
        Self {
            matching: Matching::of(spec.match_constraints().or_blank()),
            fails_open: spec.failure_policy() == Some("Ignore"),
            parameter_type: spec.param_kind().map(|kind| [*kind.api_version(), *kind.kind()].map(Text::new)),
            conditions: Conditions::of(spec.match_conditions(), &compiler),
            validations: spec.validations().iter().map(|validation| Validation::of(validation, &compiler)).collect(),
            annotations: annotations.collect(),
            compiler,
        }
    }
}

impl Policy {
    pub(super) fn judge(&self, scene: &Scene<'_>, parameter: Option<(&Value, &Type)>, namespace: &Value) -> Verdict {
        let plain = || {
            let bindings = scene.bindings().with_variables(self.compiler.environment());
            parameter
                .into_iter()
                .fold(bindings, |bindings, (value, type_)| with_object(bindings, "params", value, type_))
        };
        let full = || plain().with("namespaceObject", namespace);
        let applies =
            if self.conditions.is_empty() { Ok(true) } else { self.conditions.hold(&scene.with_authorizer(plain())) };
        let verdict = applies.and_then(|applies| match applies {
            true => self.evaluate(&scene.with_authorizer(full()), &full()).map_err(|why| why.to_string()),
            false => Ok(Verdict::default()),
        });
        verdict.unwrap_or_else(|why| Verdict { violations: Vec::from_iter(self.failure(0, why)), ..Verdict::default() })
    }

    fn failure(&self, index: usize, message: String) -> Option<Violation> {
        (!self.fails_open).then_some(Violation { index, reason: Reason::Invalid, message })
    }

    /// Messages and annotations are shown to others, and so go without the authorizer even in a variable.
    fn evaluate(&self, authorized: &Bindings<'_>, bindings: &Bindings<'_>) -> Result<Verdict, Exhausted> {
        let (mut verdict, mut budget) = (Verdict::default(), Budget::new(REQUEST_COST));
        for (index, validation) in self.validations.iter().enumerate() {
            verdict.violations.extend(match validation.expression.eval(authorized, &mut budget)? {
                Ok(Value::Bool(true)) => None,
                Ok(_) => Some(Violation {
                    index,
                    reason: validation.reason,
                    message: validation.explain(bindings, &mut budget)?,
                }),
                Err(why) => self.failure(index, why),
            });
        }
        let mut budget = Budget::new(REQUEST_COST);
        for (key, expression) in &self.annotations {
            match expression
                .eval(bindings, &mut budget)?
                .as_ref()
                .map(|value| value.as_str().unwrap_or_default().trim())
            {
                Ok("") => {}
                Ok(text) => {
                    verdict.annotations.push((key.clone(), text[..text.floor_char_boundary(ANNOTATION_BYTES)].into()))
                }
                Err(_) if self.fails_open => {}
                Err(why) => drop(verdict.fault.get_or_insert_with(|| why.clone())),
            }
        }
        Ok(verdict)
    }
}

impl Validation {
    fn of(validation: ValidationView<'_>, compiler: &Compiler) -> Self {
        let message_expression = Some(*validation.message_expression()).filter(|source| !source.is_empty());
        Self {
            expression: Expression::new(&validation.expression(), |source| compiler.condition(source)),
            message: validation.message().trim().into(),
            message_expression: message_expression.map(|source| Expression::new(source, |it| compiler.message(it))),
            reason: match *validation.reason() {
                Some("Forbidden") => Reason::Forbidden,
                Some("RequestEntityTooLarge") => Reason::RequestEntityTooLarge,
                _ => Reason::Invalid,
            },
        }
    }

    fn explain(&self, bindings: &Bindings<'_>, budget: &mut Budget) -> Result<String, Exhausted> {
        let computed = self.message_expression.as_ref().map(|message| message.eval(bindings, budget)).transpose()?;
        let computed = computed.as_ref().and_then(|value| value.as_ref().ok()?.as_str()).unwrap_or_default().trim();
        Ok(if (1..=MESSAGE_BYTES).contains(&computed.len()) && !computed.contains('\n') {
            computed.to_owned()
        } else if !self.message.is_empty() {
            self.message.to_string()
        } else {
            format!("failed expression: {}", self.expression.source.trim())
        })
    }
}
