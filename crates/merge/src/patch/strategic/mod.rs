//! Strategic merge patch: a merge patch in which the schema says how lists merge, and keys that start with `$` say more.

mod list;
mod order;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use coracle_object::schema::{Field, Record};
use coracle_object::{Map, Path, Schema, Status, Text, Value};

use self::list::ListField;
use super::without_nulls;
use crate::unclassified;

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder";
const DELETE_FROM_LIST: &str = "$deleteFromPrimitiveList";

/// Patches an object that conforms to `record`.
pub fn strategic_patch(object: &Map, patch: &Map, record: &Record) -> Result<Map, Status> {
    patch_map(object, patch, Some(record), Path::Root)
}

fn patch_map(current: &Map, patch: &Map, record: Option<&Record>, path: Path<'_>) -> Result<Map, Status> {
    if let Some(directive) = patch.get(PATCH) {
        let mut replacement = patch.clone();
        replacement.remove(PATCH);
        return match directive.as_str() {
            Some("replace") => Ok(replacement),
            Some("delete") => Ok(Map::new()),
            _ => Err(unknown_directive(directive, path)),
        };
    }
    let entries = current.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
    let mut target = Target { entries, record, path };
    if let Some(retained) = patch.get(RETAIN_KEYS) {
        target.retain(retained, patch)?;
    }
    let mut ordered = BTreeSet::new();
    for (directive, order) in patch.iter().filter(|(key, _)| key.starts_with(SET_ORDER)) {
        let order = as_list(order, path.key(directive))?;
        let key = subject(directive, SET_ORDER)?;
        target.patch_in_order(key, patch.get(key), order)?;
        ordered.insert(key);
    }
    for (key, value) in patch.iter() {
        if key.starts_with(DELETE_FROM_LIST) {
            target.patch(subject(key, DELETE_FROM_LIST)?, value, Intent::Subtract)?;
        } else if key != RETAIN_KEYS && !key.starts_with(SET_ORDER) && !ordered.contains(key.as_str()) {
            target.patch(key, value, Intent::Merge)?;
        }
    }
    Ok(target.entries.into_iter().collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    Merge,
    /// The patch lists scalars to take out.
    Subtract,
}

/// A map that is being patched.
struct Target<'a> {
    entries: BTreeMap<Text, Value>,
    record: Option<&'a Record>,
    path: Path<'a>,
}

impl<'a> Target<'a> {
    /// What the object's JSON has for `key`. Directives act only on what is there, be it an empty struct.
    fn current(&self, key: &str) -> Option<Value> {
        let stored = self.entries.get(key);
        let field = self.record.and_then(|record| record.field(key));
        field.map_or(stored, |field| field.shown(stored)).map(Value::parsed).map(Cow::into_owned)
    }

    fn field(&self, key: &str) -> Result<&'a Field, Status> {
        let field = self.record.and_then(|record| record.field(key));
        field.ok_or_else(|| unclassified(format_args!("{}: no schema says how to merge this", self.path.key(key))))
    }

    fn retain(&mut self, retained: &Value, patch: &Map) -> Result<(), Status> {
        let refusal = |why| Status::bad_request(format_args!("{}: {why}", self.path.key(RETAIN_KEYS)));
        let retained = retained.as_list().ok_or_else(|| refusal("must be a list".to_owned()))?;
        let retained: BTreeSet<&str> = retained.iter().filter_map(Value::as_str).collect();
        let is_directive =
            |key: &str| key == RETAIN_KEYS || key.starts_with(SET_ORDER) || key.starts_with(DELETE_FROM_LIST);
        let mut set = patch.iter().filter(|(key, value)| !value.is_null() && !is_directive(key));
        if let Some((key, _)) = set.find(|(key, _)| !retained.contains(key.as_str())) {
            return Err(refusal(format!("must list {key:?}, which the patch sets")));
        }
        self.entries.retain(|key, _| retained.contains(key.as_str()));
        Ok(())
    }

    fn patch(&mut self, key: &str, patch: &Value, intent: Intent) -> Result<(), Status> {
        let path = self.path.key(key);
        let patched = match (self.current(key), patch) {
            (_, Value::Null) => None,
            (Some(Value::Map(current)), Value::Map(patch)) => Some(Value::Map(match self.field(key)? {
                field if field.patch.replace => patch.clone(),
                field => patch_map(&current, patch, record_of(&field.schema), path)?,
            })),
            (Some(Value::List(current)), Value::List(patch)) => {
                Some(ListField::new(self.field(key)?, path)?.patch(&current, patch, intent)?.into())
            }
            _ if intent == Intent::Subtract => return Ok(()),
            _ => without_directives(&without_nulls(patch)),
        };
        match patched {
            Some(value) => self.entries.insert(key.into(), value),
            None => self.entries.remove(key),
        };
        Ok(())
    }

    fn patch_in_order(&mut self, key: &str, patch: Option<&Value>, order: &[Value]) -> Result<(), Status> {
        let (path, current) = (self.path.key(key), self.current(key));
        let current = current.as_ref().map(|current| as_list(current, path)).transpose()?;
        let patch = patch.map(|patch| as_list(patch, path)).transpose()?;
        let list = ListField::new(self.field(key)?, path)?;
        if current.is_some() || patch.is_some() {
            let patched = list.patch_in_order(current, patch, order)?;
            self.entries.insert(key.into(), patched.into());
        }
        Ok(())
    }
}

/// The field that a key such as `$setElementOrder/ports` is about.
fn subject<'a>(key: &'a str, directive: &str) -> Result<&'a str, Status> {
    let subject = key.strip_prefix(directive).and_then(|rest| rest.strip_prefix('/'));
    subject.ok_or_else(|| Status::bad_request(format_args!("{key:?} must have the form {directive}/FIELD")))
}

fn as_list<'a>(value: &'a Value, path: Path<'_>) -> Result<&'a [Value], Status> {
    value.as_list().ok_or_else(|| unclassified(format_args!("{path}: expected an array, found {}", value.sort())))
}

fn record_of(schema: &Schema) -> Option<&Record> {
    if let Schema::Record(record) = schema { Some(record) } else { None }
}

fn unknown_directive(directive: &Value, path: Path<'_>) -> Status {
    unclassified(format_args!("{}: unknown patch type {directive}: expected replace or delete", path.key(PATCH)))
}

/// Where there is nothing to patch, upstream drops each map that has a `$patch`, even one that says `replace`.
fn without_directives(value: &Value) -> Option<Value> {
    Some(match value {
        Value::Map(map) if map.contains_key(PATCH) => return None,
        Value::Map(map) => {
            Value::Map(map.iter().filter_map(|(key, value)| Some((key.clone(), without_directives(value)?))).collect())
        }
        Value::List(items) => items.iter().filter_map(without_directives).collect(),
        _ => value.clone(),
    })
}
