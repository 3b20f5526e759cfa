//! Says where the Service `kubernetes` leads, which is how pods find the API.

use std::net::SocketAddr;

use coracle_api::core::v1::{EndpointsDraft, shape::Endpoints};
use coracle_api::discovery::v1::{EndpointSliceDraft, shape::EndpointSlice};
use coracle_api::{Draft, Shape};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_kinds::service::family_of;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";

pub fn api_server_endpoints(registry: &Registry, address: SocketAddr) -> impl Controller + use<> {
    Advertisement { lists: registry.objects(), slices: registry.objects(), address }
}

struct Advertisement {
    lists: Objects<Endpoints>,
    slices: Objects<EndpointSlice>,
    address: SocketAddr,
}

impl Controller for Advertisement {
    type Key = ();

    fn identity(&self) -> Identity {
        Identity::api_server()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.lists.collection(), self.slices.collection()]
    }

    fn start(&mut self, queue: &mut Queue<()>) {
        queue.add(());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<()>) {
        if change.sides().any(|object| (object.namespace(), object.name()) == (NAMESPACE, NAME)) {
            queue.add(());
        }
    }

    fn plan(&mut self, (): &(), _: Timestamp) -> Plan {
        let slice = match self.slices.get(NAMESPACE, NAME) {
            // A slice's family cannot be changed.
            Some(old) if old.view().address_type() != family_of(self.address.ip()) => {
                Some(Action::delete::<EndpointSlice>(&old))
            }
            _ => mend(&self.slices, |slice| fill_slice(slice, self.address)),
        };
        slice.into_iter().chain(mend(&self.lists, |list| fill_list(list, self.address))).collect()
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

fn fill_list(list: &mut EndpointsDraft, address: SocketAddr) {
    list.metadata().namespace().set(NAMESPACE);
    list.metadata().name().set(NAME);
    list.metadata().labels().extend([("endpointslice.kubernetes.io/skip-mirror", "true")]);
    list.subsets().clear();
    let subset = list.subsets().append();
    subset.addresses().append().ip().set(address.ip().to_string());
    let port = subset.ports().append();
    port.name().set("https");
    port.port().set(i32::from(address.port()));
    port.protocol().set("TCP");
}

fn fill_slice(slice: &mut EndpointSliceDraft, address: SocketAddr) {
    slice.metadata().namespace().set(NAMESPACE);
    slice.metadata().name().set(NAME);
    slice.metadata().labels().extend([("kubernetes.io/service-name", NAME)]);
    slice.address_type().set(family_of(address.ip()));
    slice.endpoints().clear();
    let endpoint = slice.endpoints().append();
    endpoint.addresses().set([address.ip().to_string()]);
    endpoint.conditions().ready().set(true);
    slice.ports().clear();
    let port = slice.ports().append();
    port.name().set("https");
    port.port().set(i32::from(address.port()));
    port.protocol().set("TCP");
}
