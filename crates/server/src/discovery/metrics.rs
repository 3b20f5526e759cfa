//! `metrics.k8s.io` as discovery lists it while there are nodes to measure. Its kinds are not stored, and so not in the catalog.

use coracle_api::apidiscovery::v2::APIResourceDiscoveryDraft;
use coracle_api::meta::v1::APIResourceDraft;

use super::{Group, GroupVersion};

pub(crate) const GROUP: &str = "metrics.k8s.io";
pub(crate) const VERSION: &str = "v1beta1";
pub(crate) const API_VERSION: &str = "metrics.k8s.io/v1beta1";
const VERBS: [&str; 2] = ["get", "list"];

pub(crate) struct Resource {
    pub(crate) plural: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) is_namespaced: bool,
}

pub(crate) const RESOURCES: &[Resource] = &[
    Resource { plural: "nodes", kind: "NodeMetrics", is_namespaced: false },
    Resource { plural: "pods", kind: "PodMetrics", is_namespaced: true },
];

/// A definition that has taken the group keeps it.
pub(super) fn add_to(groups: &mut Vec<Group<'_>>) {
    if groups.iter().all(|group| group.name != GROUP) {
        let version = GroupVersion {
            group: GROUP,
            version: VERSION,
            api_version: API_VERSION,
            kinds: Vec::new(),
            remote: None,
            metrics: RESOURCES,
        };
        groups.push(Group { name: GROUP, versions: vec![version] });
    }
}

impl Resource {
    pub(super) fn classic(&self) -> APIResourceDraft {
        APIResourceDraft::build(|entry| {
            entry.name().set(self.plural);
            entry.namespaced().set(self.is_namespaced);
            entry.kind().set(self.kind);
            entry.verbs().extend(VERBS);
        })
    }

    pub(super) fn aggregated(&self) -> APIResourceDiscoveryDraft {
        APIResourceDiscoveryDraft::build(|entry| {
            entry.resource().set(self.plural);
            entry.scope().set(if self.is_namespaced { "Namespaced" } else { "Cluster" });
            entry.response_kind().edit().kind().set(self.kind);
            entry.verbs().extend(VERBS);
        })
    }
}
