use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use coracle_object::{Schema, Value, formats};

use super::{List, Map, Moment, Val};
use crate::library::Amount;
use crate::meter::{Meter, Outcome, failed};
use crate::shape::Shape;
use crate::types::Kind;

/// How a part of an object is read.
#[derive(Clone)]
pub(crate) enum Lens {
    /// As the JSON that it is.
    Plain,
    /// As the JSON that it would print as, which has some fields that the value leaves out and lacks others.
    Printed(Schema),
    /// As a token's claims are: every number is a double, and a key may be spelled with escapes.
    Claims,
    /// As the type that its shape declares.
    Shaped(Shape),
}

impl Lens {
    pub(crate) fn read(self, value: &Value, meter: &Meter<'_>) -> Outcome {
        let val = match (value, &self) {
            (Value::Null, _) => return Ok(Val::Null),
            (Value::Raw(json), _) => {
                meter.exert(json.len() * 8)?;
                return self.read(&value.parsed(), meter);
            }
            (Value::Bool(flag), _) => Val::Bool(*flag),
            (Value::Int(number), Self::Shaped(Shape::Double) | Self::Claims) => Val::Double(*number as f64),
            (Value::Int(number), _) => Val::Int(*number),
            (Value::Float(number), Self::Shaped(Shape::Int | Shape::Dyn(_))) if number.fract() == 0.0 => {
                Val::Int(*number as i64)
            }
            (Value::Float(number), _) => Val::Double(*number),
            (Value::Text(text), Self::Shaped(shape))
                if !matches!(shape, Shape::Text(_) | Shape::Dyn(_) | Shape::Any(_)) =>
            {
                meter.exert(text.len())?;
                return decode(text, shape).ok_or_else(|| mismatch(value, shape));
            }
            (Value::Text(text), _) => Val::Text(text.clone()),
            (Value::List(items), _) => Val::List(List::Stored(items.clone(), self.clone())),
            (Value::Map(entries), _) => Val::Map(Map::Stored(entries.clone(), self.clone())),
        };
        match &self {
            Self::Shaped(shape) if !admits(shape, val.kind()) => Err(mismatch(value, shape)),
            _ => Ok(val),
        }
    }

    /// The lens for the items of a list, or the values of a map, that is read through this one.
    pub(super) fn element(&self) -> Self {
        match self {
            Self::Printed(Schema::List(list)) => Self::Printed(list.items.clone()),
            Self::Printed(Schema::Map(map)) => Self::Printed(map.values.clone()),
            Self::Shaped(shape) => shape.element().cloned().map_or(Self::Plain, Self::Shaped),
            Self::Claims => Self::Claims,
            _ => Self::Plain,
        }
    }
}

fn admits(shape: &Shape, kind: Kind) -> bool {
    match shape {
        Shape::Dyn(_) | Shape::Any(_) => true,
        Shape::Record(_) | Shape::Map(_) => kind == Kind::Map,
        Shape::List(_) => kind == Kind::List,
        scalar => scalar.to_type().kind() == kind,
    }
}

fn decode(text: &str, shape: &Shape) -> Option<Val> {
    match shape {
        // Upstream validates the standard alphabet, but decodes this one.
        Shape::Bytes(_) => Some(Val::Bytes(URL_SAFE.decode(text).ok()?.into())),
        Shape::Duration => Some(Val::Duration(formats::loose_duration(text)?.as_nanos().try_into().ok()?)),
        Shape::Date => Moment::parse(&format!("{text}T00:00:00Z")).map(Val::Timestamp),
        Shape::DateTime => Moment::parse(text).or_else(|| Moment::parse(&format!("{text}Z"))).map(Val::Timestamp),
        Shape::Quantity => Some(Val::Quantity(Arc::new(Amount::parse(text).ok()?))),
        _ => None,
    }
}

fn mismatch(value: &Value, shape: &Shape) -> crate::EvalError {
    failed!("invalid data: this {} cannot be read as {}", value.sort(), shape.to_type().kind().name())
}
