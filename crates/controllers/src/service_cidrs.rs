//! Marks each ServiceCIDR as ready, and holds a deleted one while some Service's address lies in no other.

use std::net::IpAddr;

use coracle_api::meta::v1::ConditionDraft;
use coracle_api::networking::v1::{ServiceCIDRDraft, shape};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::{Text, address};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use itertools::Itertools;
use jiff::Timestamp;

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
const MANAGED_BY: &str = "ipaddress.kubernetes.io/managed-by";
const ALLOCATOR: &str = "ipallocator.k8s.io";
/// Time for an address that was being given out at the moment of the deletion to be stored.
const GRACE_SECONDS: i64 = 10;

type Ranges = Stored<shape::ServiceCIDR>;

pub fn service_cidrs(registry: &Registry) -> impl Controller + use<> {
    ServiceCidrs { ranges: registry.objects(), addresses: registry.objects() }
}

struct ServiceCidrs {
    ranges: Objects<shape::ServiceCIDR>,
    addresses: Objects<shape::IPAddress>,
}

impl Controller for ServiceCidrs {
    type Key = Text;

    fn identity(&self) -> Identity {
        let name = "service-cidr-controller";
        Identity { component: name, manager: name, ..Identity::controller("service-cidrs-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.ranges.collection(), self.addresses.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.ranges.all().iter().map(|ranges| ranges.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let own = change.new.iter().filter(|object| object.collection() == self.ranges.collection());
        queue.extend(own.map(|ranges| ranges.name().into()));
        queue.extend(self.ranges.all().iter().filter(|it| it.is_being_deleted()).map(|ranges| ranges.name().into()));
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let Some(ranges) = self.ranges.get("", name) else { return Plan::default() };
        let is_needed = || {
            let claims = self.addresses.all().into_iter().filter(|claim| claim.label(MANAGED_BY) == Some(ALLOCATOR));
            is_needed(&ranges, &self.ranges.all(), claims.filter_map(|claim| address::ip(claim.name())))
        };
        plan(&ranges, is_needed, now)
    }
}

/// Of two that are both going, only one may count on the other.
fn is_needed(going: &Ranges, all: &[Ranges], mut in_use: impl Iterator<Item = IpAddr>) -> bool {
    let networks = |ranges: &Ranges| ranges.view().spec().cidrs().texts().filter_map(address::cidr).collect_vec();
    let staying = all.iter().filter(|other| !other.is_being_deleted() || other.name() > going.name());
    let (own, others) = (networks(going), staying.flat_map(networks).collect_vec());
    in_use.any(|ip| own.iter().any(|range| range.contains(&ip)) && !others.iter().any(|range| range.contains(&ip)))
}

fn plan(stored: &Ranges, is_needed: impl FnOnce() -> bool, now: Timestamp) -> Plan {
    let (metadata, mut ranges) = (stored.view().metadata(), stored.view().to_draft());
    let is_held = metadata.finalizers().contains(FINALIZER);
    match metadata.deletion_timestamp().map(|deleted| coracle_clock::after(deleted, GRACE_SECONDS)) {
        None if is_held => return report(stored, "True", "", "Services can have addresses from it", now),
        None => ranges.metadata().finalizers().push(FINALIZER),
        Some(_) if !is_held => return Plan::default(),
        Some(_) if is_needed() => {
            let why = "Services have addresses that only it covers: delete them, or add a ServiceCIDR that covers them";
            return report(stored, "False", "Terminating", why, now);
        }
        Some(due) if now < due => return Plan { again_at: Some(due), ..Plan::default() },
        Some(_) => ranges.metadata().finalizers().retain(|finalizer| finalizer != FINALIZER),
    }
    Plan::from_iter([Action::update(ranges)])
}

fn report(stored: &Ranges, status: &str, reason: &str, message: &str, now: Timestamp) -> Plan {
    if stored.view().status().conditions().of_type("Ready").is_some_and(|ready| ready.status() == status) {
        return Plan::default();
    }
    let (mut config, mut ready) = (ServiceCIDRDraft::new(), ConditionDraft::new());
    ready.type_().set("Ready");
    ready.status().set(status);
    ready.reason().set(reason);
    ready.message().set(message);
    config.metadata().name().set(stored.name());
    config.status().conditions().report(ready, now);
    Plan::from_iter([Action::apply_status(config)])
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_range_is_needed_by_an_address_that_no_other_will_cover() {
        let ranges = |name, cidr, is_going| {
            let going = if is_going { "deletionTimestamp: '2020-01-01T00:00:00Z'" } else { "" };
            stored(&format!("{{metadata: {{name: {name}, {going}}}, spec: {{cidrs: [{cidr}]}}}}"))
        };
        for (other, address, want) in [
            (ranges("a", "10.1.0.0/24", false), "10.0.0.9", true),
            (ranges("a", "10.1.0.0/24", false), "10.2.0.9", false),
            (ranges("a", "10.0.0.0/28", false), "10.0.0.9", false),
            (ranges("a", "10.0.0.0/28", false), "10.0.0.19", true),
            (ranges("a", "10.0.0.0/24", true), "10.0.0.9", true),
            (ranges("c", "10.0.0.0/24", true), "10.0.0.9", false),
        ] {
            let all = [ranges("b", "10.0.0.0/24", true), other];
            assert_eq!(is_needed(&all[0], &all, address.parse().into_iter()), want, "{:?} {address}", all[1]);
        }
    }
}
