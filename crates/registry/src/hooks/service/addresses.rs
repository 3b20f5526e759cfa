//! Cluster addresses, which come from ServiceCIDR objects and are claimed by writing IPAddress objects.

use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::core::v1::{Service, ServiceDraft, ServiceSpec};
use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_api::networking::v1::{IPAddress, IPAddressDraft, ServiceCIDR, shape};
use coracle_kinds::service::{cluster_addresses, family_of, is_headless, needs_cluster_ip};
use coracle_object::{Map, Problem, Reason, Status, Text, ToText, names};
use coracle_store::Object;
use futures_util::future::join_all;
use ipnet::IpNet;
use parking_lot::Mutex;

use super::invalid;
use super::ledger::{Ledger, number_of};
use super::pool::Bands;
use crate::{Registry, Summary};

pub(crate) const MANAGED_BY: &str = "ipaddress.kubernetes.io/managed-by";
pub(crate) const ALLOCATOR: &str = "ipallocator.k8s.io";

/// A stored IPAddress.
pub(super) type Claim = Arc<Object>;

/// The IPAddress by which the service `name` holds `address`.
pub(crate) fn claim_for(address: IpAddr, namespace: &str, name: &str) -> IPAddressDraft {
    let mut claim = IPAddressDraft::new();
    claim.metadata().name().set(address.to_smolstr());
    claim
        .metadata()
        .labels()
        .extend([("ipaddress.kubernetes.io/ip-family", family_of(address)), (MANAGED_BY, ALLOCATOR)]);
    let parent = claim.spec().parent_ref().edit();
    parent.resource().set("services");
    parent.namespace().set(namespace);
    parent.name().set(name);
    claim
}

pub(crate) fn is_claim_of(claim: IPAddress<'_>, namespace: &str, name: &str) -> bool {
    let parent = claim.spec().parent_ref().or_blank();
    [parent.group(), parent.resource(), parent.namespace(), parent.name()] == ["", "services", namespace, name]
}

/// Where one write gets its addresses.
pub(super) struct Source<'a> {
    pub(super) registry: &'a Registry,
    pub(super) ledger: &'a Mutex<Ledger>,
    pub(super) is_dry_run: bool,
}

impl Source<'_> {
    /// Claims an address for each family that is new to the service. Even on failure, the claims are left in `gained`.
    pub(super) async fn assign(
        &self,
        service: &mut ServiceDraft,
        old: Option<&Map>,
        gained: &mut Vec<Claim>,
    ) -> Result<(), Status> {
        let Some(first) = first_new_stack(service.view().spec(), old.map(|old| Service::of(old).spec())) else {
            return Ok(());
        };
        for stack in first..service.view().spec().ip_families().len() {
            let asked = cluster_addresses(service.view().spec()).nth(stack);
            if let Some(address) = asked {
                self.claim_asked(service, address, gained).await?;
                continue;
            }
            let family = Text::new(service.view().spec().ip_families().texts().nth(stack).unwrap_or_default());
            let address = self.claim_any(service, &family, gained).await?.to_smolstr();
            service.spec().cluster_ip().or(&address);
            service.spec().cluster_ips().push(address);
        }
        Ok(())
    }

    async fn claim_asked(
        &self,
        service: &ServiceDraft,
        address: IpAddr,
        gained: &mut Vec<Claim>,
    ) -> Result<(), Status> {
        let why = if !self.ranges().iter().any(|range| bands(range).all.contains(&number_of(address))) {
            "the provided IP is not in the valid range: no ServiceCIDR that is ready covers it"
        } else if self.only_pretends(service) {
            return Ok(());
        } else if self.read(|ledger| ledger.has_address(address)) || !self.claim(service, address, gained).await? {
            "provided IP is already allocated"
        } else {
            return Ok(());
        };
        let (service, why) = (service.view(), format!("failed to allocate IP {address}: {why}"));
        Err(invalid(service, &[Problem::invalid("spec.clusterIPs", service.spec().cluster_ips(), why)]))
    }

    /// Each round that loses a race sees the winner's claim in the next.
    async fn claim_any(&self, service: &ServiceDraft, family: &str, gained: &mut Vec<Claim>) -> Result<IpAddr, Status> {
        let full = || Status::internal("failed to allocate a serviceIP: range is full");
        let mut ranges = self.ranges();
        ranges.retain(|range| family_of(range.addr()) == family);
        if self.only_pretends(service) {
            return ranges.first().map(IpNet::network).ok_or_else(full);
        }
        loop {
            let free = self.read(|ledger| ranges.iter().find_map(|range| ledger.free_address(&bands(range))));
            let address = free.ok_or_else(full)?;
            if self.claim(service, address, gained).await? {
                return Ok(address);
            }
        }
    }

    /// False if another has it.
    async fn claim(&self, service: &ServiceDraft, address: IpAddr, gained: &mut Vec<Claim>) -> Result<bool, Status> {
        let claim = claim_for(address, &service.view().metadata().namespace(), &service.view().metadata().name());
        match self.registry.create(&self.registry.own_request::<shape::IPAddress>("", ""), claim.into_map()).await {
            Ok(reply) => gained.extend(reply.object().cloned()),
            Err(taken) if taken.reason == Reason::AlreadyExists => return Ok(false),
            Err(failure) => return Err(failure),
        }
        Ok(true)
    }

    /// As upstream's, a dry run does not look at what is taken. Nor need a service that its name will get refused.
    fn only_pretends(&self, service: &ServiceDraft) -> bool {
        let name = *service.view().metadata().name();
        self.is_dry_run || name.is_empty() || names::path_segment(name).is_err()
    }

    fn read<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        ledger.catch_up(self.registry);
        read(&ledger)
    }

    fn ranges(&self) -> Vec<IpNet> {
        let all = self.registry.objects::<shape::ServiceCIDR>().all();
        all.iter().flat_map(|ranges| &ranges.summary::<ReadyRanges>().0).copied().collect()
    }
}

