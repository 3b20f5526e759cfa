//! Typed writing.

use std::fmt;
use std::marker::PhantomData;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::schema::{Link, Record};
use coracle_object::time::{self, Precision};
use coracle_object::{Map, Oddities, Quantity, Text, Value, conform_record, yaml};
use jiff::Timestamp;
use ref_cast::RefCast;

use crate::{At, Bytes, Entries, IntOrText, Items, Read, Shape, View};

/// Names for what a [`Slot`] holds, where no Rust type says it.
pub mod written {
    pub enum Bytes {}
    pub enum IntOrText {}
    pub enum Time {}
    pub enum MicroTime {}
    pub struct Map<T>(T);
}

/// A map that is being written as the record `S`.
#[derive(RefCast)]
#[repr(transparent)]
pub struct Draft<S> {
    map: Map,
    shape: PhantomData<fn() -> S>,
}

impl<S: Shape> Draft<S> {
    pub fn new() -> Self {
        Self::from_map(Map::new())
    }

    /// A new record, filled in by `fill`.
    pub fn build(fill: impl FnOnce(&mut Self)) -> Self {
        let mut draft = Self::new();
        fill(&mut draft);
        draft
    }

    /// Reads YAML or JSON that has no field that `S` lacks.
    pub fn from_yaml(text: &str) -> Result<Self, String> {
        let mut oddities = Oddities::default();
        let loose = yaml::parse(text.as_bytes(), &mut oddities).map_err(|error| error.to_string())?;
        let map = conform_record(&loose, &Link::Static(S::RECORD), &mut oddities).map_err(|error| error.to_string())?;
        if oddities.notes().is_empty() { Ok(Self::from_map(map)) } else { Err(oddities.notes().join(", ")) }
    }

    pub fn from_map(map: Map) -> Self {
        Self { map, shape: PhantomData }
    }

    /// Writes to `map` in place.
    #[inline]
    pub fn over(map: &mut Map) -> &mut Self {
        Self::ref_cast_mut(map)
    }

    pub fn into_map(self) -> Map {
        self.map
    }

    pub fn as_map_mut(&mut self) -> &mut Map {
        &mut self.map
    }

    #[inline]
    pub fn view(&self) -> View<'_, S> {
        View::of(&self.map)
    }

    /// Writes the fields that this record shares by name with `T`.
    pub fn cast<T: Shape>(&mut self) -> &mut Draft<T> {
        Draft::over(&mut self.map)
    }

    /// Replaces the whole record.
    pub fn assign(&mut self, other: View<'_, S>) {
        self.map = other.as_map().clone();
    }

    /// Unsets every field.
    pub fn reset(&mut self) {
        self.map = Map::new();
    }

    #[inline]
    pub(crate) fn slot<T>(&mut self, index: usize) -> Slot<'_, T> {
        Slot { map: &mut self.map, record: S::RECORD, index, content: PhantomData }
    }
}

impl<S> Clone for Draft<S> {
    fn clone(&self) -> Self {
        Self { map: self.map.clone(), shape: PhantomData }
    }
}

impl<S: Shape> Default for Draft<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Shape> PartialEq for Draft<S> {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

impl<S> fmt::Debug for Draft<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.map.fmt(f)
    }
}

/// One field of a draft, which holds a `T`.
pub struct Slot<'a, T> {
    map: &'a mut Map,
    record: &'static Record,
    index: usize,
    content: PhantomData<T>,
}

impl<'a, T> Slot<'a, T> {
    /// `None` unsets the field.
    pub fn set(self, value: impl Assign<T>) {
        self.erased().store(value.into_value());
    }

    /// Sets the field unless it is set: a default.
    #[inline]
    pub fn or(self, value: impl Assign<T>) {
        if !self.is_set() {
            self.set(value);
        }
    }

    pub fn clear(self) {
        self.erased().store(Value::Null);
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        !self.record.fields[self.index].same(self.map.field(self.record, self.index), None)
    }

