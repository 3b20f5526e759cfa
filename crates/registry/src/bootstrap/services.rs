//! The ServiceCIDR and the Service `kubernetes`, and the repair of addresses that a crash left half claimed.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_api::Shape;
use coracle_api::core::v1::{ServiceDraft, shape::Service};
use coracle_api::networking::v1::ServiceCIDRDraft;
use coracle_api::networking::v1::shape::{IPAddress, ServiceCIDR};
use coracle_kinds::Type;
use coracle_kinds::service::{cluster_addresses, family_of};
use coracle_merge::{Scope, Writer};
use coracle_object::schema::Link;
use coracle_object::{Oddities, Status, Text, conform_record};
use jiff::Timestamp;

use crate::Registry;
use crate::hooks::service::{ALLOCATOR, MANAGED_BY, PortMap, Suspects, claim_for, is_claim_of};
use crate::write::Batch;

const NAME: &str = "kubernetes";
const NAMESPACE: &str = "default";
/// On a shared store, a claim that is younger than this may be that of another server's write under way.
const GRACE_SECONDS: i64 = 60;

/// The namespace and name of the service that has each address.
type Holders = BTreeMap<IpAddr, (Text, Text)>;

pub(super) fn ensure(batch: &mut Batch<'_>) -> Result<(), Status> {
    ensure_ranges(batch)?;
    let mut holders = holders(batch.registry);
    ensure_service(batch, &mut holders);
    repair_claims(batch, holders);
    Ok(())
}

impl Registry {
    /// What loses a race is left for the next time.
    pub(crate) async fn repair_services(&self, suspects: &mut Suspects) -> Result<(), Status> {
        self.catch_up().await?;
        self.require_readable(self.objects::<Service>().collection(), None, None)?;
        let mut batch = Batch::new(self);
        repair_claims(&mut batch, holders(self));
        batch.commit().await?;
        PortMap::repair(self, suspects).await
    }
}

fn holders(registry: &Registry) -> Holders {
    let mut holders = Holders::new();
    for service in registry.objects::<Service>().all() {
        let holder = |address| (address, (service.namespace().into(), service.name().into()));
        holders.extend(cluster_addresses(service.decode().view().spec()).map(holder));
    }
    holders
}

/// The stored ranges win over the settings, which can only add a second family to them.
fn ensure_ranges(batch: &mut Batch<'_>) -> Result<(), Status> {
    let (registry, served) = (batch.registry, batch.registry.built_in.of::<ServiceCIDR>());
    let wanted: Vec<String> = registry.settings.service_ranges.iter().map(ToString::to_string).collect();
    let stored = registry.objects::<ServiceCIDR>().get("", NAME);
    let old = stored.as_ref().map(|stored| stored.decode());

    let mut ranges = old.clone().unwrap_or_default();
    ranges.metadata().name().set(NAME);
    ranges.spec().cidrs().set(wanted.clone());
    match old.as_ref().map(ServiceCIDRDraft::view) {
        None => batch.complete(served, ranges.as_map_mut()),
        Some(old) if old.spec() == ranges.view().spec() => {}
        Some(old) if old.spec().cidrs().texts().eq(wanted.iter().take(1)) => {
            batch.record_change(served, ranges.as_map_mut(), Some(old.as_map()));
        }
        Some(old) => {
            let kept = old.spec().cidrs();
            tracing::warn!(
                "the ServiceCIDR {NAME} keeps its ranges {kept:?}; to use {wanted:?}, delete it, clear its finalizer and restart"
            );
            return Ok(());
        }
    }
    let ready = ranges.view().status().conditions().iter().find(|condition| condition.type_() == "Ready");
    if ready.is_none_or(|ready| ready.status() == "Unknown") && !ranges.view().metadata().is_being_deleted() {
        ranges = marked_ready(&ranges, registry.clock.now())?;
    }
    if old.as_ref() != Some(&ranges) {
        batch.put(served, ranges.into_map(), stored.as_deref());
    }
    Ok(())
}

