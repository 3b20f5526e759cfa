use coracle_cel::limits::REQUEST_COST;
use coracle_cel::{Budget, Findings, Rules};
use coracle_object::{Problem, Value, map};

use crate::parse;

/// `spec` is a schema in which `rules` stands for the long keyword.
pub(crate) fn schema(spec: &str) -> Value {
    parse(&format!("{{type: object, properties: {{spec: {spec}}}}}").replace("rules:", "x-kubernetes-validations:"))
}

fn judge(spec: &str, new: &str, old: Option<&str>) -> Findings {
    let object = |spec: &str| Value::from(map! { "spec": parse(spec) });
    Rules::compile(&schema(spec)).validate(&object(new), old.map(object).as_ref())
}

fn printed(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(Problem::to_string).collect()
}

fn fields(problems: &[Problem]) -> Vec<&str> {
    problems.iter().map(|problem| problem.field.as_str()).collect()
}

#[track_caller]
fn holds(properties: &str, rule: &str, new: &str, old: Option<&str>) {
    let spec = format!("{{type: object, properties: {properties}, rules: [{{rule: \"{rule}\"}}]}}");
    assert_eq!(printed(&judge(&spec, new, old).problems), [""; 0]);
}

const KEYED: &str = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k]";

#[test]
fn a_schema_without_rules_keeps_nothing() {
    assert!(Rules::compile(&schema("{type: array, items: {type: string}}")).is_empty());
}

#[test]
fn a_broken_rule_is_reported_as_it_asks_to_be() {
    let spec = r#"{type: object, properties: {num: {type: integer}, m: {type: object, additionalProperties: {type: string}}}, rules: [
        {rule: "self.num > 1"},
        {rule: "false", message: " too low ", fieldPath: .num, reason: FieldValueForbidden},
        {rule: "false", messageExpression: "'it is ' + string(self.num)", fieldPath: ".m['a.b']", reason: FieldValueRequired},
        {rule: "false", messageExpression: "self.m.a", message: fallback},
        {rule: "false", messageExpression: "' '", reason: FieldValueDuplicate},
        {rule: "self.m.a == ''"}]}"#;
    let expected = [
        r#"spec: Invalid value: "object": failed rule: self.num > 1"#,
        "spec.num: Forbidden: too low",
        "spec.m[a.b]: Required value: it is 1",
        r#"spec: Invalid value: "object": fallback"#,
        r#"spec: Duplicate value: "object""#,
        r#"spec: Invalid value: "object": no such key: m evaluating rule: self.m.a == ''"#,
    ];
    assert_eq!(printed(&judge(spec, "{num: 1}", None).problems), expected);
}

#[test]
fn rules_apply_to_each_item_and_value_that_is_not_null() {
    let spec = "{type: object, additionalProperties: {type: array, items: {type: integer, rules: [{rule: self > 0}]}}}";
    assert_eq!(fields(&judge(spec, "{a: [1, 0, null], b: [0]}", None).problems), ["spec[a][1]", "spec[b][0]"]);
}

#[test]
fn values_have_the_types_that_the_schema_declares() {
    holds(
        "{d: {type: string, format: date}, t: {type: string, format: date-time}, s: {type: string, format: duration},
          b: {type: string, format: byte}, f: {type: number}, i: {x-kubernetes-int-or-string: true}, z: {type: string}}",
        "self.t - self.d == self.s && self.b == b'hi' && self.f / 2.0 == 0.5 && type(self.i) == string && !has(self.z)",
        "{d: '2024-01-01', t: '2024-01-03T01:00:00+01:00', s: 2 days, b: aGk=, f: 1, i: 5%, z: null}",
        None,
    );
}

#[test]
fn names_that_are_no_identifiers_are_escaped() {
    holds(
        "{a-b.c/d: {type: integer}, a__b: {type: integer}, namespace: {type: integer}}",
        "self.a__dash__b__dot__c__slash__d + self.a__underscores__b + self.__namespace__ + self.namespace == 9",
        "{a-b.c/d: 1, a__b: 2, namespace: 3}",
        None,
    );
}

#[test]
fn sets_and_keyed_lists_ignore_order_and_merge_when_added() {
    let properties = format!(
        "{{s: {{type: array, x-kubernetes-list-type: set, items: {{type: integer}}}},
           m: {{{KEYED}, items: {{type: object, properties: {{k: {{type: string}}, v: {{type: integer}}}}}}}}}}"
    );
    let new = "{s: [1, 2], m: [{k: a, v: 1}, {k: b, v: 2}]}";
    holds(
        &properties,
        "self == oldSelf && self.s + [2, 3] == [3, 2, 1]",
        new,
        Some("{s: [2, 1], m: [{k: b, v: 2}, {k: a, v: 1}]}"),
    );
    let rule = "self.m != oldSelf.m && (oldSelf.m + self.m).map(e, e.v) == [2, 0, 1]";
    holds(&properties, rule, new, Some("{m: [{k: b, v: 9}, {k: c, v: 0}]}"));
}

