//! Lists, and lists as sets.

use std::cmp::Ordering;

use super::operators::add;
use super::table::*;
use crate::value::List;

/// A signature for a list of each type that has an order, or of each that is named.
macro_rules! for_ordered {
    (|$item:ident| $result:expr) => {
        for_ordered!(|$item| $result; INT, UINT, DOUBLE, BOOL, DURATION, TIMESTAMP, TEXT, BYTES)
    };
    (|$item:ident| $result:expr; $($sig:ident),*) => {
        &[$((&[Sig::List(&$sig)], { let $item = $sig; $result })),*]
    };
}

const EXTREME: &[Signature] = for_ordered!(|item| item);
const SUM: &[Signature] = for_ordered!(|item| item; INT, UINT, DOUBLE, DURATION);
const SETS: &[Signature] = &[(&[LIST, LIST], BOOL)];

pub(super) const FUNCTIONS: &[Function] = &[
    method("isSorted", for_ordered!(|_item| BOOL), Cost::Traverse, is_sorted),
    method("min", EXTREME, Cost::Traverse, |call| extreme(call, "min", Ordering::Less)),
    method("max", EXTREME, Cost::Traverse, |call| extreme(call, "max", Ordering::Greater)),
    method("sum", SUM, Cost::Traverse, sum),
    global("sets.contains", SETS, Cost::Pairs(1), |call| has_all(call, 0, 1).map(Val::from)),
    global("sets.equivalent", SETS, Cost::Pairs(2), |call| Ok((has_all(call, 0, 1)? && has_all(call, 1, 0)?).into())),
    global("sets.intersects", SETS, Cost::Pairs(1), |call| has_one(call, 0, 1, true).map(Val::from)),
];

fn is_sorted(call: &Call<'_>) -> Outcome {
    let mut previous = None;
    for item in call.list(0)?.items(call.meter) {
        let item = item?;
        if compare(call, previous.as_ref().unwrap_or(&item), &item)?.is_gt() {
            return Ok(false.into());
        }
        previous = Some(item);
    }
    Ok(true.into())
}

fn extreme(call: &Call<'_>, name: &str, better: Ordering) -> Outcome {
    let mut items = call.list(0)?.items(call.meter);
    let first = items.next().ok_or_else(|| failed!("{name} called on empty list"))??;
    items.try_fold(first, |best, item| {
        let item = item?;
        Ok(if compare(call, &item, &best)? == better { item } else { best })
    })
}

fn compare(call: &Call<'_>, a: &Val, b: &Val) -> Outcome<Ordering> {
    call.meter.scan(a.bytes().min(b.bytes()))?;
    a.compare(b)
}

fn sum(call: &Call<'_>) -> Outcome {
    let mut items = call.list(0)?.items(call.meter).peekable();
    let kind = if let Some(Ok(first)) = items.peek() { Some(first.kind()) } else { call.returns };
    let zero = match kind {
        Some(Kind::Uint) => Val::Uint(0),
        Some(Kind::Double) => Val::Double(0.0),
        Some(Kind::Duration) => Val::Duration(0),
        _ => Val::Int(0),
    };
    items.try_fold(zero, |sum, item| add(&sum, &item?))
}

pub(super) fn index_of(call: &Call<'_>, list: &List, wanted: &Val, is_last: bool) -> Outcome {
    for step in 0..list.len() {
        let index = if is_last { list.len() - 1 - step } else { step };
        if list.get(index, call.meter)?.equals(wanted, call.meter)? {
            return Ok(Val::Int(index as i64));
        }
    }
    Ok(Val::Int(-1))
}

fn has_all(call: &Call<'_>, whole: usize, part: usize) -> Outcome<bool> {
    has_one(call, whole, part, false).map(|lacks_one| !lacks_one)
}

/// Whether argument `part` has an item that is in argument `whole`, or one that is not.
fn has_one(call: &Call<'_>, whole: usize, part: usize, is_shared: bool) -> Outcome<bool> {
    let whole = call.list(whole)?;
    for item in call.list(part)?.items(call.meter) {
        if whole.contains(&item?, call.meter)? == is_shared {
            return Ok(true);
        }
    }
    Ok(false)
}
