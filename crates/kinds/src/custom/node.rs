//! A structural schema, in the form that every walk over a custom object reads.

use coracle_api::apiextensions::v1::JSONSchemaProps;
use coracle_cel::Pattern;
use coracle_object::formats::{self, Format};
use coracle_object::schema::{Identity, Link};
use coracle_object::{Oddities, Text, Value};

/// The fields that every object has, whatever its schema says.
pub(crate) const HEADING: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub(crate) struct Node {
    /// As a refusal spells it. Empty for any.
    pub(super) type_: &'static str,
    pub(super) is_nullable: bool,
    /// It is a whole object: the root, or an embedded resource.
    pub(crate) is_object: bool,
    pub(super) keeps_unknown: bool,
    pub(super) is_atomic: bool,
    pub(super) default: Option<Value>,
    /// The length of its JSON.
    pub(super) default_bytes: usize,
    /// Which of the `properties` have a default.
    pub(super) defaulted: Box<[usize]>,
    /// Whether anything under it has a default.
    pub(super) holds_defaults: bool,
    /// In name order.
    pub(crate) properties: Box<[(Text, Node)]>,
    pub(super) others: Others,
    pub(crate) items: Option<Box<Node>>,
    pub(super) identity: Identity,
    pub(super) limits: Option<Box<Limits>>,
}

/// What `additionalProperties` says.
pub(super) enum Others {
    Unstated,
    Allowed,
    Refused,
    Of(Box<Node>),
}

/// The keywords that only refuse values. Most nodes have none.
#[derive(Default)]
pub(super) struct Limits {
    /// What it takes to go through `required` and `choices`, in the steps that a check is allowed.
    pub(super) steps: usize,
    pub(super) required: Vec<Text>,
    pub(super) choices: Vec<Value>,
    pub(super) format: Option<(Text, Format)>,
    pub(super) pattern: Option<Pattern>,
    pub(super) length: Sizes,
    pub(super) items: Sizes,
    pub(super) properties: Sizes,
    pub(super) minimum: Option<Bound>,
    pub(super) maximum: Option<Bound>,
    pub(super) multiple_of: Option<f64>,
    pub(super) all_of: Vec<Node>,
    pub(super) any_of: Vec<Node>,
    pub(super) one_of: Vec<Node>,
    pub(super) not: Option<Node>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sizes {
    pub(super) least: Option<i64>,
    pub(super) most: Option<i64>,
}

#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub(super) at: f64,
    pub(super) is_exclusive: bool,
}

impl Node {
    pub(crate) fn of_object(schema: JSONSchemaProps<'_>) -> Self {
        Self { is_object: true, ..Self::of(schema) }
    }

    fn of(schema: JSONSchemaProps<'_>) -> Self {
        let types = ["array", "boolean", "integer", "number", "object", "string"];
        let type_ = types.into_iter().find(|known| schema.type_() == *known).unwrap_or_default();
        let mut node = Self {
            type_: if *schema.x_kubernetes_int_or_string() { "integer,string" } else { type_ },
            is_nullable: *schema.nullable(),
            is_object: *schema.x_kubernetes_embedded_resource(),
            keeps_unknown: schema.keeps_unknown_fields(),
            is_atomic: schema.x_kubernetes_map_type() == Some("atomic"),
            default: None,
            default_bytes: 0,
            defaulted: Box::default(),
            holds_defaults: false,
            properties: schema.properties().iter().map(|(name, property)| (name.into(), Self::of(property))).collect(),
            others: match (schema.value_schema(), schema.additional_properties().and_then(Value::as_bool)) {
                (Some(values), _) => Others::Of(Box::new(Self::of(values))),
                (_, Some(true)) => Others::Allowed,
                (_, Some(false)) => Others::Refused,
                _ => Others::Unstated,
            },
            items: schema.item_schema().map(|items| Box::new(Self::of(items))),
            identity: match *schema.x_kubernetes_list_type() {
                Some("set") => Identity::Set,
                Some("map") => {
                    Identity::Keys(Link::Shared(schema.x_kubernetes_list_map_keys().texts().map(Text::new).collect()))
                }
                _ => Identity::Atomic,
            },
            limits: Limits::of(schema),
        };
        let parts =
            node.properties.iter().map(|(_, property)| property).chain(node.items.as_deref()).chain(node.values());
        node.holds_defaults = { parts }.any(|part| part.holds_defaults || part.default.is_some());
        node.default =
            schema.default().map(Value::parsed).filter(|default| !default.is_null()).map(|default| {
                node.pruned(&default, &mut Oddities::default()).unwrap_or_else(|_| default.into_owned())
            });
        node.default_bytes = node.default.as_ref().map_or(0, |default| default.to_string().len());
        node.defaulted = (0..node.properties.len()).filter(|at| node.properties[*at].1.default.is_some()).collect();
        node
    }

    pub(super) fn property(&self, name: &str) -> Option<&Self> {
        let index = self.properties.binary_search_by(|(known, _)| known.as_str().cmp(name)).ok()?;
        Some(&self.properties[index].1)
    }

    pub(super) fn values(&self) -> Option<&Self> {
        if let Others::Of(values) = &self.others { Some(values) } else { None }
    }

    /// The schema of a map's entry.
    pub(super) fn under(&self, key: &str) -> Option<&Self> {
        self.property(key).or(self.values())
    }

    /// What tells an item of a list with keys from the others.
    pub(super) fn key_of(&self, item: &Value) -> Option<Value> {
        let Identity::Keys(keys) = &self.identity else { return None };
        Some(Value::Map(keys.iter().filter_map(|key| Some((key.clone(), item.get(key)?.clone()))).collect()))
    }
}

impl Limits {
    const KEYWORDS: [&str; 17] = [
        "allOf",
        "anyOf",
        "enum",
        "format",
        "maxItems",
        "maxLength",
        "maxProperties",
        "maximum",
        "minItems",
        "minLength",
        "minProperties",
        "minimum",
        "multipleOf",
        "not",
        "oneOf",
        "pattern",
        "required",
    ];

    fn of(schema: JSONSchemaProps<'_>) -> Option<Box<Self>> {
        schema.as_map().keys().find(|keyword| Self::KEYWORDS.contains(&keyword.as_str()))?;
        let listed = schema.required().as_slice().iter().chain(schema.enum_().as_slice());
        Some(Box::new(Self {
            steps: listed.map(|entry| 1 + entry.to_string().len() / 32).sum(),
            required: schema.required().texts().map(Text::new).collect(),
            choices: schema.enum_().as_slice().iter().map(|choice| choice.parsed().into_owned()).collect(),
            format: formats::named(&schema.format()).map(|format| (Text::new(*schema.format()), format)),
            pattern: Some(*schema.pattern()).filter(|text| !text.is_empty()).and_then(|text| Pattern::new(text).ok()),
            length: Sizes { least: *schema.min_length(), most: *schema.max_length() },
            items: Sizes { least: *schema.min_items(), most: *schema.max_items() },
            properties: Sizes { least: *schema.min_properties(), most: *schema.max_properties() },
            minimum: schema.minimum().map(|at| Bound { at, is_exclusive: *schema.exclusive_minimum() }),
            maximum: schema.maximum().map(|at| Bound { at, is_exclusive: *schema.exclusive_maximum() }),
            multiple_of: *schema.multiple_of(),
            all_of: schema.all_of().iter().map(Node::of).collect(),
            any_of: schema.any_of().iter().map(Node::of).collect(),
            one_of: schema.one_of().iter().map(Node::of).collect(),
            not: schema.not_().map(Node::of),
        }))
    }
}
