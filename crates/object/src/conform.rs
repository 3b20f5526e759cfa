//! Holds a loose value to a schema: checks types, spells scalars one way, and drops what the schema does not know.

use base64::Engine;
use base64::alphabet::STANDARD as ALPHABET;
use base64::engine::general_purpose::{GeneralPurpose, PAD, STANDARD};

use crate::schema::{Link, Record, Schema};
use crate::time::Precision;
use crate::{Map, Path, Text, Value, json, quantity, time};

/// A value that its schema does not allow.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}: {why}", if path.is_empty() { "the document" } else { path })]
pub struct Mismatch {
    pub path: String,
    pub why: String,
}

/// Unknown and repeated fields. They are left out, and `fieldValidation` decides what else comes of them.
#[derive(Debug, Default, Clone)]
pub struct Oddities(Vec<String>);

impl Oddities {
    /// No more are noted than this.
    pub const LIMIT: usize = 100;

    pub fn unknown(&mut self, path: Path<'_>) {
        self.note("unknown", path);
    }

    pub fn duplicate(&mut self, path: Path<'_>) {
        self.note("duplicate", path);
    }

    fn note(&mut self, what: &str, path: Path<'_>) {
        if self.0.len() < Self::LIMIT {
            let note = format!("{what} field {:?}", path.to_string());
            if !self.0.contains(&note) {
                self.0.push(note);
            }
        }
    }

    pub fn notes(&self) -> &[String] {
        &self.0
    }
}

pub fn conform(value: &Value, schema: &Schema, oddities: &mut Oddities) -> Result<Value, Mismatch> {
    conform_at(value, schema, Path::Root, oddities)
}

/// [`conform`] for a part of something larger.
pub fn conform_at(value: &Value, schema: &Schema, path: Path<'_>, oddities: &mut Oddities) -> Result<Value, Mismatch> {
    Conformer { oddities }.value(value, schema, path)
}

/// [`conform`] for a whole object.
pub fn conform_record(value: &Value, record: &Link<Record>, oddities: &mut Oddities) -> Result<Map, Mismatch> {
    match value {
        Value::Map(map) => Conformer { oddities }.record(map, record, Path::Root),
        other => Err(mismatch(Path::Root, format!("expected an object, found {}", other.sort()))),
    }
}

struct Conformer<'a> {
    oddities: &'a mut Oddities,
}

impl Conformer<'_> {
    fn value(&mut self, value: &Value, schema: &Schema, path: Path<'_>) -> Result<Value, Mismatch> {
        Ok(match (schema, value) {
            (Schema::Text, Value::Text(_)) => value.clone(),
            (Schema::Bytes, Value::Null) => "".into(),
            (_, Value::Null) => schema.zero().clone(),
            (Schema::Any, _) | (Schema::Json(_), Value::Raw(_)) => value.clone(),
            (Schema::Json(_), _) => Value::Raw(value.to_string().into()),
            (_, Value::Raw(_)) => self.value(&value.parsed(), schema, path)?,
            (Schema::Record(record), Value::Map(map)) => self.record(map, record, path)?.into(),
            (Schema::Either(either), Value::Map(_)) => self.value(value, &either.record.1, path)?,
            (Schema::Either(either), _) => self.value(value, &either.other.1, path)?,
            (Schema::List(list), Value::List(items)) => {
                let items = items.iter().enumerate().map(|(i, item)| self.value(item, &list.items, path.index(i)));
                items.collect::<Result<Vec<_>, _>>()?.into()
            }
            (Schema::Map(schema), Value::Map(map))
                if matches!(schema.values, Schema::Text) && map.values().iter().all(|it| it.as_str().is_some()) =>
            {
                value.clone()
            }
            (Schema::Map(schema), Value::Map(map)) => {
                let mut conformed = map.clone();
                for (key, value) in conformed.iter_mut() {
                    *value = self.value(value, &schema.values, path.key(key))?;
                }
                conformed.into()
            }
            _ => scalar(value, schema).map_err(|why| mismatch(path, why))?,
        })
    }

    fn record(&mut self, map: &Map, record: &Link<Record>, path: Path<'_>) -> Result<Map, Mismatch> {
        let (mut present, mut names, mut values) = (0, Vec::new(), Vec::with_capacity(map.len()));
        for (key, value) in map.iter() {
            let Some(index) = record.index_of(key) else {
                self.oddities.unknown(path.key(key));
                continue;
            };
            let field = &record.fields[index];
            if value.is_null() {
                continue;
            }
            let value = self.value(value, &field.schema, path.key(key))?;
            // An empty list is kept until the object is stored, because a few rules tell `[]` from nothing.
            // So is a record that holds nothing else.
            let is_blank = match &value {
                Value::List(_) => false,
                Value::Map(map) => map.is_empty(),
                scalar => field.schema.is_zero(scalar),
            };
            let says_nothing = field.absence.is_zero() && is_blank;
            if !value.is_null() && !says_nothing {
                match record {
                    Link::Static(_) => present |= 1 << index,
                    Link::Shared(_) => names.push(key),
                }
                values.push(value);
            }
        }
        Ok(match record {
            Link::Static(record) => Map::from_fields(record, present, values),
            Link::Shared(_) => names.into_iter().cloned().zip(values).collect(),
        })
    }
}

