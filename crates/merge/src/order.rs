//! A total order of values, so that items are paired by sorting. `fieldsV1` lists its keys in this order.

use std::cmp::Ordering;

use coracle_object::Value;

/// Numbers, then texts, booleans, lists, maps and null.
#[derive(Clone, Debug)]
pub(crate) struct Ordered(pub(crate) Value);

fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
        (Value::Int(a), Value::Float(b)) => compare_numbers(*a, *b),
        (Value::Float(a), Value::Int(b)) => compare_numbers(*b, *a).reverse(),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::List(a), Value::List(b)) => a.iter().map(Ordered::of).cmp(b.iter().map(Ordered::of)),
        (Value::Map(a), Value::Map(b)) => {
            let entry = |(key, value)| (key, Ordered::of(value));
            a.iter().map(entry).cmp(b.iter().map(entry))
        }
        (Value::Raw(_), _) | (_, Value::Raw(_)) => compare(&a.parsed(), &b.parsed()),
        _ => rank(a).cmp(&rank(b)),
    }
}

/// Exact, since several large integers round to one float and a sort needs equality to be transitive.
fn compare_numbers(int: i64, float: f64) -> Ordering {
    (int as f64).partial_cmp(&float).unwrap_or(Ordering::Equal).then(i128::from(int).cmp(&(float as i128)))
}

fn rank(value: &Value) -> u8 {
    match value {
        Value::Int(_) | Value::Float(_) => 0,
        Value::Text(_) => 1,
        Value::Bool(_) => 2,
        Value::List(_) => 3,
        Value::Map(_) | Value::Raw(_) => 4,
        Value::Null => 5,
    }
}

impl Ordered {
    pub(crate) fn of(value: &Value) -> Self {
        Self(value.clone())
    }
}

impl Ord for Ordered {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

impl PartialOrd for Ordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ordered {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ordered {}
