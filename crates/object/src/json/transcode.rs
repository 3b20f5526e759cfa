//! Stored protobuf straight to JSON. Every JSON read of a built-in object comes through here, so it builds no tree.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::write::{enclose, write_bool, write_float, write_int, write_text, write_utf8};
use crate::protobuf::wire::{self, Datum, Reader};
use crate::protobuf::{Content, DecodeError, Layout, MAX_STORED_DEPTH, TypeMeta};
use crate::schema::{Absence, Field, Record, Schema};
use crate::time::Precision;

/// Appends the JSON of `message`, which must be as [`encode`](crate::protobuf::encode) writes it: fields in number
/// order, and text that is UTF-8.
pub fn transcode(
    message: &[u8],
    record: &Record,
    type_meta: Option<TypeMeta<'_>>,
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    out.reserve(message.len() * 2);
    let start = out.len();
    if let Some(TypeMeta { api_version, kind }) = type_meta {
        out.extend_from_slice(br#","kind":"#);
        write_text(kind, out);
        if !api_version.is_empty() {
            out.extend_from_slice(br#","apiVersion":"#);
            write_text(api_version, out);
        }
    }
    Transcoder { out, depth: 1, found: Vec::with_capacity(192) }.members(message, record, &record.layout)?;
    enclose(start, *b"{}", out);
    Ok(())
}

struct Transcoder<'a> {
    out: &'a mut Vec<u8>,
    depth: usize,
    /// For each member of each message that is open, the bytes that hold it. JSON's order is not protobuf's.
    found: Vec<(u32, u32)>,
}

impl Transcoder<'_> {
    fn members(&mut self, message: &[u8], record: &Record, layout: &Layout) -> Result<(), DecodeError> {
        let base = self.found.len();
        self.found.resize(base + layout.members.len(), (0, 0));
        let (mut reader, mut present) = (Reader::new(message), 0_u64);
        while !reader.is_done() {
            let start = message.len() - reader.remaining();
            let (number, datum) = reader.field()?;
            let Some(index) = layout.index_of(number).filter(|index| !layout.omits(*index, datum)) else { continue };
            let span = &mut self.found[base + index];
            if present >> index & 1 == 0 {
                (span.0, present) = (start as u32, present | 1 << index);
            }
            span.1 = (message.len() - reader.remaining()) as u32;
        }
        let mut pending = present | layout.printed_when_absent;
        while pending != 0 {
            let index = pending.trailing_zeros() as usize;
            pending &= pending - 1;
            let (member, (start, end)) = (&layout.members[index], self.found[base + index]);
            let occurrences = Reader::new(&message[start as usize..end as usize]);
            match member.content {
                Content::Field(at) => self.field(member.label, &record.fields[usize::from(at)], occurrences)?,
                Content::Objects(at, type_meta) => {
                    self.out.extend_from_slice(member.label.as_bytes());
                    self.objects(occurrences, &record.fields[usize::from(at)].schema, *type_meta)?;
                }
                Content::Inline(inner) => self.members(occurrences.last_bytes()?, record, inner)?,
            }
        }
        self.found.truncate(base);
        Ok(())
    }

    #[inline]
    fn field(&mut self, label: &str, field: &Field, mut occurrences: Reader<'_>) -> Result<(), DecodeError> {
        if occurrences.is_done() {
            self.out.extend_from_slice(label.as_bytes());
            return match &field.schema {
                Schema::Record(_) if field.absence.is_zero() => self.one(Datum::Bytes(&[]), &field.schema),
                _ => {
                    super::write(field.shown(None).unwrap_or(&crate::Value::Null), self.out);
                    Ok(())
                }
            };
        }
        match &field.schema {
            Schema::List(list) if !list.boxed => {
                self.out.extend_from_slice(label.as_bytes());
                self.list(occurrences, &list.items)
            }
            Schema::Map(map) => {
                self.out.extend_from_slice(label.as_bytes());
                self.map(occurrences, &map.values)
            }
            schema => {
                let datum = occurrences.field()?.1;
                // A pointer to the unset time, or to no JSON, would print as null.
                let may_be_unset = || matches!(schema, Schema::Time | Schema::MicroTime | Schema::Json(_));
                if datum.is_blank() && field.absence == Absence::UnsetOmitted && may_be_unset() {
                    return Ok(());
                }
                self.out.extend_from_slice(label.as_bytes());
                self.one(datum, schema)
            }
        }
    }

    fn list(&mut self, mut items: Reader<'_>, schema: &Schema) -> Result<(), DecodeError> {
        let start = self.out.len();
        while !items.is_done() {
            self.out.push(b',');
            self.one(items.field()?.1, schema)?;
        }
        enclose(start, *b"[]", self.out);
        Ok(())
    }

    fn objects(&mut self, mut items: Reader<'_>, list: &Schema, type_meta: TypeMeta<'_>) -> Result<(), DecodeError> {
        let Schema::List(list) = list else { return Err(DecodeError::WrongType) };
        let Schema::Record(record) = &list.items else { return Err(DecodeError::WrongType) };
        let start = self.out.len();
        while !items.is_done() {
            self.out.push(b',');
            transcode(items.field()?.1.bytes()?, record, Some(type_meta), self.out)?;
        }
        enclose(start, *b"[]", self.out);
        Ok(())
    }

    fn map(&mut self, mut entries: Reader<'_>, schema: &Schema) -> Result<(), DecodeError> {
        let start = self.out.len();
        while !entries.is_done() {
            let mut entry = Reader::new(entries.field()?.1.bytes()?);
            self.out.push(b',');
            write_utf8(entry.field()?.1.bytes()?, self.out);
            self.out.push(b':');
            self.one(entry.field()?.1, schema)?;
        }
        enclose(start, *b"{}", self.out);
        Ok(())
    }

    fn one(&mut self, datum: Datum<'_>, schema: &Schema) -> Result<(), DecodeError> {
        match schema {
            Schema::Text => write_utf8(datum.bytes()?, self.out),
            Schema::Bool => write_bool(datum.varint()? != 0, self.out),
            Schema::Int32 | Schema::Int64 => write_int(datum.varint()? as i64, self.out),
            Schema::Float => write_float(datum.float()?, self.out),
            Schema::Bytes => write_text(&STANDARD.encode(datum.bytes()?), self.out),
            Schema::Quantity => write_utf8(Reader::new(datum.bytes()?).last_bytes()?, self.out),
            Schema::Time => super::write(&wire::time(datum.bytes()?, Precision::Second)?, self.out),
            Schema::MicroTime => super::write(&wire::time(datum.bytes()?, Precision::Microsecond)?, self.out),
            Schema::IntOrText => super::write(&wire::int_or_text(datum.bytes()?)?, self.out),
            Schema::Json(_) => match Reader::new(datum.bytes()?).last_bytes()? {
                [] => self.out.extend_from_slice(b"null"),
                raw => self.out.extend_from_slice(raw),
            },
            Schema::Record(_) if self.depth == MAX_STORED_DEPTH => return Err(DecodeError::TooDeep),
            Schema::Record(record) => {
                let start = self.out.len();
                self.depth += 1;
                self.members(datum.bytes()?, record, &record.layout)?;
                self.depth -= 1;
                enclose(start, *b"{}", self.out);
            }
            Schema::List(list) => match datum.bytes()? {
                [] => self.out.extend_from_slice(b"null"),
                items => self.list(Reader::new(items), &list.items)?,
            },
            Schema::Either(either) => {
                let message = datum.bytes()?;
                match (Reader::new(message).last_of(either.record.0)?, &either.other.1) {
                    (Some(record), _) => self.one(record, &either.record.1)?,
                    (None, Schema::List(_)) => self.one(datum, &either.other.1)?,
                    (None, other) => self.one(Reader::new(message).field()?.1, other)?,
                }
            }
            Schema::Any | Schema::Map(_) => return Err(DecodeError::WrongType),
        }
        Ok(())
    }
}
