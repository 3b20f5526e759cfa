//! The taints that a pod puts up with.

use coracle_api::Items;
use coracle_api::core::v1::Toleration;
use coracle_object::names;

use crate::Problems;
use crate::shared::taints::TAINT_EFFECTS;

pub(crate) fn validate_tolerations<'a>(tolerations: Items<'a, Toleration<'a>>, problems: &mut Problems) {
    problems.optional(tolerations).each(validate_toleration);
}

fn validate_toleration(toleration: Toleration<'_>, problems: &mut Problems) {
    let (key, operator, effect) = (toleration.key(), toleration.operator(), toleration.effect());
    problems.optional(key).check(names::qualified_name);
    if key.is_empty() && operator != "Exists" {
        problems.invalid(operator, "must be Exists when there is no key, to tolerate every taint");
    }
    // Upstream reports the value at the operator.
    let value = toleration.value().at(operator.place());
    match *operator {
        "" | "Equal" => drop(problems.always(value).check(names::label_value)),
        "Exists" => drop(problems.always(value).must(str::is_empty, "the operator Exists takes no value")),
        _ => problems.unsupported(operator, &["Equal", "Exists"]),
    }
    problems.optional(effect).one_of(&TAINT_EFFECTS);
    if toleration.toleration_seconds().is_some() && effect != "NoExecute" {
        problems.invalid(effect, "tolerationSeconds goes only with the effect NoExecute");
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, with_spec};

    #[test]
    fn the_operator_decides_what_else_is_needed() {
        let pod = |fields: &str| with_spec(&format!("tolerations: [{{{fields}}}]"));
        judges(
            "spec.tolerations[0]",
            pod,
            &[
                ("operator: Exists", &[]),
                ("key: a, value: b, effect: NoExecute, tolerationSeconds: 0", &[]),
                ("", &["Invalid _.operator"]),
                ("key: a, operator: Exists, value: b", &["Invalid _.operator"]),
                ("key: '!', operator: Gt", &["Invalid _.key", "NotSupported _.operator"]),
                ("key: a, effect: a, tolerationSeconds: 1", &["Invalid _.effect", "NotSupported _.effect"]),
            ],
        );
    }
}
