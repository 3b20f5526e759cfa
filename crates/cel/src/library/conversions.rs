use coracle_object::{Text, duration, text};
use jiff::SignedDuration;

use super::operators::{fits, shifted};
use super::table::*;
use crate::value::Moment;

const TO_INT: &[Signature] =
    &[(&[INT], INT), (&[DOUBLE], INT), (&[DURATION], INT), (&[TEXT], INT), (&[TIMESTAMP], INT), (&[UINT], INT)];

const TO_TEXT: &[Signature] = &[
    (&[TEXT], TEXT),
    (&[BOOL], TEXT),
    (&[BYTES], TEXT),
    (&[DOUBLE], TEXT),
    (&[DURATION], TEXT),
    (&[INT], TEXT),
    (&[TIMESTAMP], TEXT),
    (&[UINT], TEXT),
    (&[IP], TEXT),
    (&[CIDR], TEXT),
];

const TO_DOUBLE: &[Signature] = &[(&[DOUBLE], DOUBLE), (&[INT], DOUBLE), (&[TEXT], DOUBLE), (&[UINT], DOUBLE)];
const TO_TIMESTAMP: &[Signature] = &[(&[TIMESTAMP], TIMESTAMP), (&[INT], TIMESTAMP), (&[TEXT], TIMESTAMP)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("dyn", &[(&[A], DYN)], Cost::Identity, |call| call.only().cloned()),
    global("type", &[(&[A], Sig::Type(&A))], Cost::Unit, |call| Ok(Val::Type(call.only()?.kind()))),
    global("bool", &[(&[BOOL], BOOL), (&[TEXT], BOOL)], Cost::Unit, to_bool),
    global("int", TO_INT, Cost::Unit, to_int),
    global("uint", &[(&[UINT], UINT), (&[DOUBLE], UINT), (&[INT], UINT), (&[TEXT], UINT)], Cost::Unit, to_uint),
    global("double", TO_DOUBLE, Cost::Unit, to_double),
    global("string", TO_TEXT, Cost::ToText, |call| spelled(call.only()?).map(Val::Text)),
    global("bytes", &[(&[BYTES], BYTES), (&[TEXT], BYTES)], Cost::ToBytes, to_bytes),
    global("duration", &[(&[DURATION], DURATION), (&[TEXT], DURATION)], Cost::Unit, to_duration),
    global("timestamp", TO_TIMESTAMP, Cost::Unit, to_timestamp),
];

const NANOSECONDS: i128 = 1_000_000_000;

fn parsed(value: Option<Val>, kind: Kind) -> Outcome {
    value.ok_or_else(|| failed!("type conversion error from 'string' to '{}'", kind.name()))
}

fn to_bool(call: &Call<'_>) -> Outcome {
    match call.only()? {
        Val::Bool(flag) => Ok((*flag).into()),
        _ => match call.text(0)? {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true.into()),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false.into()),
            _ => parsed(None, Kind::Bool),
        },
    }
}

fn to_int(call: &Call<'_>) -> Outcome {
    match *call.only()? {
        Val::Int(number) | Val::Duration(number) => Ok(number.into()),
        Val::Uint(number) => fits(number.try_into().ok(), Val::Int),
        Val::Double(number) => fits((number.abs() < i64::MAX as f64).then_some(number as i64), Val::Int),
        Val::Timestamp(moment) => Ok(Val::Int(moment.nanoseconds().div_euclid(NANOSECONDS) as i64)),
        _ => parsed(call.text(0)?.parse().ok().map(Val::Int), Kind::Int),
    }
}

fn to_uint(call: &Call<'_>) -> Outcome {
    match *call.only()? {
        Val::Uint(number) => Ok(Val::Uint(number)),
        Val::Int(number) => fits(number.try_into().ok(), Val::Uint),
        Val::Double(number) => fits((0.0..u64::MAX as f64).contains(&number).then_some(number as u64), Val::Uint),
        _ => {
            let digits = call.text(0)?;
            parsed(digits.parse().ok().filter(|_| !digits.starts_with('+')).map(Val::Uint), Kind::Uint)
        }
    }
}

fn to_double(call: &Call<'_>) -> Outcome {
    if let Some(number) = call.only()?.as_double() {
        return Ok(number.into());
    }
    let text = call.text(0)?;
    // `Inf` is a double, but `1e999` is out of range.
    let is_in_range = |number: &f64| number.is_finite() || !text.contains(|it: char| it.is_ascii_digit());
    parsed(text.parse().ok().filter(is_in_range).map(Val::Double), Kind::Double)
}

fn to_bytes(call: &Call<'_>) -> Outcome {
    match call.only()? {
        bytes @ Val::Bytes(_) => Ok(bytes.clone()),
        text => call.meter.exert(text.bytes()).and(call.text(0)).map(|text| Val::Bytes(text.as_bytes().into())),
    }
}

fn to_duration(call: &Call<'_>) -> Outcome {
    match *call.only()? {
        Val::Duration(span) => Ok(Val::Duration(span)),
        _ => parsed(duration::parse(call.text(0)?).map(|span| Val::Duration(span.as_nanos() as i64)), Kind::Duration),
    }
}

fn to_timestamp(call: &Call<'_>) -> Outcome {
    match *call.only()? {
        Val::Timestamp(moment) => Ok(Val::Timestamp(moment)),
        Val::Int(seconds) => shifted(Moment::EPOCH, SignedDuration::from_secs(seconds)),
        _ => parsed(Moment::parse(call.text(0)?).map(Val::Timestamp), Kind::Timestamp),
    }
}

/// What `string()` gives.
pub(super) fn spelled(value: &Val) -> Outcome<Text> {
    Ok(match value {
        Val::Text(text) => text.clone(),
        Val::Bool(flag) => text!("{flag}"),
        Val::Int(number) => text!("{number}"),
        Val::Uint(number) => text!("{number}"),
        Val::Double(number) => spelled_double(*number),
        Val::Bytes(bytes) => str::from_utf8(bytes).map_err(|_| failed!("invalid UTF-8 in bytes"))?.into(),
        Val::Duration(nanoseconds) => text!("{}s", SignedDuration::from_nanos(*nanoseconds).as_secs_f64()),
        Val::Timestamp(moment) => text!("{moment}"),
        Val::Ip(address) => text!("{address}"),
        Val::Cidr(network) => text!("{network}"),
        _ => return Err(EvalError::NO_OVERLOAD),
    })
}

/// As Go's `%g`: the fewest digits, with an exponent from a million up and below a ten-thousandth.
pub(super) fn spelled_double(number: f64) -> Text {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => text!("{number}"),
        Some((digits, power)) => text!("{digits}e{power:+03}"),
        None if number.is_nan() => "NaN".into(),
        None => if number > 0.0 { "+Inf" } else { "-Inf" }.into(),
    }
}
