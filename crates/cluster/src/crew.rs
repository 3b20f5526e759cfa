//! The tasks that work on a cluster's objects. They are stood down while those are replaced, and then start afresh.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_object::Status;
use coracle_registry::Registry;
use coracle_server::Steering;
use coracle_snapshot::Loaded;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::task::JoinSet;

use crate::Error;
use crate::components::{self, Setting};
use crate::duties::{Duties, Duty};

#[derive(Clone)]
pub(crate) struct Crew(Arc<Shared>);

struct Shared {
    registry: Arc<Registry>,
    setting: Arc<Setting>,
    /// Only where the store is shared. Otherwise all work is this server's.
    duties: Option<Duties>,
    tasks: Mutex<JoinSet<()>>,
    /// Held while the clock moves, or a snapshot is restored.
    turn: tokio::sync::Mutex<()>,
    /// Tokio interrupts no task, but the kernel interrupts a thread.
    threads: Option<Runtime>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Crew {
    pub(crate) async fn start(registry: Arc<Registry>, setting: Setting, is_restored: bool) -> Result<Self, Error> {
        let setting = Arc::new(setting);
        let duties = registry.store().is_shared().then(|| Duties::new(&registry, setting.clone()));
        match &duties {
            None => components::furnish(&registry, &setting).await?,
            Some(duties) if is_restored => duties.vacate().await,
            Some(_) => {}
        }
        let start_threads = || runtime::Builder::new_multi_thread().thread_name("controllers").enable_all().build();
        let threads = setting.options.has_own_threads.then(start_threads).transpose().map_err(Error::new)?;
        let (tasks, turn) = Default::default();
        let crew = Self(Arc::new(Shared { registry, setting, duties, tasks, turn, threads }));
        match crew.set_to_work().await {
            Ok(()) => Ok(crew),
            Err(failure) => {
                crew.stop().await;
                Err(failure)
            }
        }
    }

    async fn set_to_work(&self) -> Result<(), Error> {
        let Some(threads) = &self.0.threads else { return self.spawn_tasks().await };
        let crew = self.clone();
        threads.spawn(async move { crew.spawn_tasks().await }).await.map_err(Error::new)?
    }

    async fn spawn_tasks(&self) -> Result<(), Error> {
        let Shared { registry, setting, duties, .. } = &*self.0;
        let (mut tasks, mut started) = (JoinSet::from_iter(components::everywhere(setting)), Ok(()));
        match duties {
            Some(duties) => started = duties.start(&mut tasks).await,
            None => tasks.extend(Duty::ALL.into_iter().flat_map(|duty| components::of(duty, registry, setting))),
        }
        *self.0.tasks.lock() = tasks;
        started
    }

    async fn stand_down(&self) {
        let mut tasks = std::mem::take(&mut *self.0.tasks.lock());
        tasks.shutdown().await;
    }

    pub(crate) async fn stop(&self) {
        self.stand_down().await;
        OptionFuture::from(self.0.duties.as_ref().map(Duties::resign)).await;
    }

    /// Once begun, it runs to its end even if the caller stops waiting.
    pub(crate) async fn install(&self, snapshot: Loaded) -> Result<Vec<String>, Status> {
        let crew = self.clone();
        let installing = tokio::spawn(async move {
            let Shared { registry, duties, turn, .. } = &*crew.0;
            let _turn = turn.lock().await;
            crew.stand_down().await;
            let installed = snapshot.install(registry).await;
            OptionFuture::from(duties.as_ref().filter(|_| installed.is_ok()).map(Duties::vacate)).await;
            crew.set_to_work().await.map_err(Status::internal)?;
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
