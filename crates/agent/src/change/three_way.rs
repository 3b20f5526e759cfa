//! kubectl's client-side apply: what a manifest states is set, what it no longer states is removed, and the rest stays.

use std::collections::{HashMap, HashSet, VecDeque};

use coracle_object::schema::{Field, Record};
use coracle_object::{Map, Schema, Value};

use crate::loose::Loose;

/// Without a record, as for a custom kind, every list is replaced whole.
pub(super) fn merged(live: &Map, last: &Map, wanted: &Map, record: Option<&Record>) -> Map {
    let kept = live.iter().filter(|(key, _)| !last.contains_key(key) && !wanted.contains_key(key));
    let stated = wanted.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| {
        let [live, last] = [live, last].map(|map| map.get(key).unwrap_or(&Value::Null));
        (key.clone(), value_of(live, last, value, record.and_then(|record| record.field(key))))
    });
    // A map that is no longer stated may hold others' entries too, as labels do.
    let shared =
        live.iter().filter(|(key, _)| ["labels", "annotations"].contains(&key.as_str()) && !wanted.contains_key(key));
    let shared = shared.filter(|(_, value)| value.as_map().is_some());
    let shared =
        shared.map(|(key, value)| (key.clone(), merged(value.root(), last.entries(key), Map::empty(), None).into()));
    kept.map(|(key, value)| (key.clone(), value.clone())).chain(shared).chain(stated).collect()
}

fn value_of(live: &Value, last: &Value, wanted: &Value, field: Option<&Field>) -> Value {
    match (wanted, field) {
        (_, Some(field)) if field.patch.replace => wanted.clone(),
        (Value::Map(wanted), _) => record_of(live.root(), last.root(), wanted, field).into(),
        (Value::List(wanted), Some(field)) if field.patch.merge => {
            let [live, last] = [live, last].map(|list| list.as_list().unwrap_or_default());
            list_of(live, last, wanted, field)
        }
        _ => wanted.clone(),
    }
}

fn record_of(live: &Map, last: &Map, wanted: &Map, field: Option<&Field>) -> Map {
    let schema = field.map(|field| if let Schema::List(list) = &field.schema { &list.items } else { &field.schema });
    let mut result =
        merged(live, last, wanted, if let Some(Schema::Record(record)) = schema { Some(record) } else { None });
    // Its fields are alternatives, so one that was filled in must go when another is chosen.
    if field.is_some_and(|field| field.patch.retain_keys) && result != *live {
        result.retain(|key, _| wanted.contains_key(key));
    }
    result
}

fn list_of(live: &[Value], last: &[Value], wanted: &[Value], field: &Field) -> Value {
    // Two ports may differ only in protocol.
    let identity = |item: &Value| match field.patch.merge_key {
        Some(key) => format!("{} {}", item.find(key), item.text("protocol").replace("TCP", "")),
        None => item.to_string(),
    };
    let index = |items: &[Value]| {
        let mut index = HashMap::<String, VecDeque<Map>>::new();
        items.iter().for_each(|item| index.entry(identity(item)).or_default().push_back(item.root().clone()));
        index
    };
    let (mut live_items, mut last_items) = (index(live), index(last));
    let stated = Vec::from_iter(wanted.iter().map(|item| {
        let [live, last] = [&mut live_items, &mut last_items]
            .map(|index| index.get_mut(&identity(item)).and_then(VecDeque::pop_front));
        item.as_map().map_or(item.clone(), |item| {
            record_of(&live.unwrap_or_default(), &last.unwrap_or_default(), item, Some(field)).into()
        })
    }));
    let ours = HashSet::<String>::from_iter(last.iter().chain(wanted).map(identity));
    // Others' items keep their places, so that applying the same again changes nothing.
    let mut stated = stated.into_iter();
    let placed = Vec::from_iter(
        live.iter().filter_map(|item| if ours.contains(&identity(item)) { stated.next() } else { Some(item.clone()) }),
    );
    placed.into_iter().chain(stated).collect()
}
