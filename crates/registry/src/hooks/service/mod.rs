//! Gives services their addresses and node ports, and takes them back.
//!
//! An address is held by an IPAddress object of that name, which is written before its service and deleted after it.
//! What a crash leaves between the two is repaired at the next start. A node port is held by the service that names
//! it, or by a write that is under way, so there is nothing about ports to repair, unless the store is shared.

mod addresses;
mod ledger;
mod pool;
mod port_map;
mod ports;

use std::sync::Arc;

pub(crate) use addresses::{ALLOCATOR, MANAGED_BY, claim_for, is_claim_of};
use async_trait::async_trait;
use coracle_api::core::v1::{Service, ServiceDraft, shape};
use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_kinds::service::{choose_families, family_of, keep_allocations, normalize_cluster_ips};
use coracle_object::{Map, Problem, Qualified, Reason, Status};
use foldhash::HashSet;
use parking_lot::Mutex;
pub(crate) use port_map::{PortMap, Suspects};

use self::addresses::Claim;
use self::ledger::{Ledger, held_ports};
use super::{Hook, Reservation};
use crate::{Registry, Request};

/// Held for a write to the [`PortMap`], since of many at once all but one would lose.
type Turn = tokio::sync::Mutex<()>;

#[derive(Default)]
pub(super) struct Allocator {
    ledger: Arc<Mutex<Ledger>>,
    port_map: Arc<Turn>,
}

/// What one write has set aside, and what it will give up.
struct Allocation {
    ledger: Arc<Mutex<Ledger>>,
    port_map: Arc<Turn>,
    gained: Vec<Claim>,
    lost: Vec<Claim>,
    ports: Vec<i32>,
    lost_ports: Vec<i32>,
}

#[async_trait]
impl Hook for Allocator {
    async fn before_write(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &mut Map,
        old: Option<&Map>,
    ) -> Result<Option<Box<dyn Reservation>>, Status> {
        let service = ServiceDraft::over(object);
        complete(registry, service, old.map(Service::of))?;
        let (ledger, port_map) = (self.ledger.clone(), self.port_map.clone());
        let (gained, lost, ports, lost_ports) = Default::default();
        let mut allocation = Box::new(Allocation { ledger, port_map, gained, lost, ports, lost_ports });
        match allocation.fill(registry, service, old, request.is_dry_run).await {
            Ok(()) => Ok(Some(allocation)),
            Err(refusal) => {
                allocation.settle(registry, false).await;
                Err(refusal)
            }
        }
    }

    async fn after_delete(&self, registry: &Registry, old: &Map) {
        let claims = addresses::given_up(registry, Service::of(old), Service::blank());
        let (namespace, name) = (*Service::of(old).metadata().namespace(), *Service::of(old).metadata().name());
        let (endpoints, options) =
            (registry.own_request::<shape::Endpoints>(namespace, name), DeleteOptionsDraft::new());
        let ports = Vec::from_iter(held_ports(Service::of(old).spec()));
        let ((), (), deleted) = tokio::join!(
            addresses::release(registry, &claims),
            release_ports(registry, &self.port_map, &ports),
            registry.delete(&endpoints, &options)
        );
        if let Some(failure) = deleted.err().filter(|failure| failure.reason != Reason::NotFound) {
            tracing::warn!(namespace, name, error = ?failure.message, "a deleted service's Endpoints remain");
        }
    }
}

impl Allocation {
    async fn fill(
        &mut self,
        registry: &Registry,
        service: &mut ServiceDraft,
        old: Option<&Map>,
        is_dry_run: bool,
    ) -> Result<(), Status> {
        let source = addresses::Source { registry, ledger: &self.ledger, is_dry_run };
        source.assign(service, old, &mut self.gained).await?;
        self.assign_ports(registry, service, old, is_dry_run).await?;
        let old = old.map_or_else(Service::blank, Service::of);
        self.lost = addresses::given_up(registry, old, service.view());
        let kept: HashSet<i32> = held_ports(service.view().spec()).collect();
        self.lost_ports = held_ports(old.spec()).filter(|port| !kept.contains(port)).collect();
        Ok(())
    }

    /// A round that loses a port to another server sees that one's claim in the next.
    async fn assign_ports(
        &mut self,
        registry: &Registry,
        service: &mut ServiceDraft,
        old: Option<&Map>,
        is_dry_run: bool,
    ) -> Result<(), Status> {
        let asked = service.clone();
        loop {
            self.ports = ports::assign(registry, &self.ledger, service, old.map(Service::of), is_dry_run)?;
            if self.ports.is_empty() || !registry.store.is_shared() {
                return Ok(());
            }
            let _turn = self.port_map.lock().await;
            let is_claimed = PortMap::claim(registry, &self.ports).await;
            if is_claimed == Ok(true) {
                return Ok(());
            }
            self.ledger.lock().end_reservation(&std::mem::take(&mut self.ports));
            *service = is_claimed.map(|_| asked.clone())?;
        }
    }
}

async fn release_ports(registry: &Registry, turn: &Turn, ports: &[i32]) {
    if registry.store.is_shared() && !ports.is_empty() {
        let _turn = turn.lock().await;
        if let Err(failure) = PortMap::release(registry, ports).await {
            tracing::warn!(?ports, error = ?failure.message, "node ports stay taken until the next repair");
        }
    }
}

#[async_trait]
impl Reservation for Allocation {
    async fn settle(mut self: Box<Self>, registry: &Registry, is_written: bool) {
        release_ports(registry, &self.port_map, if is_written { &self.lost_ports } else { &self.ports }).await;
        self.ledger.lock().end_reservation(&std::mem::take(&mut self.ports));
        addresses::release(registry, if is_written { &self.lost } else { &self.gained }).await;
    }
}

/// A write that panics is never settled.
impl Drop for Allocation {
    fn drop(&mut self) {
        self.ledger.lock().end_reservation(&self.ports);
    }
}

/// All that can be filled in without allocating.
fn complete(registry: &Registry, service: &mut ServiceDraft, old: Option<Service<'_>>) -> Result<(), Status> {
    let old = old.map(Service::spec);
    if let Some(old) = old {
        keep_allocations(service.spec(), old);
    }
    normalize_cluster_ips(service.spec(), old);
    let families: Vec<_> = registry.settings.service_ranges.iter().map(|range| family_of(range.addr())).collect();
    choose_families(service, old, &families).map_err(|problems| invalid(service.view(), problems.as_slice()))
}

fn invalid(service: Service<'_>, problems: &[Problem]) -> Status {
    Status::invalid(Qualified { name: "Service", group: "" }, &service.metadata().name(), problems)
}
