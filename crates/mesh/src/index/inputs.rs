//! The kinds that the index reads, and how a stored object of each gets there.

use std::sync::Arc;

use coracle_api::core::v1::shape::{Namespace, Node, Pod, Service};
use coracle_api::discovery::v1::shape::EndpointSlice;
use coracle_control::Name;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId, Header, Object, Revision};
use serde::de::DeserializeOwned;

use super::front::Front;
use super::member::{Member, locality_of};
use super::slice::Slice;
use super::waypoints::{Terms, Waypoint};
use super::{Index, Origin};
use crate::kinds::gateway::GatewayClass;
use crate::kinds::{self, read_stored};
use crate::policy::{Peer, translate};

type Record = fn(&Inputs, &mut Index, Name, Option<&Arc<Object>>);

pub(crate) struct Inputs {
    registry: Arc<Registry>,
    pods: Objects<Pod>,
    services: Objects<Service>,
    slices: Objects<EndpointSlice>,
    kinds: [(CollectionId, Record); 11],
}

impl Inputs {
    pub(crate) fn new(registry: &Arc<Registry>) -> Self {
        let (pods, services, slices) = (registry.objects(), registry.objects(), registry.objects());
        // A collection is there before its definition is, and outlasts it.
        let custom = |definition| registry.store().collection(definition);
        let kinds: [(CollectionId, Record); _] = [
            (pods.collection(), |inputs, index, name, new| {
                index.set_pod(name, new.and_then(|it| inputs.pods.cast(it)))
            }),
            (services.collection(), |inputs, index, name, new| {
                let front = new.and_then(|new| Front::of_service(&inputs.services.cast(new)?));
                index.set_front((Origin::Service, name), front);
            }),
            (slices.collection(), |inputs, index, name, new| {
                index.set_slice(name, new.and_then(|new| Slice::of(&inputs.slices.cast(new)?)));
            }),
            (registry.objects::<Node>().collection(), |_, index, name, new| {
                index.set_locality(&name.name, new.and_then(|node| locality_of(node)));
            }),
            (registry.objects::<Namespace>().collection(), |_, index, name, new| {
                index.set_namespace(&name.name, new.map(|namespace| Header::clone(namespace)));
            }),
            (custom(kinds::WORKLOAD_ENTRIES), |inputs, index, name, new| {
                index.set_entry(name, inputs.read(new).as_ref().and_then(Member::of_entry));
            }),
            (custom(kinds::SERVICE_ENTRIES), |inputs, index, name, new| {
                index.set_front((Origin::ServiceEntry, name), inputs.read(new).as_ref().map(Front::of_entry));
            }),
            (custom(kinds::AUTHORIZATION_POLICIES), |inputs, index, name, new| {
                index.set_authorization(name, inputs.read(new).as_ref().map(translate));
            }),
            (custom(kinds::PEER_AUTHENTICATIONS), |inputs, index, name, new| {
                index.set_peer(name, inputs.read(new).as_ref().map(Peer::of));
            }),
            (custom(kinds::GATEWAYS), |inputs, index, name, new| {
                index.set_gateway(&name, inputs.read(new).as_ref().and_then(Waypoint::of));
            }),
            (custom(kinds::GATEWAY_CLASSES), |inputs, index, name, new| {
                index.set_class(&name.name, inputs.read(new).map(|class: GatewayClass| Terms::of(&class.metadata)));
            }),
        ];
        Self { registry: registry.clone(), pods, services, slices, kinds }
    }

    pub(crate) fn collections(&self) -> Vec<CollectionId> {
        self.kinds.iter().map(|(collection, _)| *collection).collect()
    }

    /// An index of the store as it is, and the revision that it is of.
    pub(crate) fn index(&self) -> (Index, Revision) {
        let (mut index, mut revision) = (Index::default(), 0);
        for (collection, objects) in self.registry.store().everything() {
            revision = objects.revision();
            if let Some(record) = self.recorder(collection) {
                objects.iter(None).for_each(|object| record(self, &mut index, Name::of(object), Some(object)));
            }
        }
        (index, revision)
    }

    pub(crate) fn record(&self, index: &mut Index, change: &Change) {
        if let Some(object) = change.sides().next()
            && let Some(record) = self.recorder(object.collection())
        {
            record(self, index, Name::of(object), change.new.as_ref());
        }
    }

    fn recorder(&self, collection: CollectionId) -> Option<Record> {
        self.kinds.iter().find(|(own, _)| *own == collection).map(|(_, record)| *record)
    }

    fn read<T: DeserializeOwned>(&self, object: Option<&Arc<Object>>) -> Option<T> {
        let object = object?;
        let kind = || self.registry.store().name_of(object.collection());
        let read = read_stored(&self.registry.catalog(), object);
        read.inspect_err(|why| tracing::error!(?why, "the mesh leaves out {object:?} of {}", kind())).ok()
    }
}
