use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_object::schema::Record;
use coracle_object::{Schema, Text, Value};

use super::{Key, Lens, Val};
use crate::meter::{Meter, Outcome, failed};
use crate::shape::{RecordShape, Shape, escape};

#[derive(Clone)]
pub(crate) enum Map {
    Made(Arc<Entries>),
    Stored(coracle_object::Map, Lens),
}

/// A map that an expression makes.
#[derive(Default)]
pub(crate) struct Entries {
    pairs: BTreeMap<Key, (Val, Val)>,
    pub(super) depth: usize,
    /// What selecting a key that it lacks gives, in place of an error.
    fallback: Option<Val>,
}

impl<'a> FromIterator<(&'a str, Val)> for Entries {
    fn from_iter<I: IntoIterator<Item = (&'a str, Val)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (Val::from(key), value));
        Self { pairs: entries.filter_map(|entry| Some((Key::of(&entry.0)?, entry))).collect(), ..Self::default() }
    }
}

impl Entries {
    pub(crate) fn or_else(self, fallback: Val) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// Whether the key is new.
    pub(crate) fn insert(&mut self, key: Val, value: Val, meter: &Meter<'_>) -> Outcome<bool> {
        meter.exert(size_of::<(Key, Val, Val)>() * 2 + key.bytes())?;
        let lookup = Key::of(&key).ok_or_else(|| failed!("a {} cannot be the key of a map", key.kind().name()))?;
        self.depth = self.depth.max(value.depth() + 1);
        Ok(self.pairs.insert(lookup, (key, value)).is_none())
    }
}

impl From<Entries> for Map {
    fn from(entries: Entries) -> Self {
        Self::Made(Arc::new(entries))
    }
}

impl Map {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Made(made) => made.pairs.len(),
            Self::Stored(entries, Lens::Printed(Schema::Record(record))) => printed_names(entries, record).count(),
            Self::Stored(entries, _) => entries.len(),
        }
    }

    pub(crate) fn fallback(&self) -> Option<Val> {
        if let Self::Made(made) = self { made.fallback.clone() } else { None }
    }

    pub(crate) fn keys(&self, meter: &Meter<'_>) -> Outcome<Box<dyn Iterator<Item = Val> + '_>> {
        Ok(match self {
            Self::Made(made) => Box::new(made.pairs.values().map(|(key, _)| key.clone())),
            Self::Stored(entries, Lens::Printed(Schema::Record(record))) => {
                Box::new(printed_names(entries, record).map(|name| name.clone().into()))
            }
            Self::Stored(entries, Lens::Shaped(Shape::Record(record))) => {
                meter.exert(entries.keys().map(|name| 32 + name.len()).sum())?;
                let declared = entries.iter().filter(|(name, value)| record.field(name).is_some() && !value.is_null());
                Box::new(declared.map(|(name, _)| escape::escape(name).into()))
            }
            Self::Stored(entries, _) => Box::new(entries.keys().map(|key| key.clone().into())),
        })
    }

    pub(crate) fn get(&self, key: &Val, meter: &Meter<'_>) -> Outcome<Option<Val>> {
        meter.exert(32 + key.bytes())?;
        match (self, key) {
            (Self::Made(made), _) => Ok(Key::of(key).and_then(|key| Some(made.pairs.get(&key)?.1.clone()))),
            (Self::Stored(entries, lens), Val::Text(key)) => {
                find(entries, lens, key).map(|(value, lens)| lens.read(value, meter)).transpose()
            }
            (Self::Stored(..), _) => Ok(None),
        }
    }

    /// The value of one of this map's own keys.
    pub(crate) fn value(&self, key: &Val, meter: &Meter<'_>) -> Outcome {
        self.get(key, meter).map(Option::unwrap_or_default)
    }

    pub(super) fn equals(&self, other: &Self, meter: &Meter<'_>) -> Outcome<bool> {
        if self.len() != other.len() {
            return Ok(false);
        }
        if let (Self::Stored(ours, Lens::Shaped(Shape::Record(record))), Self::Stored(theirs, _)) = (self, other) {
            return records_are_equal(ours, theirs, record, meter);
        }
        for key in self.keys(meter)? {
            match other.get(&key, meter)? {
                Some(theirs) if self.value(&key, meter)?.equals(&theirs, meter)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

fn printed_names<'a>(entries: &'a coracle_object::Map, record: &'a Record) -> impl Iterator<Item = &'a Text> {
    record.fields.iter().filter(|field| field.shown(entries.get(&field.name)).is_some()).map(|field| &field.name)
}

fn find<'a>(entries: &'a coracle_object::Map, lens: &Lens, key: &str) -> Option<(&'a Value, Lens)> {
    match lens {
        Lens::Printed(Schema::Record(record)) => {
            let field = record.field(key)?;
            Some((field.shown(entries.get(key))?, Lens::Printed(field.schema.clone())))
        }
        Lens::Shaped(Shape::Record(record)) => {
            let name = escape::unescape(key);
            let value = entries.get(&name).filter(|value| !value.is_null())?;
            Some((value, Lens::Shaped(record.field(&name)?.clone())))
        }
        Lens::Claims => Some((entries.get(&escape::unescape(key)).or_else(|| entries.get(key))?, Lens::Claims)),
        _ => Some((entries.get(key)?, lens.element())),
    }
}

/// Fields that the shape does not declare cannot be read, but they count here.
fn records_are_equal(
    ours: &coracle_object::Map,
    theirs: &coracle_object::Map,
    record: &RecordShape,
    meter: &Meter<'_>,
) -> Outcome<bool> {
    for (name, value) in ours.iter() {
        meter.exert(32 + name.len())?;
        let Some(other) = theirs.get(name) else { return Ok(false) };
        let lens = record.field(name).cloned().map_or(Lens::Plain, Lens::Shaped);
        if !lens.clone().read(value, meter)?.equals(&lens.read(other, meter)?, meter)? {
            return Ok(false);
        }
    }
    Ok(true)
}
