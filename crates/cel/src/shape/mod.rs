//! A schema as CEL sees it. It gives the checker its types, the estimator its sizes, and the evaluator the way to read
//! JSON: which strings are times, and which lists are sets.

mod built_in;
pub(crate) mod escape;
pub(crate) mod openapi;

use std::sync::Arc;

use coracle_object::Text;

use crate::types::{Kind, Type};

/// The most that a request can carry, and so the size of whatever a schema leaves unbounded.
pub(crate) const REQUEST_BYTES: u64 = 3 << 20;

/// A number in a variant is the greatest size that its values may have.
#[derive(Clone)]
pub enum Shape {
    Dyn(u64),
    Any(u64),
    Bool,
    Int,
    Double,
    Text(u64),
    /// Base64 text.
    Bytes(u64),
    Duration,
    Date,
    DateTime,
    Quantity,
    List(Arc<ListShape>),
    Map(Arc<MapShape>),
    Record(Arc<RecordShape>),
}

pub struct ListShape {
    pub(crate) items: Shape,
    pub(crate) identity: Identity,
    most: u64,
}

/// What makes two items of a list the same one.
#[derive(Clone)]
pub(crate) enum Identity {
    Position,
    Value,
    Keys(Box<[Text]>),
}

pub struct MapShape {
    pub(crate) keys: Shape,
    pub(crate) values: Shape,
    most: u64,
}

pub struct RecordShape {
    /// In name order, under the names that they have in JSON.
    fields: Box<[(Text, Shape)]>,
    least_bytes: u64,
}

/// Records from two places in a schema are two types, however alike.
impl PartialEq for RecordShape {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl RecordShape {
    pub(crate) fn field(&self, name: &str) -> Option<&Shape> {
        let index = self.fields.binary_search_by(|(field, _)| field.as_str().cmp(name)).ok()?;
        Some(&self.fields[index].1)
    }
}

impl Shape {
    /// Anything at all.
    pub const DYN: Self = Self::Dyn(REQUEST_BYTES - 2);
    /// A string of any length.
    pub const TEXT: Self = Self::Text(REQUEST_BYTES - 2);

    /// A list of as many items as fit in a request.
    pub fn list(items: Self) -> Self {
        Self::bounded_list(items, Identity::Position, None)
    }

    /// A map from strings, of as many entries as fit in a request.
    pub fn map(values: Self) -> Self {
        let most = (REQUEST_BYTES - 2) / (values.least_bytes() + 6);
        // Upstream's estimates take the keys of a schema's maps to be empty.
        Self::bounded_map(Self::Text(0), values, most)
    }

    pub fn bounded_map(keys: Self, values: Self, most: u64) -> Self {
        Self::Map(Arc::new(MapShape { keys, values, most }))
    }

    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::sized_record(fields.into_iter().map(|(name, shape)| (name.into(), shape)).collect(), 2)
    }

    fn bounded_list(items: Self, identity: Identity, most: Option<u64>) -> Self {
        let most = most.unwrap_or((REQUEST_BYTES - 2) / (items.least_bytes() + 1));
        Self::List(Arc::new(ListShape { items, identity, most }))
    }

    fn sized_record(mut fields: Vec<(Text, Self)>, least_bytes: u64) -> Self {
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self::Record(Arc::new(RecordShape { fields: fields.into(), least_bytes }))
    }

    pub(crate) fn to_type(&self) -> Type {
        match self {
            Self::Dyn(_) => Type::DYN,
            Self::Any(_) => Kind::Any.into(),
            Self::Bool => Type::BOOL,
            Self::Int => Kind::Int.into(),
            Self::Double => Kind::Double.into(),
            Self::Text(_) => Kind::Text.into(),
            Self::Bytes(_) => Kind::Bytes.into(),
            Self::Duration => Kind::Duration.into(),
            Self::Date | Self::DateTime => Kind::Timestamp.into(),
            Self::Quantity => Kind::Quantity.into(),
            Self::List(list) => Type::list(list.items.to_type()),
            Self::Map(map) => Type::map(map.keys.to_type(), map.values.to_type()),
            Self::Record(record) => Type::Record(record.clone()),
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        if let Self::Record(record) = self { record.field(name) } else { None }
    }

    /// The shape of a list's items or of a map's values.
    pub(crate) fn element(&self) -> Option<&Self> {
        match self {
            Self::List(list) => Some(&list.items),
            Self::Map(map) => Some(&map.values),
            _ => None,
        }
    }

    /// The greatest size of a value, as estimates count it.
    pub(crate) fn most(&self) -> u64 {
        match self {
            Self::Dyn(most) | Self::Any(most) | Self::Text(most) | Self::Bytes(most) => *most,
            Self::Duration | Self::DateTime => 32,
            Self::Date => 12,
            Self::List(list) => list.most,
            Self::Map(map) => map.most,
            Self::Bool | Self::Int | Self::Double | Self::Quantity | Self::Record(_) => 0,
        }
    }

    /// The length of the shortest JSON of this shape.
    pub(crate) fn least_bytes(&self) -> u64 {
        match self {
            Self::Dyn(_) | Self::Any(_) | Self::Int | Self::Double => 1,
            Self::Text(_) | Self::Bytes(_) | Self::List(_) | Self::Map(_) => 2,
            Self::Duration => 3,
            Self::Bool => 4,
            Self::Quantity => 8,
            Self::Date => 12,
            Self::DateTime => 21,
            Self::Record(record) => record.least_bytes,
        }
    }
}
