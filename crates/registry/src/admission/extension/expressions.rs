//! Evaluates a webhook's or a policy's expressions on a write.

use coracle_api::Items;
use coracle_api::admissionregistration::v1::MatchCondition;
use coracle_cel::limits::MATCH_CONDITIONS_COST;
use coracle_cel::{Authorizer, Bindings, Budget, Check, Decision, EvalError, Program};
use coracle_kinds::Type;
use coracle_object::schema::Link;
use coracle_object::selector::{FieldSelector, LabelSelector};
use coracle_object::{Schema, Text, Value};
use coracle_policy::User;
use coracle_policy::admission::{Compiler, Unfit};
use coracle_policy::rbac::{Access, Resource, Target};

use super::review;
use super::subject::{Shown, Subject};

pub(super) struct Expression {
    pub(super) source: Text,
    /// Validation lets none in that does not compile, but another release may have stored one.
    program: Result<Program, Unfit>,
}

/// The budget has run out, and nothing more is evaluated.
#[derive(Debug, thiserror::Error)]
#[error("{}", EvalError::OverBudget)]
pub(super) struct Exhausted;

impl Expression {
    pub(super) fn new(source: &str, compile: impl Fn(&str) -> Result<Program, Unfit>) -> Self {
        Self { source: source.into(), program: compile(source) }
    }

    /// Its value, or why it has none.
    pub(super) fn eval(
        &self,
        bindings: &Bindings<'_>,
        budget: &mut Budget,
    ) -> Result<Result<Value, String>, Exhausted> {
        match self.program.as_ref().map(|program| program.eval(bindings, budget)) {
            Ok(Ok(value)) => Ok(Ok(value)),
            Ok(Err(EvalError::OverBudget)) => Err(Exhausted),
            Ok(Err(why)) => Ok(Err(format!("expression '{}' resulted in error: {why}", self.source))),
            Err(why) => Ok(Err(format!("compilation error: {why}"))),
        }
    }
}

pub(super) struct Conditions(Vec<Expression>);

impl Conditions {
    pub(super) fn of<'a>(conditions: Items<'a, MatchCondition<'a>>, compiler: &Compiler) -> Self {
        let compile =
            |each: MatchCondition<'_>| Expression::new(&each.expression(), |source| compiler.condition(source));
        Self(conditions.iter().map(compile).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One that is false outweighs any that fail.
    pub(super) fn hold(&self, bindings: &Bindings<'_>) -> Result<bool, String> {
        let mut budget = Budget::new(MATCH_CONDITIONS_COST);
        let results = self.0.iter().map(|condition| condition.eval(bindings, &mut budget));
        let results = results.collect::<Result<Vec<_>, _>>().map_err(|why| why.to_string())?;
        if results.contains(&Ok(false.into())) {
            return Ok(false);
        }
        results.into_iter().try_for_each(|result| result.map(drop)).map(|()| true)
    }
}

/// All that expressions are told of a write, in one version.
pub(super) struct Scene<'a> {
    subject: &'a Subject<'a>,
    shown: &'a Shown<'a>,
    request: Value,
}

impl<'a> Scene<'a> {
    pub(super) fn new(subject: &'a Subject<'a>, shown: &'a Shown<'a>) -> Self {
        Self { subject, shown, request: review::describe(subject, shown.version).into() }
    }

    /// `namespaceObject` is null in them, as it is for match conditions.
    pub(super) fn bindings(&self) -> Bindings<'_> {
        let (bindings, type_) =
            (Bindings::new().with("request", &self.request), self.subject.type_in(self.shown.version));
        let bindings = with_object(bindings, "object", &self.shown.object, type_);
        with_object(bindings, "oldObject", &self.shown.old, type_).with("namespaceObject", &Value::Null)
    }

    pub(super) fn with_authorizer<'b>(&'b self, bindings: Bindings<'b>) -> Bindings<'b> {
        let (subject, request) = (self.subject, self.subject.attempt.request);
        let request_resource = Check {
            group: request.served.group().into(),
            resource: request.served.plural().into(),
            subresource: request.subresource().into(),
            namespace: subject.namespace().into(),
            name: subject.name.clone(),
            ..Check::default()
        };
        bindings.with_authorizer(subject, request_resource)
    }
}

pub(super) fn with_object<'a>(
    bindings: Bindings<'a>,
    name: &'static str,
    object: &'a Value,
    type_: &Type,
) -> Bindings<'a> {
    match type_.message().filter(|_| !object.is_null()) {
        Some(record) => bindings.with_object(name, object, &Schema::Record(Link::Static(record))),
        None => bindings.with(name, object),
    }
}

impl Authorizer for Subject<'_> {
    fn decide(&self, check: &Check) -> Decision {
        let account = check.service_account.as_ref().map(|(namespace, name)| {
            // Upstream asks about the account and its own groups alone.
            let mut account = User::service_account(namespace, name);
            account.groups.retain(|group| group != User::AUTHENTICATED);
            account
        });
        let Check { verb, path, group, resource, subresource, namespace, name, .. } = check;
        let selected: FieldSelector = check.field_selector.parse().unwrap_or_default();
        let labelled: LabelSelector = check.label_selector.parse().unwrap_or_default();
        let (version, fields, labels) = ("*", &selected.terms[..], labelled.requirements());
        let target = match path {
            Some(path) => Target::Path(path),
            None => {
                Target::Resource(Resource { group, version, resource, subresource, namespace, name, fields, labels })
            }
        };
        let user = account.as_ref().unwrap_or(self.attempt.request.user);
        let decision = self.attempt.registry.decide_so_far(&self.inquiry, user, &Access { verb, target });
        Decision { allowed: decision.is_allowed(), reason: decision.reason(), error: decision.error }
    }
}
