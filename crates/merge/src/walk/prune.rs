//! Takes out of an object what a manager applied before, and now nobody owns.

use coracle_object::schema::Record;
use coracle_object::{Map, Value};

use super::Form;
use super::shape::{Keyless, Shape, step_to};
use crate::fields::{FieldSet, Step};

/// `former` is what the manager owned, and `owned` is what anyone now does. `object` is in its JSON form.
pub(crate) fn prune(record: &Record, object: &Map, former: &FieldSet, owned: &FieldSet) -> Result<Map, Keyless> {
    let root = Claims { former, owned: Some(owned), was_applied: false };
    Ok(root.prune(Shape::Record(record), &object.clone().into())?.into_map().unwrap_or_default())
}

/// The claims on what is under one place.
#[derive(Clone, Copy)]
struct Claims<'a> {
    former: &'a FieldSet,
    /// Once a place that was applied has no owner, no claim under it counts.
    owned: Option<&'a FieldSet>,
    /// Whether the manager had this place, or one above it.
    was_applied: bool,
}

impl Claims<'_> {
    /// A map or list that is emptied becomes null.
    fn prune(self, shape: Shape<'_>, value: &Value) -> Result<Value, Keyless> {
        match (shape, value) {
            (Shape::Record(_) | Shape::Map(_), Value::Map(map)) if !map.is_empty() => {
                let mut kept = Vec::with_capacity(map.len());
                for (key, value) in map.iter() {
                    let left = self.child(&Step::Field(key.clone()), shape.declares(key), shape.under(key), value)?;
                    kept.extend(left.map(|value| (key.clone(), value)));
                }
                Ok((!kept.is_empty()).then(|| Map::from_entries(kept)).into())
            }
            (Shape::List(list), Value::List(items)) if !items.is_empty() => {
                let mut kept = Vec::with_capacity(items.len());
                for item in items.iter() {
                    let step = step_to(item, list, Form::Json)?;
                    kept.extend(self.child(&step, false, Some(Shape::of(&list.items)), item)?);
                }
                Ok((!kept.is_empty()).then_some(kept).into())
            }
            _ => Ok(value.clone()),
        }
    }

    /// What is left of the value at `step`.
    fn child(
        self,
        step: &Step,
        is_declared: bool,
        shape: Option<Shape<'_>>,
        value: &Value,
    ) -> Result<Option<Value>, Keyless> {
        let Some((former, shape)) = self.former.get(step).zip(shape) else { return Ok(Some(value.clone())) };
        let is_applied = former.is_member || is_declared;
        let was_applied = self.was_applied || is_applied;
        let owned = self.owned.and_then(|owned| owned.get(step));
        let owned = owned.filter(|owned| owned.is_member || is_declared || !was_applied);
        if is_applied && owned.is_none() {
            return Ok((is_declared && is_unclaimable(shape, value)).then(|| value.clone()));
        }
        if former.below.is_empty() {
            return Ok(Some(value.clone()));
        }
        let below = Claims { former: &former.below, owned: owned.map(|owned| &owned.below), was_applied };
        below.prune(shape, value).map(Some)
    }
}

/// Whether it holds only empty lists. Applying those claims nothing, so it can be wanted and yet have no owner.
fn is_unclaimable(shape: Shape<'_>, value: &Value) -> bool {
    match (shape, value) {
        (Shape::List(_), Value::List(items)) => items.is_empty(),
        (Shape::Record(_), Value::Map(map)) if !map.is_empty() => map
            .iter()
            .all(|(key, value)| shape.declares(key) && shape.under(key).is_some_and(|it| is_unclaimable(it, value))),
        _ => false,
    }
}
