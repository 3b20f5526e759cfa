//! Typed reading.

use std::fmt;
use std::marker::PhantomData;

use coracle_object::protobuf::TypeMeta;
use coracle_object::schema::Record;
use coracle_object::{Map, Quantity, Value, time};
use jiff::Timestamp;

use crate::place::Anchor;
use crate::{At, Bytes, Draft, IntOrText, Located, Place, Trail};

/// A built-in record, as a type.
pub trait Shape: 'static {
    const RECORD: &'static Record;
    const TYPE: TypeMeta<'static>;
}

/// Something that a view makes of a value. A value that is absent reads as zero.
pub trait Read<'a>: Copy {
    fn read(value: Option<&'a Value>, place: Place<'a>) -> Self;
}

/// Reads a map as the record `S`. Two views are equal if they mean the same.
pub struct View<'a, S> {
    map: &'a Map,
    anchor: Anchor<'a>,
    shape: PhantomData<fn() -> S>,
}

impl<'a, S: Shape> View<'a, S> {
    /// A view whose places have no path, which is all that anything but validation needs.
    #[inline]
    pub fn of(map: &'a Map) -> Self {
        Self { map, anchor: Anchor::root(None), shape: PhantomData }
    }

    /// A view whose places print as field paths.
    pub fn on_trail(map: &'a Map, trail: &'a Trail) -> Self {
        Self { map, anchor: Anchor::root(Some(trail)), shape: PhantomData }
    }

    /// A view of the record with nothing set.
    pub fn blank() -> Self {
        Self::of(Map::empty())
    }

    #[inline]
    pub fn as_map(self) -> &'a Map {
        self.map
    }

    #[inline]
    pub fn place(self) -> Place<'a> {
        self.anchor.place()
    }

    /// The same record, reported at another place.
    pub fn at(self, place: Place<'a>) -> Self {
        Self { anchor: place.enter(), ..self }
    }

    /// Reads the fields that this record shares by name with `T`: an ephemeral container as a container, say.
    pub fn cast<T: Shape>(self) -> View<'a, T> {
        View { map: self.map, anchor: self.anchor, shape: PhantomData }
    }

    /// A copy to change. It shares all that is not changed.
    pub fn to_draft(self) -> Draft<S> {
        Draft::from_map(self.map.clone())
    }

    /// The names of the fields that mean something else in `other`.
    pub fn differences(self, other: Self) -> impl Iterator<Item = &'static str> + use<'a, S> {
        let fields = S::RECORD.fields.iter().enumerate();
        fields
            .filter(move |(at, field)| !field.same(self.map.field(S::RECORD, *at), other.map.field(S::RECORD, *at)))
            .map(|(_, field)| field.name.as_str())
    }

    /// Whether nothing is set.
    pub fn is_blank(self) -> bool {
        self == Self::blank()
    }

    #[inline]
    pub(crate) fn read<T: Read<'a>>(self, index: usize, name: &'static str) -> T {
        T::read(self.map.field(S::RECORD, index), self.place().child(name))
    }
}

impl<'a, S: Shape> Read<'a> for View<'a, S> {
    #[inline]
    fn read(value: Option<&'a Value>, place: Place<'a>) -> Self {
        Self { map: value.and_then(Value::as_map).unwrap_or(Map::empty()), anchor: place.enter(), shape: PhantomData }
    }
}

impl<'a, S: Shape> Read<'a> for At<'a, Option<View<'a, S>>> {
    #[inline]
    fn read(value: Option<&'a Value>, place: Place<'a>) -> Self {
        place.holding(value.filter(|value| !value.is_null()).map(|_| <View<'a, S> as Read>::read(value, place)))
    }
}

impl<'a, S: Shape> At<'a, Option<View<'a, S>>> {
    /// The record, or a blank one at its place, for reading fields whose absence means the same either way.
    pub fn or_blank(self) -> View<'a, S> {
        self.get().unwrap_or_else(|| View::blank().at(self.place()))
    }
}

impl<S: Shape> PartialEq for View<'_, S> {
    fn eq(&self, other: &Self) -> bool {
        S::RECORD.same(self.map, other.map)
    }
}

macro_rules! read_scalars {
    ($($scalar:ty: $zero:expr, $convert:expr;)*) => {$(
        impl<'a> Read<'a> for At<'a, Option<$scalar>> {
            #[inline]
            fn read(value: Option<&'a Value>, place: Place<'a>) -> Self {
                place.holding(value.and_then($convert))
            }
        }

        impl<'a> Read<'a> for At<'a, $scalar> {
            #[inline]
            fn read(value: Option<&'a Value>, place: Place<'a>) -> Self {
                place.holding(value.and_then($convert).unwrap_or($zero))
            }
        }
    )*};
}

read_scalars! {
    &'a str: "", Value::as_str;
    bool: false, Value::as_bool;
    i32: 0, |value| value.as_int()?.try_into().ok();
    i64: 0, Value::as_int;
    f64: 0.0, Value::as_float;
    Quantity: Quantity::ZERO, |value| value.as_str()?.parse().ok();
    Timestamp: Timestamp::UNIX_EPOCH, |value| time::parse(value.as_str()?);
    Bytes<'a>: Bytes(""), |value| value.as_str().map(Bytes);
    &'a Value: &Value::Null, |value| Some(value).filter(|value| !value.is_null());
    IntOrText<'a>: IntOrText::Int(0), |value| match value {
        Value::Text(text) => Some(IntOrText::Text(text)),
        other => other.as_int()?.try_into().ok().map(IntOrText::Int),
    };
}

