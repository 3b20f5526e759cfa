//! Says where the Service `kubernetes` leads, which is how pods find the API.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use coracle_api::core::v1::{EndpointsDraft, shape::Endpoints};
use coracle_api::discovery::v1::{EndpointSliceDraft, shape::EndpointSlice};
use coracle_api::{Draft, Shape};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_kinds::service::family_of;
use coracle_registry::{MASTER_LEASES, Objects, Registry};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";

pub fn api_server_endpoints(registry: &Arc<Registry>, address: SocketAddr) -> impl Controller + use<> {
    let (lists, slices, servers) = (registry.objects(), registry.objects(), registry.store().collection(MASTER_LEASES));
    Advertisement { registry: registry.clone(), lists, slices, servers, address }
}

struct Advertisement {
    registry: Arc<Registry>,
    lists: Objects<Endpoints>,
    slices: Objects<EndpointSlice>,
    /// On a shared store, the lease of each server that is up.
    servers: CollectionId,
    address: SocketAddr,
}

struct Servers {
    /// In the order of their text, which is upstream's.
    addresses: Vec<String>,
    family: &'static str,
    port: i32,
}

impl Advertisement {
    /// There is one port for all, so a server that is not alone keeps the one that it finds.
    fn servers(&self) -> Servers {
        let (own, family) = (self.address.ip().to_string(), family_of(self.address.ip()));
        let leases = self.registry.store().snapshot(self.servers);
        let is_ours = |name: &&str| name.parse().is_ok_and(|address: IpAddr| family_of(address) == family);
        let mut addresses =
            Vec::from_iter(leases.iter(None).map(|lease| lease.name()).filter(is_ours).map(String::from));
        addresses.extend(addresses.is_empty().then(|| own.clone()));
        let list = self.lists.get(NAMESPACE, NAME).filter(|_| addresses != [own]);
        let found = list.and_then(|list| Some(*list.view().subsets().iter().next()?.ports().iter().next()?.port()));
        Servers { addresses, family, port: found.unwrap_or(self.address.port().into()) }
    }
}

impl Controller for Advertisement {
    type Key = ();

    fn identity(&self) -> Identity {
        Identity::api_server()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.lists.collection(), self.slices.collection(), self.servers]
    }

    fn start(&mut self, queue: &mut Queue<()>) {
        queue.add(());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<()>) {
        if change.sides().any(|it| it.collection() == self.servers || (it.namespace(), it.name()) == (NAMESPACE, NAME))
        {
            queue.add(());
        }
    }

    fn plan(&mut self, (): &(), _: Timestamp) -> Plan {
        let servers = self.servers();
        let slice = match self.slices.get(NAMESPACE, NAME) {
            // A slice's family cannot be changed.
            Some(old) if old.view().address_type() != servers.family => Some(Action::delete::<EndpointSlice>(&old)),
            _ => mend(&self.slices, |slice| fill_slice(slice, &servers)),
        };
        slice.into_iter().chain(mend(&self.lists, |list| fill_list(list, &servers))).collect()
    }
}

fn mend<S: Shape>(objects: &Objects<S>, fill: impl Fn(&mut Draft<S>)) -> Option<Action> {
    let old = objects.get(NAMESPACE, NAME).map(|old| old.decode());
    let mut new = old.clone().unwrap_or_default();
    fill(&mut new);
    match old {
        None => Some(Action::create(new)),
        Some(old) => (old != new).then(|| Action::update(new)),
    }
}

fn fill_list(list: &mut EndpointsDraft, servers: &Servers) {
    list.metadata().namespace().set(NAMESPACE);
    list.metadata().name().set(NAME);
    list.metadata().labels().extend([("endpointslice.kubernetes.io/skip-mirror", "true")]);
    list.subsets().clear();
    let subset = list.subsets().append();
    servers.addresses.iter().for_each(|address| subset.addresses().append().ip().set(address.as_str()));
    let port = subset.ports().append();
    port.name().set("https");
    port.port().set(servers.port);
    port.protocol().set("TCP");
}

fn fill_slice(slice: &mut EndpointSliceDraft, servers: &Servers) {
    slice.metadata().namespace().set(NAMESPACE);
    slice.metadata().name().set(NAME);
    slice.metadata().labels().extend([("kubernetes.io/service-name", NAME)]);
    slice.address_type().set(servers.family);
    slice.endpoints().clear();
    for address in &servers.addresses {
        let endpoint = slice.endpoints().append();
        endpoint.addresses().set([address.as_str()]);
        endpoint.conditions().ready().set(true);
    }
    slice.ports().clear();
    let port = slice.ports().append();
    port.name().set("https");
    port.port().set(servers.port);
    port.protocol().set("TCP");
}
