//! Whether a configuration can be applied. Unlike other writes, an apply is refused for a field that the schema does
//! not have, and for two items with one key.

use std::collections::BTreeSet;
use std::fmt::Display;

use coracle_object::schema::{Identity, ListSchema, Record};
use coracle_object::{Map, Oddities, Path, Schema, Value, conform};

use super::Form;
use super::shape::step_to;

/// The first fault of `config`, with its path.
pub(crate) fn check(record: &Record, config: &Map) -> Result<(), String> {
    check_record(record, config, Path::Root)
}

fn check_record(record: &Record, map: &Map, path: Path<'_>) -> Result<(), String> {
    map.iter().try_for_each(|(key, value)| match record.field(key) {
        Some(field) => check_value(&field.schema, value, path.key(key)),
        // OpenAPI reads an object without properties as one that may have any.
        None if record.fields.is_empty() || record.others.is_some() => Ok(()),
        None => Err(fault(path.key(key), "field not declared in schema")),
    })
}

fn check_value(schema: &Schema, value: &Value, path: Path<'_>) -> Result<(), String> {
    match (schema, value) {
        (_, Value::Null) | (Schema::Json(_), _) => Ok(()),
        (Schema::Record(record), Value::Map(map)) => check_record(record, map, path),
        (Schema::Map(schema), Value::Map(map)) => {
            map.iter().try_for_each(|(key, value)| check_value(&schema.values, value, path.key(key)))
        }
        (Schema::List(list), Value::List(items)) => check_list(list, items, path),
        _ => conform(value, schema, &mut Oddities::default()).map(drop).map_err(|mismatch| fault(path, mismatch.why)),
    }
}

fn check_list(list: &ListSchema, items: &[Value], path: Path<'_>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for (index, item) in items.iter().enumerate() {
        check_value(&list.items, item, path.index(index))?;
        if !matches!(list.identity, Identity::Atomic) {
            let step = step_to(item, list, Form::Json).map_err(|why| fault(path.index(index), why))?;
            if let Some(step) = seen.replace(step) {
                return Err(fault(path, format_args!("duplicate entries for key {step}")));
            }
        }
    }
    Ok(())
}

fn fault(path: Path<'_>, why: impl Display) -> String {
    format!(".{path}: {why}")
}
