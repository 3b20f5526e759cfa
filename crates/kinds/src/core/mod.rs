//! The core group, served under `/api/v1`.

mod binding;
mod component_status;
mod config_map;
mod endpoints;
pub(crate) mod event;
mod limit_range;
mod namespace;
mod node;
mod persistent_volume;
mod persistent_volume_claim;
pub(crate) mod pod;
mod pod_template;
mod replication_controller;
mod resource_quota;
mod secret;
pub mod service;
mod service_account;

pub(crate) use self::persistent_volume::validate_inline_volume;
use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(binding::Bindings),
        Kind::of(component_status::ComponentStatuses),
        Kind::of(config_map::ConfigMaps),
        Kind::of(endpoints::EndpointLists),
        Kind::of(event::Events),
        Kind::of(limit_range::LimitRanges),
        Kind::of(namespace::Namespaces),
        Kind::of(node::Nodes),
        Kind::of(persistent_volume::PersistentVolumes),
        Kind::of(persistent_volume_claim::PersistentVolumeClaims),
        Kind::of(pod::Pods),
        Kind::of(pod_template::PodTemplates),
        Kind::of(replication_controller::ReplicationControllers),
        Kind::of(resource_quota::ResourceQuotas),
        Kind::of(secret::Secrets),
        Kind::of(service::Services),
        Kind::of(service_account::ServiceAccounts),
    ]
}
