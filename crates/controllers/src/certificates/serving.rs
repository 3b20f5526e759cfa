//! Whether the names in a kubelet's request for a serving certificate are its own. The cluster's authority signs it,
//! and a node writes its own addresses, so it must not be able to pass for another node or for the API server.

use std::net::IpAddr;

use coracle_api::core::v1::{Node, shape};
use coracle_registry::{MASTER_LEASES, Registry, Summary};

use super::request::{Alias, Asked};

struct Addresses(Vec<IpAddr>);

impl Summary for Addresses {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        Self(node.status().addresses().iter().filter_map(|it| it.address().parse().ok()).collect())
    }
}

pub(super) fn are_names_its_own(registry: &Registry, asked: &Asked) -> bool {
    let (nodes, name) = (registry.objects::<shape::Node>(), asked.common_name.strip_prefix("system:node:"));
    let Some(name) = name else { return false };
    let Some(node) = nodes.get("", name) else { return false };
    let is_own = |address: IpAddr| {
        let is_anothers = nodes.any(|it| it.name() != name && it.summary::<Addresses>().0.contains(&address));
        let is_of_a_service = registry.settings().service_ranges.iter().any(|range| range.contains(&address));
        node.summary::<Addresses>().0.contains(&address) && !is_anothers && !is_of_a_service && !address.is_loopback()
    };
    asked.aliases.iter().all(|(sort, alias)| match sort {
        Alias::Dns => alias == name.as_bytes() && !could_name_a_service(name),
        _ => address_in(alias).is_some_and(is_own),
    })
}

/// Whether it has one of this server's own addresses, or that of another server on the same store.
pub(super) fn names_an_api_server(registry: &Registry, own: &[IpAddr], asked: &Asked) -> bool {
    let leases = registry.store().snapshot(registry.store().collection(MASTER_LEASES));
    let is_a_servers =
        |address: IpAddr| own.contains(&address) || leases.iter(None).any(|lease| lease.name().parse() == Ok(address));
    asked.aliases.iter().any(|(sort, alias)| *sort == Alias::Ip && address_in(alias).is_some_and(is_a_servers))
}

fn could_name_a_service(name: &str) -> bool {
    matches!(name, "localhost" | "kubernetes" | "kubernetes.default") || name.split('.').skip(2).any(|it| it == "svc")
}

fn address_in(bytes: &[u8]) -> Option<IpAddr> {
    let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    address.ok().map(|address| address.to_canonical())
}
