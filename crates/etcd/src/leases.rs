//! etcd's leases, by which it deletes an object in time. They are costly to it, so objects of about one age share one.

use std::time::Duration;

use coracle_store::BackendError;
use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::client::PATIENCE;
use crate::replica::Replica;
use crate::rpc::Grant;

/// Upstream's limits. A lease is also shared for no more than a twentieth of its objects' lifetime.
const LONGEST_SHARING: Duration = Duration::from_secs(60);
const MOST_OBJECTS: usize = 1000;

/// The newest for each lifetime.
#[derive(Default)]
pub(crate) struct Leases(Mutex<HashMap<Duration, Lease>>);

struct Lease {
    id: i64,
    shared_until: Instant,
    objects: usize,
}

impl Leases {
    /// After a failure, since etcd may no longer know it.
    pub(crate) async fn forget(&self, id: i64) {
        self.0.lock().await.retain(|_, lease| lease.id != id);
    }
}

impl Replica {
    /// 0 if the collection's objects stay.
    pub(crate) async fn lease_for(&self, collection: &str) -> Result<i64, BackendError> {
        let Some(lifetime) = self.layout.lifetime(collection) else { return Ok(0) };
        let (mut leases, now) = (self.leases.0.lock().await, Instant::now());
        if let Some(lease) = leases.get_mut(&lifetime).filter(|it| now < it.shared_until && it.objects < MOST_OBJECTS) {
            lease.objects += 1;
            return Ok(lease.id);
        }
        // Or each who has queued here would wait out an outage in turn.
        self.barrier.check_reachable()?;
        let sharing = LONGEST_SHARING.min(lifetime / 20);
        let id = self.client.call(Grant { seconds: (lifetime + sharing).as_secs() }, PATIENCE).await?.id;
        leases.insert(lifetime, Lease { id, shared_until: now + sharing, objects: 1 });
        Ok(id)
    }
}
