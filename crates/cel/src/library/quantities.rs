use std::cmp::Ordering;
use std::sync::Arc;

use coracle_object::Quantity;
use coracle_object::quantity::Notation;

use super::table::*;

const QUANTITY: Sig = Sig::Is(Kind::Quantity);
const ARITHMETIC: &[Signature] = &[(&[QUANTITY, QUANTITY], QUANTITY), (&[QUANTITY, INT], QUANTITY)];

/// Versions have these methods too.
const TEST: &[Signature] = &[(&[QUANTITY, QUANTITY], BOOL), (&[SEMVER, SEMVER], BOOL)];
const COMPARISON: &[Signature] = &[(&[QUANTITY, QUANTITY], INT), (&[SEMVER, SEMVER], INT)];

const NANO: i128 = 1_000_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    global("quantity", &[(&[TEXT], QUANTITY)], Cost::Passes(1), |call| {
        Ok(Val::Quantity(Amount::parse(call.text(0)?)?.into()))
    }),
    global("isQuantity", &[(&[TEXT], BOOL)], Cost::Passes(1), |call| Ok(Amount::parse(call.text(0)?).is_ok().into())),
    global("sign", &[(&[QUANTITY], INT)], Cost::Unit, |call| {
        Ok(Val::Int(amount(call)?.quantity.nanos().signum() as i64))
    }),
    method("isInteger", &[(&[QUANTITY], BOOL)], Cost::Unit, |call| Ok(amount(call)?.integer().is_some().into())),
    method("asInteger", &[(&[QUANTITY], INT)], Cost::Unit, as_integer),
    method("asApproximateFloat", &[(&[QUANTITY], DOUBLE)], Cost::Unit, as_double),
    method("add", ARITHMETIC, Cost::Unit, |call| combine(call, |a, b| a + b)),
    method("sub", ARITHMETIC, Cost::Unit, |call| combine(call, |a, b| a - b)),
    method("isGreaterThan", TEST, Cost::Unit, |call| Ok(compare(call)?.is_gt().into())),
    method("isLessThan", TEST, Cost::Unit, |call| Ok(compare(call)?.is_lt().into())),
    method("compareTo", COMPARISON, Cost::Unit, |call| Ok(Val::Int(compare(call)? as i64))),
];

#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub quantity: Quantity,
    /// Upstream goes by how it was written: `1.5k` is an integer, while `1000m`, `1.0` and `1.5Gi` are not.
    is_written_whole: bool,
}

impl Amount {
    pub(crate) fn parse(text: &str) -> Outcome<Self> {
        let quantity: Quantity = text.parse().map_err(|flaw| failed!("\"{text:.200}\" {flaw}"))?;
        let unsigned = text.trim_start_matches(['+', '-']).trim_start_matches('0');
        let (number, suffix) = unsigned.split_at(unsigned.find(char::is_alphabetic).unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let unit = format!("1{suffix}").parse().map_or(0, Quantity::nanos) / NANO;
        // Beyond these many digits it keeps a big decimal, which it never takes for an integer.
        let is_written_whole = unit.checked_ilog10().is_some_and(|power| match quantity.notation() {
            Notation::Binary => fraction.is_empty() && whole.len() + power as usize <= 14,
            _ => fraction.len() <= power as usize && whole.len() + fraction.len() <= 18,
        });
        Ok(Self { quantity, is_written_whole })
    }

    fn integer(self) -> Option<i64> {
        (self.quantity.nanos() / NANO).try_into().ok().filter(|_| self.is_written_whole)
    }
}

fn amount(call: &Call<'_>) -> Outcome<Amount> {
    Ok(**argument!(call, 0, Quantity))
}

fn as_integer(call: &Call<'_>) -> Outcome {
    amount(call)?.integer().map(Val::Int).ok_or_else(|| failed!("cannot convert value to integer"))
}

fn as_double(call: &Call<'_>) -> Outcome {
    let nanos = amount(call)?.quantity.nanos();
    Ok(((nanos / NANO) as f64 + (nanos % NANO) as f64 / NANO as f64).into())
}

fn combine(call: &Call<'_>, operation: fn(Quantity, Quantity) -> Quantity) -> Outcome {
    let (a, b) = match call.pair()? {
        (Val::Quantity(a), Val::Quantity(b)) => (**a, **b),
        (Val::Quantity(a), Val::Int(units)) => {
            (**a, Amount { quantity: Quantity::from_units(*units, Notation::Exponent), is_written_whole: true })
        }
        _ => return Err(EvalError::NO_OVERLOAD),
    };
    let is_written_whole = [a, b].iter().all(|term| term.is_written_whole || term.quantity.is_zero());
    Ok(Val::Quantity(Arc::new(Amount { quantity: operation(a.quantity, b.quantity), is_written_whole })))
}

fn compare(call: &Call<'_>) -> Outcome<Ordering> {
    match call.pair()? {
        (Val::Quantity(a), Val::Quantity(b)) => Ok(a.quantity.cmp(&b.quantity)),
        (Val::Semver(a), Val::Semver(b)) => Ok(a.cmp_precedence(b)),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}
