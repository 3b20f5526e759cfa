//! A server's master lease: the key in etcd by which it is counted into the Service `kubernetes`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Shape;
use coracle_api::core::v1::{EndpointsDraft, shape::Endpoints};
use coracle_object::protobuf;
use coracle_registry::{MASTER_LEASES, Registry, note};
use coracle_store::{Object, Write};

/// A third of the key's lifetime.
const RENEWAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Presence {
    pub(crate) registry: Arc<Registry>,
    pub(crate) address: IpAddr,
}

impl Presence {
    pub(crate) async fn keep_up(self) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            self.announce().await;
        }
    }

    /// A server that cannot write is rightly left out, and says why elsewhere.
    pub(crate) async fn announce(&self) {
        let (store, name, mut list) = (self.registry.store(), self.address.to_string(), EndpointsDraft::new());
        list.subsets().append().addresses().append().ip().set(name.as_str());
        let lease =
            note(store.collection(MASTER_LEASES), &name, &protobuf::to_vec(&list.into_map(), Endpoints::RECORD));
        let write = match self.stored() {
            Some(stored) => Write::Replace(lease, stored.revision()),
            None => Write::Create(lease),
        };
        let _ = store.write(write).await;
    }

    /// If this fails, the key expires.
    pub(crate) async fn withdraw(&self) {
        if let Some(stored) = self.stored() {
            let _ = self.registry.store().write(Write::Delete(stored)).await;
        }
    }

    fn stored(&self) -> Option<Arc<Object>> {
        let store = self.registry.store();
        store.get(store.collection(MASTER_LEASES), "", &self.address.to_string())
    }
}
