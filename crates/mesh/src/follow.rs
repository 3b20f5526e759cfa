//! Keeps the feed in step with the store.

use std::sync::Arc;
use std::time::Duration;

use coracle_registry::Registry;
use coracle_store::{Revision, Watch, WatchEnded};
use tokio::task::{JoinError, spawn_blocking};

use crate::Mesh;
use crate::index::{Index, Inputs};

/// Its work is done off the runtime's threads, since one policy can make every workload stale.
pub(crate) struct Follower {
    mesh: Arc<Mesh>,
    inputs: Inputs,
    index: Index,
    /// Changes up to here were in the store when the index was made.
    made_at: Revision,
    changes: Watch,
}

impl Follower {
    /// Returns once the feed holds what the store does.
    pub(crate) async fn start(mesh: Arc<Mesh>, registry: &Arc<Registry>) -> Result<Self, JoinError> {
        let (inputs, busy) = (Inputs::new(registry), registry.clock().busy());
        let changes = registry.store().follow(&inputs.collections(), registry.clock());
        let made = spawn_blocking(move || {
            let (mut index, made_at) = inputs.index();
            mesh.feed.replace(index.settle().resources);
            drop(busy);
            Self { mesh, inputs, index, made_at, changes }
        });
        made.await
    }

    /// Runs until the store closes. A snapshot that replaces all objects is one more way to have fallen behind.
    pub(crate) async fn run(self, registry: Arc<Registry>) {
        let (mesh, mut follower) = (self.mesh.clone(), Ok(self));
        loop {
            let Ok(mut own) = follower else {
                tracing::error!("the mesh's index panicked, and is made again");
                tokio::time::sleep(Duration::from_secs(1)).await;
                follower = Self::start(mesh.clone(), &registry).await;
                continue;
            };
            follower = match own.changes.next().await {
                Ok(batch) => {
                    let worked = spawn_blocking(move || {
                        let changes = batch.deliveries.iter().map(|delivery| &delivery.change);
                        let made_at = own.made_at;
                        for change in changes.filter(|change| change.revision > made_at) {
                            own.inputs.record(&mut own.index, change);
                        }
                        own.mesh.feed.publish(own.index.settle());
                        drop(batch);
                        own
                    });
                    worked.await
                }
                Err(WatchEnded::Lagged) => {
                    drop(own);
                    Self::start(mesh.clone(), &registry).await
                }
                Err(WatchEnded::Closed) => return,
            };
        }
    }
}
