//! What is taken, derived from the store and brought up to date only when someone is about to allocate.

use std::collections::BTreeSet;
use std::net::IpAddr;

use coracle_api::Shape;
use coracle_api::core::v1::{ServiceSpec, shape::Service};
use coracle_api::networking::v1::shape::IPAddress;
use coracle_kinds::service::{cluster_addresses, has_node_ports, needs_health_check_port};
use coracle_store::Revision;
use foldhash::HashSet;

use super::pool::{Bands, Pool};
use crate::{Registry, Stored};

#[derive(Default)]
pub(super) struct Ledger {
    claims: Derived<Pool>,
    services: Derived<InUse>,
    /// The ports of writes that are under way. One leaves here only after its write shows in the store.
    reserved_ports: HashSet<i32>,
    /// On a shared store, those that any server has claimed.
    pub(super) claimed_ports: BTreeSet<i32>,
}

#[derive(Default)]
struct InUse {
    /// These stay taken even if someone deletes their IPAddress objects.
    addresses: Pool,
    ports: Pool,
}

impl Ledger {
    pub(super) fn catch_up(&mut self, registry: &Registry) {
        self.claims.catch_up(registry, |claims, claim: Stored<IPAddress>, is_present| {
            claim.name().parse().into_iter().for_each(|address| claims.mark(number_of(address), is_present));
        });
        self.services.catch_up(registry, |in_use, service: Stored<Service>, is_present| {
            let service = service.decode();
            let spec = service.view().spec();
            cluster_addresses(spec).for_each(|address| in_use.addresses.mark(number_of(address), is_present));
            held_ports(spec).for_each(|port| in_use.ports.mark(port as u128, is_present));
        });
    }

    pub(super) fn has_address(&self, address: IpAddr) -> bool {
        [&self.claims.value, &self.services.value.addresses].iter().any(|pool| pool.contains(number_of(address)))
    }

    pub(super) fn free_address(&self, bands: &Bands) -> Option<IpAddr> {
        let number = self.claims.value.pick(bands, |number| !self.services.value.addresses.contains(number))?;
        Some(IpAddr::V6(number.into()).to_canonical())
    }

    pub(super) fn has_port(&self, port: i32) -> bool {
        self.is_spoken_for(port) || self.services.value.ports.contains(port as u128)
    }

    pub(super) fn free_port(&self, bands: &Bands, besides: &HashSet<i32>) -> Option<i32> {
        let is_free = |port| !self.is_spoken_for(port) && !besides.contains(&port);
        self.services.value.ports.pick(bands, |port| is_free(port as i32)).map(|port| port as i32)
    }

    fn is_spoken_for(&self, port: i32) -> bool {
        self.reserved_ports.contains(&port) || self.claimed_ports.contains(&port)
    }

    pub(super) fn reserve(&mut self, ports: &[i32]) {
        self.reserved_ports.extend(ports);
    }

    pub(super) fn end_reservation(&mut self, ports: &[i32]) {
        for port in ports {
            self.reserved_ports.remove(port);
        }
    }
}

/// Both families on one line of numbers.
pub(super) fn number_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().into(),
        IpAddr::V6(address) => address.into(),
    }
}

/// Those that its ports hold. An alias may name some too, but holds none.
pub(super) fn node_ports(spec: ServiceSpec<'_>) -> impl Iterator<Item = i32> {
    spec.ports().iter().map(|port| *port.node_port()).filter(move |port| *port != 0 && has_node_ports(spec))
}

/// Those, and the one for health checks.
pub(super) fn held_ports(spec: ServiceSpec<'_>) -> impl Iterator<Item = i32> {
    node_ports(spec).chain(needs_health_check_port(spec).then(|| *spec.health_check_node_port()))
}

/// A value that follows from all the objects of one kind.
#[derive(Default)]
struct Derived<T> {
    value: T,
    revision: Option<Revision>,
}

impl<T: Default> Derived<T> {
    /// Tells `note` of each object that has come or gone. It starts over if the store has forgotten what changed.
    fn catch_up<S: Shape>(&mut self, registry: &Registry, note: impl Fn(&mut T, Stored<S>, bool)) {
        let (store, objects) = (registry.store(), registry.objects::<S>());
        let Some(changes) = self.revision.and_then(|seen| store.changes_since(objects.collection(), seen).ok()) else {
            let snapshot = store.snapshot(objects.collection());
            *self = Self { value: T::default(), revision: Some(snapshot.revision()) };
            let all = snapshot.iter(None).filter_map(|object| objects.cast(object));
            return all.for_each(|object| note(&mut self.value, object, true));
        };
        for change in changes {
            let [old, new] = objects.sides(&change).unwrap_or_default();
            old.into_iter().for_each(|old| note(&mut self.value, old, false));
            new.into_iter().for_each(|new| note(&mut self.value, new, true));
            self.revision = Some(change.revision);
        }
    }
}
