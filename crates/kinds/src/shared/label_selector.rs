use coracle_api::meta::v1::{LabelSelector, LabelSelectorRequirement};
use coracle_api::{At, Items};
use coracle_object::names;

use super::metadata::validate_labels;
use crate::Problems;

/// `app=web,tier in (a,b)`. One that is absent, blank or invalid prints as nothing.
pub(crate) fn print_label_selector(selector: Option<LabelSelector<'_>>) -> String {
    selector.and_then(|selector| selector.parse().ok()).map(|selector| selector.to_string()).unwrap_or_default()
}

pub(crate) fn validate_label_selector(selector: LabelSelector<'_>, problems: &mut Problems) {
    validate_labels(selector.match_labels(), problems);
    for expression in selector.match_expressions().iter() {
        if !matches!(*expression.operator(), "In" | "NotIn" | "Exists" | "DoesNotExist") {
            problems.invalid(expression.operator(), "not a valid selector operator");
        }
        validate_label_requirement(expression, problems);
    }
}

/// All but whether its operator is known.
pub(crate) fn validate_label_requirement(requirement: LabelSelectorRequirement<'_>, problems: &mut Problems) {
    validate_operands(*requirement.operator(), requirement.values(), problems);
    problems.always(requirement.key()).check(names::qualified_name);
    for value in requirement.values().iter() {
        problems.always(value).check(names::label_value);
    }
}

pub(crate) fn validate_operands<'a>(operator: &str, values: Items<'a, At<'a, &'a str>>, problems: &mut Problems) {
    match operator {
        "In" | "NotIn" => drop(problems.require(values)),
        "Exists" | "DoesNotExist" => problems.forbid(values, "this operator takes no values"),
        _ => {}
    }
}
