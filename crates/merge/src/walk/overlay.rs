//! Lays a configuration over the live object. Both are in their JSON form.
//!
//! What does not change is shared with the live object, so that later walks pass over it.

use std::collections::BTreeMap;

use coracle_object::schema::{ListSchema, Record};
use coracle_object::{Map, Value};
use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;

use super::shape::{Keyless, Shape, step_to};
use super::{Form, paired};

/// `config` has passed [`check`](super::check).
pub(crate) fn overlay(record: &Record, live: &Map, config: &Map) -> Result<Map, Keyless> {
    overlay_map(Shape::Record(record), live, config)
}

/// Null replaces a leaf, but takes nothing out of a map or a list.
fn overlay_value(shape: Option<Shape<'_>>, live: &Value, config: &Value) -> Result<Value, Keyless> {
    Ok(match (shape.filter(|shape| !shape.is_leaf_for(config)), live) {
        (Some(shape @ (Shape::Record(_) | Shape::Map(_))), Value::Map(live)) if !live.is_empty() => {
            overlay_map(shape, live, config.as_map().unwrap_or(Map::empty()))?.into()
        }
        (Some(Shape::List(list)), Value::List(live)) if !live.is_empty() => {
            let merged = overlay_list(list, live, config.as_list().unwrap_or_default())?;
            let is_kept = merged.len() == live.len() && merged.iter().zip(live.iter()).all(|(a, b)| is_shared(a, b));
            if is_kept { live.clone().into() } else { merged.into() }
        }
        _ if live == config => live.clone(),
        _ => config.clone(),
    })
}

fn overlay_map(shape: Shape<'_>, live: &Map, config: &Map) -> Result<Map, Keyless> {
    let mut changed = Vec::new();
    for (key, pair) in paired(live, config) {
        match pair {
            Left(_) => {}
            Right(added) => changed.push((key, added.clone())),
            Both(live, config) if is_shared(live, config) => {}
            Both(live, config) => {
                let value = overlay_value(shape.under(key), live, config)?;
                changed.extend((!is_shared(live, &value)).then_some((key, value)));
            }
        }
    }
    if changed.is_empty() {
        return Ok(live.clone());
    }
    let entries = live.iter().merge_join_by(changed, |live, changed| live.0.cmp(changed.0));
    Ok(entries
        .map(|pair| pair.map_left(|(key, value)| (key, value.clone())).into_right())
        .map(|(key, value)| (key.clone(), value))
        .collect())
}

/// Whether they are equal without looking inside.
fn is_shared(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Map(a), Value::Map(b)) => a.is(b),
        (Value::List(a), Value::List(b)) => a.is(b),
        _ => std::mem::discriminant(a) == std::mem::discriminant(b) && a == b,
    }
}

/// The configuration's items keep their order, and so do the other live ones. They are interleaved by going down the
/// live list: where it has the next item that both have, the configuration catches up to that item.
fn overlay_list(list: &ListSchema, live: &[Value], config: &[Value]) -> Result<Vec<Value>, Keyless> {
    let step = |item| step_to(item, list, Form::Json);
    let places: BTreeMap<_, _> =
        config.iter().enumerate().map(|(at, item)| Ok((step(item)?, at))).collect::<Result<_, _>>()?;
    let live: Vec<(&Value, Option<usize>)> =
        live.iter().map(|item| Ok((item, places.get(&step(item)?).copied()))).collect::<Result<_, _>>()?;

    let (mut applied, mut is_live) = (config.to_vec(), vec![false; config.len()]);
    for (item, at) in live.iter().filter_map(|(item, at)| Some((item, (*at)?))) {
        // Live items that repeat a key are all replaced.
        let is_repeat = std::mem::replace(&mut is_live[at], true);
        let shape = Some(Shape::of(&list.items)).filter(|_| !is_repeat);
        applied[at] = overlay_value(shape, item, &config[at])?;
    }

    let mut shared = (0..config.len()).filter(|at| is_live[*at]).peekable();
    let (mut applied, mut merged) = (applied.into_iter(), Vec::with_capacity(live.len()));
    for (item, at) in live {
        match at {
            None => merged.push(item.clone()),
            Some(at) if shared.next_if_eq(&at).is_some() => {
                let taken = config.len() - applied.len();
                merged.extend(applied.by_ref().take(at + 1 - taken));
            }
            Some(_) if shared.peek().is_none() => merged.extend(applied.next()),
            Some(_) => {}
        }
    }
    merged.extend(applied);
    Ok(merged)
}
