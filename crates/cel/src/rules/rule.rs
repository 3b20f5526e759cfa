use coracle_object::{ProblemKind, Text};

use super::field_path;
use crate::check::Verdict;
use crate::shape::openapi::Node;
use crate::types::{Kind, Type};
use crate::{Environment, Program, Shape};

pub(super) const SELF: &str = "self";
pub(super) const OLD_SELF: &str = "oldSelf";

pub(super) const REASONS: [ProblemKind; 4] =
    [ProblemKind::Duplicate, ProblemKind::Forbidden, ProblemKind::Invalid, ProblemKind::Required];

/// A program, or why its source is refused.
pub(super) type Compiled = Result<Program, Box<str>>;

pub(super) struct Rule {
    pub test: Compiled,
    pub message_expression: Option<Box<Compiled>>,
    /// Its message, or if it has none, its source. The text is shared with the schema.
    pub label: Text,
    pub has_message: bool,
    pub reason: ProblemKind,
    pub field_path: Option<Box<str>>,
    pub reads_old: bool,
    pub is_old_optional: bool,
}

/// The variables of the rules at one node.
pub(super) struct Environments {
    plain: Environment,
    with_optional_old: Environment,
}

impl Environments {
    pub(super) fn of(shape: &Shape) -> Self {
        let base = Environment { fallback_shape: Some(shape.clone()), ..Environment::new() }.with(SELF, shape.clone());
        let with_optional_old = base.clone().declare(OLD_SELF, Type::optional(shape.to_type()), None);
        Self { plain: base.with(OLD_SELF, shape.clone()), with_optional_old }
    }
}

impl Rule {
    pub(super) fn compile(rule: Node<'_>, schema: Node<'_>, environments: &Environments) -> Self {
        let is_old_optional = rule.flag("optionalOldSelf") == Some(true);
        let environment = if is_old_optional { &environments.with_optional_old } else { &environments.plain };
        let test = check(environment, rule.text("rule"), Kind::Bool, "");
        let message_expression =
            Some(rule.text("messageExpression")).filter(|source| !source.is_empty() && test.is_ok());
        let has_message = !rule.text("message").is_empty();
        let label = match rule.0.get(if has_message { "message" } else { "rule" }) {
            Some(coracle_object::Value::Text(label)) => label.clone(),
            _ => Text::default(),
        };
        Self {
            reads_old: test.as_ref().is_ok_and(|test| test.reads.contains(&OLD_SELF)),
            test: test.map(|test| test.program),
            message_expression: message_expression.map(|source| {
                Box::new(check(environment, source, Kind::Text, "messageExpression ").map(|it| it.program))
            }),
            label,
            has_message,
            reason: REASONS
                .into_iter()
                .find(|kind| kind.cause() == rule.text("reason"))
                .unwrap_or(ProblemKind::Invalid),
            field_path: field_path::resolve(rule.text("fieldPath"), schema)
                .filter(|path| !path.is_empty())
                .map(Into::into),
            is_old_optional,
        }
    }
}

fn check(environment: &Environment, source: &str, wanted: Kind, what: &str) -> Result<Verdict, Box<str>> {
    match environment.check(source) {
        Ok(verdict) if verdict.ty.kind() == wanted => Ok(verdict),
        Ok(verdict) => {
            let what = if what.is_empty() { "cel expression " } else { what };
            Err(format!("{what}must evaluate to a {}, not {}", wanted.name(), verdict.ty).into())
        }
        Err(flaw) => Err(format!("{what}compilation failed: {flaw}").into()),
    }
}
