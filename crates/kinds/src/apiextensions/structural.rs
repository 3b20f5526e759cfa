//! Whether a schema is structural: it gives every value a type by `properties` and `items` alone, and its `allOf`,
//! `anyOf`, `oneOf` and `not` only narrow what those allow. Pruning and ownership rely on that.

use coracle_api::Place;
use coracle_api::apiextensions::v1::JSONSchemaProps as Schema;
use coracle_cel::Pattern;
use coracle_object::Value;

use crate::Problems;

const UNSUPPORTED: [&str; 7] =
    ["$ref", "$schema", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];

/// What says how a value is built, and so has no place in a branch.
const NOT_IN_BRANCHES: [&str; 13] = [
    "additionalProperties",
    "default",
    "description",
    "nullable",
    "title",
    "type",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-validations",
];

fn states(schema: Schema<'_>, keyword: &str) -> bool {
    let is_blank = |value: &Value| *value == Value::Bool(false) || value.as_list().is_some_and(<[_]>::is_empty);
    schema.as_map().get(keyword).is_some_and(|value| !is_blank(value))
}

/// Something in the schema that keeps it from being read as a structure at all.
pub(super) fn unsupported_keyword(schema: Schema<'_>) -> Option<&'static str> {
    let is_tuple = schema.items().and_then(Value::as_list).is_some_and(|items| !items.is_empty());
    (UNSUPPORTED
        .into_iter()
        .find(|keyword| schema.as_map().get(keyword).is_some_and(|value| value.as_str() != Some(""))))
    .or(is_tuple.then_some("a list of items"))
    .or((schema.x_kubernetes_preserve_unknown_fields() == Some(false)).then_some("a false preserve-unknown-fields"))
    .or_else(|| schema.parts().chain(schema.branches()).find_map(unsupported_keyword))
}

pub(super) fn validate(root: Schema<'_>, problems: &mut Problems) {
    problems.optional(root.type_()).must(|type_| type_ == "object", "the root is always an object");
    if root.additional_properties().is_some() {
        problems.forbidden(root.additional_properties().place(), "the root cannot be a map");
    }
    if let Some(metadata) = root.properties().get("metadata") {
        let is_plain = metadata
            .as_map()
            .keys()
            .all(|key| ["default", "properties", "type"].contains(&key.as_str()) || !states(metadata, key));
        if !is_plain || metadata.properties().keys().any(|key| !["generateName", "name"].contains(&key)) {
            problems.forbidden(metadata.place(), "only its name and generateName can be given a schema");
        }
    }
    validate_heading(root, problems);
    validate_node(root, problems);
    root.branches().for_each(|branch| validate_covered(branch, Some(root), root.place(), problems));
}

fn validate_node(schema: Schema<'_>, problems: &mut Problems) {
    let (type_, is_embedded) = (schema.type_(), schema.x_kubernetes_embedded_resource());
    if type_ == "array" && schema.item_schema().is_none() {
        problems.required(schema.items().place(), "must be specified");
    }
    if *is_embedded {
        problems.require(type_).must(|type_| type_ == "object", "must be object for an embedded resource");
        if schema.additional_properties().is_some() {
            problems.forbidden(schema.additional_properties().place(), "must not be used for an embedded resource");
        }
        if !schema.keeps_unknown_fields() && schema.properties().is_empty() {
            problems
                .required(schema.properties().place(), "an embedded resource needs them, or to keep unknown fields");
        }
        validate_heading(schema, problems);
    } else if type_.is_empty() && !*schema.x_kubernetes_int_or_string() && !schema.keeps_unknown_fields() {
        problems.required(type_, "must not be empty");
    }
    if *schema.x_kubernetes_int_or_string() {
        let why = "cannot go with x-kubernetes-int-or-string";
        problems.optional(schema.x_kubernetes_preserve_unknown_fields()).must(|keeps| !keeps, why);
        problems.always(is_embedded).must(|is_embedded| !is_embedded, why);
    }
    problems.optional(schema.pattern()).check(pattern);

    // The one place where a branch may state a type is where it spells out "an integer or a string".
    let any_of = schema.any_of().iter().filter(|_| !schema.spells_int_or_string());
    for branch in any_of.chain(schema.one_of().iter()).chain(*schema.not_()) {
        validate_branch(branch, false, problems);
    }
    for (index, branch) in schema.all_of().iter().enumerate() {
        validate_branch(branch, index == 0 && branch.spells_int_or_string(), problems);
    }
    schema.parts().for_each(|part| validate_node(part, problems));
}

fn pattern(text: &str) -> Result<Pattern, String> {
    Pattern::new(text).map_err(|flaw| format!("must be a valid regular expression, but isn't: {flaw}"))
}

/// The fields that every object has.
fn validate_heading(object: Schema<'_>, problems: &mut Problems) {
    for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if let Some(field) = object.properties().get(name) {
            problems.always(field.type_()).must(|type_| type_ == wanted, format_args!("must be {wanted}"));
        }
    }
}

fn validate_branch(branch: Schema<'_>, skips_any_of: bool, problems: &mut Problems) {
    for keyword in NOT_IN_BRANCHES.into_iter().filter(|keyword| states(branch, keyword)) {
        problems.forbidden(branch.place().child(keyword), "must not be set here, for the schema to be structural");
    }
    if let Some(metadata) = branch.properties().get("metadata") {
        problems.forbidden(metadata.place(), "cannot be given a schema in a branch");
    }
    problems.optional(branch.pattern()).check(pattern);
    let any_of = branch.any_of().iter().filter(|_| !skips_any_of);
    let branches = any_of.chain(branch.all_of().iter()).chain(branch.one_of().iter()).chain(*branch.not_());
    let parts = branch.properties().iter().map(|(_, property)| property).chain(branch.item_schema());
    branches.chain(parts).for_each(|inner| validate_branch(inner, false, problems));
}

/// All that a branch speaks of must be in the structure too. Upstream asks this only of the root's branches.
fn validate_covered<'a>(branch: Schema<'a>, structure: Option<Schema<'a>>, place: Place<'a>, problems: &mut Problems) {
    let Some(structure) = structure else {
        return problems.required(place, format_args!("because it is defined in {}", branch.place()));
    };
    branch.branches().for_each(|inner| validate_covered(inner, Some(structure), place, problems));
    if let Some(items) = branch.item_schema() {
        validate_covered(items, structure.item_schema(), place.child("items"), problems);
    }
    for (name, property) in branch.properties().iter() {
        validate_covered(property, structure.properties().get(name), place.child("properties").key(name), problems);
    }
}
