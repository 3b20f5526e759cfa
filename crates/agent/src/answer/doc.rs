//! JSON's data model, with keys in the order in which they are to be read.

use std::fmt;

use coracle_api::At;
use coracle_object::{Map, Text, Value};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Doc {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Doc>),
    Record(Fields),
}

pub type Fields = Vec<(Text, Doc)>;

/// Builds a [`Doc::Record`]: `record! { "name": name, "ready": 3 }`.
macro_rules! record {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::answer::Doc::Record(vec![$(($key.into(), $crate::answer::Doc::from($value))),*])
    };
}
pub(crate) use record;

impl Doc {
    /// Rows, less the columns that are blank in all of them.
    pub(crate) fn table(rows: impl IntoIterator<Item = Doc>) -> Self {
        let mut rows = Vec::from_iter(rows);
        let filled = rows.iter().flat_map(Self::fields).filter(|(_, cell)| !cell.is_blank());
        let used: std::collections::HashSet<Text> = filled.map(|(key, _)| key.clone()).collect();
        for row in &mut rows {
            if let Self::Record(fields) = row {
                fields.retain(|(key, _)| used.contains(key));
            }
        }
        Self::List(rows)
    }

    pub(crate) fn is_blank(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Record(fields) => fields.is_empty(),
            _ => false,
        }
    }

    pub(crate) fn without_blanks(mut self) -> Self {
        if let Self::Record(fields) = &mut self {
            fields.retain(|(_, value)| !value.is_blank());
        }
        self
    }

    pub(crate) fn fields(&self) -> &[(Text, Doc)] {
        if let Self::Record(fields) = self { fields } else { &[] }
    }

    pub(crate) fn into_fields(self) -> Fields {
        if let Self::Record(fields) = self { fields } else { Vec::new() }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Doc> {
        self.fields().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(crate) fn and(self, more: Doc) -> Self {
        Self::Record(self.into_fields().into_iter().chain(more.into_fields()).collect())
    }

    /// Text as it is, nothing for null, and JSON for the rest.
    pub(crate) fn plain(&self) -> String {
        match self {
            Self::Null => String::new(),
            Self::Text(text) => text.clone(),
            other => serde_json::to_string(other).unwrap_or_default(),
        }
    }
}

macro_rules! doc_from {
    ($($source:ty => $convert:expr),* $(,)?) => {$(
        impl From<$source> for Doc {
            fn from(value: $source) -> Self {
                ($convert)(value)
            }
        }
    )*};
}

doc_from! {
    bool => Doc::Bool,
    i64 => Doc::Int,
    i32 => |number: i32| Doc::Int(number.into()),
    u16 => |number: u16| Doc::Int(number.into()),
    usize => |number: usize| Doc::Int(number as i64),
    String => Doc::Text,
    &str => |text: &str| Doc::Text(text.to_owned()),
    &String => |text: &String| Doc::Text(text.clone()),
    &Map => |map: &Map| Doc::Record(map.iter().map(|(key, value)| (key.clone(), value.into())).collect()),
}

impl From<&Value> for Doc {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().collect(),
            Value::Map(map) => map.into(),
            Value::Raw(_) => value.parsed().as_ref().into(),
        }
    }
}

impl<T: Into<Doc>> From<At<'_, T>> for Doc {
    fn from(value: At<'_, T>) -> Self {
        value.get().into()
    }
}

impl<T: Into<Doc>> From<Option<T>> for Doc {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Doc>> From<Vec<T>> for Doc {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Doc>> FromIterator<T> for Doc {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Serialize for Doc {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => writer.serialize_unit(),
            Self::Bool(flag) => writer.serialize_bool(*flag),
            Self::Int(number) => writer.serialize_i64(*number),
            Self::Float(number) => writer.serialize_f64(*number),
            Self::Text(text) => writer.serialize_str(text),
            Self::List(items) => writer.collect_seq(items),
            Self::Record(fields) => writer.collect_map(fields.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Doc {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(InOrder)
    }
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Doc;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Doc, E> {
        Ok(Doc::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Doc, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Doc, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Doc, E> {
        Ok(i64::try_from(number).map_or(Doc::Float(number as f64), Doc::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Doc, E> {
        Ok(Doc::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Doc, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Doc, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Doc::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Doc, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Doc::Record)
    }
}
