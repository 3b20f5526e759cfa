//! Paths into values that have been held to no schema. Nothing here overwrites a value of an unexpected shape.

use coracle_object::{Map, Value};

pub fn join(outer: &str, inner: &str) -> String {
    format!("{outer}.{inner}").trim_matches('.').to_owned()
}

/// The path in a note of `Oddities`, such as `unknown field "spec.a"`.
pub fn path_in(note: &str) -> &str {
    note.split_once('"').map_or("", |(_, path)| path.trim_end_matches('"'))
}

/// What stands at `a.b`, unless that is null.
pub fn get<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, Value::get).filter(|found| !found.is_null())
}

/// Empty if there is no text there.
pub fn text<'a>(value: &'a Value, path: &str) -> &'a str {
    get(value, path).and_then(Value::as_str).unwrap_or_default()
}

/// What stands at a path as problems print it: `a[0].b`, where a key may itself have dots.
pub fn get_mut<'a>(value: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let (inner, rest) = match value {
        _ if path.is_empty() => return Some(value),
        Value::List(items) => {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            (items.to_mut().get_mut(index.parse::<usize>().ok()?)?, rest)
        }
        Value::Map(map) => {
            let mut ends = [path.len()].into_iter().chain(path.match_indices(['.', '[']).map(|(at, _)| at));
            let (key, rest) = path.split_at(ends.find(|end| map.contains_key(&path[..*end]))?);
            (map.get_mut(key)?, rest)
        }
        _ => return None,
    };
    get_mut(inner, rest.strip_prefix('.').unwrap_or(rest))
}

/// The items of the list at `path`, if there is one.
pub fn items<'a>(value: &'a mut Value, path: &str) -> &'a mut [Value] {
    match get_mut(value, path) {
        Some(Value::List(items)) => items.to_mut(),
        _ => &mut [],
    }
}

pub fn take(value: &mut Value, path: &str) -> Option<Value> {
    let (outer, key) = path.rsplit_once('.').unwrap_or(("", path));
    let Value::Map(map) = get_mut(value, outer)? else { return None };
    map.remove(key).filter(|taken| !taken.is_null())
}

/// Sets `a.b` if it is missing, null or empty text, and says whether it did.
pub fn fill(value: &mut Value, path: &str, content: impl Into<Value>) -> bool {
    let mut place = value;
    for key in path.split('.') {
        if place.is_null() {
            *place = Map::new().into();
        }
        let Value::Map(map) = place else { return false };
        place = map.slot(key);
    }
    let is_free = place.is_null() || place.as_str() == Some("");
    if is_free {
        *place = content.into();
    }
    is_free
}

/// Moves a field, unless its new place is taken.
pub fn shift(value: &mut Value, from: &str, to: &str) {
    if get(value, from).cloned().is_none_or(|content| fill(value, to, content)) {
        take(value, from);
    }
}
