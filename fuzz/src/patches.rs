//! The laws of the three patch types, and of apply.

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Container, Node, Pod, PodSpec, Service};
use coracle_merge::{Scope, Writer, apply, has_readable_owners, json_form, json_patch, merge_patch, strategic_patch};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Text, Value, map, text};
use jiff::Timestamp;

use crate::{Choices, conformed};

pub fn fuzz(input: &[u8]) {
    let mut choices = Choices(input);
    let check = choices.among::<Check>(&[check_json, check_merge, check_strategic, check_apply]);
    let record = choices.among(&[PodSpec::RECORD, Container::RECORD, Pod::RECORD, Service::RECORD, Node::RECORD]);
    if let Ok(object) = conformed(&choices.record(record, 0).into(), record) {
        check(&object, record, &mut choices);
    }
}

type Check = fn(&Map, &'static Record, &mut Choices<'_>);

/// Operations do the same together as one by one, and what one adds is then there.
fn check_json(object: &Map, record: &'static Record, choices: &mut Choices<'_>) {
    let original = Value::from(json_form(record, object));
    let (mut document, mut operations) = (original.clone(), Vec::new());
    for _ in 0..choices.below(8) {
        let op = choices.among(&["add", "remove", "replace", "move", "copy", "test"]);
        let (path, from, value) = (pointer(&document, choices), pointer(&document, choices), choices.json(8));
        let step = |op: &str| map! { "op": op, "path": path.clone(), "from": from.clone(), "value": value.clone() };
        operations.push(step(op));
        let Ok(patched) = json_patch(document, &Value::from_iter([step(op)])) else {
            return assert!(json_patch(original, &operations.into_iter().collect()).is_err());
        };
        if matches!(op, "add" | "replace") && !path.is_empty() && !path.contains('-') {
            assert_eq!(json_patch(patched.clone(), &Value::from_iter([step("test")])).as_ref(), Ok(&patched));
        }
        document = patched;
    }
    assert_eq!(json_patch(original, &operations.into_iter().collect()), Ok(document));
}

/// Mostly to something that is there.
fn pointer(within: &Value, choices: &mut Choices<'_>) -> String {
    let children: Vec<(Text, &Value)> = match within {
        Value::Map(map) => {
            map.iter().map(|(key, value)| (key.replace('~', "~0").replace('/', "~1").into(), value)).collect()
        }
        Value::List(items) => items.iter().enumerate().map(|(index, item)| (text!("{index}"), item)).collect(),
        _ => return String::new(),
    };
    match children.get(choices.below(children.len() + 1)) {
        Some((key, child)) if choices.is_one_in(2) => format!("/{key}{}", pointer(child, choices)),
        Some((key, _)) => format!("/{key}"),
        None if choices.is_one_in(2) => choices.among(&["/-", "/-1", "/1", ""]).into(),
        None => format!("/{}", choices.text()),
    }
}

/// It is RFC 7386, but for what upstream does to nulls within lists.
fn check_merge(object: &Map, record: &'static Record, choices: &mut Choices<'_>) {
    fn model(target: Option<&Value>, patch: &Value) -> Value {
        let Value::Map(patch) = patch else { return patch.clone() };
        let mut merged = target.and_then(|target| target.parsed().into_owned().into_map()).unwrap_or_default();
        for (key, value) in patch.iter() {
            let old = merged.remove(key);
            if !value.is_null() {
                merged.insert(key, model(old.as_ref(), value));
            }
        }
        merged.into()
    }

    let (object, patch) = (json_form(record, object), choices.record(record, 0));
    let (patched, patch) = (merge_patch(&object, &patch), Value::from(patch));
    if !any_part(&patch, &|part| part.as_list().is_some() && any_part(part, &Value::is_null)) {
        assert_eq!(Value::from(patched), model(Some(&object.into()), &patch));
    }
}

fn any_part(value: &Value, test: &dyn Fn(&Value) -> bool) -> bool {
    test(value)
        || value.as_list().is_some_and(|items| items.iter().any(|item| any_part(item, test)))
        || value.as_map().is_some_and(|map| map.iter().any(|(_, value)| any_part(value, test)))
}

