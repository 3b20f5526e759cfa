//! Places where an object of any version names an old one.

use coracle_object::Value;
use coracle_object::protobuf::TypeMeta;

use super::versions::successor;
use crate::manifests::Remark;
use crate::manifests::loose::{get, get_mut, items, text};

/// Where the resources of the group `extensions` went.
const MOVED: [(&str, &str); 5] = [
    ("daemonsets", "apps"),
    ("deployments", "apps"),
    ("replicasets", "apps"),
    ("ingresses", "networking.k8s.io"),
    ("networkpolicies", "networking.k8s.io"),
];

pub(super) fn update(object: &mut Value, remarks: &mut Vec<Remark>) {
    let owners = 0..items(object, "metadata.ownerReferences").len();
    let mut fields: Vec<String> = owners.map(|index| format!("metadata.ownerReferences[{index}]")).collect();
    match (text(object, "apiVersion"), text(object, "kind")) {
        ("autoscaling/v1", "HorizontalPodAutoscaler") => fields.push("spec.scaleTargetRef".into()),
        ("autoscaling/v2", "HorizontalPodAutoscaler") => {
            let metrics = 0..items(object, "spec.metrics").len();
            fields.push("spec.scaleTargetRef".into());
            fields.extend(metrics.map(|index| format!("spec.metrics[{index}].object.describedObject")));
        }
        ("rbac.authorization.k8s.io/v1", "ClusterRole" | "Role") => remarks.extend(lapsed_grants(object)),
        _ => {}
    }
    for field in fields {
        let Some(reference) = get_mut(object, &field) else { continue };
        let old = TypeMeta { api_version: text(reference, "apiVersion"), kind: text(reference, "kind") };
        if let Some(new) = successor(old) {
            remarks
                .push(Remark::note(&format!("{field}.apiVersion"), format_args!("{} is now {new}", old.api_version)));
            reference.make_map().insert("apiVersion", new);
        }
    }
}

/// A rule for a group that is gone grants nothing. Granting more is for the role's author to decide.
fn lapsed_grants(role: &Value) -> Vec<Remark> {
    let rules = get(role, "rules").and_then(Value::as_list).unwrap_or_default();
    let names = |rule: &Value, list: &str, wanted: &str| {
        let mut named = get(rule, list).and_then(Value::as_list).unwrap_or_default().iter().filter_map(Value::as_str);
        named.any(|name| name.split('/').next() == Some(wanted))
    };
    let lapsed = MOVED.into_iter().filter_map(|(resource, group)| {
        let grants = |rule, group| names(rule, "apiGroups", group) && names(rule, "resources", resource);
        let index = rules.iter().position(|rule| grants(rule, "extensions"))?;
        let why = format!("{resource} have moved from extensions to {group}, where this role does not grant them");
        (!rules.iter().any(|rule| grants(rule, group)))
            .then(|| Remark::warning(&format!("rules[{index}].apiGroups"), why))
    });
    lapsed.collect()
}
