use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::map::key_order;
use crate::{MAX_DEPTH, Oddities, Path, Text, Value};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(serde_json::Error);

impl ParseError {
    pub fn line(&self) -> usize {
        self.0.line()
    }
}

pub fn parse(text: &[u8]) -> Result<Value, ParseError> {
    parse_noting(text, &mut Oddities::default())
}

/// Also notes each repeated key, of which the last stays.
pub fn parse_noting(text: &[u8], oddities: &mut Oddities) -> Result<Value, ParseError> {
    // Go replaces bytes that are not UTF-8, so upstream accepts them. The strict check is the quicker.
    let text = str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into);
    let mut reader = serde_json::Deserializer::from_str(&text);
    reader.disable_recursion_limit();
    let value = Seed { path: Path::Root, depth: 0, oddities, entries: &mut Vec::new() }
        .deserialize(&mut reader)
        .map_err(ParseError)?;
    reader.end().map_err(ParseError)?;
    Ok(value)
}

/// Cuts `text` wherever an object follows a JSON value, as in what jq prints. The last piece need not be JSON.
pub fn pieces(text: &str) -> Vec<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(Ok(_)) = values.next()
        && let next = text[values.byte_offset()..].trim_start()
        && next.starts_with('{')
    {
        pieces.push(&rest[..rest.len() - next.len()]);
        rest = next;
    }
    pieces.push(rest);
    pieces
}

struct Seed<'a> {
    path: Path<'a>,
    depth: usize,
    oddities: &'a mut Oddities,
    /// Of every map that is open, so that each is allocated once, at its size.
    entries: &'a mut Vec<(Text, Value)>,
}

impl Seed<'_> {
    fn deeper<E: de::Error>(&self) -> Result<usize, E> {
        if self.depth < MAX_DEPTH {
            Ok(self.depth + 1)
        } else {
            Err(E::custom(format_args!("nested deeper than the limit of {MAX_DEPTH} levels")))
        }
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut reader: A) -> Result<Value, A::Error> {
        let (depth, mut items) = (self.deeper()?, Vec::new());
        while let Some(item) = reader.next_element_seed(Seed {
            path: self.path.index(items.len()),
            depth,
            oddities: self.oddities,
            entries: self.entries,
        })? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Value, A::Error> {
        let (depth, base) = (self.deeper()?, self.entries.len());
        while let Some(key) = reader.next_key::<Text>()? {
            let seed = Seed { path: self.path.key(&key), depth, oddities: self.oddities, entries: self.entries };
            let value = reader.next_value_seed(seed)?;
            self.entries.push((key, value));
        }
        self.entries[base..].sort_by(|a, b| key_order(&a.0, &b.0));
        for repeated in self.entries[base..].chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1) {
            self.oddities.duplicate(self.path.key(&repeated[0].0));
        }
        Ok(Value::Map(self.entries.drain(base..).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_keys_are_noted_and_the_last_stays() {
        let mut oddities = Oddities::default();
        let value = parse_noting(br#"{"a":[{"k":1,"k":2,"k":3}]}"#, &mut oddities).unwrap();
        assert_eq!(value.to_string(), r#"{"a":[{"k":3}]}"#);
        assert_eq!(oddities.notes(), [r#"duplicate field "a[0].k""#]);
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(parse(nested(100_000).as_bytes()).unwrap_err().to_string().contains("limit of 200 levels"));
    }
}
