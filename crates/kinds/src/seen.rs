//! A set for finding repeats. Nearly every list in an object is short, so a short one costs no allocation or hashing.

use std::collections::HashSet;
use std::hash::Hash;

const FEW: usize = 16;

pub(crate) struct Seen<T> {
    first: [Option<T>; FEW],
    rest: Option<HashSet<T>>,
}

impl<T: Copy + Eq + Hash> Seen<T> {
    pub(crate) fn new() -> Self {
        Self { first: [None; FEW], rest: None }
    }

    /// Whether `item` is new.
    pub(crate) fn insert(&mut self, item: T) -> bool {
        match self.first.iter_mut().find(|slot| slot.is_none_or(|seen| seen == item)) {
            Some(slot) => slot.replace(item).is_none(),
            None => self.rest.get_or_insert_default().insert(item),
        }
    }

    pub(crate) fn contains(&self, item: T) -> bool {
        self.first.iter().map_while(|slot| *slot).any(|seen| seen == item)
            || self.rest.as_ref().is_some_and(|rest| rest.contains(&item))
    }
}

impl<T: Copy + Eq + Hash> FromIterator<T> for Seen<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut seen = Self::new();
        for item in items {
            seen.insert(item);
        }
        seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_hash_set_as_it_outgrows_its_array() {
        let (mut seen, mut model) = (Seen::new(), HashSet::new());
        for item in (0..200).map(|step| step * step % 101) {
            assert_eq!(seen.contains(item), model.contains(&item));
            assert_eq!(seen.insert(item), model.insert(item));
        }
        assert!(model.len() > FEW);
    }
}