    fn erased(self) -> Slot<'a, Value> {
        Slot { map: self.map, record: self.record, index: self.index, content: PhantomData }
    }

    pub(crate) fn made(self) -> &'a mut Value {
        self.map.field_slot(self.record, self.index)
    }

    /// Unlike `made`, this leaves a shared map shared if the field is absent.
    #[inline]
    fn found(self) -> Option<&'a mut Value> {
        self.map.field(self.record, self.index).is_some().then(|| self.made())
    }
}

impl Slot<'_, Value> {
    fn store(self, value: Value) {
        let field = &self.record.fields[self.index];
        if value.is_null() || field.same(Some(&value), None) {
            self.map.remove(&field.name);
        } else {
            *self.made() = value;
        }
    }
}

impl<'a, S: Shape> Slot<'a, Draft<S>> {
    /// The record, which is made if it was unset.
    pub fn edit(self) -> &'a mut Draft<S> {
        Draft::over(self.made().make_map())
    }

    #[inline]
    pub fn existing(self) -> Option<&'a mut Draft<S>> {
        self.found().map(|record| Draft::over(record.make_map()))
    }

    /// Edits the record only if it is set.
    #[inline]
    pub fn if_set(self, edit: impl FnOnce(&mut Draft<S>)) {
        if let Some(record) = self.existing() {
            edit(record);
        }
    }
}

impl<T> Slot<'_, Vec<T>> {
    pub fn push(self, item: impl Assign<T>) {
        self.made().make_list().push(item.into_value());
    }

    pub fn extend(self, items: impl IntoIterator<Item = impl Assign<T>>) {
        self.made().make_list().extend(items.into_iter().map(Assign::into_value));
    }

    fn retain_values(self, keep: impl FnMut(&Value) -> bool) {
        if let Some(list) = self.found() {
            list.make_list().retain(keep);
        }
    }
}

impl Slot<'_, Vec<Text>> {
    pub fn retain(self, mut keep: impl FnMut(&str) -> bool) {
        self.retain_values(|item| item.as_str().is_some_and(&mut keep));
    }
}

impl<'a, S: Shape> Slot<'a, Vec<Draft<S>>> {
    pub fn iter_mut(self) -> impl Iterator<Item = &'a mut Draft<S>> {
        self.found().into_iter().flat_map(Value::make_list).map(|item| Draft::over(item.make_map()))
    }

    /// Appends a blank record, to be filled in.
    pub fn append(self) -> &'a mut Draft<S> {
        Draft::over(self.made().make_list().push_mut(Value::Null).make_map())
    }

    /// The record at a position that a search gave, or a new one if it gave none.
    pub fn at_or_appended(self, position: Option<usize>) -> &'a mut Draft<S> {
        let list = self.made().make_list();
        let item = match position.filter(|at| *at < list.len()) {
            Some(at) => &mut list[at],
            None => list.push_mut(Value::Null),
        };
        Draft::over(item.make_map())
    }

    pub fn retain(self, mut keep: impl FnMut(View<'_, S>) -> bool) {
        self.retain_values(|item| item.as_map().is_some_and(|map| keep(View::of(map))));
    }
}

impl<T> Slot<'_, written::Map<T>> {
    pub fn insert(self, key: &str, value: impl Assign<T>) {
        self.made().make_map().insert(key, value.into_value());
    }

    /// Inserts many entries in time that does not grow with their square. They replace those with the same keys.
    pub fn extend<K: Into<Text>>(self, entries: impl IntoIterator<Item = (K, impl Assign<T>)>) {
        let added: Vec<_> = entries.into_iter().map(|(key, value)| (key.into(), value.into_value())).collect();
        if !added.is_empty() {
            let map = self.made().make_map();
            *map = map.iter().map(|(key, value)| (key.clone(), value.clone())).chain(added).collect();
        }
    }

    pub fn remove(self, key: &str) {
        if let Some(map) = self.found() {
            map.make_map().remove(key);
        }
    }

    pub fn retain(self, mut keep: impl FnMut(&str) -> bool) {
        if let Some(map) = self.found() {
            map.make_map().retain(|key, _| keep(key));
        }
    }
}

