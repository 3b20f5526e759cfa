use coracle_cel::{Environment, Review, Shape};
use coracle_object::{Problem, Value};

use crate::parse;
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

/// The figures are those that upstream reports.
#[test]
fn estimates_are_upstreams() {
    let properties =
        "{s: {type: string, maxLength: 40}, u: {type: string}, x: {x-kubernetes-int-or-string: true, maxLength: 11},
        l: {type: array, maxItems: 6, items: {type: string, maxLength: 12}},
        m: {type: object, maxProperties: 4, additionalProperties: {type: string, maxLength: 21}}}";
    let shape = Shape::from_openapi(&parse(&format!("{{type: object, properties: {properties}}}"))).unwrap();
    let environment = Environment::new().with("self", shape);
    for (source, cost) in [
        ("has(self.s) && self.s == 'a'", 4),
        ("self.u.matches('^[a-z]+$')", 629_148),
        ("string(self.x).matches('^[0-9]+%$')", 22),
        ("self.l.all(a, self.l.exists_one(b, a == b))", 369),
        ("self.l.map(a, a + self.s)[0].contains(self.s)", 568),
        ("self.l.join(',').split(',').size() > 1", 93),
        ("self.s.replace('ab', 'abc') == self.u", 60),
        ("self.m.exists(k, v, v.contains(k) || v in self.l)", 63),
        ("self.?s.optMap(s, size(s)).orValue(0) > 1", 21),
        ("sets.contains(self.l, ['a', 'b']) && self.l.isSorted()", 63),
        ("cidr(self.s).containsIP(self.s)", 40),
        ("!format.dns1123Label().validate(self.s).hasValue()", 517),
    ] {
        assert_eq!(environment.compile(source).unwrap().estimated_cost(), cost, "{source}");
    }
}
