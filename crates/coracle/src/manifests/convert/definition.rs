//! A beta CustomResourceDefinition could state things once for all its versions, and pruned nothing unless asked.

use coracle_object::{Map, Value, map};

use crate::manifests::Remark;
use crate::manifests::loose::{fill, get, get_mut, items, shift, take, text};

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
/// Each gets a copy of the schema.
const MAX_VERSIONS: usize = 64;

/// The name of each for all versions, and for one.
const SHARED: [(&str, &str); 3] = [
    ("spec.validation", "schema"),
    ("spec.subresources", "subresources"),
    ("spec.additionalPrinterColumns", "additionalPrinterColumns"),
];

pub(super) fn adapt(definition: &mut Value) -> Result<(), Remark> {
    let only_version = take(definition, "spec.version");
    if items(definition, "spec.versions").is_empty() {
        let name = only_version.ok_or_else(|| Remark::error("spec", "it names no version"))?;
        take(definition, "spec.versions");
        fill(definition, "spec.versions", Value::from_iter([map! { "name": name, "served": true, "storage": true }]));
    }
    if items(definition, "spec.versions").len() > MAX_VERSIONS {
        return Err(Remark::error("spec.versions", format_args!("at most {MAX_VERSIONS} can be converted")));
    }
    fill(definition, "spec.scope", "Namespaced");

    let prunes = take(definition, "spec.preserveUnknownFields") == Some(false.into());
    let shared = SHARED.map(|(for_all, for_one)| (for_one, take(definition, for_all)));
    for version in items(definition, "spec.versions") {
        for (field, content) in &shared {
            if let Some(content) = content {
                fill(version, field, content.clone());
            }
        }
        items(version, "additionalPrinterColumns").iter_mut().for_each(|column| shift(column, "JSONPath", "jsonPath"));
        fill(version, "schema.openAPIV3Schema.type", "object");
        if let Some(schema) = get_mut(version, "schema.openAPIV3Schema").filter(|_| !prunes) {
            keep_unknown_fields(schema, true);
        }
    }

    shift(definition, "spec.conversion.webhookClientConfig", "spec.conversion.webhook.clientConfig");
    shift(definition, "spec.conversion.conversionReviewVersions", "spec.conversion.webhook.conversionReviewVersions");
    if text(definition, "spec.conversion.strategy") == "Webhook" {
        fill(definition, "spec.conversion.webhook.conversionReviewVersions", Value::from_iter(["v1beta1"]));
    }
    Ok(())
}

/// Pruning starts anew in each field that a schema describes, so every one that may hold an object has to be marked.
fn keep_unknown_fields(schema: &mut Value, is_root: bool) {
    let is_described_map = get(schema, "additionalProperties").and_then(Value::as_map).is_some();
    let is_scalar = get(schema, "x-kubernetes-int-or-string").is_some();
    if matches!(text(schema, "type"), "object" | "") && !is_described_map && !is_scalar {
        fill(schema, PRESERVES, true);
    }
    if text(schema, "type") == "array" {
        fill(schema, "items", Map::new());
    }
    for key in ["items", "additionalProperties"] {
        get_mut(schema, key).into_iter().for_each(|inner| keep_unknown_fields(inner, false));
    }
    if let Some(Value::Map(properties)) = get_mut(schema, "properties") {
        // The server describes an object's own metadata.
        let own = properties.iter_mut().filter(|(name, _)| !is_root || name.as_str() != "metadata");
        own.for_each(|(_, inner)| keep_unknown_fields(inner, false));
    }
}
