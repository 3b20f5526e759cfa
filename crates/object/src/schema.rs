//! What shape a value has, and every fact that codecs, patches and ownership need about it.

use std::ops::Deref;
use std::sync::Arc;

use crate::protobuf::Layout;
use crate::{List, Map, Quantity, Text, Value};

/// A part of a schema: compiled into the program, or made while it runs.
pub enum Link<T: ?Sized + 'static> {
    Static(&'static T),
    Shared(Arc<T>),
}

impl<T: ?Sized> Deref for Link<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Static(part) => part,
            Self::Shared(part) => part,
        }
    }
}

impl<T: ?Sized> Clone for Link<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Static(part) => Self::Static(part),
            Self::Shared(part) => Self::Shared(part.clone()),
        }
    }
}

#[derive(Clone)]
pub enum Schema {
    Bool,
    Int32,
    Int64,
    Float,
    Text,
    /// Base64 text in a value and in JSON.
    Bytes,
    Quantity,
    /// RFC 3339 text in UTC, to the second.
    Time,
    /// RFC 3339 text in UTC, to the microsecond.
    MicroTime,
    IntOrText,
    /// Any JSON, held as [`Value::Raw`]. The name is its OpenAPI definition's.
    Json(&'static str),
    /// Any value, which a custom resource keeps as it is. Its maps are owned key by key, and its lists whole.
    Any,
    List(Link<ListSchema>),
    Map(Link<MapSchema>),
    Record(Link<Record>),
    Either(&'static Either),
}

pub struct ListSchema {
    pub items: Schema,
    pub identity: Identity,
    /// Protobuf puts this list in a message of its own, as it must to make it a map's value.
    pub boxed: bool,
}

/// How field ownership tells one item of a list from another.
#[derive(Clone)]
pub enum Identity {
    /// It does not: the list is owned whole.
    Atomic,
    /// By value.
    Set,
    /// By these fields, in the order that upstream lists them.
    Keys(Link<[Text]>),
}

pub struct MapSchema {
    pub values: Schema,
    /// Owned whole, not key by key.
    pub atomic: bool,
}

/// A map with a fixed set of keys: a Go struct, with its inline structs flattened.
pub struct Record {
    /// The name of its OpenAPI definition.
    pub name: &'static str,
    /// In name order.
    pub fields: Link<[Field]>,
    /// The [`hint`] of each field's name, or nothing. They lie together, so a search reads few fields but the one sought.
    pub hints: &'static [u8],
    /// The schema of every other key, if it may have others. Only a custom resource's records may.
    pub others: Option<Schema>,
    /// Owned whole, not field by field.
    pub atomic: bool,
    pub layout: Layout,
    /// What else its OpenAPI definition states, as a JSON object: its kinds and unions.
    pub extensions: Option<&'static str>,
}

/// JSON that is a record or one other thing, and in protobuf a message with room for both: `JSONSchemaPropsOrBool`.
pub struct Either {
    pub name: &'static str,
    pub record: (u32, Schema),
    pub other: (u32, Schema),
}

pub struct Field {
    pub name: Text,
    pub schema: Schema,
    pub absence: Absence,
    /// Overrides whether the field's record is atomic.
    pub atomic: Option<bool>,
    pub patch: PatchStrategy,
    /// The default that OpenAPI states, as JSON. It stands in for a list key that an item leaves out.
    pub default: Option<Text>,
    pub required: bool,
    /// The values that OpenAPI lists for this text, or for the texts in this list or map.
    pub choices: &'static [&'static str],
    /// Whether OpenAPI states a list type. If not, a list's identity follows from its patch strategy. Upstream also
    /// calls a few fields that are not lists atomic.
    pub list_type_stated: bool,
    /// OpenAPI gives this field as a `$ref` alone, with not even a description.
    pub bare_reference: bool,
}

/// What it means for a field to be missing from a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// The same as zero, which JSON leaves out.
    ZeroOmitted,
    /// The same as zero, which JSON prints: `""`, `0`, `{}`, or `null` for a list, map or time.
    ZeroPrinted,
    /// Not the same as zero, as with `replicas`. JSON leaves it out.
    UnsetOmitted,
    /// Not the same as zero. JSON prints `null`.
    UnsetPrinted,
}

impl Absence {
    #[inline]
    pub fn is_zero(self) -> bool {
        matches!(self, Self::ZeroOmitted | Self::ZeroPrinted)
    }
}

/// How a strategic merge patch treats a field.
#[derive(Clone, Copy)]
pub struct PatchStrategy {
    /// A list is merged, not replaced.
    pub merge: bool,
    /// The field that pairs the items of a merged list of records.
    pub merge_key: Option<&'static str>,
    pub retain_keys: bool,
    /// A map is replaced, not merged.
    pub replace: bool,
}

impl PatchStrategy {
    pub const NONE: Self = Self { merge: false, merge_key: None, retain_keys: false, replace: false };
}

impl Field {
    pub const fn new(name: &'static str, schema: Schema) -> Self {
        Self {
            name: Text::new_static(name),
            schema,
            absence: Absence::ZeroOmitted,
            atomic: None,
            patch: PatchStrategy::NONE,
            default: None,
            required: false,
            choices: &[],
            list_type_stated: false,
            bare_reference: false,
        }
    }