#[test]
fn a_resource_has_a_type_and_a_name_without_declaring_them() {
    let root = parse("{type: object, x-kubernetes-validations: [{rule: self.kind + self.metadata.name == 'Ka'}]}");
    let judge =
        |name: &str| Rules::compile(&root).validate(&parse(&format!("{{kind: K, metadata: {{name: {name}}}}}")), None);
    assert_eq!((fields(&judge("a").problems), fields(&judge("b").problems)), (vec![], vec!["<nil>"]));
    holds("{e: {type: object, x-kubernetes-embedded-resource: true}}", "self.e.kind == 'K'", "{e: {kind: K}}", None);
}

#[test]
fn a_transition_rule_runs_where_there_is_an_old_value_to_pair_with() {
    let spec = format!(
        "{{{KEYED}, items: {{type: object, properties: {{k: {{type: string}}, v: {{type: integer, rules: [{{rule: self >= oldSelf}}]}}}}}}}}"
    );
    let new = "[{k: a, v: 1}, {k: b, v: 1}, {k: c, v: 1}]";
    assert_eq!(fields(&judge(&spec, new, None).problems), [""; 0]);
    assert_eq!(fields(&judge(&spec, new, Some("[{k: b, v: 2}, {k: a, v: 0}]")).problems), ["spec[1].v"]);
}

#[test]
fn an_optional_old_self_lets_a_rule_run_on_create() {
    let spec = "{type: integer, rules: [{rule: self > oldSelf.orValue(5), optionalOldSelf: true}]}";
    assert_eq!(fields(&judge(spec, "3", None).problems), ["spec"]);
    assert_eq!(fields(&judge(spec, "3", Some("2")).problems), [""; 0]);
}

#[test]
fn a_value_that_an_update_leaves_alone_may_go_on_breaking_a_rule() {
    let item = "{type: object, properties: {k: {type: string}, v: {type: integer}}, rules: [{rule: self.v > 0}]}";
    let (keyed, atomic) = (format!("{{{KEYED}, items: {item}}}"), format!("{{type: array, items: {item}}}"));
    let (old, grown) = ("[{k: a, v: 0}]", "[{k: b, v: 0}, {k: a, v: 0}]");
    for (spec, new, refused, ratcheted) in [
        (&keyed, grown, &["spec[0]"][..], &["spec[1]"][..]),
        (&atomic, grown, &["spec[0]", "spec[1]"], &[]),
        (&atomic, old, &[], &["spec[0]"]),
    ] {
        let findings = judge(spec, new, Some(old));
        assert_eq!((&*fields(&findings.problems), &*fields(&findings.ratcheted)), (refused, ratcheted));
    }
    assert_eq!(fields(&judge("{type: integer, rules: [{rule: self > oldSelf}]}", "1", Some("1")).problems), ["spec"]);
}

#[test]
fn nothing_more_is_judged_once_a_limit_is_reached() {
    let spec = "{type: array, items: {type: string, rules: [{rule: self.contains(self)}, {rule: 'false'}]}}";
    let list = |length: usize| format!("[{}]", format!("{},", "a".repeat(length)).repeat(20));
    let problems = judge(spec, &list(20_000), None).problems;
    assert!(matches!(&problems[..], [only] if only.detail.contains("call cost exceeds limit")), "{problems:?}");
    let problems = judge(spec, &list(9000), None).problems;
    assert_eq!(problems.len(), 13);
    assert!(problems[12].detail.contains("running out of cost budget"));
}

#[test]
fn a_default_must_be_valid_both_to_keep_and_to_introduce() {
    for (rule, is_valid) in [
        ("{rule: self == 1}", true),
        ("{rule: self > oldSelf}", false),
        ("{rule: oldSelf.hasValue(), optionalOldSelf: true}", false),
        ("{rule: nonsense}", false),
    ] {
        let node = parse(&format!("{{type: integer, x-kubernetes-validations: [{rule}]}}"));
        let problems =
            Rules::validate_default(&node, false, &Value::Raw("1".into()), "default", &mut Budget::new(REQUEST_COST));
        assert_eq!(fields(&problems), if is_valid { &[][..] } else { &["default"] }, "{rule}");
    }
}
