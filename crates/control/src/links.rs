use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashMap;

/// A set of values for each key, for going from an object to those that refer to it.
pub struct Links<K, V>(HashMap<K, BTreeSet<V>>);

impl<K, V> Default for Links<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + Hash, V: Ord> Links<K, V> {
    pub fn insert(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().insert(value);
    }

    pub fn remove(&mut self, key: &K, value: &V) {
        if self.0.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
            self.0.remove(key);
        }
    }

    /// Follows a change to `value`, which referred to the keys `old` and now refers to `new`.
    pub fn relink(&mut self, value: &V, old: impl IntoIterator<Item = K>, new: impl IntoIterator<Item = K>)
    where
        V: Clone,
    {
        old.into_iter().for_each(|key| self.remove(&key, value));
        new.into_iter().for_each(|key| self.insert(key, value.clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    /// In order.
    pub fn of(&self, key: &K) -> impl DoubleEndedIterator<Item = &V> + use<'_, K, V> {
        self.0.get(key).into_iter().flatten()
    }
}
