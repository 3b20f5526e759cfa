//! A Kubernetes control plane inside your process.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), coracle_cluster::Error> {
//! let cluster = coracle_cluster::Cluster::builder().nodes(1).start().await?;
//! assert!(cluster.kubeconfig().contains(cluster.url()));
//! cluster.shutdown().await;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod access;
mod authority;
mod builder;
mod components;
mod controls;
mod crew;
mod duties;
mod election;
mod error;
mod etcd;
mod fault;
#[doc(hidden)]
pub mod files;
mod front_proxy;
mod given_authority;
mod keys;
mod kubeconfig;
mod metrics_apis;
mod presence;
mod renewal;
mod start;
mod storage;
mod traffic;

use std::net::SocketAddr;
use std::sync::Arc;

pub use access::Access;
pub use builder::Builder;
use coracle_registry::Registry;
pub use error::Error;
pub use etcd::Etcd;
pub use fault::{AddedFault, Fault};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// A running cluster. Dropping it stops it; [`Cluster::shutdown`] also waits until it has.
pub struct Cluster {
    registry: Arc<Registry>,
    url: String,
    kubeconfig: Arc<renewal::Edition>,
    crew: crew::Crew,
    faults: Option<Arc<coracle_server::Faults>>,
    notes: Vec<String>,
    renewal: JoinSet<()>,
    mesh: JoinSet<()>,
    mesh_address: Option<SocketAddr>,
    server: JoinHandle<()>,
    stop: watch::Sender<bool>,
}

impl Cluster {
    /// By default a cluster keeps nothing, listens on a free port of 127.0.0.1, runs every controller, and has three
    /// simulated nodes.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Where the API is served: `https://127.0.0.1:6443`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where ztunnel finds discovery and the certificate authority, if [`Builder::mesh_listen`] was called.
    pub fn mesh_address(&self) -> Option<SocketAddr> {
        self.mesh_address
    }

    /// The text of a kubeconfig for an administrator, with its credentials embedded. They are good for at least four
    /// months more.
    pub fn kubeconfig(&self) -> &str {
        &self.kubeconfig.latest().text
    }

    /// Waits until the administrator's certificate is next renewed, and gives the new kubeconfig.
    pub async fn renewed_kubeconfig(&self) -> &str {
        &self.kubeconfig.latest().next.wait().await.text
    }

    /// A sentence for each thing that was left out of or changed in the snapshot that the cluster started from.
    pub fn snapshot_notes(&self) -> &[String] {
        &self.notes
    }

    /// Ends watches, lets other requests finish, and frees the port and the data folder. It takes under a second.
    pub async fn shutdown(mut self) {
        tokio::join!(self.crew.stop(), self.renewal.shutdown(), self.mesh.shutdown());
        self.stop.send_replace(true);
        let registry = self.registry.clone();
        // Neither can fail except by a panic, which has already been printed.
        let _ = tokio::task::spawn_blocking(move || registry.store().close()).await;
        let _ = (&mut self.server).await;
    }

    /// For coracle's own command line. No promise of stability covers it.
    #[doc(hidden)]
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.registry.store().close();
    }
}
