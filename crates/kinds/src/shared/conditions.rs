//! The standard condition. Older kinds have condition types of their own, which upstream mostly leaves unchecked.

use coracle_api::Items;
use coracle_api::meta::v1::Condition;
use coracle_object::names::{self, Flaw};

use crate::Problems;

pub(crate) fn validate_conditions<'a>(conditions: Items<'a, Condition<'a>>, problems: &mut Problems) {
    problems.unique(conditions.iter().map(Condition::type_));
    problems.optional(conditions).each(validate_condition);
}

pub(crate) fn validate_condition(condition: Condition<'_>, problems: &mut Problems) {
    problems.always(condition.type_()).check(names::qualified_name);
    problems.always(condition.status()).one_of(&["False", "True", "Unknown"]);
    problems.always(condition.observed_generation()).non_negative();
    problems.require(condition.last_transition_time());
    problems.require(condition.reason()).check(reason).max_bytes(1 << 10);
    problems.always(condition.message()).max_bytes(32 << 10);
}

/// `Ready`, `Not_Found,Retrying`
fn reason(text: &str) -> Result<(), Flaw> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_,:".contains(&byte));
    names::ensure(
        is_plain && text.starts_with(|first: char| first.is_ascii_alphabetic()) && !text.ends_with([',', ':']),
        "a reason begins with a letter, and goes on with letters, digits and '_', with ',' or ':' between them",
    )
}

#[cfg(test)]
mod tests {
    use coracle_api::Trail;
    use coracle_api::core::v1::{ServiceStatus, ServiceStatusDraft};

    use super::*;

    fn judge(conditions: &str) -> String {
        let status = ServiceStatusDraft::from_yaml(&format!("conditions: [{conditions}]")).unwrap().into_map();
        let mut problems = Problems::default();
        validate_conditions(ServiceStatus::on_trail(&status, &Trail::default()).conditions(), &mut problems);
        let each = problems.as_slice().iter().map(|one| format!("{:?} {}", one.kind, one.field));
        crate::table::joined(each).replace("conditions", "")
    }

    #[test]
    fn a_condition_is_complete_and_its_type_is_listed_once() {
        let good = "{type: Ready, status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z', reason: 'A_1,b:c'}";
        assert_eq!(judge(good), "");
        assert_eq!(judge(&format!("{good}, {good}")), "Duplicate [1].type");
        assert_eq!(judge(&good.replace(":c", ":")), "Invalid [0].reason");
        assert_eq!(judge(&good.replace("A_1", &"A".repeat(1024))), "TooLong [0].reason");
        assert_eq!(
            judge("{observedGeneration: -1}"),
            "Invalid [0].type,NotSupported [0].status,Invalid [0].observedGeneration,\
             Required [0].lastTransitionTime,Required [0].reason"
        );
    }
}
