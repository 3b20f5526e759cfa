//! Ownership sees an object as its JSON has it, but a conformed value leaves out the zeros that JSON prints.

use coracle_object::schema::{Absence, Field, Record};
use coracle_object::{Map, Schema, Value};

/// How to read a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// It conforms to its schema, which tells what its JSON has.
    Conformed,
    /// It has just what its JSON has.
    Json,
}

impl Form {
    #[inline]
    pub(super) fn read<'a>(self, field: &Field, stored: Option<&'a Value>) -> Option<&'a Value> {
        match (self, field.absence, stored) {
            // Until it is stored, a client's `[]` is not null, and setting it makes the client its owner.
            (Self::Json, ..) | (_, Absence::ZeroPrinted, Some(Value::List(_))) => stored,
            (Self::Conformed, ..) => field.shown(stored),
        }
    }
}

/// A conformed object with all that its JSON shows, such as the `resources: {}` that a JSON patch may point into.
pub fn json_form(record: &Record, object: &Map) -> Map {
    let shown = record.fields.iter().enumerate().filter_map(|(index, field)| {
        let value = Form::Conformed.read(field, object.field(record, index))?;
        Some((field.name.clone(), json_form_of(&field.schema, value)))
    });
    let others = record.others.iter().flat_map(|_| record.others_in(object));
    shown.chain(others.map(|(key, value)| (key.clone(), value.clone()))).collect()
}

pub(super) fn json_form_of(schema: &Schema, value: &Value) -> Value {
    match (schema, value) {
        (Schema::Record(record), Value::Map(map)) => json_form(record, map).into(),
        (Schema::Either(either), Value::Map(_)) => json_form_of(&either.record.1, value),
        (Schema::Either(either), _) => json_form_of(&either.other.1, value),
        (Schema::List(list), Value::List(items)) => items.iter().map(|item| json_form_of(&list.items, item)).collect(),
        (Schema::Map(schema), Value::Map(map)) if !matches!(schema.values, Schema::Text | Schema::Bytes) => {
            Value::Map(map.iter().map(|(key, value)| (key.clone(), json_form_of(&schema.values, value))).collect())
        }
        _ => value.clone(),
    }
}
