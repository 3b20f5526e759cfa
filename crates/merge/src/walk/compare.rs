//! Which fields differ between two objects.

use coracle_object::schema::{ListSchema, Record};
use coracle_object::{Map, Schema, Value};
use itertools::Itertools;

use super::shape::{Keyless, Shape, sorted_items};
use super::shown::json_form_of;
use super::{Form, paired};
use crate::Scope;
use crate::fields::{FieldSet, Step};
use crate::scope::Reach;

#[derive(Default)]
pub(crate) struct Change {
    /// Added, or given another value. A map or list that was there before is not, whatever became of its contents.
    pub(crate) written: FieldSet,
    pub(crate) removed: FieldSet,
}

pub(crate) fn compare(record: &Record, old: &Map, new: &Map, form: Form, scope: Scope) -> Result<Change, Keyless> {
    Comparer { form }.records(record, Some(old), Some(new), Reach::new(scope))
}

/// What became of one place.
#[derive(Default)]
struct Outcome {
    is_written: bool,
    is_removed: bool,
    below: Change,
}

impl Change {
    #[inline]
    fn push(&mut self, step: impl Fn() -> Step, outcome: Outcome) {
        self.written.push(&step, outcome.is_written, outcome.below.written);
        self.removed.push(&step, outcome.is_removed, outcome.below.removed);
    }
}

#[derive(Clone, Copy)]
struct Comparer {
    form: Form,
}

impl Comparer {
    /// At least one of `old` and `new` is there.
    fn values(
        self,
        shape: Shape<'_>,
        old: Option<&Value>,
        new: Option<&Value>,
        reach: Reach,
    ) -> Result<Outcome, Keyless> {
        let (old_map, new_map) = (old.and_then(Value::as_map), new.and_then(Value::as_map));
        let below = match shape {
            Shape::Leaf(_) => Change::default(),
            Shape::Record(record) => self.records(record, old_map, new_map, reach)?,
            Shape::Map(_) => self.maps(shape, old_map, new_map, reach)?,
            Shape::List(list) => self.lists(list, old, new)?,
        };
        let is_written = match (shape, old, new) {
            (_, None, _) => true,
            (Shape::Leaf(schema), Some(old), Some(new)) => !self.same_json(schema, old, new),
            (_, Some(old), Some(new)) if shape.is_leaf_for(old) || shape.is_leaf_for(new) => old != new,
            // With nothing in it, a map or list is a leaf, and not equal to null.
            (_, Some(Value::Null), Some(other)) | (_, Some(other), Some(Value::Null)) => self.is_hollow(shape, other),
            _ => false,
        };
        Ok(Outcome { is_written, is_removed: new.is_none(), below })
    }

    fn records(self, record: &Record, old: Option<&Map>, new: Option<&Map>, reach: Reach) -> Result<Change, Keyless> {
        if record.others.is_some() {
            return self.maps(Shape::Record(record), old, new, reach);
        }
        let mut change = Change::default();
        if old.zip(new).is_some_and(|(old, new)| old.is(new)) {
            return Ok(change);
        }
        for (index, field) in record.fields.iter().enumerate() {
            let read = |map| self.form.read(field, Map::field(map, record, index));
            let (old, new) = (old.and_then(read), new.and_then(read));
            if (old.is_some() || new.is_some())
                && let Some(reach) = reach.field(&field.name)
            {
                change.push(|| Step::Field(field.name.clone()), self.values(Shape::of_field(field), old, new, reach)?);
            }
        }
        Ok(change)
    }

    fn maps(self, shape: Shape<'_>, old: Option<&Map>, new: Option<&Map>, reach: Reach) -> Result<Change, Keyless> {
        let (old, new, mut change) = (old.unwrap_or(Map::empty()), new.unwrap_or(Map::empty()), Change::default());
        if old.is(new) {
            return Ok(change);
        }
        for (key, pair) in paired(old, new) {
            if let Some((inner, reach)) = shape.under(key).zip(reach.field(key)) {
                let (old, new) = pair.left_and_right();
                change.push(|| Step::Field(key.clone()), self.values(inner, old, new, reach)?);
            }
        }
        Ok(change)
    }

    fn lists(self, list: &ListSchema, old: Option<&Value>, new: Option<&Value>) -> Result<Change, Keyless> {
        let mut change = Change::default();
        // Finding keys allocates, so even lists that are not one allocation are first tried for equality.
        if old == new {
            return Ok(change);
        }
        let sorted = |items| sorted_items(Option::and_then(items, Value::as_list).unwrap_or_default(), list, self.form);
        let (old, new) = (sorted(old)?, sorted(new)?);
        let [old_runs, new_runs] = [&old, &new].map(|items| items.chunk_by(|a, b| a.0 == b.0));
        for pair in old_runs.merge_join_by(new_runs, |old, new| old[0].0.cmp(&new[0].0)) {
            let (old, new) = pair.or_default();
            let step = || old.first().unwrap_or_else(|| &new[0]).0.clone();
            change.push(step, self.items(&list.items, old, new)?);
        }
        Ok(change)
    }

    /// Compares the items that have one step. If there are several, they are owned together, as a leaf.
    fn items(self, schema: &Schema, old: &[(Step, &Value)], new: &[(Step, &Value)]) -> Result<Outcome, Keyless> {
        let mut outcome = match [old, new].map(|items| if let [(_, only)] = items { Some(*only) } else { None }) {
            [None, None] => Outcome::default(),
            [old, new] => self.values(Shape::of(schema), old, new, Reach::ALL)?,
        };
        let are_same = || old.len() == new.len() && old.iter().zip(new).all(|(a, b)| self.same_json(schema, a.1, b.1));
        outcome.is_written |= new.len() > 1 && !are_same();
        outcome.is_removed |= old.len() > 1 && new.len() <= 1;
        Ok(outcome)
    }

    fn same_json(self, schema: &Schema, a: &Value, b: &Value) -> bool {
        a == b
            || self.form == Form::Conformed && schema.same(a, b) && json_form_of(schema, a) == json_form_of(schema, b)
    }

    fn is_hollow(self, shape: Shape<'_>, value: &Value) -> bool {
        match (shape, value) {
            (Shape::Record(record), Value::Map(map)) => {
                record.fields.iter().all(|field| self.form.read(field, map.get(&field.name)).is_none())
            }
            (_, Value::Map(map)) => map.is_empty(),
            (_, Value::List(items)) => items.is_empty(),
            _ => false,
        }
    }
}