impl Slot<'_, written::Map<Quantity>> {
    /// Passes each amount through `revise`. One that comes back equal keeps its spelling, and costs no copy.
    pub fn revise(self, revise: impl Fn(Quantity) -> Quantity) {
        let revised = |amount: &Value| {
            let amount = amount.as_str()?.parse().ok()?;
            Some(revise(amount)).filter(|revised| *revised != amount)
        };
        let amounts = self.map.field(self.record, self.index).and_then(Value::as_map).unwrap_or(Map::empty());
        if amounts.values().iter().any(|amount| revised(amount).is_some()) {
            for (_, amount) in self.made().make_map().iter_mut() {
                if let Some(revised) = revised(amount) {
                    *amount = revised.into();
                }
            }
        }
    }
}

impl<'a, S: Shape> Slot<'a, written::Map<Draft<S>>> {
    pub fn values_mut(self) -> impl Iterator<Item = &'a mut Draft<S>> {
        self.found()
            .into_iter()
            .flat_map(|map| map.make_map().iter_mut())
            .map(|(_, value)| Draft::over(value.make_map()))
    }
}

/// What may be put into a slot that holds a `T`. Whatever a view read from such a field may.
pub trait Assign<T> {
    fn into_value(self) -> Value;
}

macro_rules! assignable {
    ($($source:ty => $target:ty $(: $convert:expr)?;)*) => {$(
        impl Assign<$target> for $source {
            #[inline]
            fn into_value(self) -> Value {
                let value = self;
                $(let value = $convert(value);)?
                value.into()
            }
        }
    )*};
}

assignable! {
    &str => Text;
    String => Text;
    Text => Text;
    &Text => Text: Text::clone;
    bool => bool;
    i32 => i32;
    i64 => i64;
    f64 => f64;
    Quantity => Quantity;
    Value => Value;
    &Value => Value: Value::clone;
    i32 => written::IntOrText;
    &str => written::IntOrText;
    IntOrText<'_> => written::IntOrText;
    &[u8] => written::Bytes: |bytes| STANDARD.encode(bytes);
    Bytes<'_> => written::Bytes: |bytes: Bytes<'_>| Text::new(bytes.0);
    Timestamp => written::Time;
    Timestamp => written::MicroTime: |moment| time::format(moment, Precision::Microsecond);
}

impl<T, A: Assign<T>> Assign<T> for Option<A> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, A::into_value)
    }
}

impl<T, A: Assign<T>> Assign<T> for At<'_, A> {
    fn into_value(self) -> Value {
        self.get().into_value()
    }
}

impl<S> Assign<Self> for Draft<S> {
    fn into_value(self) -> Value {
        self.map.into()
    }
}

impl<S> Assign<Draft<S>> for View<'_, S> {
    fn into_value(self) -> Value {
        self.into()
    }
}

impl<T, A: Assign<T>> Assign<Vec<T>> for Vec<A> {
    fn into_value(self) -> Value {
        self.into_iter().map(A::into_value).collect()
    }
}

impl<T, A: Assign<T>, const N: usize> Assign<Vec<T>> for [A; N] {
    fn into_value(self) -> Value {
        self.into_iter().map(A::into_value).collect()
    }
}

impl<'a, T, A: Read<'a> + Assign<T>> Assign<Vec<T>> for Items<'a, A> {
    fn into_value(self) -> Value {
        self.into()
    }
}

impl<'a, T, A: Read<'a> + Assign<T>> Assign<written::Map<T>> for Entries<'a, A> {
    fn into_value(self) -> Value {
        self.into()
    }
}
