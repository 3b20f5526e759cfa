//! Gives LoadBalancer Services an address, as a cloud would. Nothing listens there.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Node, Service};
use coracle_api::core::v1::{LoadBalancerIngressDraft, ServiceSpec};
use coracle_control::{Action, Controller, Identity, Name, Notice, Plan, Queue};
use coracle_object::ToText;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use ipnet::{Ipv4Net, Ipv6Net};
use jiff::Timestamp;

use crate::host::{Host, is_any_simulated};

const POOL_V4: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);
const POOL_V6: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfd00, 0x64, 0, 0, 0, 0, 0, 0), 64);

pub struct LoadBalancers {
    services: Objects<Service>,
    nodes: Objects<Node>,
    /// Set if a Service was passed over because simulation was off.
    is_behind: bool,
}

impl LoadBalancers {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self { services: registry.objects(), nodes: registry.objects(), is_behind: false }
    }
}

fn is_balanced(service: &Stored<Service>) -> bool {
    service.selectable("spec.type").is_some_and(|type_| type_ == "LoadBalancer")
}

impl Controller for LoadBalancers {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity { manager: "cloud-controller-manager", ..Identity::controller("service-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.services.collection(), self.nodes.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.is_behind = false;
        queue
            .extend(self.services.all().iter().filter(|service| is_balanced(service)).map(|service| Name::of(service)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let Some(new) = &change.new else { return };
        queue.extend(self.services.cast(new).filter(is_balanced).map(|service| Name::of(&service)));
        if self.is_behind && self.nodes.cast(new).is_some_and(|node| node.summary::<Host>().is_simulated) {
            self.start(queue);
        }
    }

    fn plan(&mut self, name: &Name, _: Timestamp) -> Plan {
        let mut plan = Plan::default();
        let Some(stored) = self.services.get(&name.namespace, &name.name).filter(is_balanced) else { return plan };
        let old = stored.decode();
        let (mut service, old) = (old.clone(), old.view());
        // An address that someone else gave it stays.
        let is_own = old.metadata().managed_fields().iter().any(|entry| entry.manager() == self.identity().manager);
        let is_taken = !is_own && !old.status().load_balancer().ingress().is_empty();
        if is_taken || old.spec().load_balancer_class().is_some() || stored.is_being_deleted() {
            return plan;
        } else if !is_any_simulated(&self.nodes) {
            self.is_behind = true;
            return plan;
        }
        let entry = |address: IpAddr| {
            LoadBalancerIngressDraft::build(|entry| {
                entry.ip().set(address.to_smolstr());
                entry.ip_mode().set("VIP");
            })
        };
        service.status().load_balancer().ingress().set(Vec::from_iter(addresses(old.spec()).map(entry)));
        if service.view().status() != old.status() {
            let notice = Notice::normal(Service::TYPE, &stored, "EnsuredLoadBalancer", "It has a simulated address");
            plan.announce(Action::update_status(service), notice);
        }
        plan
    }
}

/// Each ends as a cluster IP does, which keeps them apart with no record of those that are given out.
fn addresses(spec: ServiceSpec<'_>) -> impl Iterator<Item = IpAddr> {
    let asked: Option<IpAddr> = spec.load_balancer_ip().parse().ok();
    let outer = move |inner: IpAddr| match inner {
        _ if let Some(asked) = asked.filter(|asked| asked.is_ipv4() == inner.is_ipv4()) => asked,
        IpAddr::V4(inner) => (POOL_V4.network() | inner & POOL_V4.hostmask()).into(),
        IpAddr::V6(inner) => (POOL_V6.network() | inner & POOL_V6.hostmask()).into(),
    };
    spec.cluster_ips().texts().filter_map(|inner| inner.parse().ok()).map(outer)
}