    /// What this field's JSON holds when a value has `stored` for it, or `None` if JSON leaves it out.
    /// A record comes back as it is: ask again for each of its fields.
    pub fn shown<'a>(&self, stored: Option<&'a Value>) -> Option<&'a Value> {
        match (stored, self.absence) {
            (Some(value), Absence::ZeroOmitted) if self.schema.is_zero(value) => None,
            (Some(Value::List(items)), Absence::ZeroPrinted) if items.is_empty() => Some(&NULL),
            (Some(value), _) => Some(value),
            (None, Absence::ZeroOmitted | Absence::UnsetOmitted) => None,
            (None, Absence::ZeroPrinted) => Some(self.schema.zero()),
            (None, Absence::UnsetPrinted) => Some(&NULL),
        }
    }

    /// Whether two values of this field mean the same.
    pub fn same(&self, a: Option<&Value>, b: Option<&Value>) -> bool {
        match (a, b) {
            (Some(a), Some(b)) => self.schema.same(a, b),
            (Some(only), None) | (None, Some(only)) => self.absence.is_zero() && self.schema.is_zero(only),
            (None, None) => true,
        }
    }
}

impl Record {
    pub const fn new(name: &'static str, fields: Link<[Field]>) -> Self {
        Self { name, fields, hints: &[], others: None, atomic: false, layout: Layout::NONE, extensions: None }
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        if self.hints.is_empty() {
            return self.fields.binary_search_by(|field| crate::map::key_order(&field.name, name)).ok();
        }
        let wanted = hint(name);
        self.hints.iter().zip(self.fields.iter()).position(|(hint, field)| *hint == wanted && field.name == name)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.get(self.index_of(name)?)
    }

    /// Whether two values of this record mean the same.
    pub fn same(&self, a: &Map, b: &Map) -> bool {
        a.is(b)
            || self.fields.iter().enumerate().all(|(i, field)| field.same(a.field(self, i), b.field(self, i)))
                && (self.others.is_none() || self.others_in(a).eq(self.others_in(b)))
    }

    /// The entries of `map` that are not among the fields.
    pub fn others_in<'a>(&self, map: &'a Map) -> impl Iterator<Item = (&'a Text, &'a Value)> {
        map.iter().filter(|(key, _)| self.index_of(key).is_none())
    }
}

/// A byte in which most names of one record differ.
pub const fn hint(name: &str) -> u8 {
    match name.as_bytes() {
        [first, .., last] => (name.len() as u8).wrapping_mul(37).wrapping_add(*first) ^ last.rotate_left(3),
        _ => 0,
    }
}

static NULL: Value = Value::Null;

impl Schema {
    /// How JSON prints a value of this schema that was never set.
    pub fn zero(&self) -> &'static Value {
        static FALSE: Value = Value::Bool(false);
        static NUMBER: Value = Value::Int(0);
        static TEXT: Value = Value::Text(Text::new_static(""));
        static QUANTITY: Value = Value::Text(Text::new_static("0"));
        static RECORD: Value = Value::Map(Map::new());
        match self {
            Self::Bool => &FALSE,
            Self::Int32 | Self::Int64 | Self::Float | Self::IntOrText => &NUMBER,
            Self::Text => &TEXT,
            Self::Quantity => &QUANTITY,
            Self::Record(_) => &RECORD,
            Self::Bytes | Self::Time | Self::MicroTime | Self::Json(_) => &NULL,
            Self::Any | Self::List(_) | Self::Map(_) | Self::Either(_) => &NULL,
        }
    }

    pub fn is_zero(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Record(record), Value::Map(map)) => record.same(map, Map::empty()),
            (Self::Quantity, Value::Text(text)) => text == "0",
            (Self::IntOrText, Value::Text(_)) | (_, Value::Raw(_)) => false,
            (_, Value::Null) => true,
            (_, Value::Bool(flag)) => !flag,
            (_, Value::Int(number)) => *number == 0,
            (_, Value::Float(number)) => *number == 0.0,
            (_, Value::Text(text)) => text.is_empty(),
            (_, Value::List(items)) => items.is_empty(),
            (_, Value::Map(map)) => map.is_empty(),
        }
    }

    /// Whether two values mean the same: quantities are compared by amount, and absent fields as their zero.
    pub fn same(&self, a: &Value, b: &Value) -> bool {
        match (self, a, b) {
            (Self::Record(record), Value::Map(a), Value::Map(b)) => record.same(a, b),
            (Self::Either(either), Value::Map(_), Value::Map(_)) => either.record.1.same(a, b),
            (Self::Either(either), _, _) => either.other.1.same(a, b),
            (Self::List(list), Value::List(a), Value::List(b)) => list.same(a, b),
            (Self::Map(map), Value::Map(a), Value::Map(b)) => map.same(a, b),
            (Self::Quantity, Value::Text(a), Value::Text(b)) => {
                a == b || a.parse::<Quantity>().is_ok_and(|a| b.parse() == Ok(a))
            }
            _ => a == b,
        }
    }
}

impl ListSchema {
    fn same(&self, a: &List, b: &List) -> bool {
        a.is(b) || a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| self.items.same(a, b))
    }
}

impl MapSchema {
    fn same(&self, a: &Map, b: &Map) -> bool {
        a.is(b) || a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && self.values.same(a.1, b.1))
    }
}
