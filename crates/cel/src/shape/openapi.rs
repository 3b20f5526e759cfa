//! Shapes from the schemas of custom resources.

use std::collections::HashSet;

use coracle_object::{Map, Text, Value};

use super::{Identity, REQUEST_BYTES, Shape};

/// One node of an OpenAPI schema.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(pub &'a Value);

impl<'a> Node<'a> {
    /// An absent keyword reads as empty.
    pub(crate) fn text(self, keyword: &str) -> &'a str {
        self.0.get(keyword).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn list(self, keyword: &str) -> &'a [Value] {
        self.0.get(keyword).and_then(Value::as_list).unwrap_or_default()
    }

    pub(crate) fn flag(self, keyword: &str) -> Option<bool> {
        self.0.get(keyword)?.as_bool()
    }

    pub(crate) fn bound(self, keyword: &str) -> Option<u64> {
        Some(self.0.get(keyword)?.as_int()?.try_into().unwrap_or(0))
    }

    /// The schema under a keyword such as `items`.
    pub(crate) fn child(self, keyword: &str) -> Option<Self> {
        self.0.get(keyword).filter(|child| child.as_map().is_some()).map(Self)
    }

    pub(crate) fn properties(self) -> &'a Map {
        self.0.get("properties").and_then(Value::as_map).unwrap_or(Map::empty())
    }

    pub(crate) fn property(self, name: &str) -> Option<Self> {
        self.properties().get(name).map(Self)
    }

    pub(crate) fn is_embedded_resource(self) -> bool {
        self.flag("x-kubernetes-embedded-resource") == Some(true)
    }

    pub(crate) fn identity(self) -> Identity {
        let keys = self.list("x-kubernetes-list-map-keys").iter().filter_map(Value::as_str);
        match self.text("x-kubernetes-list-type") {
            "set" => Identity::Value,
            "map" => Identity::Keys(keys.map(Text::from).collect()),
            _ => Identity::Position,
        }
    }

    /// `None` if this has no type, or is a list or map of what has none.
    pub(crate) fn shape(self, is_resource: bool) -> Option<Shape> {
        if self.flag("x-kubernetes-int-or-string") == Some(true) {
            return Some(self.most_bytes().map_or(Shape::DYN, Shape::Dyn));
        }
        Some(match (self.text("type"), self.child("additionalProperties")) {
            ("boolean", _) => Shape::Bool,
            ("integer", _) => Shape::Int,
            ("number", _) => Shape::Double,
            ("string", _) => self.string_shape(),
            ("array", _) => {
                Shape::bounded_list(self.child("items")?.inner_shape()?, self.identity(), self.bound("maxItems"))
            }
            ("object", Some(values)) => match (values.inner_shape()?, self.bound("maxProperties")) {
                (values, Some(most)) => Shape::bounded_map(Shape::Text(0), values, most),
                (values, None) => Shape::map(values),
            },
            ("object", None) => self.record_shape(is_resource),
            _ => return None,
        })
    }

    fn inner_shape(self) -> Option<Shape> {
        self.shape(self.is_embedded_resource())
    }

    /// `maxLength` counts characters, of up to four bytes.
    fn most_bytes(self) -> Option<u64> {
        self.bound("maxLength").map(|characters| characters.saturating_mul(4))
    }

    fn string_shape(self) -> Shape {
        match self.text("format") {
            "byte" => Shape::Bytes(self.bound("maxLength").unwrap_or(REQUEST_BYTES - 2)),
            "duration" => Shape::Duration,
            "date" => Shape::Date,
            "date-time" => Shape::DateTime,
            _ => {
                let choices =
                    self.list("enum").iter().map(|choice| choice.parsed().as_str().map_or(0, str::len) as u64);
                self.most_bytes().or_else(|| choices.max()).map_or(Shape::TEXT, Shape::Text)
            }
        }
    }

    fn record_shape(self, is_resource: bool) -> Shape {
        let mut fields = Vec::new();
        if is_resource && !self.declares_identity() {
            let metadata = Shape::record([("name", Shape::TEXT), ("generateName", Shape::TEXT)]);
            fields.extend([("apiVersion", Shape::TEXT), ("kind", Shape::TEXT), ("metadata", metadata)].map(named));
        }
        let implied = fields.len();
        for (name, property) in self.properties().iter() {
            if fields[..implied].iter().all(|(known, _)| known != name) {
                fields.extend(Node(property).inner_shape().map(|shape| (name.clone(), shape)));
            }
        }
        let required: HashSet<_> = self.list("required").iter().filter_map(Value::as_str).collect();
        let has_default = |name: &str| self.property(name).is_some_and(|property| property.0.get("default").is_some());
        let present = fields.iter().filter(|(name, _)| required.contains(name.as_str()) && !has_default(name));
        // Each takes two quotes, a colon and a comma.
        let least_bytes = 2 + present.map(|(name, shape)| name.len() as u64 + shape.least_bytes() + 4).sum::<u64>();
        Shape::sized_record(fields, least_bytes)
    }

    /// Whether the schema itself states all that a rule may read of any resource.
    fn declares_identity(self) -> bool {
        let has = |node: Self, name: &str, sort: &str| node.property(name).is_some_and(|it| it.text("type") == sort);
        has(self, "apiVersion", "string")
            && has(self, "kind", "string")
            && has(self, "metadata", "object")
            && self
                .property("metadata")
                .is_some_and(|it| has(it, "name", "string") && has(it, "generateName", "string"))
    }
}

fn named((name, shape): (&'static str, Shape)) -> (Text, Shape) {
    (Text::new_static(name), shape)
}

impl Shape {
    /// The shape of a whole custom resource. Of its metadata, only the name and `generateName` are in it.
    pub fn from_openapi(schema: &Value) -> Option<Self> {
        Node(schema).shape(true)
    }
}
