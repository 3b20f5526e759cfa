use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::wire::{put_bytes, put_float, put_int, put_message};
use super::{Content, Layout};
use crate::schema::{Field, Record, Schema};
use crate::{Map, Value, time};

/// Appends the message for a map that conforms to `record`, byte for byte as upstream writes it.
///
/// The encoding is canonical: maps that print the same JSON give the same bytes.
pub fn encode(map: &Map, record: &Record, out: &mut Vec<u8>) {
    members(map, record, &record.layout, out);
}

pub fn to_vec(map: &Map, record: &Record) -> Vec<u8> {
    let mut out = Vec::with_capacity(4096);
    encode(map, record, &mut out);
    out
}

fn members(map: &Map, record: &Record, layout: &Layout, out: &mut Vec<u8>) {
    for (number, index) in (0..).zip(layout.by_number) {
        match layout.members.get(usize::from(*index)).map(|member| member.content) {
            Some(Content::Field(at) | Content::Objects(at, _)) => {
                let value = map.field(record, at.into()).filter(|value| !value.is_null());
                if value.is_some() || layout.written_when_absent >> index & 1 == 1 {
                    field(number, &record.fields[usize::from(at)], value, out);
                }
            }
            Some(Content::Inline(inner)) => put_message(number, out, |out| members(map, record, inner, out)),
            None => {}
        }
    }
}

#[inline]
fn field(number: u32, field: &Field, value: Option<&Value>, out: &mut Vec<u8>) {
    match (&field.schema, value) {
        // Its message would be empty, and read back as nothing at all.
        (Schema::Either(_), Some(Value::List(items))) if items.is_empty() => {}
        (Schema::List(list), _) if !list.boxed => items(number, &list.items, value.unwrap_or(&Value::Null), out),
        (Schema::Map(map), _) => {
            for (key, value) in value.and_then(Value::as_map).into_iter().flat_map(Map::iter) {
                put_message(number, out, |out| {
                    put_bytes(1, key.as_bytes(), out);
                    one(2, &map.values, value, out);
                });
            }
        }
        (Schema::Bytes, _) if field.absence.is_zero() && value.is_none_or(|value| field.schema.is_zero(value)) => {}
        (schema, _) => one(number, schema, value.unwrap_or(&Value::Null), out),
    }
}

fn items(number: u32, schema: &Schema, list: &Value, out: &mut Vec<u8>) {
    for item in list.as_list().unwrap_or_default() {
        one(number, schema, item, out);
    }
}

/// Null stands for the schema's zero.
fn one(number: u32, schema: &Schema, value: &Value, out: &mut Vec<u8>) {
    let text = value.as_str().unwrap_or_default();
    match schema {
        Schema::Text => put_bytes(number, text.as_bytes(), out),
        Schema::Bool => put_int(number, value.as_bool().unwrap_or_default().into(), out),
        Schema::Int32 | Schema::Int64 => put_int(number, value.as_int().unwrap_or_default(), out),
        Schema::Float => put_float(number, value.as_float().unwrap_or_default(), out),
        Schema::Bytes => put_bytes(number, &STANDARD.decode(text).unwrap_or_default(), out),
        _ => put_message(number, out, |out| message(schema, value, out)),
    }
}

fn message(schema: &Schema, value: &Value, out: &mut Vec<u8>) {
    match (schema, value) {
        (Schema::Record(record), _) => encode(value.as_map().unwrap_or(Map::empty()), record, out),
        (Schema::Quantity, _) => put_bytes(1, value.as_str().unwrap_or("0").as_bytes(), out),
        (Schema::Time | Schema::MicroTime, Value::Text(text)) => {
            if let Some(since) = time::read(text) {
                put_int(1, since.as_nanos().div_euclid(1_000_000_000) as i64, out);
                put_int(2, since.subsec_nanos().rem_euclid(1_000_000_000).into(), out);
            }
        }
        (Schema::IntOrText, _) => {
            put_int(1, value.as_str().is_some().into(), out);
            put_int(2, value.as_int().unwrap_or_default(), out);
            put_bytes(3, value.as_str().unwrap_or_default().as_bytes(), out);
        }
        (Schema::Json(_), Value::Raw(raw)) => put_bytes(1, raw.as_bytes(), out),
        (Schema::Json(_), _) if !value.is_null() => put_message(1, out, |out| crate::json::write(value, out)),
        (Schema::List(list), _) => items(1, &list.items, value, out),
        (Schema::Either(either), _) => {
            let ((record_number, record), (other_number, other)) = (&either.record, &either.other);
            match other {
                Schema::List(list) => items(*other_number, &list.items, value, out),
                // A schema for additional properties also allows them.
                _ => put_int(*other_number, value.as_bool().unwrap_or(!value.is_null()).into(), out),
            }
            if value.as_map().is_some() {
                one(*record_number, record, value, out);
            }
        }
        _ => {}
    }
}
