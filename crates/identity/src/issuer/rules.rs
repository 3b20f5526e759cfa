//! What a token, and the user that it stands for, must satisfy.

use coracle_object::{Text, Value};
use coracle_policy::User;
use serde::Deserialize;

use super::expression::Expression;
use crate::configuration::ensure;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StatedClaimRule {
    claim: Text,
    required_value: Text,
    expression: Text,
    message: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct StatedCondition {
    expression: Text,
    message: Text,
}

pub(super) enum ClaimRule {
    Equals { claim: Text, value: Text },
    Holds(Condition),
}

pub(super) struct Condition {
    test: Expression,
    message: Text,
}

impl ClaimRule {
    pub(super) fn compile(stated: StatedClaimRule) -> Result<Self, String> {
        let StatedClaimRule { claim, required_value: value, expression, message } = stated;
        if claim.is_empty() {
            ensure(value.is_empty(), "requiredValue: it needs a claim")?;
            return Condition::new(Expression::on_claims(&expression), message).map(Self::Holds);
        }
        ensure(
            expression.is_empty() && message.is_empty(),
            "claim: it may not be given with an expression or a message",
        )?;
        Ok(Self::Equals { claim, value })
    }

    pub(super) fn reads(&self, claim: &str) -> bool {
        matches!(self, Self::Holds(condition) if condition.test.reads(claim))
    }

    pub(super) fn check(&self, claims: &Value) -> Result<(), String> {
        match self {
            Self::Holds(condition) => condition.require(&condition.test.of_claims(claims)?),
            Self::Equals { claim, value } => {
                let is_met = claims.get(claim).and_then(Value::as_str) == Some(value);
                ensure(is_met, format_args!("the claim {claim:?} does not have the required value"))
            }
        }
    }
}

impl Condition {
    pub(super) fn on_user(stated: StatedCondition) -> Result<Self, String> {
        Self::new(Expression::on_user(&stated.expression), stated.message)
    }

    fn new(test: Result<Expression, String>, message: Text) -> Result<Self, String> {
        let test = test.map_err(|flaw| format!("expression: {flaw}"))?;
        ensure(test.is_condition(), "expression: must evaluate to bool")?;
        Ok(Self { test, message })
    }

    pub(super) fn check_user(&self, user: &User) -> Result<(), String> {
        self.require(&self.test.of_user(user)?)
    }

    fn require(&self, result: &Value) -> Result<(), String> {
        ensure(
            result.as_bool() == Some(true),
            format_args!("the rule {:?} is not met: {}", self.test.source(), self.message),
        )
    }
}
