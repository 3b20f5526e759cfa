//! Maps that iterate in key order, and find a built-in field without looking at its name.

use std::sync::Arc;
use std::{fmt, mem, ptr};

use crate::schema::Record;
use crate::{Text, Value};

/// A shared map from text to values, ordered by key.
///
/// Inserting or removing one key moves those after it. Build a large map with `collect` or [`Map::from_entries`].
#[derive(Clone, Default)]
pub struct Map(Option<Arc<Entries>>);

#[derive(Clone)]
struct Entries {
    keys: Keys,
    values: Vec<Value>,
}

/// Only this file knows which of the two a map has: they behave alike.
#[derive(Clone)]
enum Keys {
    Names(Vec<Text>),
    /// Bit `i` stands for `record.fields[i]`. No key is stored, and a lookup is a bit count.
    Fields {
        record: &'static Record,
        present: u64,
    },
}

#[inline]
fn rank(present: u64, index: usize) -> Result<usize, usize> {
    let before = (present & ((1 << index) - 1)).count_ones() as usize;
    if present >> index & 1 == 1 { Ok(before) } else { Err(before) }
}

impl Keys {
    fn find(&self, key: &str) -> Option<usize> {
        match self {
            Self::Names(names) => names.binary_search_by(|name| key_order(name, key)).ok(),
            Self::Fields { record, present } => rank(*present, record.index_of(key)?).ok(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Text> {
        let (names, fields, mut present) = match self {
            Self::Names(names) => (&names[..], &[][..], 0),
            Self::Fields { record, present } => (&[][..], &record.fields[..], *present),
        };
        names.iter().chain(std::iter::from_fn(move || {
            let field = fields.get(present.trailing_zeros() as usize)?;
            present &= present - 1;
            Some(&field.name)
        }))
    }
}

/// The order of `str`. Most keys differ in their first byte, and that spares a call to `memcmp`.
#[inline]
pub(crate) fn key_order(a: &str, b: &str) -> std::cmp::Ordering {
    a.as_bytes().first().cmp(&b.as_bytes().first()).then_with(|| a.cmp(b))
}

impl Entries {
    fn field_slot(&mut self, present: u64, record: &'static Record, index: usize) -> &mut Value {
        let at = rank(present, index).unwrap_or_else(|at| {
            self.values.insert(at, Value::Null);
            at
        });
        self.keys = Keys::Fields { record, present: present | 1 << index };
        &mut self.values[at]
    }

    fn slot(&mut self, key: &str) -> &mut Value {
        match &mut self.keys {
            &mut Keys::Fields { record, present } => match record.index_of(key) {
                Some(index) => self.field_slot(present, record, index),
                None => {
                    self.keys = Keys::Names(self.keys.iter().cloned().collect());
                    self.slot(key)
                }
            },
            Keys::Names(names) => {
                let at = names.binary_search_by(|name| key_order(name, key)).unwrap_or_else(|at| {
                    names.insert(at, key.into());
                    self.values.insert(at, Value::Null);
                    at
                });
                &mut self.values[at]
            }
        }
    }

    fn remove_at(&mut self, at: usize) -> Value {
        match &mut self.keys {
            Keys::Names(names) => drop(names.remove(at)),
            Keys::Fields { present, .. } => {
                let from_here = (0..at).fold(*present, |bits, _| bits & (bits - 1));
                *present &= !(1 << from_here.trailing_zeros());
            }
        }
        self.values.remove(at)
    }
}

impl Map {
    pub const fn new() -> Self {
        Self(None)
    }

    /// A map with nothing in it that can be borrowed for any lifetime.
    pub fn empty() -> &'static Self {
        static EMPTY: Map = Map::new();
        &EMPTY
    }

    /// Of entries with one key, the last stays.
    pub fn from_entries(mut entries: Vec<(Text, Value)>) -> Self {
        entries.sort_by(|a, b| key_order(&a.0, &b.0));
        entries.dedup_by(|later, kept| {
            let repeated = later.0 == kept.0;
            if repeated {
                mem::swap(&mut later.1, &mut kept.1);
            }
            repeated
        });
        let (names, values) = entries.into_iter().unzip();
        Self::of(Keys::Names(names), values)
    }

    /// `values` holds one value for each bit of `present`, lowest first.
    pub(crate) fn from_fields(record: &'static Record, present: u64, values: Vec<Value>) -> Self {
        Self::of(Keys::Fields { record, present }, values)
    }

    fn of(keys: Keys, values: Vec<Value>) -> Self {
        Self((!values.is_empty()).then(|| Arc::new(Entries { keys, values })))
    }

    fn entries_mut(&mut self) -> &mut Entries {
        let empty = || Arc::new(Entries { keys: Keys::Names(Vec::new()), values: Vec::new() });
        Arc::make_mut(self.0.get_or_insert_with(empty))
    }

    #[inline]
    pub fn values(&self) -> &[Value] {
        self.0.as_ref().map_or(&[], |entries| &entries.values)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.values().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether both are one allocation, and so certainly equal.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        static NONE: Keys = Keys::Names(Vec::new());
        self.0.as_ref().map_or(&NONE, |entries| &entries.keys).iter()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.keys().zip(self.values())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Text, &mut Value)> {
        self.0.iter_mut().map(Arc::make_mut).flat_map(|entries| entries.keys.iter().zip(&mut entries.values))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        let entries = self.0.as_ref()?;
        entries.values.get(entries.keys.find(key)?)
    }

    /// The value that `keys` lead to, through maps.
    pub fn at(&self, keys: &[Text]) -> Option<&Value> {
        let (first, rest) = keys.split_first()?;
        rest.iter().try_fold(self.get(first)?, |value, key| value.get(key))
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let at = self.0.as_ref()?.keys.find(key)?;
        self.entries_mut().values.get_mut(at)
    }

    /// The entry `key`, which starts as null if it is new.
    pub fn slot(&mut self, key: &str) -> &mut Value {
        self.entries_mut().slot(key)
    }

    pub fn insert(&mut self, key: &str, value: impl Into<Value>) {
        *self.slot(key) = value.into();
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let at = self.0.as_ref()?.keys.find(key)?;
        Some(self.entries_mut().remove_at(at))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Value) -> bool) {
        let kept: Vec<_> = self.iter().filter(|(key, value)| keep(key, value)).collect();
        if kept.len() < self.len() {
            *self = kept.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        }
    }

    /// `record.fields[index]`, found in constant time if this map was made for `record`.
    #[inline]
    pub fn field(&self, record: &Record, index: usize) -> Option<&Value> {
        let entries = self.0.as_ref()?;
        match entries.keys {
            Keys::Fields { record: own, present } if ptr::eq(own, record) => {
                entries.values.get(rank(present, index).ok()?)
            }
            _ => self.get(&record.fields.get(index)?.name),
        }
    }

    /// [`Map::slot`] for a built-in field.
    pub fn field_slot(&mut self, record: &'static Record, index: usize) -> &mut Value {
        let entries = self.entries_mut();
        match entries.keys {
            Keys::Fields { record: own, present } if ptr::eq(own, record) => entries.field_slot(present, record, index),
            _ if entries.values.is_empty() => entries.field_slot(0, record, index),
            _ => entries.slot(&record.fields[index].name),
        }
    }
}

impl<K: Into<Text>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        // A filter's upper bound is a record's every field, of which few are set.
        let (least, most) = entries.size_hint();
        let room = least.max(most.unwrap_or(0).min(8));
        let (mut names, mut values) = (Vec::<Text>::with_capacity(room), Vec::<Value>::with_capacity(room));
        for (key, value) in entries {
            names.push(key.into());
            values.push(value.into());
        }
        if names.is_sorted_by(|a, b| key_order(a, b).is_lt()) {
            Self::of(Keys::Names(names), values)
        } else {
            Self::from_entries(names.into_iter().zip(values).collect())
        }
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.is(other) || self.values() == other.values() && self.keys().eq(other.keys())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Map(self.clone()).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::schema::{Field, Link, Schema};

