//! The core group, served under `/api/v1`.

mod config_map;
mod event;
mod namespace;
mod node;
mod secret;
pub mod service;
mod service_account;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(config_map::ConfigMaps),
        Kind::of(event::Events),
        Kind::of(namespace::Namespaces),
        Kind::of(node::Nodes),
        Kind::of(secret::Secrets),
        Kind::of(service::Services),
        Kind::of(service_account::ServiceAccounts),
    ]
}
