//! Protobuf's wire format, and the small messages that stand for a scalar in JSON.

use jiff::SignedDuration;

use super::DecodeError;
use crate::time::{self, Precision};
use crate::{Text, Value};

#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32,
    Bytes(&'a [u8]),
}

impl<'a> Datum<'a> {
    #[inline]
    pub(crate) fn is_blank(self) -> bool {
        matches!(self, Self::Varint(0) | Self::Bytes([]))
    }

    #[inline]
    pub fn varint(self) -> Result<u64, DecodeError> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(DecodeError::WrongType) }
    }

    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], DecodeError> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(DecodeError::WrongType) }
    }

    #[inline]
    pub fn text(self) -> Result<Text, DecodeError> {
        let bytes = self.bytes()?;
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), Text::new))
    }

    pub fn float(self) -> Result<f64, DecodeError> {
        let Self::Fixed64(bits) = self else { return Err(DecodeError::WrongType) };
        Some(f64::from_bits(bits)).filter(|number| number.is_finite()).ok_or(DecodeError::BadValue("number"))
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(message: &'a [u8]) -> Self {
        Self(message)
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64, DecodeError> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        let mut number = 0;
        for (place, byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7F) << (7 * place);
            if *byte < 0x80 {
                self.0 = &self.0[place + 1..];
                return Ok(number);
            }
        }
        Err(DecodeError::Truncated)
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<&'a [u8], DecodeError> {
        usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)).ok_or(DecodeError::Truncated)
    }

    /// The next field's number and content. Inlined into an unoptimised build, it would swell the frames of deep messages.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn field(&mut self) -> Result<(u32, Datum<'a>), DecodeError> {
        // Nearly every field has a tag of one byte, and a value or a length of one more.
        if let [tag @ 8..0x80, small @ ..0x80, rest @ ..] = self.0
            && tag & 5 == 0
        {
            self.0 = rest;
            let small = u64::from(*small);
            let datum = if tag & 2 == 0 { Datum::Varint(small) } else { Datum::Bytes(self.take(small)?) };
            return Ok((u32::from(tag >> 3), datum));
        }
        let tag = self.varint()?;
        let datum = match tag & 7 {
            0 => Datum::Varint(self.varint()?),
            1 => Datum::Fixed64(self.take(8)?.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))),
            2 => {
                let length = self.varint()?;
                Datum::Bytes(self.take(length)?)
            }
            5 => self.take(4).map(|_| Datum::Fixed32)?,
            _ => return Err(DecodeError::WrongType),
        };
        u32::try_from(tag >> 3)
            .ok()
            .filter(|number| *number > 0)
            .map(|number| (number, datum))
            .ok_or(DecodeError::WrongType)
    }

    /// Visits the next field, and those of the same number that follow it.
    #[inline]
    pub(crate) fn each_repeat(
        mut self,
        mut visit: impl FnMut(Datum<'a>) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let mut first = None;
        while !self.is_done()
            && let (number, datum) = self.field()?
            && number == *first.get_or_insert(number)
        {
            visit(datum)?;
        }
        Ok(())
    }

    /// The last occurrence of a field, which is the one that counts.
    pub fn last_of(mut self, wanted: u32) -> Result<Option<Datum<'a>>, DecodeError> {
        let mut last = None;
        while !self.is_done() {
            let (number, datum) = self.field()?;
            if number == wanted {
                last = Some(datum);
            }
        }
        Ok(last)
    }

    /// The bytes of the last field, whatever its number; none if there is no field.
    #[inline]
    pub(crate) fn last_bytes(mut self) -> Result<&'a [u8], DecodeError> {
        let mut last = Datum::Bytes(&[]);
        while !self.is_done() {
            last = self.field()?.1;
        }
        last.bytes()
    }

    pub fn bytes_of(self, number: u32) -> Result<&'a [u8], DecodeError> {
        self.last_of(number)?.map_or(Ok(&[]), Datum::bytes)
    }

    fn varint_of(self, number: u32) -> Result<u64, DecodeError> {
        self.last_of(number)?.map_or(Ok(0), Datum::varint)
    }
}

/// A `Time` or `MicroTime` message as text, or null if it is unset.
pub(crate) fn time(message: &[u8], precision: Precision) -> Result<Value, DecodeError> {
    if message.is_empty() {
        return Ok(Value::Null);
    }
    let reader = Reader::new(message);
    let nanos = if precision == Precision::Microsecond { reader.varint_of(2)? as i32 } else { 0 };
    let since =
        SignedDuration::from_secs(reader.varint_of(1)? as i64).checked_add(SignedDuration::from_nanos(nanos.into()));
    since.and_then(|since| time::value_of(since, precision)).ok_or(DecodeError::BadValue("time"))
}

pub(crate) fn int_or_text(message: &[u8]) -> Result<Value, DecodeError> {
    let reader = Reader::new(message);
    match reader.varint_of(1)? {
        0 => Ok((reader.varint_of(2)? as i32).into()),
        1 => Datum::Bytes(reader.bytes_of(3)?).text().map(Value::Text),
        _ => Err(DecodeError::BadValue("integer or string")),
    }
}

#[inline]
pub fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn put_int(field: u32, number: i64, out: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3, out);
    put_varint(number as u64, out);
}

pub fn put_float(field: u32, number: f64, out: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3 | 1, out);
    out.extend_from_slice(&number.to_le_bytes());
}

/// What goes before `length` bytes of a field.
#[inline]
pub fn put_heading(field: u32, length: usize, out: &mut Vec<u8>) {
    put_varint(u64::from(field) << 3 | 2, out);
    put_varint(length as u64, out);
}

#[inline]
pub fn put_bytes(field: u32, bytes: &[u8], out: &mut Vec<u8>) {
    put_heading(field, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// How long a field that holds `length` bytes is.
pub fn field_length(field: u32, length: usize) -> usize {
    let varint_length = |number: u64| (number | 1).ilog2() as usize / 7 + 1;
    varint_length(u64::from(field) << 3) + varint_length(length as u64) + length
}

/// Writes a nested message. Most are under 128 bytes, so one byte is left for the length, and longer ones move up.
#[inline]
pub fn put_message(field: u32, out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    put_heading(field, 0, out);
    let start = out.len();
    content(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        put_varint(length as u64, out);
        let (mut varint, width) = ([0; 10], out.len() - start - length);
        varint[..width].copy_from_slice(&out[start + length..]);
        out.copy_within(start..start + length, start - 1 + width);
        out[start - 1..][..width].copy_from_slice(&varint[..width]);
        out.pop();
    }
}
