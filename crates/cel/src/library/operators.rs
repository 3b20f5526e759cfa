use std::cmp::Ordering;

use jiff::SignedDuration;

use super::table::*;
use crate::program::Access;
use crate::value::Moment;

const EQUALITY: &[Signature] = &[(&[A, A], BOOL)];

const ORDER: &[Signature] = &[
    (&[BOOL, BOOL], BOOL),
    (&[INT, INT], BOOL),
    (&[INT, UINT], BOOL),
    (&[INT, DOUBLE], BOOL),
    (&[UINT, UINT], BOOL),
    (&[UINT, INT], BOOL),
    (&[UINT, DOUBLE], BOOL),
    (&[DOUBLE, DOUBLE], BOOL),
    (&[DOUBLE, INT], BOOL),
    (&[DOUBLE, UINT], BOOL),
    (&[TEXT, TEXT], BOOL),
    (&[BYTES, BYTES], BOOL),
    (&[TIMESTAMP, TIMESTAMP], BOOL),
    (&[DURATION, DURATION], BOOL),
];

const SUM: &[Signature] = &[
    (&[BYTES, BYTES], BYTES),
    (&[DOUBLE, DOUBLE], DOUBLE),
    (&[DURATION, DURATION], DURATION),
    (&[DURATION, TIMESTAMP], TIMESTAMP),
    (&[TIMESTAMP, DURATION], TIMESTAMP),
    (&[INT, INT], INT),
    (&[LIST, LIST], LIST),
    (&[TEXT, TEXT], TEXT),
    (&[UINT, UINT], UINT),
];

const DIFFERENCE: &[Signature] = &[
    (&[DOUBLE], DOUBLE),
    (&[INT], INT),
    (&[DOUBLE, DOUBLE], DOUBLE),
    (&[DURATION, DURATION], DURATION),
    (&[INT, INT], INT),
    (&[TIMESTAMP, DURATION], TIMESTAMP),
    (&[TIMESTAMP, TIMESTAMP], DURATION),
    (&[UINT, UINT], UINT),
];

const PRODUCT: &[Signature] = &[(&[DOUBLE, DOUBLE], DOUBLE), (&[INT, INT], INT), (&[UINT, UINT], UINT)];
const SIZE: &[Signature] = &[(&[BYTES], INT), (&[LIST], INT), (&[MAP], INT), (&[TEXT], INT)];

const INDEX: &[Signature] = &[
    (&[LIST, INT], A),
    (&[MAP, A], B),
    (&[Sig::Optional(&LIST), INT], OPTIONAL),
    (&[Sig::Optional(&MAP), A], Sig::Optional(&B)),
];

const OPTIONAL_INDEX: &[Signature] = &[(&[LIST, INT], OPTIONAL), (&[MAP, A], Sig::Optional(&B)), INDEX[2], INDEX[3]];

pub(super) const FUNCTIONS: &[Function] = &[
    global("==", EQUALITY, Cost::Equal, |call| are_equal(call).map(Val::from)),
    global("!=", EQUALITY, Cost::NotEqual, |call| Ok((!are_equal(call)?).into())),
    global("<", ORDER, Cost::Order, |call| ordered(call, Ordering::is_lt)),
    global("<=", ORDER, Cost::Order, |call| ordered(call, Ordering::is_le)),
    global(">", ORDER, Cost::Order, |call| ordered(call, Ordering::is_gt)),
    global(">=", ORDER, Cost::Order, |call| ordered(call, Ordering::is_ge)),
    global("!", &[(&[BOOL], BOOL)], Cost::Unit, |call| Ok((!argument!(call, 0, Bool)).into())),
    global("+", SUM, Cost::Add, plus),
    global("-", DIFFERENCE, Cost::Unit, minus),
    global("*", PRODUCT, Cost::Unit, times),
    global("/", PRODUCT, Cost::Unit, divide),
    global("%", &[(&[INT, INT], INT), (&[UINT, UINT], UINT)], Cost::Unit, remainder),
    global("in", &[(&[A, LIST], BOOL), (&[A, MAP], BOOL)], Cost::In, is_in),
    global("size", SIZE, Cost::Unit, size),
    method("size", SIZE, Cost::Unit, size),
    special("?:", &[(&[BOOL, A, A], A)], Cost::Conditional, Body::Conditional),
    special("[]", INDEX, Cost::Index, Body::Index(Access::Value)),
    special("[?]", OPTIONAL_INDEX, Cost::Unit, Body::Index(Access::Optional)),
];

const fn special(name: &'static str, signatures: &'static [Signature], cost: Cost, body: Body) -> Function {
    Function { name, is_method: false, signatures, cost, body }
}

