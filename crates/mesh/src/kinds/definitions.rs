//! The definitions that a cluster gets if it does not have Istio's own.

use coracle_api::apiextensions::v1::CustomResourceDefinitionDraft;
use coracle_object::{Oddities, Value, map, yaml};

/// Each has the names and versions of Istio's, so that Istio's can later take its place.
pub(crate) fn all() -> Result<Vec<CustomResourceDefinitionDraft>, String> {
    let table = yaml::parse(include_bytes!("definitions.yaml"), &mut Oddities::default());
    let table = table.map_err(|cause| cause.to_string())?;
    table.get("kinds").and_then(Value::as_list).unwrap_or_default().iter().map(define).collect()
}

fn define(row: &Value) -> Result<CustomResourceDefinitionDraft, String> {
    let part = |key: &str| row.get(key).cloned().unwrap_or_default();
    let (group, names, versions) = (part("group"), part("names"), part("versions"));
    let name = [names.get("plural"), Some(&group)].map(|part| part.and_then(Value::as_str).unwrap_or_default());
    let version = |name: &Value| {
        map! {
            "name": name.clone(),
            "served": true,
            "storage": name.as_str() == Some("v1"),
            "subresources": map! { "status": map! {} },
            "additionalPrinterColumns": part("columns"),
            "schema": map! { "openAPIV3Schema": part("schema") },
        }
    };
    let versions: Value = versions.as_list().unwrap_or_default().iter().map(version).collect();
    let definition = map! {
        "metadata": map! { "name": name.join(".") },
        "spec": map! { "group": group.clone(), "scope": "Namespaced", "names": names.clone(), "versions": versions },
    };
    CustomResourceDefinitionDraft::from_yaml(&Value::from(definition).to_string())
}
