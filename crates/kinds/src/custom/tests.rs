use coracle_api::apiextensions::v1::CustomResourceDefinitionDraft;
use coracle_object::{Map, Oddities, Value, map, yaml};

use super::Definition;
use crate::testing::Trial;
use crate::{Kind, Problems};

/// `version` is YAML without the outer braces.
fn kind(spec: &str, version: &str) -> Kind {
    let definition = CustomResourceDefinitionDraft::from_yaml(&format!(
        "{{spec: {{group: a.b, scope: Namespaced, versions: [{{name: v1, served: true, storage: true, schema: \
         {{openAPIV3Schema: {{type: object, properties: {{spec: {spec}, status: {{type: integer}}}}}}}}, {version}}}]}}, \
         status: {{acceptedNames: {{plural: things, kind: Thing}}}}}}"
    ));
    let definition = definition.unwrap();
    Definition::new(definition.clone().view(), Box::new(move || definition.clone())).kinds().next().unwrap()
}

fn read(kind: &Kind, spec: &str, oddities: &mut Oddities) -> Map {
    let spec = yaml::parse(spec.as_bytes(), oddities).unwrap();
    let mut object = kind.type_.conform(&map! { "spec": spec }.into(), oddities).unwrap();
    kind.rules.default(&mut object);
    object
}

