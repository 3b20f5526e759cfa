//! Discovery as one document for all groups.

use coracle_api::apidiscovery::v2::{APIGroupDiscoveryListDraft, APIResourceDiscoveryDraft};
use coracle_api::meta::v1::GroupVersionKindDraft;
use coracle_registry::{Endpoint, Served};

use super::groups::Group;
use super::{foreign_group_version, verbs};

/// The `g`, `v` and `as` with which a client asks for this form.
pub(super) const CONVERSION: [&str; 3] = ["apidiscovery.k8s.io", "v2", "APIGroupDiscoveryList"];

pub(super) fn group_list(groups: &[Group<'_>]) -> APIGroupDiscoveryListDraft {
    let mut list = APIGroupDiscoveryListDraft::new();
    for group in groups {
        let item = list.items().append();
        item.metadata().name().set(group.name);
        for version in &group.versions {
            let (entry, offered) = (item.versions().append(), version.remote.map(|remote| &remote.offer.discovery));
            if let Some(Some(offered)) = offered {
                entry.assign(offered.view());
            }
            entry.version().set(version.version);
            entry.resources().extend(version.kinds.iter().map(|served| resource(served)));
            entry.resources().extend(version.metrics.iter().map(|resource| resource.aggregated()));
            entry.freshness().set(if matches!(offered, Some(None)) { "Stale" } else { "Current" });
        }
    }
    list
}

fn resource(served: &Served) -> APIResourceDiscoveryDraft {
    let mut entry = APIResourceDiscoveryDraft::new();
    entry.resource().set(served.plural());
    entry.scope().set(if served.resource.namespaced { "Namespaced" } else { "Cluster" });
    entry.singular_resource().set(&served.names.singular);
    entry.short_names().extend(&served.names.short_names);
    entry.categories().extend(&served.names.categories);
    for endpoint in &served.endpoints {
        if endpoint.subresource.is_empty() {
            entry.response_kind().set(response_kind(served, endpoint));
            entry.verbs().extend(verbs(served, endpoint));
        } else {
            let part = entry.subresources().append();
            part.subresource().set(endpoint.subresource);
            part.response_kind().set(response_kind(served, endpoint));
            part.verbs().extend(verbs(served, endpoint));
        }
    }
    entry
}

fn response_kind(served: &Served, endpoint: &Endpoint) -> GroupVersionKindDraft {
    let (group, version) = match foreign_group_version(served, endpoint) {
        ("", "") if served.is_custom() => (served.group(), served.version()),
        foreign => foreign,
    };
    GroupVersionKindDraft::build(|kind| {
        kind.group().set(group);
        kind.version().set(version);
        kind.kind().set(endpoint.type_.meta().kind);
    })
}
