use coracle_api::meta::v1::LabelSelector;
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
        let values = expression.values();
        match *expression.operator() {
            "In" | "NotIn" => drop(problems.require(values)),
            "Exists" | "DoesNotExist" => problems.forbid(values, "this operator takes no values"),
            _ => problems.invalid(expression.operator(), "not a valid selector operator"),
        }
        problems.always(expression.key()).check(names::qualified_name);
        for value in values.iter() {
            problems.always(value).check(names::label_value);
        }
    }
}
