//! The keywords that are about numbers.

use std::cmp::Ordering;

use coracle_object::Value;

use super::node::{Bound, Limits};

/// What is wrong with the number `value`, each as the end of a sentence.
pub(super) fn flaws(value: &Value, limits: &Limits) -> impl Iterator<Item = String> {
    // For an integer, upstream cuts the fraction off what it is compared with.
    let fitted = |limit: f64| if value.as_int().is_some() { Value::Int(limit as i64) } else { Value::Float(limit) };
    let beyond = |bound: Option<Bound>, wanted: &str, side: Ordering| {
        let Bound { at, is_exclusive } = bound?;
        let (limit, or_equal) = (fitted(at), if is_exclusive { "" } else { " or equal to" });
        let order = compare(value, &limit)?;
        (order == side || is_exclusive && order.is_eq())
            .then(|| format!("should be {wanted} than{or_equal} {}", spelled(&limit)))
    };
    let factor = limits.multiple_of.map(fitted).filter(|factor| !is_multiple(value, factor));
    let multiple = factor.map(|factor| format!("should be a multiple of {}", spelled(&factor)));
    [multiple, beyond(limits.minimum, "greater", Ordering::Less), beyond(limits.maximum, "less", Ordering::Greater)]
        .into_iter()
        .flatten()
}

fn compare(value: &Value, limit: &Value) -> Option<Ordering> {
    match (value, limit) {
        (Value::Int(value), Value::Int(limit)) => Some(value.cmp(limit)),
        _ => value.as_float().partial_cmp(&limit.as_float()),
    }
}

/// Nothing is a multiple of what is not positive.
fn is_multiple(value: &Value, factor: &Value) -> bool {
    if let (Value::Int(value), Value::Int(factor)) = (value, factor) {
        return *factor > 0 && value % factor == 0;
    }
    let (value, factor) = (value.as_float().unwrap_or_default(), factor.as_float().unwrap_or_default());
    let quotient = value / factor;
    factor > 0.0 && (quotient - quotient.round()).abs() <= quotient.abs() * 1e-9
}

/// As Go's `%v` prints it.
fn spelled(number: &Value) -> String {
    let Value::Float(number) = *number else { return number.to_string() };
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power @ (..-4 | 6..))) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}
