//! The facts that only the served OpenAPI documents hold.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

/// Every definition by name. Documents differ only in which kinds they list for a shared type; the longest list wins.
pub(super) fn definitions(folder: &Path) -> Result<BTreeMap<String, Value>> {
    let kinds = |definition: &Value| definition["x-kubernetes-group-version-kind"].as_array().map_or(0, Vec::len);
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))? {
        let path = entry?.path();
        let document: Value = serde_json::from_slice(&fs::read(&path)?).with_context(|| path.display().to_string())?;
        for (name, definition) in document["components"]["schemas"].as_object().into_iter().flatten() {
            if all.get(name).is_none_or(|known| kinds(known) < kinds(definition)) {
                all.insert(name.clone(), definition.clone());
            }
        }
    }
    Ok(all)
}

pub(super) fn record_facts(definition: &Value) -> Vec<String> {
    let keys = ["x-kubernetes-group-version-kind", "x-kubernetes-unions"];
    let extensions: serde_json::Map<_, _> =
        keys.into_iter().filter_map(|key| Some((key.to_owned(), definition.get(key)?.clone()))).collect();
    let extensions = (!extensions.is_empty()).then(|| format!("extensions={}", Value::Object(extensions)));
    [fact("mapType", &definition["x-kubernetes-map-type"]), extensions].into_iter().flatten().map(as_one_word).collect()
}

pub(super) fn field_facts(definition: &Value, name: &str) -> Vec<String> {
    let property = &definition["properties"][name];
    let is_required = definition["required"].as_array().is_some_and(|names| names.iter().any(|listed| listed == name));
    let choices =
        [property, &property["items"], &property["additionalProperties"]].into_iter().find_map(|part| part.get("enum"));
    let facts = [
        is_required.then(|| "required".to_owned()),
        property.get("default").map(|default| format!("default={default}")),
        property.get("$ref").map(|_| "bareRef".to_owned()),
        fact("listType", &property["x-kubernetes-list-type"]),
        fact("listKeys", &property["x-kubernetes-list-map-keys"]),
        fact("mapType", &property["x-kubernetes-map-type"]),
        fact("patch", &property["x-kubernetes-patch-strategy"]),
        fact("mergeKey", &property["x-kubernetes-patch-merge-key"]),
        choices.and_then(|choices| fact("enum", choices)),
    ];
    facts.into_iter().flatten().map(as_one_word).collect()
}

fn as_one_word(fact: String) -> String {
    fact.replace(' ', r"\u0020")
}

fn fact(key: &str, value: &Value) -> Option<String> {
    let text = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        other => other.as_str()?.to_owned(),
    };
    Some(format!("{key}={text}"))
}
