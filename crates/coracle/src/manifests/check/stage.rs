//! The order in which objects are tried, so that the order in which they were written does not matter.

use std::collections::HashSet;

use coracle_object::Value;

use crate::manifests::{Manifest, loose};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// What other objects live in or are defined by.
    Homes,
    /// What admission policies read.
    Parameters,
    Policies,
    /// What other admission reads, and Services whose addresses must not be handed to others first.
    Rules,
    Rest,
}

pub(super) fn in_order(manifests: &[Manifest]) -> Vec<(Stage, &Manifest)> {
    let specs = manifests.iter().filter_map(|manifest| Some((manifest.text("kind"), manifest.object.get("spec")?)));
    let policies = specs.filter(|(kind, _)| *kind == "ValidatingAdmissionPolicy");
    let parameters: HashSet<&str> = policies.map(|(_, spec)| loose::text(spec, "paramKind.kind")).collect();
    let stage_of = |manifest: &Manifest| match manifest.text("kind") {
        "Namespace" | "CustomResourceDefinition" => Stage::Homes,
        "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => Stage::Policies,
        kind if parameters.contains(kind) => Stage::Parameters,
        "IngressClass" | "LimitRange" | "PriorityClass" | "ResourceQuota" | "RuntimeClass" | "ServiceAccount"
        | "ServiceCIDR" | "StorageClass" => Stage::Rules,
        "Service" if manifest.object.get("spec").is_some_and(states_address) => Stage::Rules,
        _ => Stage::Rest,
    };
    let mut staged: Vec<_> = manifests.iter().map(|manifest| (stage_of(manifest), manifest)).collect();
    staged.sort_by_key(|(stage, _)| *stage);
    staged
}

fn states_address(spec: &Value) -> bool {
    let ports = spec.get("ports").and_then(Value::as_list).unwrap_or_default();
    ports.iter().any(|port| port.get("nodePort").is_some())
        || ["clusterIP", "clusterIPs", "healthCheckNodePort"].iter().any(|key| spec.get(key).is_some())
}
