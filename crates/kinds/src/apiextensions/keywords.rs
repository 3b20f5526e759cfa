//! The keywords that a schema may use, and how they go together.

use coracle_api::apiextensions::v1::JSONSchemaProps as Schema;
use coracle_object::Value;
use foldhash::HashSet;

use crate::Problems;
use crate::custom::HEADING;
use crate::seen::Seen;

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: [&str; 6] = ["$ref", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];

/// Where a schema stands in the object.
#[derive(Clone, Copy, Default)]
struct Standing {
    is_root: bool,
    /// It is under the `apiVersion`, `kind` or `metadata` of the object, or of one embedded in it.
    is_in_heading: bool,
    refuses_defaults: bool,
}

pub(super) fn validate(root: Schema<'_>, problems: &mut Problems) {
    validate_node(root, Standing { is_root: true, ..Standing::default() }, problems);
}

fn validate_node(schema: Schema<'_>, standing: Standing, problems: &mut Problems) {
    validate_own(schema, standing, problems);
    validate_map_type(schema, problems);
    validate_list_type(schema, problems);

    let inner = Standing { is_root: false, ..standing };
    for (name, property) in schema.properties().iter() {
        let is_heading = HEADING.contains(&name) && (standing.is_root || *schema.x_kubernetes_embedded_resource());
        let refuses_defaults = standing.refuses_defaults || is_heading && standing.is_root;
        let is_in_heading = standing.is_in_heading || is_heading;
        validate_node(property, Standing { is_in_heading, refuses_defaults, ..inner }, problems);
    }
    if let Some(values) = schema.value_schema() {
        let refuses_defaults = standing.refuses_defaults || standing.is_in_heading;
        validate_node(values, Standing { refuses_defaults, ..inner }, problems);
    }
    let definitions = schema.definitions().iter().map(|(_, definition)| definition);
    for other in schema.branches().chain(schema.item_schema()).chain(definitions) {
        validate_node(other, inner, problems);
    }
}

fn validate_own(schema: Schema<'_>, standing: Standing, problems: &mut Problems) {
    problems.optional(schema.type_()).one_of(&TYPES);
    if schema.type_() == "null" {
        problems.forbidden(schema.type_(), "cannot be null: use nullable");
    }
    for keyword in UNSUPPORTED.into_iter().filter(|keyword| schema.as_map().contains_key(keyword)) {
        problems.forbidden(schema.place().child(keyword), format_args!("{keyword} is not supported"));
    }
    if schema.items().and_then(Value::as_list).is_some_and(|items| !items.is_empty()) {
        problems.forbidden(schema.items().place(), "must be one schema, not a list of them");
    }
    problems.forbid(schema.unique_items(), "cannot be true: use x-kubernetes-list-type: set");
    if !schema.properties().is_empty() && schema.additional_properties().is_some_and(|others| *others != true.into()) {
        problems.forbidden(schema.additional_properties().place(), "may only be true where there are properties");
    }
    problems.optional(schema.x_kubernetes_preserve_unknown_fields()).must(|keeps| keeps, "must be true or undefined");
    if standing.refuses_defaults && schema.default().is_some() {
        problems.forbidden(schema.default().place(), "must not be set in this part of apiVersion, kind or metadata");
    }
    if standing.is_in_heading {
        problems.forbid(schema.x_kubernetes_embedded_resource(), "must not be used in apiVersion, kind or metadata");
    }
}

fn validate_map_type(schema: Schema<'_>, problems: &mut Problems) {
    if problems.optional(schema.x_kubernetes_map_type()).one_of(&["atomic", "granular"]).get().is_some() {
        problems.require(schema.type_()).must(|type_| type_ == "object", "must be object for x-kubernetes-map-type");
    }
}

fn validate_list_type(schema: Schema<'_>, problems: &mut Problems) {
    let list_type = schema.x_kubernetes_list_type();
    if !schema.x_kubernetes_list_map_keys().is_empty() {
        problems.require(list_type).must(|list_type| list_type == "map", "must be map for x-kubernetes-list-map-keys");
    }
    let Some(list_type) = problems.optional(list_type).one_of(&["atomic", "set", "map"]).get() else { return };
    problems.require(schema.type_()).must(|type_| type_ == "array", "must be array for x-kubernetes-list-type");
    let items = schema.item_schema();
    if let Some(items) = items.filter(|_| ["map", "set"].contains(&list_type)) {
        problems
            .forbid(items.nullable(), format_args!("cannot be nullable when x-kubernetes-list-type is {list_type}"));
    }
    match (*list_type, items) {
        ("map", _) => validate_keys(schema, problems),
        ("set", Some(items)) if schema.type_() == "array" => {
            let (why, of_list, of_map) = (
                "must be atomic for the items of a set",
                items.x_kubernetes_list_type(),
                items.x_kubernetes_map_type(),
            );
            match *items.type_() {
                "array" if of_list.is_some_and(|type_| type_ != "atomic") => problems.invalid(of_list, why),
                "object" if of_map != Some("atomic") => problems.invalid(of_map, why),
                _ => {}
            }
        }
        _ => {}
    }
}

fn validate_keys(list: Schema<'_>, problems: &mut Problems) {
    let keys = list.x_kubernetes_list_map_keys();
    problems.require(keys);
    let items = match (list.item_schema(), *list.items()) {
        (Some(items), _) => items,
        (None, Some(_)) => return problems.invalid(list.items().place(), "must be one schema for a list with keys"),
        (None, None) => return problems.required(list.items().place(), "a list with keys needs a schema"),
    };
    let is_object = items.type_() == "object";
    problems.always(items.type_()).must(|_| is_object, "must be object for a list with keys");
    let mut seen = Seen::new();
    if is_object && !keys.texts().all(|key| seen.insert(key) && items.properties().contains_key(key)) {
        problems.invalid(keys, "must name properties of the items, each once");
    }
    let required: HashSet<&str> = items.required().texts().collect();
    for (name, key) in keys.texts().filter_map(|name| Some((name, items.properties().get(name)?))) {
        problems
            .always(key.type_())
            .must(|type_| !is_object || !["array", "object"].contains(&type_), "must be a scalar type for a key");
        problems.forbid(key.nullable(), "a key of the list cannot be nullable");
        if !required.contains(name) && key.default().is_none() {
            problems.required(key.default().place(), "a key of the list must have a default or be a required property");
        }
    }
}