/// The problems of a create, or of an update from `old`.
fn judge(schema: &str, spec: &str, old: Option<&str>) -> String {
    let (kind, mut problems) = (kind(schema, ""), Problems::default());
    let [object, old] = [Some(spec), old].map(|spec| Some(read(&kind, spec?, &mut Oddities::default())));
    match old {
        Some(old) => kind.update.validate(&object.unwrap(), &old, &mut problems),
        None => kind.rules.validate(&object.unwrap(), &mut problems),
    }
    problems.as_slice().iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn unknown_fields_and_nulls_are_dropped_and_defaults_filled() {
    let record = |properties| format!("{{type: object, properties: {{{properties}}}}}");
    let embedded = "{type: object, x-kubernetes-embedded-resource: true, properties: {a: {type: integer}}}";
    for (schema, spec, want, unknown) in [
        (record("a: {type: integer}"), "{a: 1, b: {c: 2}}", r#"{"a":1}"#, 1),
        (record("a: {type: integer}, b: {type: integer, nullable: true}"), "{a: null, b: null}", r#"{"b":null}"#, 0),
        (record("a: {type: integer, default: 1}"), "{a: null}", r#"{"a":1}"#, 0),
        (
            record("a: {type: object, default: {}, properties: {b: {type: integer, default: 2}}}"),
            "{}",
            r#"{"a":{"b":2}}"#,
            0,
        ),
        ("{type: array, items: {type: integer, default: 3}}".into(), "[null, 1]", "[3,1]", 0),
        (
            "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: object}}}".into(),
            "{a: {x: 1}, b: {x: null}}",
            r#"{"a":{},"b":{"x":null}}"#,
            1,
        ),
        (embedded.into(), "{kind: K, metadata: {name: m, x: 1}, b: 1}", r#"{"kind":"K","metadata":{"name":"m"}}"#, 2),
    ] {
        let mut oddities = Oddities::default();
        let object = read(&kind(&schema, ""), spec, &mut oddities);
        assert_eq!(
            (object.get("spec").unwrap().to_string().as_str(), oddities.notes().len()),
            (want, unknown),
            "{spec}"
        );
    }
}

#[test]
fn each_keyword_refuses_in_the_words_that_operators_match_on() {
    let keyed = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: \
        {type: object, properties: {k: {type: string}}}}";
    for (schema, good, bad, phrase) in [
        ("{type: integer}", "2.0", "2.5", r#"spec in body must be of type integer: "number""#),
        ("{x-kubernetes-int-or-string: true}", "a", "true", "must be of type integer,string"),
        (
            "{type: integer, minimum: 1}",
            "1",
            "0",
            "spec: Invalid value: 0: spec in body should be greater than or equal to 1",
        ),
        ("{type: number, maximum: 1.5, exclusiveMaximum: true}", "1.25", "1.5", "should be less than 1.5"),
        ("{type: number, multipleOf: 0.1}", "0.3", "0.35", "should be a multiple of 0.1"),
        ("{type: number, maximum: 1000000}", "1.5", "1000000.5", "should be less than or equal to 1e+06"),
        ("{type: string, minLength: 1}", "a", "''", "in body should be at least 1 chars long"),
        ("{type: string, maxLength: 2}", "éé", "abc", "spec: Too long: may not be more than 2 bytes"),
        (r"{type: string, pattern: '^\d$'}", "'1'", "'١'", r"in body should match '^\d$'"),
        ("{type: string, format: date}", "'2024-01-01'", "x", r#"must be of type date: "x""#),
        ("{type: string, format: byte}", "YQ==", "1", r#"must be of type byte: "int64""#),
        ("{type: string, enum: [a, b]}", "a", "c", r#"Unsupported value: "c": supported values: "a", "b""#),
        ("{type: array, minItems: 1, items: {type: integer}}", "[1]", "[]", "should have at least 1 items"),
        (
            "{type: array, maxItems: 1, items: {type: integer}}",
            "[1]",
            "[1, 2]",
            "Too many: 2: must have at most 1 item",
        ),
        (
            "{type: array, x-kubernetes-list-type: set, items: {type: integer}}",
            "[1]",
            "[1, 1]",
            "spec[1]: Duplicate value: 1",
        ),
        (keyed, "[{k: a}]", "[{k: a}, {k: a}]", r#"spec[1]: Duplicate value: {"k":"a"}"#),
        ("{type: object, required: [a], additionalProperties: true}", "{a: 1}", "{}", "spec.a: Required value"),
        (
            "{type: object, minProperties: 1, additionalProperties: true}",
            "{a: 1}",
            "{}",
            "should have at least 1 properties",
        ),
        ("{type: integer, anyOf: [{minimum: 5}, {maximum: 1}]}", "0", "3", "must validate at least one schema (anyOf)"),
        ("{type: integer, oneOf: [{minimum: 1}, {minimum: 2}]}", "1", "3", "(oneOf). Found 2 valid alternatives"),
        ("{type: integer, allOf: [{minimum: 1}]}", "1", "0", "must validate all the schemas (allOf). None validated"),
        ("{type: integer, not: {enum: [0]}}", "1", "0", "must not validate the schema (not)"),
        (
            "{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}",
            "{apiVersion: v1, kind: K, metadata: {}}",
            "{kind: K, metadata: {name: a/b}}",
            "spec.apiVersion: Required value; spec.metadata.name: Invalid value",
        ),
        ("{type: integer, x-kubernetes-validations: [{rule: self > 1}]}", "2", "1", "failed rule: self > 1"),
        (
            "{type: integer, x-kubernetes-validations: [{rule: self > 1}]}",
            "2",
            "a",
            "some validation rules were not checked",
        ),
    ] {
        assert_eq!(judge(schema, good, None), "", "{schema}");
        let refusal = judge(schema, bad, None);
        assert!(refusal.contains(phrase), "{schema}: {refusal}");
    }
}

#[test]
fn an_update_may_keep_what_a_stricter_schema_would_refuse() {
    let item = "items: {type: object, properties: {k: {type: string}, v: {type: integer, minimum: 5}}}";
    let keyed = format!("{{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], {item}}}");
    let atomic = format!("{{type: array, {item}}}");
    let old = Some("[{k: a, v: 1}]");
    assert_eq!(judge(&keyed, "[{k: b, v: 5}, {k: a, v: 1}]", old), "");
    assert!(judge(&keyed, "[{k: a, v: 2}]", old).starts_with("spec[0].v: Invalid"));
    assert_eq!(judge(&atomic, "[{k: a, v: 1}]", old), "");
    assert!(judge(&atomic, "[{k: a, v: 1}, {k: b, v: 5}]", old).starts_with("spec[0].v: Invalid"));
}

#[test]
fn a_status_subresource_divides_the_object_and_its_generation() {
    let trial = |version| Trial::of_kind(kind("{type: integer}", version));
    let (divided, old) = (trial("subresources: {status: {}}"), "{metadata: {generation: 1}, spec: 1, status: 1}");
    let parts = |outcome: crate::testing::Outcome| {
        ["metadata.generation", "spec", "status"].map(|path| outcome.at(path)).join(" ")
    };
    assert_eq!(parts(divided.create("{spec: 1, status: 1}")), "1 1 null");
    assert_eq!(parts(divided.update(old, "{spec: 2, status: 2}")), "2 2 1");
    assert_eq!(parts(divided.update_subresource("status", old, "{spec: 2, status: 2}")), "1 1 2");
    assert_eq!(parts(trial("").update(old, "{spec: 1, status: 2}")), "2 1 2");
}

#[test]
fn columns_selectors_and_scale_read_the_paths_that_are_defined() {
    let trial = Trial::of_kind(kind(
        "{x-kubernetes-preserve-unknown-fields: true}",
        "selectableFields: [{jsonPath: .spec.size}], subresources: {scale: {specReplicasPath: .spec.size, \
         statusReplicasPath: .status.size, labelSelectorPath: .spec.of}}, additionalPrinterColumns: [{name: A, type: \
         integer, jsonPath: .spec.size}, {name: B, type: string, jsonPath: .spec.all}, {name: C, type: date, jsonPath: .spec.of}]",
    ));
    let object = "spec: {size: 2, of: a=b, all: [x]}";
    assert_eq!(trial.row(object), r#"a | 2 | ["x"] | <invalid>"#);
    assert_eq!(trial.selected(object), "spec.size=2");
    assert_eq!(trial.scaled(object), (2, 0, "a=b".into()));
    assert_eq!(trial.create("spec: {size: -1, of: 1}").problems, ["Invalid .spec.of", "Invalid .spec.size"]);
}

fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => Value::Null,
        1 => random.choice([0, -1, 2, i64::MIN]).into(),
        2 => Value::Float(random.choice([0.0, -0.5, 1e300]).unwrap()),
        3 => random.choice(["", "a", "(", "é"]).into(),
        4 => random.bool().into(),
        5 => (0..random.u8(..3)).map(|_| random_value(random, depth - 1)).collect(),
        _ => Value::Map(
            (0..3)
                .map(|_| (random.choice(["a", "kind", "metadata"]).unwrap(), random_value(random, depth - 1)))
                .collect(),
        ),
    }
}

fn random_schema(random: &mut fastrand::Rng, depth: u8) -> Value {
    let mut schema = map! { "type": random.choice(["array", "integer", "number", "object", "object", "string"]) };
    for _ in 0..random.u8(..4) {
        let (keyword, value) = match random.u8(..if depth == 0 { 6 } else { 11 }) {
            0 => ("default", random_value(random, 2)),
            1 => (
                random.choice(["minimum", "multipleOf", "maxLength"]).unwrap(),
                random.choice([-1, 0, i64::MAX]).into(),
            ),
            2 => (random.choice(["nullable", "x-kubernetes-embedded-resource"]).unwrap(), true.into()),
            3 => ("x-kubernetes-list-type", random.choice(["map", "set"]).into()),
            4 => ("x-kubernetes-list-map-keys", Value::from_iter(["a"])),
            5 => ("x-kubernetes-validations", Value::from_iter([map! { "rule": "self == oldSelf" }])),
            6 => ("oneOf", Value::from_iter([random_schema(random, depth - 1)])),
            7 | 8 => (random.choice(["items", "additionalProperties"]).unwrap(), random_schema(random, depth - 1)),
            _ => ("properties", map! { "a": random_schema(random, depth - 1) }.into()),
        };
        schema.insert(keyword, value);
    }
    schema.into()
}

#[test]
fn whatever_the_schema_pruning_and_defaulting_twice_is_as_once() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let schema = random_schema(&mut random, 3).to_string();
        crate::apiextensions::tests::judge_spec(&schema);
        let kind = kind(&schema, "");
        let settle = |loose: &Value| {
            let mut object = kind.type_.conform(loose, &mut Oddities::default()).ok()?;
            kind.rules.default(&mut object);
            Some(object)
        };
        for _ in 0..10 {
            let Some(object) = settle(&map! { "spec": random_value(&mut random, 3) }.into()) else { continue };
            kind.update.validate(&object, &object, &mut Problems::default());
            assert!(settle(&object.clone().into()).is_none_or(|again| again == object), "{schema} {object:?}");
        }
    }
}

#[test]
fn the_deepest_schema_that_is_allowed_fits_the_stack() {
    const DEPTH: usize = 97;
    let nested =
        |depth| format!("{}{{type: integer, default: 1}}{}", "{type: array, items: ".repeat(depth), "}".repeat(depth));
    let judged = [DEPTH, DEPTH + 1, coracle_object::MAX_DEPTH - 12]
        .map(|depth| crate::apiextensions::tests::judge_spec(&nested(depth)).len());
    assert_eq!(judged, [0, 1, 1]);
    let schema = nested(DEPTH);
    let refusal = judge(&schema, &format!("{}a{}", "[".repeat(DEPTH), "]".repeat(DEPTH)), None);
    assert!(refusal.contains("must be of type integer"));
}

fn list_of(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(", "))
}

#[test]
fn defaults_that_multiply_are_refused() {
    let nested = |depth| {
        (0..depth).fold("{type: object}".to_owned(), |items, _| {
            format!(
                "{{type: object, properties: {{a: {{type: array, default: {}, items: {items}}}}}}}",
                list_of("{}", 10)
            )
        })
    };
    let long = format!("{{type: array, items: {{type: string, default: {}}}}}", "x".repeat(100_000));
    assert_eq!(judge(&nested(3), "{}", None), "");
    assert_eq!(judge(&long, &list_of("null", 10), None), "");
    for (schema, spec) in [(nested(30), "{}".to_owned()), (long, list_of("null", 40))] {
        assert!(judge(&schema, &spec, None).ends_with("would add more than 3145728 bytes"));
    }
}

#[test]
fn a_check_that_multiplies_is_given_up_even_if_nothing_changed() {
    let long = "x".repeat(32_000);
    for (keywords, item, count) in [
        (format!("type: string, enum: [a, {long}]"), "a", 20_000),
        (format!("type: string, enum: [{long}, b], anyOf: {}", list_of(&format!("{{enum: [{long}]}}"), 5)), "b", 500),
        (format!("type: string, allOf: {}", list_of("{minLength: 1}", 500)), &long, 6),
        ("type: string, pattern: 'x|[a-z]{1000}'".to_owned(), &long, 20),
    ] {
        let (schema, spec) = (format!("{{type: array, items: {{{keywords}}}}}"), list_of(item, count));
        assert!(!judge(&schema, &list_of(item, 1), None).contains("steps"));
        assert!(judge(&schema, &spec, Some(&spec)).ends_with("takes more than 20000000 steps"));
    }
}

#[test]
fn a_long_key_is_not_repeated_whole_in_every_problem() {
    let schema =
        "{type: object, additionalProperties: {type: array, x-kubernetes-list-type: set, items: {type: integer}}}";
    let refusal = judge(schema, &format!("{{? {} : [1, 1, 2, 2]}}", "k".repeat(50_000)), None);
    assert_eq!((refusal.matches("Duplicate value").count(), refusal.len() < 10_000), (2, true));
}
