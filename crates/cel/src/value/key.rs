use coracle_object::{Text, Value};

use super::Val;
use crate::meter::{Meter, Outcome};

/// A scalar as something to look up. Numbers that are equal have one key, whatever their types.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Bool(bool),
    Whole(i128),
    Fraction(u64),
    Text(Text),
    Bytes(std::sync::Arc<[u8]>),
    Duration(i64),
    Timestamp(i128),
}

impl Key {
    pub(crate) fn of(value: &Val) -> Option<Self> {
        Some(match value {
            Val::Bool(flag) => Self::Bool(*flag),
            Val::Int(number) => Self::Whole((*number).into()),
            Val::Uint(number) => Self::Whole((*number).into()),
            Val::Double(number) if number.fract() == 0.0 && number.abs() < 1e20 => Self::Whole(*number as i128),
            Val::Double(number) => Self::Fraction(number.to_bits()),
            Val::Text(text) => Self::Text(text.clone()),
            Val::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Val::Duration(nanoseconds) => Self::Duration(*nanoseconds),
            Val::Timestamp(moment) => Self::Timestamp(moment.nanoseconds()),
            _ => return None,
        })
    }
}

/// What tells an item of a set or a keyed list from the others.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ItemKey(Vec<Option<Key>>);

impl ItemKey {
    /// `None` unless the item has a scalar for every key.
    pub(crate) fn of_stored(item: &Value, keys: &[Text]) -> Option<Self> {
        let part = |key: &Text| match item.get(key)? {
            Value::Bool(flag) => Some(Key::Bool(*flag)),
            Value::Int(number) => Some(Key::Whole((*number).into())),
            Value::Float(number) => Key::of(&Val::Double(*number)),
            Value::Text(text) => Some(Key::Text(text.clone())),
            _ => None,
        };
        keys.iter().map(|key| part(key).map(Some)).collect::<Option<_>>().map(Self)
    }

    /// From the fields named by `keys`, or with none, from the item itself. Items that differ may share a key, if
    /// they are not scalars.
    pub(super) fn of(item: &Val, keys: &[Text], meter: &Meter<'_>) -> Outcome<Self> {
        let part = |value: &Val| meter.exert(64 + value.bytes()).map(|()| Key::of(value));
        match item {
            Val::Map(map) if !keys.is_empty() => {
                let field = |key: &Text| part(&map.get(&key.clone().into(), meter)?.unwrap_or_default());
                keys.iter().map(field).collect::<Outcome<_>>().map(Self)
            }
            _ => Ok(Self(vec![part(item)?])),
        }
    }
}
