//! Discovery as a document for each group and each version.

use std::cmp::Reverse;
use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_api::meta::v1::{
    APIGroupDraft, APIGroupListDraft, APIResourceDraft, APIResourceListDraft, APIVersionsDraft,
    GroupVersionForDiscoveryDraft,
};
use coracle_kinds::Nature;
use coracle_object::protobuf::TypeMeta;
use coracle_registry::{Endpoint, Served};
use ring::digest::{SHA256, digest};

use super::groups::{Group, GroupVersion};
use super::{foreign_group_version, verbs};

pub(super) fn core_versions(core: &[Group<'_>], address: SocketAddr) -> APIVersionsDraft {
    APIVersionsDraft::build(|list| {
        list.versions().extend(core.iter().flat_map(|group| &group.versions).map(|version| version.version));
        let way_in = list.server_address_by_client_cidrs().append();
        way_in.client_cidr().set("0.0.0.0/0");
        way_in.server_address().set(address.to_string());
    })
}

pub(super) fn group_list(groups: &[Group<'_>]) -> APIGroupListDraft {
    // Here, unlike in the aggregated form, upstream breaks a tie by the name of an APIService: `v1.example.com`.
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_cached_key(|group| {
        let services = group.versions.iter().map(|version| format!("{}.{}", version.version, group.name));
        (Reverse(group.priority()), services.min())
    });
    APIGroupListDraft::build(|list| list.groups().extend(groups.into_iter().map(group)))
}

pub(super) fn group(group: &Group<'_>) -> APIGroupDraft {
    let versions = group.versions.iter().map(|version| {
        GroupVersionForDiscoveryDraft::build(|entry| {
            entry.group_version().set(version.api_version);
            entry.version().set(version.version);
        })
    });
    APIGroupDraft::build(|entry| {
        entry.name().set(group.name);
        entry.versions().extend(versions.clone());
        *entry.preferred_version() = versions.clone().next().unwrap_or_default();
    })
}

pub(super) fn resource_list(version: &GroupVersion<'_>) -> APIResourceListDraft {
    APIResourceListDraft::build(|list| {
        list.group_version().set(version.api_version);
        list.resources().extend(version.metrics.iter().map(|resource| resource.classic()));
        for served in &version.kinds {
            list.resources().extend(served.endpoints.iter().map(|endpoint| resource(served, endpoint)));
        }
    })
}

fn resource(served: &Served, endpoint: &Endpoint) -> APIResourceDraft {
    let (mut entry, (group, version)) = (APIResourceDraft::new(), foreign_group_version(served, endpoint));
    entry.namespaced().set(served.resource.namespaced);
    entry.group().set(group);
    entry.version().set(version);
    entry.kind().set(endpoint.type_.meta().kind);
    entry.verbs().extend(verbs(served, endpoint));
    if !endpoint.subresource.is_empty() {
        entry.name().set(format!("{}/{}", served.plural(), endpoint.subresource));
        return entry;
    }
    entry.name().set(served.plural());
    entry.singular_name().set(&served.names.singular);
    entry.short_names().extend(&served.names.short_names);
    entry.categories().extend(&served.names.categories);
    if served.resource.nature == Nature::Stored {
        entry.storage_version_hash().set(version_hash(served.storage_type()));
    }
    entry
}

fn version_hash(TypeMeta { api_version, kind }: TypeMeta<'_>) -> String {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let name = [group, version, kind].join("/");
    STANDARD.encode(&digest(&SHA256, name.as_bytes()).as_ref()[..8])
}
