//! The fields that hold CEL.

use coracle_api::admissionregistration::v1::MatchCondition;
use coracle_api::{At, Items};
use coracle_object::names::{self, Flaw};
use coracle_policy::admission::{Compiler, Unfit};

use crate::Problems;

pub(super) fn validate_expression<T>(
    expression: At<'_, &str>,
    compile: impl FnOnce(&str) -> Result<T, Unfit>,
    problems: &mut Problems,
) {
    if expression.trim().is_empty() {
        problems.required(expression, "");
    } else if let Err(why) = compile(&expression) {
        problems.invalid(expression, why);
    }
}

pub(super) fn validate_match_conditions<'a>(
    conditions: Items<'a, MatchCondition<'a>>,
    compiler: &Compiler,
    problems: &mut Problems,
) {
    problems.always(conditions).max_items(64);
    for condition in conditions.iter() {
        validate_expression(condition.expression(), |source| compiler.condition(source), problems);
        problems.require(condition.name()).check(names::qualified_name);
    }
    problems.unique(conditions.iter().map(|condition| condition.name()).filter(|name| !name.is_empty()));
}

pub(super) fn identifier(name: &str) -> Result<(), Flaw> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_valid =
        is_word && !name.starts_with(|first: char| first.is_ascii_digit()) && !coracle_cel::is_reserved(name);
    names::ensure(is_valid, "must be a valid CEL identifier")
}
