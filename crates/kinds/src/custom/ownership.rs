//! A custom kind's schema as patches and field ownership read it, which is the form that built-in kinds have.

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::meta::v1::shape::ObjectMeta;
use coracle_object::schema::{Absence, Field, Link, ListSchema, MapSchema, Record};
use coracle_object::{Schema, Text, ToText};

use super::node::{HEADING, Node, Others};

impl Node {
    /// Under a schema that keeps unknown fields, an apply may state them at any depth.
    pub(super) fn to_record(&self, is_open: bool) -> Record {
        let is_open = is_open || self.keeps_unknown;
        let field = |name: Text, schema, default| Field {
            name,
            default,
            absence: Absence::UnsetOmitted,
            ..Field::new("", schema)
        };
        let own = self.properties.iter().filter(|(name, _)| !(self.is_object && HEADING.contains(&name.as_str())));
        let own = own.map(|(name, node)| {
            field(name.clone(), node.to_schema(is_open), node.default.as_ref().map(ToText::to_smolstr))
        });
        let heading =
            HEADING.into_iter().zip([Schema::Text, Schema::Text, Schema::Record(Link::Static(ObjectMeta::RECORD))]);
        let heading =
            heading.filter(|_| self.is_object).map(|(name, schema)| field(Text::new_static(name), schema, None));
        let mut fields: Vec<_> = own.chain(heading).collect();
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let takes_others = match self.others {
            Others::Unstated => is_open || fields.is_empty(),
            Others::Allowed | Others::Of(_) => true,
            Others::Refused => false,
        };
        Record {
            others: takes_others.then_some(Schema::Any),
            atomic: self.is_atomic,
            ..Record::new("", Link::Shared(fields.into()))
        }
    }

    fn to_schema(&self, is_open: bool) -> Schema {
        let is_open = is_open || self.keeps_unknown;
        match (self.type_, self.values(), &self.items) {
            ("boolean", ..) => Schema::Bool,
            ("integer" | "number", ..) => Schema::Float,
            ("string", ..) => Schema::Text,
            ("array", _, Some(items)) => {
                let (items, identity) = (items.to_schema(is_open), self.identity.clone());
                Schema::List(Link::Shared(Arc::new(ListSchema { items, identity, boxed: false })))
            }
            (_, Some(values), _) => Schema::Map(Link::Shared(Arc::new(MapSchema {
                values: values.to_schema(is_open),
                atomic: self.is_atomic,
            }))),
            (type_, ..) if type_ == "object" || !self.properties.is_empty() => {
                Schema::Record(Link::Shared(Arc::new(self.to_record(is_open))))
            }
            _ => Schema::Any,
        }
    }
}
