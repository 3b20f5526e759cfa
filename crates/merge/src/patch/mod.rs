//! The three patch types.

mod json;
mod merge;
mod strategic;

pub use json::json_patch;
pub use merge::merge_patch;
pub use strategic::strategic_patch;

use coracle_object::{Reason, Status, Value};

/// A patch that is well formed but cannot be carried out. Clients know it by upstream's opening words.
fn unprocessable(why: impl std::fmt::Display) -> Status {
    let message = format!("the server rejected our request due to an error in our request: {why}");
    Status { details: Some(Box::default()), ..Status::new(Reason::Invalid, message) }
}

/// A null in a patch deletes, so where there is nothing to delete it is dropped. Upstream looks inside lists too.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Map(map) => {
            let kept = map.iter().filter(|(_, value)| !value.is_null());
            Value::Map(kept.map(|(key, value)| (key.clone(), without_nulls(value))).collect())
        }
        Value::List(items) => items.iter().map(without_nulls).collect(),
        Value::Raw(_) => without_nulls(&value.parsed()),
        _ => value.clone(),
    }
}
