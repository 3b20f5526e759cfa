//! What the benchmarks write.

use serde_json::{Map, Value, json};

pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub(crate) const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// The spec of a pod as a chart would write it.
pub(crate) fn typical_spec() -> Value {
    let probe = json!({ "httpGet": { "path": "/healthz", "port": "http" }, "periodSeconds": 5 });
    let from_secret = json!({ "secretKeyRef": { "name": "database", "key": "password" } });
    let apart =
        json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { "app": "shop" } } });
    json!({
        "initContainers": [{ "name": "migrate", "image": "shop:2.1", "args": ["migrate"] }],
        "containers": [{
            "name": "shop", "image": "shop:2.1", "ports": [{ "name": "http", "containerPort": 8080 }],
            "env": [{ "name": "LOG_LEVEL", "value": "info" }, { "name": "PASSWORD", "valueFrom": from_secret }],
            "resources": { "requests": { "cpu": "250m", "memory": "256Mi" }, "limits": { "memory": "512Mi" } },
            "readinessProbe": probe, "livenessProbe": probe,
            "securityContext": { "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
            "volumeMounts": [{ "name": "settings", "mountPath": "/etc/shop" }, { "name": "cache", "mountPath": "/cache" }],
        }],
        "volumes": [{ "name": "settings", "configMap": { "name": "shop" } }, { "name": "cache", "emptyDir": {} }],
        "nodeSelector": { "kubernetes.io/os": "linux" },
        "affinity": { "podAntiAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 50, "podAffinityTerm": apart }] } },
    })
}

pub(crate) fn small_spec() -> Value {
    json!({ "containers": [{ "name": "app", "image": "app:1", "resources": { "requests": { "cpu": "100m" } } }] })
}

/// A small one whose pods must keep off each other's nodes, and spread evenly over zones.
pub(crate) fn spread_spec(app: &str) -> Value {
    let (mut spec, own) = (small_spec(), json!({ "matchLabels": { "app": app } }));
    let apart = json!([{ "topologyKey": "kubernetes.io/hostname", "labelSelector": own }]);
    spec["affinity"] = json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": apart } });
    spec["topologySpreadConstraints"] = json!([{
        "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own,
    }]);
    spec
}

pub(crate) fn deployment(name: &str, replicas: usize, pod: Value) -> Value {
    let labels = json!({ "app": name });
    let template = json!({ "metadata": { "labels": labels }, "spec": pod });
    let spec = json!({ "replicas": replicas, "selector": { "matchLabels": labels }, "template": template });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name }, "spec": spec })
}

pub(crate) fn ready_node(name: &str) -> Value {
    let capacity = json!({ "cpu": "32", "memory": "128Gi", "pods": "110" });
    let status = json!({ "capacity": capacity, "conditions": [{ "type": "Ready", "status": "True" }] });
    json!({ "metadata": { "name": name, "labels": { "kubernetes.io/hostname": name } }, "status": status })
}

/// About 43 kB, which is the mean of Gateway API's and Istio's.
pub(crate) fn definition(number: usize) -> Value {
    fn schema(depth: usize) -> Value {
        let description = "What this field is for, and what happens when it is left out. ".repeat(2);
        if depth == 0 {
            return json!({ "type": "string", "maxLength": 253, "description": description });
        }
        let properties = Map::from_iter((0..6).map(|at| (format!("field{at}"), schema(depth - 1))));
        let rules = json!([{ "rule": "has(self.field0) || !has(self.field1)" }]);
        json!({ "type": "object", "properties": properties, "x-kubernetes-validations": rules })
    }
    let root = json!({ "type": "object", "properties": { "spec": schema(3) } });
    json!({
        "metadata": { "name": format!("things{number}.example.com") },
        "spec": {
            "group": "example.com", "scope": "Namespaced",
            "names": { "plural": format!("things{number}"), "kind": format!("Thing{number}") },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": root } }],
        },
    })
}