/// A list whose items read as `T`.
#[derive(Clone, Copy)]
pub struct Items<'a, T> {
    list: Option<&'a Value>,
    place: Place<'a>,
    item: PhantomData<T>,
}

impl<'a, T: Read<'a>> Items<'a, T> {
    #[inline]
    pub fn as_slice(self) -> &'a [Value] {
        self.list.and_then(Value::as_list).unwrap_or_default()
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone + use<'a, T> {
        let items = self.as_slice();
        let list = if items.is_empty() { self.place } else { self.place.enter().place() };
        items.iter().enumerate().map(move |(index, item)| T::read(Some(item), list.index(index)))
    }

    pub fn get(self, index: usize) -> Option<T> {
        self.as_slice().get(index).map(|item| T::read(Some(item), self.place.index(index)))
    }

    pub fn first(self) -> Option<T> {
        self.get(0)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.as_slice().len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether the list was given at all, even as `[]`. Storing an object forgets the difference.
    pub fn is_given(self) -> bool {
        self.list.is_some()
    }

    pub fn place(self) -> Place<'a> {
        self.place
    }

    /// The same list, reported at another place.
    pub fn at(self, place: Place<'a>) -> Self {
        Self { place, ..self }
    }
}

impl<'a> Items<'a, At<'a, &'a str>> {
    /// The items without their places.
    pub fn texts(self) -> impl Iterator<Item = &'a str> + Clone {
        self.as_slice().iter().filter_map(Value::as_str)
    }

    pub fn contains(self, wanted: &str) -> bool {
        self.texts().any(|text| text == wanted)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Items<'a, T> {
    #[inline]
    fn read(list: Option<&'a Value>, place: Place<'a>) -> Self {
        Self { list, place, item: PhantomData }
    }
}

impl<'a, T: Read<'a> + PartialEq> PartialEq for Items<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

/// A map from text whose values read as `T`, in key order.
#[derive(Clone, Copy)]
pub struct Entries<'a, T> {
    map: &'a Map,
    place: Place<'a>,
    value: PhantomData<T>,
}

impl<'a, T: Read<'a>> Entries<'a, T> {
    #[inline]
    pub fn as_map(self) -> &'a Map {
        self.map
    }

    /// Each value's place is `path[key]`.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, T)> + use<'a, T> {
        let map = if self.is_empty() { self.place } else { self.place.enter().place() };
        self.map.iter().map(move |(key, value)| (key.as_str(), T::read(Some(value), map.key(key))))
    }

    pub fn keys(self) -> impl Iterator<Item = &'a str> + use<'a, T> {
        self.map.keys().map(|key| key.as_str())
    }

    pub fn get(self, key: &'a str) -> Option<T> {
        self.map.get(key).map(|value| T::read(Some(value), self.place.key(key)))
    }

    pub fn contains_key(self, key: &str) -> bool {
        self.map.contains_key(key)
    }

    pub fn len(self) -> usize {
        self.map.len()
    }

    pub fn is_empty(self) -> bool {
        self.map.is_empty()
    }

    pub fn place(self) -> Place<'a> {
        self.place
    }

    /// The same map, reported at another place.
    pub fn at(self, place: Place<'a>) -> Self {
        Self { place, ..self }
    }
}

impl<'a> Entries<'a, At<'a, &'a str>> {
    /// A value without its place.
    pub fn text(self, key: &str) -> Option<&'a str> {
        self.map.get(key)?.as_str()
    }
}

impl<'a, T: Read<'a>> Read<'a> for Entries<'a, T> {
    #[inline]
    fn read(value: Option<&'a Value>, place: Place<'a>) -> Self {
        Self { map: value.and_then(Value::as_map).unwrap_or(Map::empty()), place, value: PhantomData }
    }
}

impl<'a, T: Read<'a> + PartialEq> PartialEq for Entries<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<S> Clone for View<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for View<'_, S> {}

impl<S> From<View<'_, S>> for Value {
    fn from(view: View<'_, S>) -> Self {
        view.map.clone().into()
    }
}

impl<T> From<Items<'_, T>> for Value {
    fn from(items: Items<'_, T>) -> Self {
        items.list.cloned().into()
    }
}

impl<T> From<Entries<'_, T>> for Value {
    fn from(entries: Entries<'_, T>) -> Self {
        entries.map.clone().into()
    }
}

macro_rules! locate_and_print {
    ($($container:ident<$parameter:ident: $bound:path>),*) => {$(
        impl<'a, $parameter: $bound> Located<'a> for $container<'a, $parameter> {
            fn location(self) -> Place<'a> {
                self.place()
            }

            fn shown(self) -> Option<Value> {
                Some(self.into())
            }
        }

        impl<'a, $parameter: $bound> fmt::Debug for $container<'a, $parameter> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Value::from(*self).fmt(f)
            }
        }
    )*};
}

locate_and_print!(View<S: Shape>, Items<T: Read<'a>>, Entries<T: Read<'a>>);
