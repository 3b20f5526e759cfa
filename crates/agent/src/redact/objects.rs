//! Finds credentials in an object, by the kind that it says it is and by the names of its fields.

use std::borrow::Cow;
use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::{Map, Value, json};

use super::{Hide, is_credential, text};
use crate::answer::Doc;
use crate::loose::{self, Loose};

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Maps whose keys are not the names of their values.
const LABELS: [&str; 4] = ["labels", "matchLabels", "nodeSelector", "selector"];

pub(super) fn conceal(object: &mut Map, hide: Hide<'_>) {
    loose::remove(object, &["metadata", "managedFields"]);
    loose::remove(object, &["metadata", "annotations", LAST_APPLIED]);
    let kind = object.kind().to_owned();
    let holds_credential = object.get("name").and_then(Value::as_str).is_some_and(is_credential);
    for (key, value) in object.iter_mut() {
        match (kind.as_str(), key.as_str()) {
            ("Secret", "data") | ("ConfigMap", "binaryData") => hide_all(value, true, hide),
            ("Secret", "stringData") => hide_all(value, false, hide),
            ("Secret", "metadata") => secret_metadata(value, hide),
            ("SecretList" | "ConfigMapList", "items") => {
                for item in value.make_list() {
                    item.make_map().insert("kind", kind.trim_end_matches("List"));
                    within(item, hide);
                }
            }
            (_, "value") if holds_credential => hide_all(value, false, hide),
            (_, key) if LABELS.contains(&key) && value.root().values().iter().all(|it| it.as_str().is_some()) => {
                by_shape(value, hide);
            }
            (_, key) => field(key, value, hide),
        }
    }
}

/// The messages of events and of containers' states, which may quote what a container printed.
pub(super) fn conceal_quotes(object: &mut Map, masked: &dyn Fn(&str) -> String) {
    let leads_there = |key: &str| {
        ["items", "status", "state", "lastState", "terminated", "waiting"].contains(&key)
            || key.ends_with("ontainerStatuses")
    };
    for (key, value) in object.iter_mut() {
        match value {
            Value::Text(text) if matches!(key.as_str(), "message" | "note") => *value = masked(text).into(),
            Value::Map(inner) if leads_there(key) => conceal_quotes(inner, masked),
            Value::List(items) if leads_there(key) => {
                for item in items.to_mut() {
                    if let Value::Map(inner) = item {
                        conceal_quotes(inner, masked);
                    }
                }
            }
            _ => {}
        }
    }
}

/// Each text that is one of these values, however short, unless it is a name.
pub(super) fn conceal_equals(object: &mut Map, values: &HashSet<Vec<u8>>, hide: Hide<'_>) {
    fn visit(value: &mut Value, values: &HashSet<Vec<u8>>, hide: Hide<'_>) {
        match value {
            Value::Map(inner) => conceal_equals(inner, values, hide),
            Value::List(items) => items.to_mut().iter_mut().for_each(|item| visit(item, values, hide)),
            Value::Text(text) if values.contains(text.as_bytes()) => *value = hide(text.as_bytes()).into(),
            _ => {}
        }
    }
    object.iter_mut().filter(|(key, _)| *key != "name").for_each(|(_, value)| visit(value, values, hide));
}

fn field(key: &str, value: &mut Value, hide: Hide<'_>) {
    let is_plain = |value: &Value| matches!(value, Value::Text(_) | Value::Int(_));
    let place = match value {
        Value::Map(inner) if inner.get("value").is_some_and(is_plain) && is_credential(key) => inner.slot("value"),
        Value::List(items) if items.iter().all(is_plain) && is_credential(key) => value,
        _ if is_plain(value) && is_credential(key) => return hide_all(value, false, hide),
        _ => return within(value, hide),
    };
    hide_all(place, false, hide);
    within(value, hide);
}

fn within(value: &mut Value, hide: Hide<'_>) {
    match value {
        Value::Map(inner) => conceal(inner, hide),
        Value::List(items) => {
            let mut follows_flag = false;
            for item in items.to_mut() {
                let flag = item.as_str().filter(|word| word.starts_with('-'));
                let is_flag = flag.is_some();
                let asks = flag.is_some_and(|flag| !flag.contains(['=', ' ']) && is_credential(flag));
                match std::mem::replace(&mut follows_flag, asks) && !is_flag {
                    true => hide_all(item, false, hide),
                    false => within(item, hide),
                }
            }
        }
        Value::Text(content) => {
            // Tools keep whole manifests in annotations.
            if content.trim_start().starts_with(['{', '['])
                && let Ok(original) = json::parse(content.as_bytes())
            {
                let mut embedded = original.clone();
                within(&mut embedded, hide);
                if embedded != original {
                    *value = Doc::from(&embedded).plain().into();
                }
            }
            by_shape(value, hide);
        }
        Value::Raw(_) => {
            *value = value.parsed().into_owned();
            within(value, hide);
        }
        _ => {}
    }
}

fn by_shape(value: &mut Value, hide: Hide<'_>) {
    match value {
        Value::Text(content) => {
            let clean = text::without_controls(content);
            if let Cow::Owned(masked) = text::with_hidden(&clean, text::suspects(&clean), hide)
                && masked != clean
            {
                *value = masked.into();
            }
        }
        Value::Map(inner) => inner.iter_mut().for_each(|(_, value)| by_shape(value, hide)),
        other => within(other, hide),
    }
}

fn secret_metadata(metadata: &mut Value, hide: Hide<'_>) {
    if let Some(Value::Map(annotations)) = metadata.make_map().get_mut("annotations") {
        let suspects = annotations.iter_mut().filter(|(key, _)| !coracle_client::is_harmless_annotation(key));
        suspects.for_each(|(_, value)| hide_all(value, false, hide));
    }
    within(metadata, hide);
}

fn hide_all(value: &mut Value, is_base64: bool, hide: Hide<'_>) {
    match value {
        Value::Null => {}
        Value::Map(inner) => inner.iter_mut().for_each(|(_, value)| hide_all(value, is_base64, hide)),
        Value::List(items) => items.to_mut().iter_mut().for_each(|item| hide_all(item, is_base64, hide)),
        Value::Text(text) if text.is_empty() || super::mark_at(text, 0) == Some(0..text.len()) => {}
        Value::Text(text) => {
            let decoded = is_base64.then(|| STANDARD.decode(text.as_bytes()).ok()).flatten();
            *value = hide(decoded.as_deref().unwrap_or(text.as_bytes())).into();
        }
        other => *other = hide(other.to_string().as_bytes()).into(),
    }
}
