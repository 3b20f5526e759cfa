//! The tasks that work on a cluster's objects. They are stood down while those are replaced, and then start afresh.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_object::Status;
use coracle_registry::Registry;
use coracle_server::Steering;
use coracle_snapshot::Loaded;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::components::{self, Setting};

#[derive(Clone)]
pub(crate) struct Crew(Arc<Shared>);

struct Shared {
    registry: Arc<Registry>,
    setting: Setting,
    tasks: Mutex<JoinSet<()>>,
    /// Held while the clock moves, or a snapshot is restored.
    turn: tokio::sync::Mutex<()>,
}

impl Crew {
    pub(crate) fn start(registry: Arc<Registry>, setting: Setting) -> Self {
        let tasks = Mutex::new(components::start(&registry, &setting));
        Self(Arc::new(Shared { registry, setting, tasks, turn: Default::default() }))
    }

    pub(crate) async fn stop(&self) {
        let mut tasks = std::mem::take(&mut *self.0.tasks.lock());
        tasks.shutdown().await;
    }

    /// Once begun, it runs to its end even if the caller stops waiting.
    pub(crate) async fn install(&self, snapshot: Loaded) -> Result<Vec<String>, Status> {
        let crew = self.clone();
        let installing = tokio::spawn(async move {
            let Shared { registry, setting, tasks, turn } = &*crew.0;
            let _turn = turn.lock().await;
            crew.stop().await;
            let installed = snapshot.install(registry).await;
            *tasks.lock() = components::start(registry, setting);
            installed
        });
        installing.await.map_err(Status::internal)?
    }
}

impl Steering for Crew {
    fn advance(&self, by: Duration) -> BoxFuture<'_, Result<(), Status>> {
        Box::pin(async move {
            let _turn = self.0.turn.lock().await;
            self.0.registry.advance_clock(by).await
        })
    }

    fn save(&self) -> BoxStream<'static, Result<Bytes, Status>> {
        stream::iter(coracle_snapshot::save(&self.0.registry)).map_ok(Bytes::from).boxed()
    }

    fn restore(&self, snapshot: Bytes) -> BoxFuture<'_, Result<Vec<String>, Status>> {
        Box::pin(async { self.install(coracle_snapshot::load(snapshot).await.map_err(Status::bad_request)?).await })
    }
}
