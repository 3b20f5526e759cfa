//! Upstream stores a CustomResourceDefinition as `v1beta1`, which it no longer serves.

use coracle_object::{Map, Value, map};

pub(super) const STORED_VERSION: &str = "apiextensions.k8s.io/v1beta1";

/// What each version states for itself, and the field of the stored spec that holds it if all state the same.
const COMMON: [(&str, &str); 4] = [
    ("schema", "validation"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
    ("selectableFields", "selectableFields"),
];

pub(super) fn to_stored(mut definition: Map) -> Map {
    definition.insert("apiVersion", STORED_VERSION);
    let spec = definition.slot("spec").make_map();
    let mut versions = take_versions(spec);
    versions.iter_mut().for_each(|version| rename_in_columns(version, "jsonPath", "JSONPath"));
    for (own, common) in COMMON {
        if versions.iter().all(|version| version.get(own) == versions[0].get(own)) {
            let removed = Vec::from_iter(versions.iter_mut().map(|version| version.remove(own)));
            put(spec, common, removed.into_iter().next().flatten());
        }
    }
    put(spec, "version", versions.first().and_then(|first| first.get("name")).cloned());
    spec.insert("versions", Value::from_iter(versions));
    if let Some(Value::Map(conversion)) = spec.get_mut("conversion")
        && let Some(Value::Map(mut webhook)) = conversion.remove("webhook")
    {
        put(conversion, "webhookClientConfig", webhook.remove("clientConfig"));
        put(conversion, "conversionReviewVersions", webhook.remove("conversionReviewVersions"));
    }
    keep_meaning_of_absence(spec, false);
    definition
}

pub(super) fn from_stored(mut definition: Map) -> Map {
    let spec = definition.slot("spec").make_map();
    let mut versions = take_versions(spec);
    if let Some(only) = spec.remove("version").filter(|_| versions.is_empty()) {
        versions.push(map! { "name": only, "served": true, "storage": true });
    }
    for (own, common) in COMMON {
        let common = spec.remove(common).filter(|common| !common.is_null());
        versions.iter_mut().for_each(|version| put(version, own, common.clone()));
    }
    versions.iter_mut().for_each(|version| rename_in_columns(version, "JSONPath", "jsonPath"));
    spec.insert("versions", Value::from_iter(versions));
    if let Some(Value::Map(conversion)) = spec.get_mut("conversion") {
        let mut webhook = Map::new();
        put(&mut webhook, "clientConfig", conversion.remove("webhookClientConfig"));
        put(&mut webhook, "conversionReviewVersions", conversion.remove("conversionReviewVersions"));
        put(conversion, "webhook", (!webhook.is_empty()).then(|| webhook.into()));
    }
    keep_meaning_of_absence(spec, true);
    definition
}

/// Left out, `preserveUnknownFields` is false in one version and true in the other.
fn keep_meaning_of_absence(spec: &mut Map, meaning: bool) {
    if spec.get("preserveUnknownFields").is_none_or(Value::is_null) {
        spec.insert("preserveUnknownFields", meaning);
    }
}

fn take_versions(spec: &mut Map) -> Vec<Map> {
    let versions = spec.remove("versions").unwrap_or_default();
    versions.as_list().unwrap_or_default().iter().filter_map(Value::as_map).cloned().collect()
}

fn rename_in_columns(version: &mut Map, old: &str, new: &str) {
    for column in version.get_mut("additionalPrinterColumns").into_iter().flat_map(Value::make_list) {
        let path = column.make_map().remove(old);
        put(column.make_map(), new, path);
    }
}

fn put(map: &mut Map, key: &str, value: Option<Value>) {
    value.into_iter().for_each(|value| map.insert(key, value));
}

#[cfg(test)]
mod tests {
    use coracle_object::json;

    use super::*;

    #[test]
    fn what_all_versions_share_is_stored_once_and_given_back_to_each() {
        let [served, stored] = [
            r#"{"preserveUnknownFields": false,
                "conversion": {"webhook": {"clientConfig": {"url": "u"}, "conversionReviewVersions": ["v1"]}},
                "versions": [{"name": "a", "schema": {"s": 1}, "additionalPrinterColumns": [{"jsonPath": ".p"}]},
                             {"name": "b", "schema": {"s": 1}}]}"#,
            r#"{"preserveUnknownFields": false, "version": "a", "validation": {"s": 1},
                "conversion": {"webhookClientConfig": {"url": "u"}, "conversionReviewVersions": ["v1"]},
                "versions": [{"name": "a", "additionalPrinterColumns": [{"JSONPath": ".p"}]}, {"name": "b"}]}"#,
        ]
        .map(|spec| map! { "apiVersion": STORED_VERSION, "spec": json::parse(spec.as_bytes()).unwrap() });
        assert_eq!((to_stored(served.clone()), from_stored(stored.clone())), (stored, served));
    }
}
