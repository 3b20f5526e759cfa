use std::cmp::Ordering;
use std::sync::Arc;

use super::Val;
use crate::meter::{EvalError, Meter, Outcome, failed};

impl Val {
    /// Values of different types are unequal, except that numbers are compared as numbers.
    pub(crate) fn equals(&self, other: &Self, meter: &Meter<'_>) -> Outcome<bool> {
        meter.exert(8 + self.bytes().min(other.bytes()) / 4)?;
        match (self, other) {
            (Self::List(a), Self::List(b)) => a.equals(b, meter),
            (Self::Map(a), Self::Map(b)) => a.equals(b, meter),
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => a.equals(b, meter),
            _ => Ok(self.equals_scalar(other)),
        }
    }

    fn equals_scalar(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Quantity(a), Self::Quantity(b)) => a.quantity == b.quantity,
            (Self::Ip(a), Self::Ip(b)) => a == b,
            (Self::Cidr(a), Self::Cidr(b)) => a == b,
            (Self::Format(a), Self::Format(b)) => a.name == b.name,
            (Self::Semver(a), Self::Semver(b)) => a.cmp_precedence(b).is_eq(),
            (Self::Check(_, a), Self::Check(_, b)) => Arc::ptr_eq(a, b),
            (Self::Decision(a), Self::Decision(b)) => Arc::ptr_eq(a, b),
            _ => self.compare(other) == Ok(Ordering::Equal),
        }
    }

    pub(crate) fn compare(&self, other: &Self) -> Outcome<Ordering> {
        Ok(match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) | (Self::Duration(a), Self::Duration(b)) => a.cmp(b),
            (Self::Uint(a), Self::Uint(b)) => a.cmp(b),
            (Self::Int(a), Self::Uint(b)) => i128::from(*a).cmp(&(*b).into()),
            (Self::Uint(a), Self::Int(b)) => i128::from(*a).cmp(&(*b).into()),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.nanoseconds().cmp(&b.nanoseconds()),
            _ => {
                let (a, b) = self.as_double().zip(other.as_double()).ok_or(EvalError::NO_OVERLOAD)?;
                a.partial_cmp(&b).ok_or_else(|| failed!("NaN values cannot be ordered"))?
            }
        })
    }

    pub(crate) fn as_double(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Uint(number) => Some(*number as f64),
            Self::Double(number) => Some(*number),
            _ => None,
        }
    }
}
