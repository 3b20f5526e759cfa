//! What order a patched list has.

use std::collections::BTreeMap;

use coracle_object::Value;
use itertools::Itertools;

use crate::order::Ordered;

pub(super) struct Item {
    /// The value of its merge key, or a scalar itself.
    pub(super) key: Ordered,
    pub(super) value: Value,
}

/// The items that `asked` lists take its order, and the others keep their `former` order. One of the others goes before
/// the next listed item only if it came before that item formerly, so new items go as early as they can.
pub(super) fn arrange(items: Vec<Item>, asked: &[Ordered], former: &[Ordered]) -> Vec<Item> {
    let (asked, former) = (places(asked), places(former));
    let (mut listed, mut others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| asked.contains_key(&item.key));
    listed.sort_by_cached_key(|item| asked.get(&item.key));
    others.sort_by_cached_key(|item| former.get(&item.key));
    let came_before =
        |other: &Item, listed: &Item| former.get(&other.key).zip(former.get(&listed.key)).is_some_and(|(a, b)| a < b);
    others.into_iter().merge_by(listed, came_before).collect()
}

/// Where each key first is.
pub(super) fn places(keys: &[Ordered]) -> BTreeMap<&Ordered, usize> {
    let mut places = BTreeMap::new();
    for (at, key) in keys.iter().enumerate() {
        places.entry(key).or_insert(at);
    }
    places
}
