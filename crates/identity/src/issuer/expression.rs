//! CEL over a token's `claims`, or over the `user` that was made of them.

use coracle_cel::limits::EXPRESSION_COST;
use coracle_cel::{Bindings, Budget, Environment, Kind, Program, Shape};
use coracle_object::{Map, Text, Value, map};
use coracle_policy::User;

use crate::configuration::ensure;

pub(super) struct Expression {
    source: Text,
    program: Program,
}

impl Expression {
    pub(super) fn on_claims(source: &str) -> Result<Self, String> {
        Self::compile(source, &Environment::new().with("claims", Shape::map(Shape::Any(0))))
    }

    pub(super) fn on_user(source: &str) -> Result<Self, String> {
        let (text, texts) = (Shape::TEXT, Shape::list(Shape::TEXT));
        let fields =
            [("username", text.clone()), ("uid", text), ("groups", texts.clone()), ("extra", Shape::map(texts))];
        Self::compile(source, &Environment::new().with("user", Shape::record(fields)))
    }

    fn compile(source: &str, environment: &Environment) -> Result<Self, String> {
        ensure(!source.is_empty(), "it is required")?;
        Ok(Self { source: source.into(), program: environment.compile(source).map_err(|flaw| flaw.to_string())? })
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn is_condition(&self) -> bool {
        self.program.returns() == Kind::Bool
    }

    pub(super) fn reads(&self, claim: &str) -> bool {
        self.program.selects("claims", claim)
    }

    pub(super) fn of_claims(&self, claims: &Value) -> Result<Value, String> {
        self.eval(&Bindings::new().with_claims("claims", claims))
    }

    pub(super) fn of_user(&self, user: &User) -> Result<Value, String> {
        let list = |texts: &[Text]| Value::from_iter(texts.iter().cloned());
        let extra = Map::from_iter(user.extra.iter().map(|(key, values)| (key.clone(), list(values))));
        let user = map! { "username": user.name.clone(), "uid": user.uid.clone(), "groups": list(&user.groups), "extra": extra };
        self.eval(&Bindings::new().with_claims("user", &user.into()))
    }

    fn eval(&self, bindings: &Bindings<'_>) -> Result<Value, String> {
        let result = self.program.eval_to_list(bindings, &mut Budget::new(EXPRESSION_COST));
        result.map_err(|flaw| format!("the expression {:?} failed: {flaw}", self.source))
    }
}
