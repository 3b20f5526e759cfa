//! The scalars that have no Rust type of their own.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::Value;

/// A port by number or name, or an amount as a count or a percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOrText<'a> {
    Int(i32),
    Text(&'a str),
}

impl IntOrText<'_> {
    /// 25, for `"25%"`.
    pub fn percent(self) -> Option<i32> {
        let Self::Text(text) = self else { return None };
        text.strip_suffix('%')?.parse().ok()
    }

    /// The count, or this percentage of `total` rounded up. `None` for any other text.
    pub fn of_total_rounded_up(self, total: i32) -> Option<i32> {
        self.of_total(total, 99)
    }

    /// The count, or this percentage of `total` rounded down. `None` for any other text.
    pub fn of_total_rounded_down(self, total: i32) -> Option<i32> {
        self.of_total(total, 0)
    }

    fn of_total(self, total: i32, bias: i64) -> Option<i32> {
        if let Self::Int(count) = self {
            return Some(count);
        }
        let share = (i64::from(self.percent()?) * i64::from(total) + bias).div_euclid(100);
        Some(share.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }
}

impl fmt::Display for IntOrText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl From<IntOrText<'_>> for Value {
    fn from(either: IntOrText<'_>) -> Self {
        match either {
            IntOrText::Int(number) => number.into(),
            IntOrText::Text(text) => text.into(),
        }
    }
}

/// Bytes, still in the base64 that a value holds them in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bytes<'a>(pub(crate) &'a str);

impl Bytes<'_> {
    pub fn len(self) -> usize {
        self.0.trim_end_matches('=').len() * 3 / 4
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn to_vec(self) -> Vec<u8> {
        STANDARD.decode(self.0).unwrap_or_default()
    }
}

/// Bytes are often secret, so they are never shown.
impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}

impl From<Bytes<'_>> for Value {
    fn from(bytes: Bytes<'_>) -> Self {
        format!("{bytes:?}").into()
    }
}
