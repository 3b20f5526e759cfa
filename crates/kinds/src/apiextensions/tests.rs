use super::definition::Definitions;
use crate::testing::{Outcome, Trial, merged};

const ROOT: &str = "spec.validation.openAPIV3Schema";
const VERSION: &str = "name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}";

/// Both are changes to the plainest definition, as YAML without the outer braces.
fn definition(spec: &str, version: &str) -> String {
    let usual = format!(
        "group: a.b, scope: Cluster, names: {{plural: things, kind: Thing}}, versions: [{}]",
        merged(VERSION, version)
    );
    format!("{{metadata: {{name: things.a.b}}, spec: {}}}", merged(&usual, spec))
}

fn create(spec: &str, version: &str) -> Outcome {
    Trial::of(Definitions).create(&definition(spec, version))
}

/// The problems of a schema whose one field, `spec`, has this schema. Their paths begin there.
pub(crate) fn judge_spec(schema: &str) -> Vec<String> {
    let outcome = create("", &format!("schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {schema}}}}}}}"));
    outcome.problems.iter().map(|problem| problem.replace(&format!("{ROOT}.properties[spec]"), "")).collect()
}

#[test]
fn a_new_definition_gets_its_other_names_and_its_stored_version() {
    let created = create("", "");
    assert_eq!(created.problems, [""; 0]);
    let paths = ["spec.names.singular", "spec.names.listKind", "spec.conversion.strategy", "status.storedVersions"];
    assert_eq!(paths.map(|path| created.at(path)).join(" "), r#""thing" "ThingList" "None" ["v1"]"#);
}

#[test]
fn the_patterns_of_a_schema_are_limited_together() {
    let with = |count| judge_spec(&format!("{{type: string, allOf: [{}]}}", r"{pattern: '\pL{400}'},".repeat(count)));
    assert_eq!((with(30), with(40)), (vec![], vec![format!("Invalid {ROOT}")]));
}

#[test]
fn a_definition_is_refused_at_upstreams_paths() {
    let two = format!("versions: [{{{VERSION}}}, {{name: v2, schema: {{openAPIV3Schema: {{type: string}}}}}}]");
    for (spec, version, want) in [
        ("group: a", "", "Invalid metadata.name, Invalid spec.group"),
        ("scope: Global", "", "NotSupported spec.scope"),
        ("preserveUnknownFields: true", "", "Invalid spec.preserveUnknownFields"),
        ("names: {plural: things, kind: A, listKind: A}", "", "Invalid spec.names.listKind"),
        ("", "storage: false", "Invalid spec.versions, Invalid status.storedVersions"),
        ("", "schema: {}", "Required spec.versions[0].schema.openAPIV3Schema"),
        ("", "deprecationWarning: old", "Invalid spec.versions[0].deprecationWarning"),
        (
            "",
            "additionalPrinterColumns: [{name: a, type: date, jsonPath: a}]",
            "Invalid spec.additionalPrinterColumns[0].JSONPath",
        ),
        ("", "selectableFields: [{jsonPath: .a}]", "Invalid spec.selectableFields[0].jsonPath"),
        (
            "",
            "subresources: {scale: {specReplicasPath: .a, statusReplicasPath: .status.a}}",
            "Invalid spec.subresources.scale.specReplicasPath",
        ),
        (&two, "", "Invalid spec.versions[1].schema.openAPIV3Schema.type"),
        (
            "conversion: {strategy: Webhook}",
            "",
            "Required spec.conversion.conversionReviewVersions, Required spec.conversion.webhookClientConfig",
        ),
        ("group: a.k8s.io", "", "Invalid metadata.name, Required metadata.annotations[api-approved.kubernetes.io]"),
    ] {
        assert_eq!(create(spec, version).problems.join(", "), want, "{spec}{version}");
    }
}

#[test]
fn versions_may_share_their_selectable_fields_only_along_with_their_schema() {
    let version = |name: &str, type_: &str| {
        let schema = format!("{{openAPIV3Schema: {{type: object, properties: {{a: {{type: {type_}}}}}}}}}");
        format!("{{name: {name}, storage: {}, schema: {schema}, selectableFields: [{{jsonPath: .a}}]}}", name == "v1")
    };
    let problems =
        |second| create(&format!("versions: [{}, {}]", version("v1", "string"), version("v2", second)), "").problems;
    assert_eq!(problems("string"), [""; 0]);
    assert_eq!(problems("integer"), ["Invalid spec.selectableFields"]);
}

#[test]
fn a_schema_must_be_structural_and_its_defaults_and_rules_good() {
    for (schema, want) in [
        ("{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}", ""),
        ("{properties: {a: {type: array}}}", "Required .properties[a].items, Required .type"),
        ("{type: string, anyOf: [{type: string}]}", "Forbidden .anyOf[0].type"),
        ("{type: string, pattern: '(?=a)'}", "Invalid .pattern"),
        ("{type: string, $ref: a}", "Forbidden .$ref"),
        (
            "{type: object, properties: {a: {type: string}}, additionalProperties: false}",
            "Forbidden .additionalProperties",
        ),
        ("{type: integer, default: a}", "TypeInvalid .default"),
        ("{type: object, default: {a: 1}}", "Invalid .default"),
        ("{type: integer, default: 1, x-kubernetes-validations: [{rule: self > 1}]}", "Invalid .default"),
        ("{type: integer, x-kubernetes-validations: [{rule: self.a}]}", "Invalid .x-kubernetes-validations[0].rule"),
        ("{type: array, x-kubernetes-list-type: set, items: {type: object}}", "Invalid .items.x-kubernetes-map-type"),
        (
            "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, properties: {k: {type: string}}}}",
            "Required .items.properties[k].default",
        ),
        (
            "{type: object, x-kubernetes-embedded-resource: true, properties: {kind: {type: string, default: 'a b'}}}",
            "Invalid .properties[kind].default",
        ),
    ] {
        assert_eq!(judge_spec(schema).join(", "), want, "{schema}");
    }
}

#[test]
fn versions_and_the_path_to_a_count_have_limits() {
    let with_versions = |count| {
        let others =
            (2..=count).map(|number| format!("{{name: v{number}, schema: {{openAPIV3Schema: {{type: object}}}}}}"));
        create(&format!("versions: [{{{VERSION}}}, {}]", others.collect::<Vec<_>>().join(", ")), "").problems
    };
    assert_eq!(with_versions(100), [""; 0]);
    assert_eq!(with_versions(101), ["TooMany spec.versions"]);

    let with_keys = |count: usize| {
        let path = format!(".spec{}", ".a".repeat(count - 1));
        create("", &format!("subresources: {{scale: {{specReplicasPath: {path}, statusReplicasPath: .status.a}}}}"))
            .problems
    };
    assert_eq!(with_keys(100), [""; 0]);
    assert_eq!(with_keys(101), ["Invalid spec.subresources.scale.specReplicasPath"]);
}

#[test]
fn a_version_that_objects_may_be_stored_in_cannot_be_dropped() {
    let updated = Trial::of(Definitions).update(&definition("", ""), &definition("", "name: v2"));
    assert_eq!(updated.at("status.storedVersions"), r#"["v1","v2"]"#);
    assert_eq!(updated.problems, ["Invalid status.storedVersions[0]"]);
}

#[test]
fn a_format_that_nothing_checks_is_warned_of() {
    let schema = "schema: {openAPIV3Schema: {type: object, properties: {a: {type: string, format: ip}}}}";
    assert_eq!(create("", schema).warnings, [r#"unrecognized format "ip""#]);
}