    static FIELDS: [Field; 3] =
        [Field::new("a", Schema::Int64), Field::new("c", Schema::Int64), Field::new("e", Schema::Int64)];
    static RECORD: Record = Record::new("test", Link::Static(&FIELDS));

    #[test]
    fn behaves_as_an_ordered_map_whatever_its_keys_are_stored_as() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut map, mut model) = (Map::new(), BTreeMap::new());
            for step in 0..12 {
                let (before, model_before) = (map.clone(), model.clone());
                let (key, index) = (random.choice(["a", "a", "b", "c", "c", "e", "e"]).unwrap(), random.usize(..3));
                match random.u8(..4) {
                    0 => assert_eq!(map.remove(key), model.remove(key)),
                    1 => {
                        map.insert(key, step);
                        model.insert(key, Value::from(step));
                    }
                    _ => {
                        *map.field_slot(&RECORD, index) = step.into();
                        model.insert(&FIELDS[index].name, Value::from(step));
                    }
                }
                assert!(map.iter().map(|(key, value)| (key.as_str(), value)).eq(model.iter().map(|(k, v)| (*k, v))));
                assert_eq!(map.get(key), model.get(key));
                assert_eq!(map.field(&RECORD, index), model.get(FIELDS[index].name.as_str()));
                assert_eq!(before, model_before.into_iter().collect(), "a clone is not written through");
            }
        }
    }

    #[test]
    fn the_last_of_a_repeated_key_stays() {
        assert_eq!(Map::from_iter([("b", 1), ("a", 2), ("b", 3), ("b", 4)]), crate::map! { "a": 2, "b": 4 });
    }
}