/// By an apply under upstream's manager, so that the condition has the owner that it has there.
fn marked_ready(ranges: &ServiceCIDRDraft, now: Timestamp) -> Result<ServiceCIDRDraft, Status> {
    let mut config = ServiceCIDRDraft::new();
    Type::of::<ServiceCIDR>().label(config.as_map_mut());
    let ready = config.status().conditions().append();
    ready.type_().set("Ready");
    ready.status().set("True");
    ready.message().set("Services can have addresses from the default ranges");
    ready.last_transition_time().set(now);

    let (manager, api_version) = ("kubernetes-service-cidr-controller", ServiceCIDR::TYPE.api_version);
    let writer = Writer { manager, api_version, subresource: "status", scope: Scope::ALL, now, versions: None };
    let loose =
        coracle_merge::apply(ServiceCIDR::RECORD, Some(ranges.view().as_map()), &config.into_map(), &writer, true)?;
    let ranges = conform_record(&loose.into(), &Link::Static(ServiceCIDR::RECORD), &mut Oddities::default());
    ranges.map(ServiceCIDRDraft::from_map).map_err(Status::internal)
}

fn ensure_service(batch: &mut Batch<'_>, holders: &mut Holders) {
    let registry = batch.registry;
    let is_missing = registry.objects::<Service>().get(NAMESPACE, NAME).is_none();
    let Some(address) = registry.settings.service_ranges.api_addresses().next().filter(|_| is_missing) else { return };
    if let Some((namespace, name)) = holders.get(&address) {
        return tracing::warn!("the Service {NAME} cannot be made: {namespace}/{name} has its address, {address}");
    }
    holders.insert(address, (NAMESPACE.into(), NAME.into()));

    let (served, mut service) = (registry.built_in.of::<Service>(), ServiceDraft::new());
    service.metadata().namespace().set(NAMESPACE);
    service.metadata().name().set(NAME);
    service.metadata().labels().extend([("component", "apiserver"), ("provider", "kubernetes")]);
    service.spec().cluster_ip().set(address.to_string());
    service.spec().ip_family_policy().set("SingleStack");
    let port = service.spec().ports().append();
    port.name().set("https");
    port.port().set(443);
    port.target_port().set(i32::from(registry.settings.api_port));
    batch.complete(served, service.as_map_mut());
    // The allocator would add these, and no one owns them.
    service.spec().cluster_ips().set([address.to_string()]);
    service.spec().ip_families().set([family_of(address)]);
    batch.put(served, service.into_map(), None);
}

/// Leaves each service's address with one IPAddress that names the service, and the allocator with no others.
fn repair_claims(batch: &mut Batch<'_>, mut unclaimed: Holders) {
    let registry = batch.registry;
    if registry
        .has_unreadable(&[registry.objects::<Service>().collection(), registry.objects::<IPAddress>().collection()])
    {
        return;
    }
    let recently = coracle_clock::after(registry.clock.now(), -GRACE_SECONDS);
    for claim in registry.objects::<IPAddress>().all() {
        let is_young = || claim.decode().view().metadata().creation_timestamp().is_some_and(|made| made > recently);
        let Ok(address) = claim.name().parse() else { continue };
        let is_ours = claim.label(MANAGED_BY) == Some(ALLOCATOR);
        match unclaimed.get(&address) {
            Some((namespace, name)) if is_ours && is_claim_of(claim.decode().view(), namespace, name) => {
                unclaimed.remove(&address);
            }
            None if !is_ours => {}
            _ if registry.store.is_shared() && is_young() => drop(unclaimed.remove(&address)),
            _ => batch.delete(claim.object()),
        }
    }
    for (address, (namespace, name)) in unclaimed {
        batch.create(registry.built_in.of::<IPAddress>(), claim_for(address, &namespace, &name).into_map());
    }
}
