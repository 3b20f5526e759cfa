//! Reads a fuzzer's bytes as choices among what a schema allows, so that few inputs are refused at their first byte.

use coracle_object::schema::Record;
use coracle_object::{Map, Schema, Text, Value};

/// Once the bytes have run out every choice is the first, which ends each recursion.
pub(crate) struct Choices<'a>(pub(crate) &'a [u8]);

impl<'a> Choices<'a> {
    const DEEPEST: usize = 12;

    pub(crate) fn below(&mut self, count: usize) -> usize {
        let bytes = self.take(if count > 256 { 2 } else { 1 });
        bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)) % count.max(1)
    }

    pub(crate) fn among<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub(crate) fn is_one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub(crate) fn bytes(&mut self) -> &'a [u8] {
        let length = self.below(40);
        self.take(length)
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length.min(self.0.len())).unwrap_or_default()
    }

    /// Mostly from a few, so that keys and names meet.
    pub(crate) fn text(&mut self) -> Text {
        self.text_like(&["a", "b", "c", "", "0", "<é\u{2028}\"\n"])
    }

    fn text_like(&mut self, examples: &[&str]) -> Text {
        if self.is_one_in(8) { String::from_utf8_lossy(self.bytes()).into() } else { self.among(examples).into() }
    }

    fn integer(&mut self) -> i64 {
        self.among(&[1, 0, 2, -1, 300, i32::MAX.into(), i32::MIN.into(), 1 << 53 | 1, i64::MIN])
    }

    fn float(&mut self) -> f64 {
        let any = self.take(8).try_into().map_or(0.0, f64::from_le_bytes);
        self.among(&[0.5, 0.0, -0.0, 1.0, 1e21, if any.is_finite() { any } else { 1e-7 }])
    }

    pub(crate) fn json(&mut self, depth: usize) -> Value {
        match self.below(if depth < Self::DEEPEST { 7 } else { 5 }) {
            0 => self.text().into(),
            1 => Value::Null,
            2 => self.is_one_in(2).into(),
            3 => self.integer().into(),
            4 => self.float().into(),
            5 => (0..self.below(4)).map(|_| self.json(depth + 1)).collect(),
            _ => Value::Map((0..self.below(4)).map(|_| (self.text(), self.json(depth + 1))).collect()),
        }
    }

    /// As a client might write it: not yet conformed, and now and then wrong.
    pub(crate) fn record(&mut self, record: &Record, depth: usize) -> Map {
        let count = if depth < Self::DEEPEST { self.below(5) } else { 0 };
        let fields = (0..count).filter_map(|_| {
            let field = record.fields.get(self.below(record.fields.len()))?;
            Some((field.name.clone(), self.value(&field.schema, depth + 1)))
        });
        fields.collect()
    }

    fn value(&mut self, schema: &Schema, depth: usize) -> Value {
        match schema {
            _ if self.is_one_in(16) => self.json(depth),
            Schema::Bool => self.is_one_in(2).into(),
            Schema::IntOrText if self.is_one_in(2) => self.text().into(),
            Schema::Int32 | Schema::Int64 | Schema::IntOrText => self.integer().into(),
            Schema::Float => self.float().into(),
            Schema::Text => self.text().into(),
            Schema::Bytes => self.text_like(&["AA==", "", "/+8B"]).into(),
            Schema::Quantity => self.text_like(&["1", "0", "0.25", "1024Mi", "-1e3"]).into(),
            Schema::Time | Schema::MicroTime => self.time().into(),
            Schema::Any | Schema::Json(_) => self.json(depth),
            Schema::List(list) => (0..self.below(4)).map(|_| self.value(&list.items, depth)).collect(),
            Schema::Map(map) => {
                Value::Map((0..self.below(4)).map(|_| (self.text(), self.value(&map.values, depth))).collect())
            }
            Schema::Record(record) => self.record(record, depth).into(),
            Schema::Either(either) if self.is_one_in(2) => self.value(&either.record.1, depth),
            Schema::Either(either) => self.value(&either.other.1, depth),
        }
    }

    fn time(&mut self) -> String {
        let moments = ["2025-01-02T03:04:05", "1970-01-01T00:00:00", "0001-01-01T00:00:00", "9999-12-31T23:59:59"];
        let (fractions, offsets) = ([".000000", ".500006", ""], ["Z", "+01:00", "-24:60"]);
        [self.text_like(&moments), self.text_like(&fractions), self.text_like(&offsets)].concat()
    }
}
