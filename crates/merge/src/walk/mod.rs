//! Walks over values and their schema, as field ownership sees the two.

mod check;
mod claim;
mod compare;
mod overlay;
mod prune;
mod reconcile;
mod shape;
mod shown;

use coracle_object::{Map, Text, Value};
use itertools::{EitherOrBoth, Itertools};

pub(crate) use check::check;
pub(crate) use claim::claim;
pub(crate) use compare::{Change, compare};
pub(crate) use overlay::overlay;
pub(crate) use prune::prune;
pub(crate) use reconcile::reconcile;
pub(crate) use shape::Keyless;
pub(crate) use shown::Form;
pub use shown::json_form;

/// Each key of either map in order, with its value in one or both.
pub(crate) fn paired<'a>(a: &'a Map, b: &'a Map) -> impl Iterator<Item = (&'a Text, EitherOrBoth<&'a Value>)> {
    let pairs = a.iter().merge_join_by(b.iter(), |a, b| a.0.cmp(b.0));
    pairs.map(|pair| (pair.reduce(|a, _| a).0, pair.map_any(|a| a.1, |b| b.1)))
}
