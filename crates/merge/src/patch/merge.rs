//! JSON merge patch, RFC 7386.

use coracle_object::{Map, Value};
use itertools::EitherOrBoth::{Both, Left, Right};

use super::without_nulls;
use crate::walk::paired;

/// Maps are merged, null deletes, and anything else replaces.
pub fn merge_patch(object: &Map, patch: &Map) -> Map {
    let entries = paired(object, patch).filter_map(|(key, pair)| {
        let value = match pair {
            Left(kept) => kept.clone(),
            Right(Value::Null) | Both(_, Value::Null) => return None,
            Right(added) => without_nulls(added),
            Both(current, patch) => merge(&current.parsed(), &patch.parsed()),
        };
        Some((key.clone(), value))
    });
    entries.collect()
}

fn merge(current: &Value, patch: &Value) -> Value {
    match (current, patch) {
        (Value::Map(current), Value::Map(patch)) => merge_patch(current, patch).into(),
        (Value::Map(_), _) => patch.clone(),
        _ => without_nulls(patch),
    }
}
