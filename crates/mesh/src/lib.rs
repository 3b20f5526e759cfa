//! The control plane of Istio's ambient mesh: what istiod does for ztunnel, straight from the store.
//!
//! ```text
//! store ── index ── feed ── discovery ──┐
//!   │                                   ├── serve ── ztunnel
//!   └────────────────────── authority ──┘
//! ```

mod authority;
mod caller;
mod controllers;
mod discovery;
mod feed;
mod flaws;
mod follow;
mod index;
mod kinds;
mod names;
mod policy;
mod review;
mod roster;
mod serve;
pub mod testing;
pub mod wire;

use std::fmt;
use std::sync::Arc;

use coracle_object::Map;
use coracle_registry::{MeshPort, Registry, Review};
pub use feed::Type;
use futures_util::future::BoxFuture;
pub use policy::{Decider, Verdict, can_reach};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

#[derive(Default)]
pub struct Mesh {
    feed: feed::Feed,
    roster: roster::Roster,
    keeper: authority::Keeper,
}

impl Mesh {
    /// They write to the cluster, so only the leader runs them.
    pub fn controllers(self: &Arc<Self>, registry: &Arc<Registry>) -> [BoxFuture<'static, ()>; 3] {
        controllers::all(self, registry)
    }

    /// Installs what is lacking, and then serves proxies on `listener` until the tasks are dropped.
    pub async fn start(
        self: &Arc<Self>,
        registry: &Arc<Registry>,
        listener: Option<TcpListener>,
    ) -> Result<JoinSet<()>, String> {
        controllers::furnish(self, registry).await?;
        let mut tasks = JoinSet::new();
        if let Some(listener) = listener {
            let follower = follow::Follower::start(self.clone(), registry).await.map_err(|why| why.to_string())?;
            tasks.spawn(follower.run(registry.clone()));
            tasks.spawn(serve::accept(self.clone(), registry.clone(), listener));
        }
        Ok(tasks)
    }
}

impl MeshPort for Mesh {
    fn review(&self, definition: &str, object: &Map) -> Review {
        let flaws::Flaws { faults, gaps } = review::flaws(definition, object);
        Review { faults, warnings: gaps }
    }

    fn report(&self) -> String {
        self.roster.report(&self.feed).to_string()
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mesh").finish_non_exhaustive()
    }
}
