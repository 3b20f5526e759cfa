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
    Transcoder { out, depth: 1 }.members(message, record, &record.layout)?;
    enclose(start, *b"{}", out);
    Ok(())
}

struct Transcoder<'a> {
    out: &'a mut Vec<u8>,
    depth: usize,
}

impl Transcoder<'_> {
    fn members(&mut self, message: &[u8], record: &Record, layout: &Layout) -> Result<(), DecodeError> {
        // JSON's order is not protobuf's, so first find where each member begins.
        let (mut reader, mut present, mut starts) = (Reader::new(message), 0_u64, [0_u32; 64]);
        while !reader.is_done() {
            let start = message.len() - reader.remaining();
            let (number, datum) = reader.field()?;
            if let Some(index) = layout.index_of(number).filter(|index| !layout.omits(*index, datum))
                && present >> index & 1 == 0
            {
                (starts[index % 64], present) = (start as u32, present | 1 << index);
            }
        }
        let mut pending = present | layout.printed_when_absent;
        while pending != 0 {
            let index = pending.trailing_zeros() as usize;
            pending &= pending - 1;
            let member = &layout.members[index];
            let rest = Reader::new(if present >> index & 1 == 1 { &message[starts[index] as usize..] } else { &[] });
            match member.content {
                Content::Field(at) => self.field(member.label, &record.fields[usize::from(at)], rest)?,
                Content::Objects(at, type_meta) => {
                    self.out.extend_from_slice(member.label.as_bytes());
                    self.objects(rest, &record.fields[usize::from(at)].schema, *type_meta)?;
                }
                Content::Inline(inner) if rest.is_done() => self.members(&[], record, inner)?,
                Content::Inline(inner) => self.members({ rest }.field()?.1.bytes()?, record, inner)?,
            }
        }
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

    fn list(&mut self, items: Reader<'_>, schema: &Schema) -> Result<(), DecodeError> {
        let start = self.out.len();
        items.each_repeat(|item| {
            self.out.push(b',');
            self.one(item, schema)
        })?;
        enclose(start, *b"[]", self.out);
        Ok(())
    }

    fn objects(&mut self, items: Reader<'_>, list: &Schema, type_meta: TypeMeta<'_>) -> Result<(), DecodeError> {
        let Schema::List(list) = list else { return Err(DecodeError::WrongType) };
        let Schema::Record(record) = &list.items else { return Err(DecodeError::WrongType) };
        let start = self.out.len();
        items.each_repeat(|item| {
            self.out.push(b',');
            transcode(item.bytes()?, record, Some(type_meta), self.out)
        })?;
        enclose(start, *b"[]", self.out);
        Ok(())
    }

    fn map(&mut self, entries: Reader<'_>, schema: &Schema) -> Result<(), DecodeError> {
        let start = self.out.len();
        entries.each_repeat(|entry| {
            let mut entry = Reader::new(entry.bytes()?);
            self.out.push(b',');
            write_utf8(entry.field()?.1.bytes()?, self.out);
            self.out.push(b':');
            self.one(entry.field()?.1, schema)
        })?;
        enclose(start, *b"{}", self.out);
        Ok(())
    }

    /// Most values are text, which is spared a call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn one(&mut self, datum: Datum<'_>, schema: &Schema) -> Result<(), DecodeError> {
        match schema {
            Schema::Text => datum.bytes().map(|text| write_utf8(text, self.out)),
            _ => self.any(datum, schema),
        }
    }

    fn any(&mut self, datum: Datum<'_>, schema: &Schema) -> Result<(), DecodeError> {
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
