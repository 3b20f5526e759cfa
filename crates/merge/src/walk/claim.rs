//! Which fields a configuration asks to own.

use coracle_object::schema::Record;
use coracle_object::{Map, Value};

use super::Form;
use super::shape::{Keyless, Shape, sorted_items};
use crate::Scope;
use crate::fields::{FieldSet, Step};
use crate::scope::Reach;

/// `config` has passed [`check`](super::check).
pub(crate) fn claim(record: &Record, config: &Map, scope: Scope) -> Result<FieldSet, Keyless> {
    claim_under(Shape::Record(record), &config.clone().into(), Reach::new(scope))
}

fn claim_under(shape: Shape<'_>, value: &Value, reach: Reach) -> Result<FieldSet, Keyless> {
    let mut claimed = FieldSet::default();
    match (shape, value) {
        (Shape::Record(_) | Shape::Map(_), Value::Map(map)) => {
            for (key, value) in map.iter() {
                let declared = shape.declared(key);
                let inner = declared.or_else(|| shape.undeclared());
                let Some((inner, reach)) = inner.zip(reach.field(key)) else { continue };
                // An empty list claims nothing, though an empty map does.
                let is_leaf = inner.is_leaf_for(value) || value.is_null() || value.as_map().is_some_and(Map::is_empty);
                let below = claim_under(inner, value, reach)?;
                claimed.push(|| Step::Field(key.clone()), is_leaf || declared.is_none(), below);
            }
        }
        (Shape::List(list), Value::List(items)) => {
            for (step, item) in sorted_items(items, list, Form::Json)? {
                claimed.push(|| step, true, claim_under(Shape::of(&list.items), item, Reach::ALL)?);
            }
        }
        _ => {}
    }
    Ok(claimed)
}