fn scalar(value: &Value, schema: &Schema) -> Result<Value, String> {
    let moment = |text: &str, precision| time::canonical(text, precision).map_err(|e| e.to_string());
    let amount = |text: &str| Ok(quantity::canonical(text).map_err(|e| format!("{text:?} {e}"))?.into());
    match (schema, value) {
        (Schema::Bool, Value::Bool(_))
        | (Schema::Int64, Value::Int(_))
        | (Schema::Float, Value::Float(_))
        | (Schema::IntOrText, Value::Text(_)) => Ok(value.clone()),
        (Schema::Int32 | Schema::IntOrText, Value::Int(number)) => {
            i32::try_from(*number).map(Value::from).map_err(|_| format!("{number} does not fit in 32 bits"))
        }
        (Schema::Float, Value::Int(number)) => Ok(Value::Float(*number as f64)),
        (Schema::Bytes, Value::Text(text)) => base64(text).map(Value::Text),
        (Schema::Quantity, Value::Text(text)) => amount(text.trim()),
        (Schema::Quantity, Value::Int(_) | Value::Float(_)) => amount(&String::from_utf8_lossy(&json::to_vec(value))),
        (Schema::Time, Value::Text(text)) => moment(text, Precision::Second),
        (Schema::MicroTime, Value::Text(text)) => moment(text, Precision::Microsecond),
        _ => Err(format!("expected {}, found {}", expectation(schema), value.sort())),
    }
}

/// Go skips line ends and spare bits, so wrapped output of the `base64` command is good input.
fn base64(text: &str) -> Result<Text, String> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(&ALPHABET, PAD.with_decode_allow_trailing_bits(true));
    let bytes = LENIENT.decode(text.replace(['\r', '\n'], "")).map_err(|_| "illegal base64 data".to_owned())?;
    Ok(STANDARD.encode(bytes).into())
}

fn expectation(schema: &Schema) -> &'static str {
    match schema {
        Schema::Bool => "a boolean",
        Schema::Int32 | Schema::Int64 => "an integer",
        Schema::Float => "a number",
        Schema::Text => "a string",
        Schema::Bytes => "a base64 string",
        Schema::Quantity => "a quantity",
        Schema::Time | Schema::MicroTime => "a time",
        Schema::IntOrText => "an integer or a string",
        Schema::List(_) => "an array",
        Schema::Any | Schema::Json(_) | Schema::Map(_) | Schema::Record(_) | Schema::Either(_) => "an object",
    }
}

fn mismatch(path: Path<'_>, why: String) -> Mismatch {
    Mismatch { path: path.to_string(), why }
}