/// An empty patch changes nothing, and a plain one changes nothing the second time.
fn check_strategic(object: &Map, record: &'static Record, choices: &mut Choices<'_>) {
    assert_eq!(strategic_patch(object, &Map::new(), record).as_ref(), Ok(object));
    let base = if choices.is_one_in(2) { object.clone() } else { Map::new() };
    let plain = Value::from(merge_patch(&base, &choices.record(record, 0)));
    let patched = |object: &Map, patch: &Value| {
        conformed(&strategic_patch(object, patch.as_map()?, record).ok()?.into(), record).ok()
    };
    patched(object, &with_directives(&plain, choices));

    // Upstream's merge of items that share a key is not idempotent either.
    let has_twins = |value: &Value| value.as_list().is_some_and(|items| items.len() > 1 && !are_distinct(items));
    if !any_part(&plain, &has_twins)
        && !any_part(&object.clone().into(), &has_twins)
        && !plain.to_string().contains('$')
        && let Some(once) = patched(object, &plain)
        && let Some(twice) = patched(&once, &plain)
    {
        assert!(record.same(&once, &twice), "{plain} made {once:?} of {object:?}, and then {twice:?}");
    }
}

/// Whether no two items are equal or have an entry in common, whichever field is their key.
fn are_distinct(items: &[Value]) -> bool {
    let meet = |a: &Value, b: &Value| {
        a == b || a.as_map().is_some_and(|a| a.iter().any(|(key, value)| b.get(key) == Some(value)))
    };
    items.iter().enumerate().all(|(index, a)| items[..index].iter().all(|b| !meet(a, b)))
}

fn with_directives(value: &Value, choices: &mut Choices<'_>) -> Value {
    match value {
        Value::List(items) => items.iter().rev().map(|item| with_directives(item, choices)).collect(),
        Value::Map(map) => {
            let mut directed = Map::new();
            for (key, value) in map.iter() {
                directed.insert(key, with_directives(value, choices));
                let (directive, argument) = match choices.below(8) {
                    4 => (text!("$patch"), choices.among(&["replace", "delete", "merge"]).into()),
                    5 => (text!("$retainKeys"), map.iter().map(|(key, _)| key.clone()).collect()),
                    6 => (text!("$setElementOrder/{key}"), with_directives(value, &mut Choices(&[]))),
                    7 => (text!("$deleteFromPrimitiveList/{key}"), value.clone()),
                    _ => continue,
                };
                directed.insert(&directive, if choices.is_one_in(8) { choices.json(8) } else { argument });
            }
            directed.into()
        }
        scalar => scalar.clone(),
    }
}

/// What was applied by force can be applied again, with no conflict and to no effect.
fn check_apply(_: &Map, _: &'static Record, choices: &mut Choices<'_>) {
    let mut live = None;
    for _ in 0..choices.below(4) {
        let (manager, spec) = (choices.among(&["one", "two"]), choices.record(PodSpec::RECORD, 1));
        let config = map! { "apiVersion": "v1", "kind": "Pod", "metadata": map! { "name": "a" }, "spec": spec };
        let (now, scope) = (Timestamp::UNIX_EPOCH, Scope::ALL);
        let writer = Writer { manager, api_version: "v1", subresource: "", scope, now, versions: None };
        let applied = |live: Option<&Map>, force: bool| {
            let merged = apply(&Link::Static(Pod::RECORD), live, &config, &writer, force).ok()?;
            conformed(&merged.into(), Pod::RECORD).ok()
        };
        let Some(once) = applied(live.as_ref(), true) else { continue };
        assert!(has_readable_owners(&once));
        if !any_part(&config.clone().into(), &is_blank) {
            let twice = applied(Some(&once), false).unwrap_or_else(|| panic!("{config:?} is refused by {once:?}"));
            let spec_of = |pod: &Map| pod.get("spec").and_then(Value::as_map).cloned().unwrap_or_default();
            let is_same = PodSpec::RECORD.same(&spec_of(&once), &spec_of(&twice));
            assert!(is_same, "{config:?} made {once:?} of {live:?}, then {twice:?}");
        }
        live = Some(once);
    }
}

/// As upstream, what is pruned or not stored counts as a change each time that it is applied.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::Int(0) => true,
        Value::Text(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(map) => map.is_empty(),
        _ => false,
    }
}
