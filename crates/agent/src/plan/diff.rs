//! The fields in which two objects differ, one to a row.

use coracle_object::{Map, Value};
use itertools::Itertools;
use similar::{ChangeTag, TextDiff};

use crate::answer::Doc;
use crate::loose::Loose;

const PATIENCE: std::time::Duration = std::time::Duration::from_millis(200);

pub(super) struct Difference {
    pub(super) path: String,
    pub(super) from: Doc,
    pub(super) to: Doc,
    pub(super) is_removal: bool,
}

pub(super) fn between(before: &Map, after: &Map) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(String::new(), &before.clone().into(), &after.clone().into(), &mut found);
    found
}

fn compare(path: String, before: &Value, after: &Value, found: &mut Vec<Difference>) {
    let both = |test: fn(&Value) -> bool| [before, after].iter().all(|it| it.is_null() || test(it));
    let [old, new] = [before, after].map(|value| value.as_list().unwrap_or_default());
    if before == after {
    } else if both(|it| it.as_map().is_some()) && before.root().len() + after.root().len() > 0 {
        for key in before.root().keys().merge(after.root().keys()).dedup() {
            let path = if key.contains('.') { format!("{path}[{key}]") } else { format!("{path}.{key}") };
            let [old, new] = [before, after].map(|it| it.get(key).unwrap_or(&Value::Null));
            compare(path.trim_start_matches('.').to_owned(), old, new, found);
        }
    } else if both(|it| it.as_list().is_some_and(|items| items.iter().all(|item| item.as_map().is_some())))
        && old.len() + new.len() > 0
    {
        compare_lists(&path, old, new, found);
    } else if let (Some(old), Some(new)) = (before.as_str(), after.as_str())
        && old.trim_end().contains('\n')
        && !old.lines().eq(new.lines())
    {
        let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
        for change in lines.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal) {
            let (line, number) =
                (change.value().trim_end_matches('\n'), change.old_index().or(change.new_index()).unwrap_or(0) + 1);
            let [from, to] =
                [ChangeTag::Delete, ChangeTag::Insert].map(|tag| (change.tag() == tag).then_some(line).into());
            found.push(Difference { path: format!("{path} line {number}"), from, to, is_removal: false });
        }
    } else {
        let cell = |value: &Value| {
            if value.as_list().is_some() || value.as_map().is_some() {
                Doc::from(value).plain().into()
            } else {
                value.into()
            }
        };
        found.push(Difference { path, from: cell(before), to: cell(after), is_removal: after.is_null() });
    }
}

/// By name where the items have names of their own, and otherwise by place.
fn compare_lists(path: &str, old: &[Value], new: &[Value], found: &mut Vec<Difference>) {
    let is_named = |items: &[Value]| items.iter().map(|it| it.text("name")).chain([""]).all_unique();
    let keyed = |items: &[Value], by_name: bool| -> Vec<(String, Value)> {
        let key = |(at, item): (usize, &Value)| {
            let mut rest = item.root().clone();
            if by_name && rest.len() > 1 {
                rest.remove("name");
            }
            (if by_name { item.text("name").to_owned() } else { at.to_string() }, rest.into())
        };
        items.iter().enumerate().map(key).collect()
    };
    let (by_name, count) = (is_named(old) && is_named(new), found.len());
    let [old, new] = [old, new].map(|items| keyed(items, by_name));
    let [old_items, new_items] =
        [&old, &new].map(|items| Map::from_iter(items.iter().map(|(key, it)| (key.as_str(), it.clone()))));
    for key in old.iter().chain(&new).map(|(key, _)| key).unique() {
        let [old, new] = [&old_items, &new_items].map(|items| items.get(key).unwrap_or(&Value::Null));
        compare(format!("{path}[{key}]"), old, new, found);
    }
    if found.len() == count {
        let [from, to] = [old, new].map(|items| items.iter().map(|(key, _)| key).join(" ").into());
        found.push(Difference { path: format!("{path} order"), from, to, is_removal: false });
    }
}
