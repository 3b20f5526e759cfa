use coracle_cel::Review;
use coracle_object::{Problem, Value};

use crate::rules::schema;

fn of(schema: &Value) -> Review<'_> {
    Review { schema, path: "root", is_sound: true, problems: &[], is_unchanged: false }
}

fn summary(review: &Review<'_>) -> Vec<String> {
    let short = |field: &str| field.replace("root.properties[spec].", "").replace("x-kubernetes-validations", "rules");
    review.run().iter().map(|problem| format!("{:?} {}", problem.kind, short(&problem.field))).collect()
}

#[test]
fn each_flaw_of_a_rule_is_at_its_field() {
    let cases: [(&str, &[&str]); 13] = [
        ("rule: self.a > 0, message: m, messageExpression: string(self.a), fieldPath: \"['a']\"", &[]),
        ("rule: ' '", &["Required rules[0].rule"]),
        ("rule: 'true', message: ' '", &["Invalid rules[0].message"]),
        (r#"rule: 'true', message: "a\nb""#, &["Invalid rules[0].message"]),
        (r#"rule: "true\n|| true""#, &["Required rules[0].message"]),
        ("rule: 'true', messageExpression: ' '", &["Required rules[0].messageExpression"]),
        ("rule: nonsense, reason: Because", &["NotSupported rules[0].reason"]),
        ("rule: 'true', fieldPath: .b", &["Invalid rules[0].fieldPath"]),
        ("rule: 'true', fieldPath: a", &["Invalid rules[0].fieldPath"]),
        ("rule: self.b > 0, messageExpression: nonsense", &["Invalid rules[0].rule"]),
        ("rule: self.a", &["Invalid rules[0].rule"]),
        ("rule: 'true', messageExpression: self.a", &["Invalid rules[0].messageExpression"]),
        ("rule: 'true', optionalOldSelf: false", &["Invalid rules[0].optionalOldSelf"]),
    ];
    for (rule, expected) in cases {
        let schema = schema(&format!("{{type: object, properties: {{a: {{type: integer}}}}, rules: [{{{rule}}}]}}"));
        assert_eq!(summary(&of(&schema)), expected, "{rule}");
    }
}

#[test]
fn old_self_is_refused_below_a_list_that_has_no_keys() {
    let schema = schema(
        "{type: array, items: {type: integer, rules: [{rule: self == oldSelf}]}, rules: [{rule: self == oldSelf}]}",
    );
    assert_eq!(summary(&of(&schema)), ["Invalid items.rules[0].rule"]);
}

#[test]
fn a_rule_needs_a_type() {
    let schema = schema("{x-kubernetes-preserve-unknown-fields: true, rules: [{rule: 'true'}]}");
    assert_eq!(summary(&of(&schema)), ["Internal rules"]);
}

#[test]
fn rules_are_not_compiled_above_another_problem() {
    let schema = schema("{type: array, items: {type: integer, rules: [{rule: nonsense}]}, rules: [{rule: nonsense}]}");
    let problems = [Problem::required("root.properties[spec].x-kubernetes-list-map-keys", "")];
    assert_eq!(summary(&Review { problems: &problems, ..of(&schema) }), ["Invalid items.rules[0].rule"]);
    assert_eq!(summary(&Review { is_sound: false, ..of(&schema) }), [""; 0]);
}

#[test]
fn cost_is_multiplied_by_how_often_a_rule_can_apply() {
    // Each application costs 1 for `self`, and 1 for the comparison.
    let list = |bound: &str| {
        schema(&format!("{{type: array, {bound} items: {{type: integer, rules: [{{rule: self > 0}}]}}}}"))
    };
    assert_eq!(summary(&of(&list("maxItems: 5000000,"))), [""; 0]);
    assert_eq!(summary(&of(&list("maxItems: 5000001,"))), ["Forbidden items.rules[0].rule"]);
    assert_eq!(summary(&of(&list(""))), [""; 0]);

    let huge = list("maxItems: 50000001,");
    assert_eq!(
        summary(&of(&huge)),
        ["Forbidden items.rules[0].rule", "Forbidden items.rules[0].rule", "Forbidden root"]
    );
    assert_eq!(
        summary(&Review { is_unchanged: true, ..of(&huge) }),
        ["Forbidden items.rules[0].rule", "Forbidden root"]
    );
    assert!(of(&huge).run()[0].detail.contains("estimated rule cost exceeds budget by factor of 10.0x"));
}
