//! What ownership makes of a schema.

use coracle_object::schema::{Field, Identity, ListSchema, Record};
use coracle_object::{Map, Schema, Text, Value, json};

use super::Form;
use crate::fields::Step;
use crate::order::Ordered;

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    /// Owned whole: a scalar, embedded JSON, or anything atomic.
    Leaf(&'a Schema),
    Record(&'a Record),
    /// A map with values of this schema.
    Map(&'a Schema),
    /// A set, or a list with keys.
    List(&'a ListSchema),
}

impl<'a> Shape<'a> {
    #[inline]
    pub(super) fn of(schema: &'a Schema) -> Self {
        match schema {
            Schema::Record(record) if !record.atomic => Self::Record(record),
            Schema::Map(map) if !map.atomic => Self::Map(&map.values),
            Schema::Any => Self::Map(schema),
            Schema::List(list) if !matches!(list.identity, Identity::Atomic) => Self::List(list),
            _ => Self::Leaf(schema),
        }
    }

    #[inline]
    pub(super) fn of_field(field: &'a Field) -> Self {
        match (&field.schema, field.atomic) {
            (Schema::Record(record), Some(false)) => Self::Record(record),
            (Schema::Record(_), Some(true)) => Self::Leaf(&field.schema),
            _ => Self::of(&field.schema),
        }
    }

    /// The shape under `key`, if a record or a map may have that key.
    pub(super) fn under(self, key: &str) -> Option<Self> {
        self.declared(key).or_else(|| self.undeclared())
    }

    pub(super) fn declared(self, key: &str) -> Option<Self> {
        if let Self::Record(record) = self { record.field(key).map(Self::of_field) } else { None }
    }

    /// The shape under every key that is not one of a fixed set.
    pub(super) fn undeclared(self) -> Option<Self> {
        match self {
            Self::Record(record) => record.others.as_ref().map(Self::of),
            Self::Map(values) => Some(Self::of(values)),
            Self::Leaf(_) | Self::List(_) => None,
        }
    }

    /// Whether `value` is owned whole. Where a custom resource allows anything, a map's place may hold something else.
    #[inline]
    pub(super) fn is_leaf_for(self, value: &Value) -> bool {
        match self {
            Self::Leaf(_) => true,
            Self::Record(_) | Self::Map(_) => !matches!(value, Value::Null | Value::Map(_)),
            Self::List(_) => false,
        }
    }

    /// Whether `key` is one of a fixed set. Owning what is under such a key counts as owning it, which is not so of
    /// a map's keys or a list's items.
    pub(super) fn declares(self, key: &str) -> bool {
        self.declared(key).is_some()
    }
}

/// An item of a list that nothing tells from the others.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Keyless(&'static str);

/// The step from a set or a list with keys to one of its items.
pub(super) fn step_to(item: &Value, list: &ListSchema, form: Form) -> Result<Step, Keyless> {
    match (&list.identity, item) {
        (Identity::Keys(names), Value::Map(item)) => {
            let key = |name: &Text| Some((name.clone(), Ordered(key_of(item, name, &list.items, form)?)));
            let mut keys: Vec<_> = names.iter().filter_map(key).collect();
            keys.sort();
            if keys.is_empty() { Err(Keyless("an item omits all key fields")) } else { Ok(Step::Keys(keys.into())) }
        }
        (Identity::Keys(_), _) => Err(Keyless("an item of a list with keys must be an object")),
        (_, Value::Null | Value::Map(_) | Value::List(_)) => Err(Keyless("an item of a set must be a scalar")),
        (_, scalar) => Ok(Step::Value(Ordered::of(scalar))),
    }
}

fn key_of(item: &Map, name: &str, schema: &Schema, form: Form) -> Option<Value> {
    let Schema::Record(record) = schema else { return item.get(name).cloned() };
    let index = record.index_of(name)?;
    let field = &record.fields[index];
    form.read(field, item.field(record, index))
        .cloned()
        .or_else(|| json::parse(field.default.as_ref()?.as_bytes()).ok())
}

/// The items with the step to each, in step order. Those with one step keep their order.
pub(super) fn sorted_items<'a>(
    items: &'a [Value],
    list: &ListSchema,
    form: Form,
) -> Result<Vec<(Step, &'a Value)>, Keyless> {
    let mut items = items.iter().map(|item| Ok((step_to(item, list, form)?, item))).collect::<Result<Vec<_>, _>>()?;
    items.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(items)
}
