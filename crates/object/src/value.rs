//! The JSON data model, cheap to clone and copied only where it is written to.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;

use crate::time::{self, Precision};
use crate::{Map, Text, json};

/// Any part of any object.
///
/// `==` compares values as JSON does. [`Schema::same`](crate::Schema::same) also knows that `1Gi` is `1073741824`, and
/// that an absent field is a zero one.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Text),
    List(List),
    Map(Map),
    /// Valid, compact JSON that nobody has needed to parse: `fieldsV1`, or an embedded document.
    Raw(Arc<str>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    #[inline]
    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn into_map(self) -> Option<Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn into_text(self) -> Option<Text> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The entry `key`, if this is a map that has one.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_map()?.get(key)
    }

    /// This value as a map to write to. Anything else is first replaced by an empty map.
    pub fn make_map(&mut self) -> &mut Map {
        match self {
            Self::Map(map) => map,
            other => {
                *other = Self::Map(Map::new());
                other.make_map()
            }
        }
    }

    /// The value that `keys` lead to, to write to. It and the maps on the way are made if they are missing.
    pub fn slot_at(&mut self, keys: &[Text]) -> &mut Value {
        keys.iter().fold(self, |value, key| value.make_map().slot(key))
    }

    /// This value as a list to write to. Anything else is first replaced by an empty list.
    pub fn make_list(&mut self) -> &mut Vec<Value> {
        match self {
            Self::List(list) => list.to_mut(),
            other => {
                *other = Self::List(List::default());
                other.make_list()
            }
        }
    }

    /// The value itself, or what it holds if it is [`Value::Raw`].
    pub fn parsed(&self) -> Cow<'_, Value> {
        match self {
            Self::Raw(text) => Cow::Owned(json::parse(text.as_bytes()).unwrap_or_default()),
            other => Cow::Borrowed(other),
        }
    }

    /// How many levels of maps and lists it has.
    pub fn height(&self) -> usize {
        let above = |children: &[Self]| 1 + children.iter().map(Self::height).max().unwrap_or(0);
        match &*self.parsed() {
            Self::Map(map) => above(map.values()),
            Self::List(items) => above(items),
            _ => 0,
        }
    }

    /// JSON's name for this sort of value, for messages.
    pub fn sort(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Int(_) => "integer",
            Self::Float(_) => "number",
            Self::Text(_) => "string",
            Self::List(_) => "array",
            Self::Map(_) | Self::Raw(_) => "object",
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Int(_) | Self::Float(_), Self::Int(_) | Self::Float(_)) => self.as_float() == other.as_float(),
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Raw(a), Self::Raw(b)) if a == b => true,
            (Self::Raw(_), _) | (_, Self::Raw(_)) => self.parsed() == other.parsed(),
            _ => false,
        }
    }
}

/// Compact JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&json::to_vec(self)))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, u16 => Int, i32 => Int, u32 => Int, i64 => Int, f64 => Float,
    &str => Text, String => Text, Text => Text, Vec<Value> => List, List => List, Map => Map,
}

/// To the second, as most of the API's times are.
impl From<Timestamp> for Value {
    fn from(moment: Timestamp) -> Self {
        Self::Text(time::format(moment, Precision::Second))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items.into_iter().map(Into::into).collect::<Vec<Value>>().into()
    }
}

/// A shared list of values.
#[derive(Clone, Default, Debug)]
pub struct List(Arc<Vec<Value>>);

impl List {
    pub fn to_mut(&mut self) -> &mut Vec<Value> {
        Arc::make_mut(&mut self.0)
    }

    /// Whether both are one allocation, and so certainly equal.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(items))
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.is(other) || self.0 == other.0
    }
}

/// Builds a [`Map`]: `map! { "name": name, "replicas": 3 }`.
#[macro_export]
macro_rules! map {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::Map::from_entries(vec![$(($crate::Text::new_static($key), $crate::Value::from($value))),*])
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_three_words() {
        assert_eq!(size_of::<Value>(), 24);
    }

    #[test]
    fn raw_json_equals_what_it_holds() {
        assert_eq!(Value::Raw(r#"{"b":1,"a":2}"#.into()), Value::from(map! { "a": 2, "b": 1.0 }));
        assert_ne!(Value::Raw("[1]".into()), Value::Raw("[2]".into()));
    }
}