/// The index of the first family that needs an address. Other changes of address are left for validation to refuse.
fn first_new_stack(spec: ServiceSpec<'_>, old: Option<ServiceSpec<'_>>) -> Option<usize> {
    match old.filter(|old| needs_cluster_ip(*old)) {
        _ if !needs_cluster_ip(spec) || is_headless(spec) => None,
        None => Some(0),
        Some(old) => (!is_headless(old) && old.ip_families().len() == 1).then_some(1),
    }
}

/// The claims of `old` that `new` has no use for.
pub(super) fn given_up(registry: &Registry, old: Service<'_>, new: Service<'_>) -> Vec<Claim> {
    let is_kept = |address| needs_cluster_ip(new.spec()) && cluster_addresses(new.spec()).any(|kept| kept == address);
    cluster_addresses(old.spec())
        .filter(|address| !is_kept(*address))
        .filter_map(|address| registry.objects::<shape::IPAddress>().get("", &address.to_smolstr()))
        .filter(|claim| is_claim_of(claim.decode().view(), &old.metadata().namespace(), &old.metadata().name()))
        .map(|claim| claim.object().clone())
        .collect()
}

pub(super) async fn release(registry: &Registry, claims: &[Claim]) {
    join_all(claims.iter().map(|claim| release_one(registry, claim))).await;
}

async fn release_one(registry: &Registry, claim: &Claim) {
    let options = DeleteOptionsDraft::build(|options| options.preconditions().edit().uid().set(claim.uid()));
    let deleted = registry.delete(&registry.own_request::<shape::IPAddress>("", claim.name()), &options).await;
    if let Some(failure) =
        deleted.err().filter(|failure| !matches!(failure.reason, Reason::NotFound | Reason::Conflict))
    {
        tracing::warn!(address = claim.name(), error = ?failure.message, "an address stays taken until the next repair");
    }
}

/// The ranges of a ServiceCIDR that addresses may come from.
struct ReadyRanges(Vec<IpNet>);

impl Summary for ReadyRanges {
    type Shape = shape::ServiceCIDR;

    fn of(object: ServiceCIDR<'_>) -> Self {
        let ready = object.status().conditions().iter().find(|condition| condition.type_() == "Ready");
        let is_ready = !object.metadata().is_being_deleted() && ready.is_none_or(|ready| ready.status() == "True");
        // Upstream takes an IPv6 range wider than /64, and never uses it.
        let is_usable = |range: &IpNet| is_ready && host_bits(range) <= 64;
        Self(object.spec().cidrs().texts().flat_map(str::parse).filter(is_usable).collect())
    }
}

fn host_bits(range: &IpNet) -> u8 {
    range.max_prefix_len() - range.prefix_len()
}

/// All but the network's own address and, for IPv4, the broadcast address. A sixteenth is kept for last.
fn bands(range: &IpNet) -> Bands {
    let (network, last) = (number_of(range.network()), number_of(range.broadcast()));
    let size = 1_u128 << host_bits(range);
    match size {
        1 => Bands { all: std::ops::RangeInclusive::new(1, 0), reserved: 0 },
        _ => Bands {
            all: network + 1..=last - u128::from(range.addr().is_ipv4()),
            reserved: if size <= 16 { 0 } else { (size / 16).clamp(16, 256) },
        },
    }
}
