//! Lets kubectl move between client-side apply, which keeps its last configuration in an annotation, and server-side.

use coracle_object::schema::Record;
use coracle_object::{Map, Value, json};

use crate::fields::FieldSet;
use crate::walk::{Form, check, claim, compare};
use crate::{Scope, Writer};

const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
const KUBECTL: &str = "kubectl";

/// What validation allows for the keys and values of all annotations together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

fn annotations(object: &Map) -> Option<&Map> {
    object.get("metadata")?.get("annotations")?.as_map()
}

fn last_applied<'a>(object: &'a Map, writer: &Writer<'_>) -> Option<&'a str> {
    annotations(object)?.get(ANNOTATION)?.as_str().filter(|text| !text.is_empty() && writer.manager == KUBECTL)
}

/// The fields that kubectl may take without a conflict: those that it applied client-side, and that are still as it
/// left them. `live` is in its JSON form.
pub(super) fn inherited(record: &Record, live: &Map, writer: &Writer<'_>) -> Option<FieldSet> {
    let last = json::parse(last_applied(live, writer)?.as_bytes()).ok()?.into_map()?;
    if ["apiVersion", "kind"].iter().any(|name| last.get(name) != live.get(name)) {
        return None;
    }
    check(record, &last).and_then(|()| check(record, live)).ok()?;
    let since = compare(record, &last, live, Form::Json, Scope::ALL).ok()?;
    let mut inherited = claim(record, &last, Scope::ALL).ok()?;
    inherited.subtract(&since.written);
    inherited.subtract(&since.removed);
    Some(inherited)
}

/// Keeps the annotation true where there is one, so that kubectl can go back to client-side apply.
pub(super) fn refresh(applied: &mut Map, config: &Map, writer: &Writer<'_>) {
    if last_applied(applied, writer).is_none() {
        return;
    }
    let mut config = config.clone();
    if annotations(&config).is_some() {
        annotations_mut(&mut config).remove(ANNOTATION);
    } else if let Some(Value::Map(metadata)) = config.get_mut("metadata") {
        metadata.remove("annotations");
    }
    let annotations = annotations_mut(applied);
    annotations.insert(ANNOTATION, format!("{}\n", Value::Map(config)));
    let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if bytes > MAX_ANNOTATION_BYTES {
        annotations.remove(ANNOTATION);
    }
}

fn annotations_mut(object: &mut Map) -> &mut Map {
    object.slot("metadata").make_map().slot("annotations").make_map()
}
