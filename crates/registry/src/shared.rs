//! What it takes to work on a store that other servers write to as well.

use std::sync::Arc;

use coracle_api::{AnyObject, AnyObjectDraft};
use coracle_object::protobuf::DecodeError;
use coracle_object::{Map, Reason, Status};
use coracle_store::{BackendError, CollectionId, Header, HeaderParts, Memory, Object, Store};

use crate::codec::header_parts;
use crate::custom::{self, Body};
use crate::{Catalog, Registry};

/// Collections whose names begin so hold what the server notes for itself, and no objects of the API.
pub(crate) const NOTES: &str = "coracle/";
/// Holds the message of the one `RangeAllocation` in which servers claim node ports.
pub const RANGES: &str = "coracle/ranges";
/// Holds the message of an `Endpoints` for each server, under its address, for as long as that goes on writing it.
pub const MASTER_LEASES: &str = "coracle/masterleases";

/// Marks a failure after which the write may yet be stored.
pub(crate) const UNCERTAIN: &str = "StorageFailure";

/// Upstream passes on what etcd says, with no reason.
pub(crate) fn storage_failure(cause: BackendError) -> Status {
    Status::new(Reason::Unknown, cause)
}

/// An object for one of those collections.
pub fn note(collection: CollectionId, name: &str, body: &[u8]) -> Object {
    Object::new(collection, Header::new(&HeaderParts { name, ..HeaderParts::default() }), body)
}

/// The stored form of a custom object, with no need of its definition: it is pruned and defaulted when it is read.
pub fn encode_custom(collection: CollectionId, mut object: Map) -> Object {
    AnyObjectDraft::over(&mut object).metadata().resource_version().clear();
    Object::new(collection, Header::new(&header_parts(AnyObject::of(&object).metadata())), &custom::pack(&object))
}

/// A custom object as it was written, without its resourceVersion.
pub fn write_custom_json(stored: &Object, out: &mut Vec<u8>) -> Result<(), DecodeError> {
    Body::read(stored.body())?.write_json(out)
}

impl Catalog {
    /// The built-in kinds, for whoever encodes objects before there is a store. Their collections stand for nothing.
    pub fn detached() -> Result<Self, BackendError> {
        Store::open(Memory).map(|store| Self::built_in(&store))
    }
}

impl Registry {
    /// Returns once reads show every write that had finished before this call, through whichever server.
    pub async fn catch_up(&self) -> Result<(), Status> {
        self.store.catch_up().await.map_err(storage_failure)
    }

    /// Whether some value cannot be read in these collections or, if none is given, in any that is served.
    pub fn has_unreadable(&self, collections: &[CollectionId]) -> bool {
        let is_among = |collection| match collections {
            [] => self.catalog().by_collection(collection).is_some(),
            _ => collections.contains(&collection),
        };
        self.store.unreadable_collections().into_iter().any(is_among)
    }

    /// Fails if a value there cannot be read. `None` stands for any namespace, or any name.
    pub(crate) fn require_readable(
        &self,
        collection: CollectionId,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<(), Status> {
        self.store.unreadable(collection, namespace, name).map_or(Ok(()), |why| Err(Status::internal(why)))
    }

    pub(crate) fn require_all_readable(&self) -> Result<(), Status> {
        self.catalog().stored().try_for_each(|kind| self.require_readable(kind.collection, None, None))
    }

    /// Frees the addresses and node ports that a server had claimed when it died. It never returns.
    pub fn repair_allocations(self: Arc<Self>) -> impl Future<Output = ()> {
        const INTERVAL_SECONDS: i64 = 180;
        let next = |registry: &Self| registry.clock.timer(coracle_clock::after(registry.clock.now(), INTERVAL_SECONDS));
        let (mut timer, mut suspects) = (next(&self), Default::default());
        async move {
            loop {
                let _busy = timer.fired().await;
                if let Err(failure) = self.repair_services(&mut suspects).await {
                    tracing::warn!("addresses and node ports were not checked for leaks: {failure}");
                }
                timer = next(&self);
            }
        }
    }
}