fn are_equal(call: &Call<'_>) -> Outcome<bool> {
    let (a, b) = call.pair()?;
    a.equals(b, call.meter)
}

fn ordered(call: &Call<'_>, holds: fn(Ordering) -> bool) -> Outcome {
    let (a, b) = call.pair()?;
    Ok(holds(a.compare(b)?).into())
}

fn plus(call: &Call<'_>) -> Outcome {
    let (a, b) = call.pair()?;
    call.meter.exert(a.bytes() + b.bytes())?;
    match (a, b) {
        (Val::Text(a), Val::Text(b)) => Ok([a.as_str(), b].concat().into()),
        (Val::Bytes(a), Val::Bytes(b)) => Ok(Val::Bytes([&**a, b].concat().into())),
        (Val::List(a), Val::List(b)) => a.concatenate(b, call.meter).map(Val::List),
        _ => add(a, b),
    }
}

pub(super) fn add(a: &Val, b: &Val) -> Outcome {
    match (a, b) {
        (Val::Int(a), Val::Int(b)) => fits(a.checked_add(*b), Val::Int),
        (Val::Uint(a), Val::Uint(b)) => fits(a.checked_add(*b), Val::Uint),
        (Val::Double(a), Val::Double(b)) => Ok((a + b).into()),
        (Val::Duration(a), Val::Duration(b)) => fits(a.checked_add(*b), Val::Duration),
        (Val::Timestamp(moment), Val::Duration(span)) | (Val::Duration(span), Val::Timestamp(moment)) => {
            shifted(*moment, SignedDuration::from_nanos(*span))
        }
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

fn minus(call: &Call<'_>) -> Outcome {
    match call.args {
        [Val::Int(only)] => fits(only.checked_neg(), Val::Int),
        [Val::Double(only)] => Ok((-only).into()),
        [Val::Int(a), Val::Int(b)] => fits(a.checked_sub(*b), Val::Int),
        [Val::Uint(a), Val::Uint(b)] => fits(a.checked_sub(*b), Val::Uint),
        [Val::Double(a), Val::Double(b)] => Ok((a - b).into()),
        [Val::Duration(a), Val::Duration(b)] => fits(a.checked_sub(*b), Val::Duration),
        [Val::Timestamp(moment), Val::Duration(span)] => shifted(*moment, -SignedDuration::from_nanos(*span)),
        [Val::Timestamp(a), Val::Timestamp(b)] => {
            fits((a.nanoseconds() - b.nanoseconds()).try_into().ok(), Val::Duration)
        }
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

fn times(call: &Call<'_>) -> Outcome {
    match call.pair()? {
        (Val::Int(a), Val::Int(b)) => fits(a.checked_mul(*b), Val::Int),
        (Val::Uint(a), Val::Uint(b)) => fits(a.checked_mul(*b), Val::Uint),
        (Val::Double(a), Val::Double(b)) => Ok((a * b).into()),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

fn divide(call: &Call<'_>) -> Outcome {
    match call.pair()? {
        (Val::Int(_), Val::Int(0)) | (Val::Uint(_), Val::Uint(0)) => Err(failed!("division by zero")),
        (Val::Int(a), Val::Int(b)) => fits(a.checked_div(*b), Val::Int),
        (Val::Uint(a), Val::Uint(b)) => Ok(Val::Uint(a / b)),
        (Val::Double(a), Val::Double(b)) => Ok((a / b).into()),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

fn remainder(call: &Call<'_>) -> Outcome {
    match call.pair()? {
        (Val::Int(_), Val::Int(0)) | (Val::Uint(_), Val::Uint(0)) => Err(failed!("modulus by zero")),
        (Val::Int(a), Val::Int(b)) => fits(a.checked_rem(*b), Val::Int),
        (Val::Uint(a), Val::Uint(b)) => Ok(Val::Uint(a % b)),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

pub(super) fn fits<T>(number: Option<T>, wrap: fn(T) -> Val) -> Outcome {
    number.map(wrap).ok_or_else(|| failed!("integer overflow"))
}

pub(super) fn shifted(moment: Moment, span: SignedDuration) -> Outcome {
    moment.plus(span).map(Val::Timestamp).ok_or_else(|| failed!("timestamp overflow"))
}

fn is_in(call: &Call<'_>) -> Outcome {
    match call.pair()? {
        (wanted, Val::List(list)) => list.contains(wanted, call.meter).map(Val::from),
        (key, Val::Map(map)) => Ok(map.get(key, call.meter)?.is_some().into()),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

fn size(call: &Call<'_>) -> Outcome {
    match call.only()? {
        sized @ (Val::Text(_) | Val::Bytes(_) | Val::List(_) | Val::Map(_)) => Ok(Val::Int(sized.size() as i64)),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}
