//! A custom kind's schema as it is published: what its definition says, and the fields that every object has.

use coracle_api::Shape;
use coracle_api::apiextensions::v1::{CustomResourceDefinitionVersion, JSONSchemaProps, shape};
use coracle_api::meta::v1::shape::{ListMeta, ObjectMeta};
use coracle_kinds::custom::CustomType;
use coracle_merge::json_form;
use coracle_object::protobuf::TypeMeta;
use coracle_object::schema::Record;
use coracle_object::{Map, Text, Value, map};

use super::definitions::{Definition, group_version_kind, open_to_siblings};
use super::dialect::Dialect;

/// `com.example.v1.Gadget`
pub(super) fn name(custom: &CustomType, kind: &str) -> Text {
    let (group, version) = custom.api_version().split_once('/').unwrap_or_default();
    group.rsplit('.').chain([version, kind]).collect::<Vec<_>>().join(".").into()
}

pub(super) fn spell(custom: &CustomType, dialect: Dialect) -> Map {
    let version = custom.as_defined();
    let root = version.view().schema().or_blank().open_apiv3_schema().or_blank();
    let mut spelled = map! { "type": "object" };
    if dialect == Dialect::V3 || !root.keeps_unknown_fields() {
        spelled = spell_node(root, dialect);
        add_heading(&mut spelled, ObjectMeta::RECORD, dialect);
    }
    add_identity(&mut spelled, custom, custom.kind(), version.view());
    spelled
}

pub(super) fn spell_list(custom: &CustomType, dialect: Dialect) -> Map {
    let item = Definition::Custom(custom.clone()).reference(dialect);
    let items = map! { "type": "array", "items": item, "description": "The objects in this list." };
    let mut spelled = map! {
        "type": "object", "required": Value::from_iter(["items"]), "properties": map! { "items": items },
        "description": format!("A list of {} objects.", custom.kind()),
    };
    add_heading(&mut spelled, ListMeta::RECORD, dialect);
    add_identity(&mut spelled, custom, custom.list_kind(), custom.as_defined().view());
    spelled
}

/// `DeleteOptions` is a kind of every built-in group. Beside a custom kind, upstream names only those that client-go has.
pub(super) fn narrow_kinds(built_in: &mut Map) {
    const LEFT_OUT: [&str; 4] =
        ["admission.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "imagepolicy.k8s.io"];
    if let Some(kinds) = built_in.get_mut("x-kubernetes-group-version-kind") {
        let group = |kind: &Value| kind.get("group").and_then(Value::as_str).map(Text::new).unwrap_or_default();
        kinds.make_list().retain(|kind| !LEFT_OUT.contains(&group(kind).as_str()));
    }
}

fn add_identity(spelled: &mut Map, custom: &CustomType, kind: &str, version: CustomResourceDefinitionVersion<'_>) {
    let type_ = group_version_kind(TypeMeta { api_version: custom.api_version(), kind });
    spelled.insert("x-kubernetes-group-version-kind", Value::from_iter([type_]));
    let fields = version.selectable_fields();
    if !fields.is_empty() {
        let spell = |path: &str| map! { "fieldPath": path.trim_start_matches('.') };
        let fields = fields.iter().map(|field| spell(&field.json_path()));
        spelled.insert("x-kubernetes-selectable-fields", Value::from_iter(fields));
    }
}

fn add_heading(spelled: &mut Map, metadata: &'static Record, dialect: Dialect) {
    let reference = Definition::from(metadata).reference(dialect);
    let mut metadata = if dialect == Dialect::V3 { open_to_siblings(reference) } else { reference };
    metadata.insert("description", "The metadata that every one of these has.");
    let properties = spelled.slot("properties").make_map();
    properties.insert("apiVersion", map! { "type": "string", "description": "The group and version of its schema." });
    properties.insert("kind", map! { "type": "string", "description": "What sort of thing it is." });
    properties.insert("metadata", metadata);
}

fn spell_node(schema: JSONSchemaProps<'_>, dialect: Dialect) -> Map {
    // The parts are spelled apart, so that the whole takes one pass.
    let mut own = schema.as_map().clone();
    own.retain(|key, value| match key {
        "example" | "externalDocs" | "items" | "properties" => false,
        "additionalProperties" => value.as_map().is_none(),
        _ => true,
    });
    let mut spelled = json_form(shape::JSONSchemaProps::RECORD, &own);
    if !schema.properties().is_empty() {
        let properties = schema.properties().iter().map(|(name, property)| (name, spell_node(property, dialect)));
        spelled.insert("properties", properties.collect::<Map>());
    }
    for (key, part) in [("items", schema.item_schema()), ("additionalProperties", schema.value_schema())] {
        if let Some(part) = part {
            spelled.insert(key, spell_node(part, dialect));
        }
    }
    match dialect {
        Dialect::V2 => lower_to_v2(schema, &mut spelled),
        Dialect::V3 => spell_int_or_string(schema, &mut spelled),
    }
    if *schema.x_kubernetes_embedded_resource() && !(dialect == Dialect::V2 && schema.keeps_unknown_fields()) {
        add_heading(&mut spelled, ObjectMeta::RECORD, dialect);
        let unstated = ["kind", "apiVersion"].into_iter().filter(|name| !schema.required().contains(name));
        spelled.slot("required").make_list().extend(unstated.map(Value::from));
    }
    spelled
}

/// For readers that do not know the extension.
fn spell_int_or_string(schema: JSONSchemaProps<'_>, spelled: &mut Map) {
    let is_spelled =
        schema.spells_int_or_string() || schema.all_of().first().is_some_and(JSONSchemaProps::spells_int_or_string);
    if !*schema.x_kubernetes_int_or_string() || is_spelled {
        return;
    }
    let either = Value::from_iter(["integer", "string"].map(|type_| map! { "type": type_ }));
    match schema.any_of().is_empty() {
        true => spelled.insert("anyOf", either),
        false => spelled.slot("allOf").make_list().insert(0, map! { "anyOf": either }.into()),
    }
}

/// What v2 cannot say is left unsaid, with all that would then make a client refuse a valid object.
fn lower_to_v2(schema: JSONSchemaProps<'_>, spelled: &mut Map) {
    let is_loose = *schema.nullable() || schema.keeps_unknown_fields();
    let is_nullable = |name: &str| schema.properties().get(name).is_some_and(|property| *property.nullable());
    let has_null_values = schema.value_schema().is_some_and(|values| *values.nullable());
    let required = schema.required().texts().filter(|name| !has_null_values && (is_loose || !is_nullable(name)));
    spelled.insert("required", Value::from_iter(required));
    spelled.retain(|key, value| match key {
        "allOf" | "anyOf" | "default" | "not" | "nullable" | "oneOf" => false,
        "items" | "properties" => !is_loose,
        "type" => !(*schema.nullable() || is_loose && ["array", "object"].contains(&schema.type_())),
        "required" => value.as_list().is_some_and(|names| !names.is_empty()),
        _ => true,
    });
}
