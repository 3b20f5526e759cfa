use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::wire::{self, Datum, Reader};
use super::{Content, DecodeError, Layout, MAX_STORED_DEPTH};
use crate::schema::{Either, Link, Record, Schema};
use crate::time::Precision;
use crate::{MAX_DEPTH, Map, Value, json, quantity};

/// Where a message comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Its quantities and embedded JSON are checked and respelled.
    Client,
    /// [`encode`](super::encode) wrote it, so they already were.
    Store,
}

/// Reads any bytes into a map that conforms to `record`. Unknown fields are skipped.
pub fn decode(message: &[u8], record: &'static Record, source: Source) -> Result<Map, DecodeError> {
    Decoder { source, depth: 0, found: Vec::with_capacity(64) }.record(message, record)
}

struct Decoder {
    source: Source,
    depth: usize,
    /// The fields read so far of each record that is open, by index. A list has an entry for each item, and a map one for
    /// each key and one for its value.
    found: Vec<(u8, Value)>,
}

impl Decoder {
    fn record(&mut self, message: &[u8], record: &'static Record) -> Result<Map, DecodeError> {
        // In JSON a record may sit in a list or a map, which is a level of its own.
        let most = if self.source == Source::Client { MAX_DEPTH / 2 } else { MAX_STORED_DEPTH };
        self.depth += 1;
        if self.depth > most {
            return Err(DecodeError::TooDeep);
        }
        let base = self.found.len();
        self.members(message, record, &record.layout)?;
        self.depth -= 1;

        let (mut present, mut is_scattered) = (0_u64, false);
        for run in self.found[base..].chunk_by(|a, b| a.0 == b.0) {
            is_scattered |= present >> run[0].0 & 1 == 1;
            present |= 1 << run[0].0;
        }
        if is_scattered {
            self.found[base..].sort_by_key(|found| found.0);
        }
        let mut values = Vec::from_iter((0..present.count_ones()).map(|_| Value::Null));
        for run in self.found[base..].chunk_by_mut(|a, b| a.0 == b.0) {
            let index = usize::from(run[0].0);
            let take = |(_, value): &mut (u8, Value)| std::mem::take(value);
            values[(present & ((1 << index) - 1)).count_ones() as usize] = match &record.fields[index].schema {
                Schema::List(list) if !list.boxed => run.iter_mut().map(take).collect(),
                Schema::Map(_) => {
                    let entry = |[key, value]: &mut [_; 2]| (take(key).into_text().unwrap_or_default(), take(value));
                    Value::Map(run.as_chunks_mut().0.iter_mut().map(entry).collect())
                }
                _ => run.last_mut().map(take).unwrap_or_default(),
            };
        }
        self.found.truncate(base);
        Ok(Map::from_fields(record, present, values))
    }

    fn members(&mut self, message: &[u8], record: &'static Record, layout: &Layout) -> Result<(), DecodeError> {
        let mut reader = Reader::new(message);
        while !reader.is_done() {
            let (number, datum) = reader.field()?;
            let says_something = |index: &usize| self.source == Source::Client || !layout.omits(*index, datum);
            match layout.index_of(number).filter(says_something).map(|index| layout.members[index].content) {
                Some(Content::Field(index)) => self.field(datum, record, index)?,
                Some(Content::Objects(index, type_meta)) => {
                    self.field(datum, record, index)?;
                    if let Some((_, Value::Map(object))) = self.found.last_mut() {
                        object.insert("apiVersion", type_meta.api_version);
                        object.insert("kind", type_meta.kind);
                    }
                }
                Some(Content::Inline(inner)) => self.members(datum.bytes()?, record, inner)?,
                None => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self, datum: Datum<'_>, record: &Record, index: u8) -> Result<(), DecodeError> {
        let field = &record.fields[usize::from(index)];
        let value = match (&field.schema, datum) {
            (Schema::List(list), Datum::Bytes(packed)) if matches!(list.items, Schema::Int32 | Schema::Int64) => {
                let mut numbers = Reader::new(packed);
                while !numbers.is_done() {
                    self.field(Datum::Varint(numbers.varint()?), record, index)?;
                }
                return Ok(());
            }
            (Schema::List(list), _) if !list.boxed => self.one(datum, &list.items)?,
            (Schema::Map(map), _) => {
                let entry = Reader::new(datum.bytes()?);
                self.found.push((index, Datum::Bytes(entry.bytes_of(1)?).text()?.into()));
                self.one(Datum::Bytes(entry.bytes_of(2)?), &map.values)?
            }
            (schema, _) => {
                let value = self.one(datum, schema)?;
                let is_zero = || value.as_map().map_or_else(|| schema.is_zero(&value), Map::is_empty);
                if value.is_null() || field.absence.is_zero() && is_zero() {
                    return Ok(());
                }
                value
            }
        };
        self.found.push((index, value));
        Ok(())
    }

    fn one(&mut self, datum: Datum<'_>, schema: &Schema) -> Result<Value, DecodeError> {
        let inner = || Reader::new(datum.bytes()?).bytes_of(1).map(Datum::Bytes)?.text();
        Ok(match schema {
            Schema::Text => datum.text()?.into(),
            Schema::Bool => (datum.varint()? != 0).into(),
            Schema::Int32 => (datum.varint()? as i32).into(),
            Schema::Int64 => (datum.varint()? as i64).into(),
            Schema::Float => datum.float()?.into(),
            Schema::Bytes => STANDARD.encode(datum.bytes()?).into(),
            Schema::Time => wire::time(datum.bytes()?, Precision::Second)?,
            Schema::MicroTime => wire::time(datum.bytes()?, Precision::Microsecond)?,
            Schema::IntOrText => wire::int_or_text(datum.bytes()?)?,
            Schema::Quantity => match inner()? {
                text if text.is_empty() => schema.zero().clone(),
                text if self.source == Source::Store => text.into(),
                text => quantity::canonical(&text).map_err(|_| DecodeError::BadValue("quantity"))?.into(),
            },
            Schema::Json(_) => match inner()? {
                text if text.is_empty() => Value::Null,
                text if self.source == Source::Store => Value::Raw(text.into()),
                text => Value::Raw(json::compact(&text).ok_or(DecodeError::BadValue("JSON document"))?),
            },
            Schema::Record(Link::Static(record)) => self.record(datum.bytes()?, record)?.into(),
            Schema::List(list) => self.items(datum.bytes()?, 1, &list.items)?,
            Schema::Either(either) => self.either(datum.bytes()?, either)?,
            Schema::Any | Schema::Map(_) | Schema::Record(Link::Shared(_)) => return Err(DecodeError::WrongType),
        })
    }

    /// Every occurrence of one field, or null if there is none.
    fn items(&mut self, message: &[u8], wanted: u32, schema: &Schema) -> Result<Value, DecodeError> {
        let (mut reader, mut items) = (Reader::new(message), Vec::new());
        while !reader.is_done() {
            let (number, datum) = reader.field()?;
            if number == wanted {
                items.push(self.one(datum, schema)?);
            }
        }
        Ok(if items.is_empty() { Value::Null } else { items.into() })
    }

    fn either(&mut self, message: &[u8], either: &Either) -> Result<Value, DecodeError> {
        let reader = Reader::new(message);
        match (reader.last_of(either.record.0)?, &either.other) {
            (Some(record), _) => self.one(record, &either.record.1),
            (None, (number, Schema::List(list))) => self.items(message, *number, &list.items),
            (None, (number, other)) => self.one(reader.last_of(*number)?.unwrap_or(Datum::Varint(0)), other),
        }
    }
}
