//! Which pods belong in the mesh.

use coracle_api::core::v1::Pod;
use coracle_object::{Map, Text, Value};
use serde::{Deserialize, Serialize};

pub(super) const MODE: &str = "istio.io/dataplane-mode";
pub(super) const REDIRECTION: &str = "ambient.istio.io/redirection";

/// A static pod has no identity, and a sidecar is a proxy already.
const EXCLUDING: [&str; 2] = ["kubernetes.io/config.mirror", "sidecar.istio.io/status"];

/// Its pods never join, and its labels say whether the cluster has a mesh at all.
pub(super) const SYSTEM: &str = "kube-system";

pub(super) fn has_mesh(system_labels: &Map) -> bool {
    system_labels.get("coracle.mesh/enabled").and_then(Value::as_str) == Some("true")
}

/// What a pod's own object says of the mesh.
#[derive(PartialEq)]
pub(crate) struct Standing {
    mode: Option<Text>,
    is_excluded: bool,
    terms: Terms,
    /// The annotation by which other pods' proxies know that it takes mutual TLS.
    pub(super) redirection: Option<Text>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) account: Text,
    pub(super) captures_dns: bool,
}

impl Standing {
    pub(crate) fn of(pod: Pod<'_>) -> Self {
        let annotations = pod.metadata().annotations();
        Self {
            mode: pod.metadata().labels().text(MODE).map(Text::new),
            is_excluded: pod.metadata().namespace() == SYSTEM
                || EXCLUDING.iter().any(|key| annotations.contains_key(key)),
            terms: Terms {
                account: Text::new(
                    Some(*pod.spec().service_account_name()).filter(|it| !it.is_empty()).unwrap_or("default"),
                ),
                captures_dns: annotations.text("ambient.istio.io/dns-capture") == Some("true"),
            },
            redirection: annotations.text(REDIRECTION).map(Text::new),
        }
    }

    /// `None` if the pod is to stay out.
    pub(super) fn terms_in(&self, namespace_labels: &Map) -> Option<Terms> {
        let is_wanted = match self.mode.as_deref() {
            Some("ambient") => true,
            Some("none") => false,
            _ => namespace_labels.get(MODE).and_then(Value::as_str) == Some("ambient"),
        };
        (is_wanted && !self.is_excluded).then(|| self.terms.clone())
    }
}
