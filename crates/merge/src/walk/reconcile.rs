//! Fits a set of fields to a schema that may have changed since the set was made.

use coracle_object::schema::Record;

use super::shape::Shape;
use crate::fields::{FieldSet, Step};

/// Whoever owned part of what is now atomic owns all of it. Tells whether that changed the set.
pub(crate) fn reconcile(record: &Record, set: &mut FieldSet) -> bool {
    reconcile_under(Shape::Record(record), set)
}

fn reconcile_under(shape: Shape<'_>, set: &mut FieldSet) -> bool {
    set.edit(|node| {
        let inner = match (shape, &node.step) {
            _ if node.below.is_empty() => None,
            (Shape::List(list), _) => Some(Shape::of(&list.items)),
            (_, Step::Field(key)) => shape.under(key),
            _ => None,
        };
        if let Some(Shape::Leaf(_)) = inner {
            (node.is_member, node.below) = (true, FieldSet::default());
            return true;
        }
        inner.is_some_and(|inner| reconcile_under(inner, &mut node.below))
    })
}
