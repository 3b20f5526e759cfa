//! Schemas as OpenAPI states them.

use std::collections::BTreeMap;

use coracle_api::Shape;
use coracle_api::meta::v1::shape::{ListMeta, ObjectMeta};
use coracle_kinds::Type;
use coracle_kinds::custom::CustomType;
use coracle_object::protobuf::{Content, Layout, TypeMeta};
use coracle_object::schema::{Field, Identity, Link, Record};
use coracle_object::{Map, Schema, Text, Value, json, map, text};

use super::custom;
use super::dialect::Dialect;

/// A schema that has a name, and that others refer to by it.
#[derive(Clone)]
pub(super) enum Definition {
    Record(Link<Record>),
    ListOf(TypeMeta<'static>, &'static Record),
    Custom(CustomType),
    CustomList(CustomType),
    Quantity,
    IntOrText,
    Time(&'static str),
    AnyObject(&'static str),
    Anything(&'static str),
    /// What `/version` gives.
    Release,
}

impl From<&'static Record> for Definition {
    fn from(record: &'static Record) -> Self {
        Self::Record(Link::Static(record))
    }
}

impl Definition {
    pub(super) const PATCH: Self = Self::AnyObject("io.k8s.apimachinery.pkg.apis.meta.v1.Patch");

    pub(super) fn of(type_: &Type) -> Self {
        match type_ {
            Type::BuiltIn(_, record) => (*record).into(),
            Type::Custom(custom) => Self::Custom(custom.clone()),
        }
    }

    pub(super) fn list_of(type_: &Type) -> Self {
        match type_ {
            Type::BuiltIn(meta, record) => Self::ListOf(*meta, record),
            Type::Custom(custom) => Self::CustomList(custom.clone()),
        }
    }

    /// The definition of `schema`, or of what it is a list or map of.
    fn within(schema: &Schema) -> Option<Self> {
        Some(match schema {
            Schema::Bool | Schema::Int32 | Schema::Int64 | Schema::Float | Schema::Text | Schema::Bytes => return None,
            Schema::Any => return None,
            Schema::List(list) => return Self::within(&list.items),
            Schema::Map(map) => return Self::within(&map.values),
            Schema::Record(record) => Self::Record(record.clone()),
            Schema::Quantity => Self::Quantity,
            Schema::IntOrText => Self::IntOrText,
            Schema::Time => Self::Time("io.k8s.apimachinery.pkg.apis.meta.v1.Time"),
            Schema::MicroTime => Self::Time("io.k8s.apimachinery.pkg.apis.meta.v1.MicroTime"),
            Schema::Json(name) if name.ends_with(".JSON") => Self::Anything(name),
            Schema::Json(name) => Self::AnyObject(name),
            Schema::Either(either) => Self::Anything(either.name),
        })
    }

    /// `roots` and all that they refer to, by name.
    pub(super) fn reachable_from(roots: impl Iterator<Item = Self>) -> BTreeMap<Text, Self> {
        let (mut pending, mut found) = (roots.collect::<Vec<_>>(), BTreeMap::new());
        while let Some(definition) = pending.pop() {
            found.entry(definition.name()).or_insert_with(|| {
                match &definition {
                    Self::Record(record) => {
                        pending.extend(record.fields.iter().filter_map(|field| Self::within(&field.schema)));
                    }
                    Self::ListOf(_, record) => pending.extend([*record, ListMeta::RECORD].map(Self::from)),
                    Self::Custom(_) => pending.push(ObjectMeta::RECORD.into()),
                    Self::CustomList(custom) => pending.extend([Self::Custom(custom.clone()), ListMeta::RECORD.into()]),
                    _ => {}
                }
                definition
            });
        }
        found
    }

    fn name(&self) -> Text {
        Text::new_static(match self {
            Self::Record(record) => record.name,
            Self::ListOf(_, record) => return text!("{}List", record.name),
            Self::Custom(custom) => return custom::name(custom, custom.kind()),
            Self::CustomList(custom) => return custom::name(custom, custom.list_kind()),
            Self::Quantity => "io.k8s.apimachinery.pkg.api.resource.Quantity",
            Self::IntOrText => "io.k8s.apimachinery.pkg.util.intstr.IntOrString",
            Self::Time(name) | Self::AnyObject(name) | Self::Anything(name) => name,
            Self::Release => "io.k8s.apimachinery.pkg.version.Info",
        })
    }

    pub(super) fn reference(&self, dialect: Dialect) -> Map {
        map! { "$ref": text!("{}{}", dialect.definitions_home(), self.name()) }
    }

    pub(super) fn spell(&self, dialect: Dialect) -> Map {
        let one_of = |types: [&str; 2]| Value::from_iter(types.map(|type_| map! { "type": type_ }));
        match (self, dialect) {
            (Self::Record(record), _) => spell_record(record, dialect),
            (Self::ListOf(type_meta, record), _) => spell_list(record, *type_meta, dialect),
            (Self::Custom(custom), _) => custom::spell(custom, dialect),
            (Self::CustomList(custom), _) => custom::spell_list(custom, dialect),
            (Self::Quantity, Dialect::V2) => map! { "type": "string" },
            (Self::Quantity, Dialect::V3) => map! { "oneOf": one_of(["string", "number"]) },
            (Self::IntOrText, Dialect::V2) => map! { "type": "string", "format": "int-or-string" },
            (Self::IntOrText, Dialect::V3) => {
                map! { "oneOf": one_of(["integer", "string"]), "format": "int-or-string" }
            }
            (Self::Time(_), _) => map! { "type": "string", "format": "date-time" },
            (Self::AnyObject(_), _) => map! { "type": "object" },
            (Self::Anything(_), _) => Map::new(),
            (Self::Release, _) => spell_release(dialect),
        }
    }
}

pub(super) fn group_version_kind(TypeMeta { api_version, kind }: TypeMeta<'_>) -> Map {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    map! { "group": group, "version": version, "kind": kind }
}

fn parsed(json: &str) -> Value {
    json::parse(json.as_bytes()).unwrap_or_default()
}

fn spell_record(record: &Record, dialect: Dialect) -> Map {
    let mut spelled = record.extensions.and_then(|extensions| parsed(extensions).into_map()).unwrap_or_default();
    spelled.insert("type", "object");
    if !record.fields.is_empty() {
        let properties = record.fields.iter().map(|field| (field.name.clone(), spell_field(field, dialect)));
        spelled.insert("properties", properties.collect::<Map>());
    }
    let declared = declaration_order(&record.layout);
    let mut required: Vec<_> = record.fields.iter().enumerate().filter(|(_, field)| field.required).collect();
    required.sort_by_key(|(index, _)| declared.iter().position(|declared| declared == index));
    if !required.is_empty() {
        spelled.insert("required", Value::from_iter(required.iter().map(|(_, field)| field.name.clone())));
    }
    if record.atomic {
        spelled.insert("x-kubernetes-map-type", "atomic");
    }
    spelled
}

/// Indexes of fields.
fn declaration_order(layout: &Layout) -> Vec<usize> {
    let indexes = layout.members.iter().flat_map(|member| match member.content {
        Content::Field(index) | Content::Objects(index, _) => vec![usize::from(index)],
        Content::Inline(inner) => declaration_order(inner),
    });
    indexes.collect()
}

fn spell_list(item: &'static Record, type_meta: TypeMeta<'_>, dialect: Dialect) -> Map {
    let (text, kind) = (map! { "type": "string" }, format!("{}List", type_meta.kind));
    let member = |record| spell_member(&Schema::Record(Link::Static(record)), &[], dialect);
    let properties = map! {
        "apiVersion": text.clone(), "kind": text, "metadata": member(ListMeta::RECORD),
        "items": map! { "type": "array", "items": member(item) },
    };
    map! {
        "type": "object", "required": Value::from_iter(["items"]), "properties": properties,
        "x-kubernetes-group-version-kind": Value::from_iter([group_version_kind(TypeMeta { kind: &kind, ..type_meta })]),
    }
}

fn spell_release(dialect: Dialect) -> Map {
    let required =
        ["major", "minor", "gitVersion", "gitCommit", "gitTreeState", "buildDate", "goVersion", "compiler", "platform"];
    let optional = ["emulationMajor", "emulationMinor", "minCompatibilityMajor", "minCompatibilityMinor"];
    let always = required.map(|name| (name, spell_member(&Schema::Text, &[], dialect)));
    let properties: Map = always.into_iter().chain(optional.map(|name| (name, map! { "type": "string" }))).collect();
    map! { "type": "object", "required": Value::from_iter(required), "properties": properties }
}

fn spell_field(field: &Field, dialect: Dialect) -> Map {
    let mut spelled = spell_schema(&field.schema, field.choices, dialect);
    if dialect == Dialect::V3 && !field.bare_reference {
        spelled = open_to_siblings(spelled);
    }
    let (list_type, keys) = match &field.schema {
        _ if !field.list_type_stated => (None, None),
        Schema::List(list) => match &list.identity {
            Identity::Atomic => (Some("atomic"), None),
            Identity::Set => (Some("set"), None),
            Identity::Keys(keys) => (Some("map"), Some(Value::from_iter(keys.iter().cloned()))),
        },
        _ => (Some("atomic"), None),
    };
    let patch = field.patch;
    let strategies = [(patch.merge, "merge"), (patch.retain_keys, "retainKeys"), (patch.replace, "replace")];
    let strategies: Vec<_> = strategies.into_iter().filter_map(|(holds, name)| holds.then_some(name)).collect();
    let facts = map! {
        "default": field.default.as_deref().filter(|_| dialect == Dialect::V3).map(parsed),
        "x-kubernetes-list-type": list_type,
        "x-kubernetes-list-map-keys": keys,
        "x-kubernetes-map-type": field.atomic.map(|is_atomic| if is_atomic { "atomic" } else { "granular" }),
        "x-kubernetes-patch-strategy": (!strategies.is_empty()).then(|| strategies.join(",")),
        "x-kubernetes-patch-merge-key": patch.merge_key,
    };
    for (key, fact) in facts.iter().filter(|(_, fact)| !fact.is_null()) {
        spelled.insert(key, fact.clone());
    }
    spelled
}

/// `choices` are for the text that `schema` is, or is a list or map of.
fn spell_schema(schema: &Schema, choices: &[&str], dialect: Dialect) -> Map {
    match schema {
        Schema::Bool => map! { "type": "boolean" },
        Schema::Int32 => map! { "type": "integer", "format": "int32" },
        Schema::Int64 => map! { "type": "integer", "format": "int64" },
        Schema::Float => map! { "type": "number", "format": "double" },
        Schema::Text if choices.is_empty() => map! { "type": "string" },
        Schema::Text => map! { "type": "string", "enum": Value::from_iter(choices.iter().copied()) },
        Schema::Bytes => map! { "type": "string", "format": "byte" },
        Schema::List(list) => map! { "type": "array", "items": spell_member(&list.items, choices, dialect) },
        Schema::Map(map) => {
            map! { "type": "object", "additionalProperties": spell_member(&map.values, choices, dialect) }
        }
        named => Definition::within(named).map(|definition| definition.reference(dialect)).unwrap_or_default(),
    }
}

/// What a list or map holds. In v3 upstream gives it its zero as a default.
fn spell_member(schema: &Schema, choices: &[&str], dialect: Dialect) -> Map {
    let mut spelled = spell_schema(schema, choices, dialect);
    if dialect == Dialect::V3 && matches!(schema, Schema::Int32 | Schema::Int64 | Schema::Text | Schema::Record(_)) {
        spelled = open_to_siblings(spelled);
        spelled.insert("default", schema.zero().clone());
    }
    spelled
}

/// In v3 all that stands beside a `$ref` is ignored, so the reference goes one level down.
pub(super) fn open_to_siblings(spelled: Map) -> Map {
    if spelled.contains_key("$ref") {
        map! { "allOf": Value::from_iter([spelled]) }
    } else {
        spelled
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::certificates::v1::shape::CertificateSigningRequestSpec;
    use coracle_api::core::v1::shape::{ContainerPort, ObjectReference, PodSpec, Secret, Taint};
    use coracle_api::meta::v1::shape::Status;
    use coracle_api::networking::v1::shape::{IngressRule, NetworkPolicySpec};

    use super::*;
    use crate::testing::at;

    fn spelled<S: Shape>(dialect: Dialect, steps: &[&str]) -> Value {
        at(&Definition::from(S::RECORD).spell(dialect).into(), steps)
    }

    fn field<S: Shape>(dialect: Dialect, name: &str) -> Value {
        spelled::<S>(dialect, &["properties", name])
    }

    #[test]
    fn a_list_states_how_it_is_merged_and_owned() {
        let want = r##"{"type":"array",
            "items":{"default":{},"allOf":[{"$ref":"#/components/schemas/io.k8s.api.core.v1.Volume"}]},
            "x-kubernetes-list-type":"map","x-kubernetes-list-map-keys":["name"],
            "x-kubernetes-patch-strategy":"merge,retainKeys","x-kubernetes-patch-merge-key":"name"}"##;
        assert_eq!(field::<PodSpec>(Dialect::V3, "volumes"), parsed(want));
    }

    #[test]
    fn v2_has_no_defaults_and_plain_references() {
        let protocol = r#"{"type":"string","enum":["SCTP","TCP","UDP"]}"#;
        assert_eq!(field::<ContainerPort>(Dialect::V2, "protocol"), parsed(protocol));
        assert_eq!(at(&field::<ContainerPort>(Dialect::V3, "protocol"), &["default"]), "TCP".into());
        let volume = r##"{"$ref":"#/definitions/io.k8s.api.core.v1.Volume"}"##;
        assert_eq!(at(&field::<PodSpec>(Dialect::V2, "volumes"), &["items"]), parsed(volume));
    }

    #[test]
    fn choices_belong_to_the_items_of_a_list() {
        let want = r#"{"type":"string","default":"","enum":["Egress","Ingress"]}"#;
        assert_eq!(at(&field::<NetworkPolicySpec>(Dialect::V3, "policyTypes"), &["items"]), parsed(want));
    }

    #[test]
    fn a_choice_may_hold_a_space() {
        let usages = field::<CertificateSigningRequestSpec>(Dialect::V3, "usages");
        assert_eq!(at(&usages, &["items", "enum", "1"]), "cert sign".into());
    }

    #[test]
    fn a_record_states_its_kind_its_atomicity_and_what_it_requires_in_declared_order() {
        let kinds = spelled::<Secret>(Dialect::V3, &["x-kubernetes-group-version-kind"]);
        assert_eq!(kinds, Value::from_iter([group_version_kind(Secret::TYPE)]));
        assert_eq!(spelled::<ObjectReference>(Dialect::V3, &["x-kubernetes-map-type"]), "atomic".into());
        assert_eq!(spelled::<Taint>(Dialect::V3, &["required"]), Value::from_iter(["key", "effect"]));
    }

    #[test]
    fn upstreams_oddities_are_kept() {
        assert!(field::<IngressRule>(Dialect::V3, "http").get("$ref").is_some());
        assert_eq!(at(&field::<Status>(Dialect::V3, "details"), &["x-kubernetes-list-type"]), "atomic".into());
    }

    #[test]
    fn a_made_up_list_is_what_the_table_says_of_that_list() {
        let secrets = coracle_api::core::v1::shape::SecretList::RECORD;
        for dialect in [Dialect::V2, Dialect::V3] {
            let made_up = Definition::ListOf(Secret::TYPE, Secret::RECORD);
            assert_eq!(made_up.spell(dialect), Definition::from(secrets).spell(dialect));
            assert_eq!(made_up.name(), secrets.name);
        }
    }
}
