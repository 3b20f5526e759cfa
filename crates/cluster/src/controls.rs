//! What a test can do to a running cluster.

use std::path::Path;
use std::time::{Duration, SystemTime};

use coracle_server::{Faults, Steering};
use coracle_snapshot::{Destination, Loaded};

use crate::{AddedFault, Cluster, Error, Fault};

impl Cluster {
    /// A client for an administrator.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Node;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let cluster = coracle_cluster::Cluster::builder().nodes(2).start().await?;
    /// let nodes = kube::Api::<Node>::all(cluster.client().await?);
    /// assert_eq!(nodes.list(&Default::default()).await?.items.len(), 2);
    /// # Ok(())
    /// # }
    /// ```
    #[cfg(feature = "kube")]
    pub async fn client(&self) -> Result<kube::Client, Error> {
        let kubeconfig = kube::config::Kubeconfig::from_yaml(self.kubeconfig()).map_err(Error::new)?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.map_err(Error::new)?;
        // Retries would hide faults, and a proxy from the environment cannot reach this machine's loopback.
        (config.default_retry, config.proxy_url) = (false, None);
        config.try_into().map_err(Error::new)
    }

    /// The cluster's time: the machine's, and all that it has been advanced by.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.registry.clock().now().as_duration().unsigned_abs()
    }

    /// Moves the cluster's time forward, fires each timer on the way in order, and returns once its controllers have
    /// nothing left to do. With zero it only waits for that. Your own timers, and your operator's, do not move.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), coracle_cluster::Error> {
    /// let cluster = coracle_cluster::Cluster::builder().start().await?;
    /// let (before, week) = (cluster.now(), Duration::from_secs(7 * 24 * 3600));
    /// cluster.advance(week).await?;
    /// assert!(cluster.now() >= before + week);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn advance(&self, by: Duration) -> Result<(), Error> {
        self.faults()?;
        self.crew.advance(by).await.map_err(Error::new)
    }

    /// Of the faults that pick a request, the oldest strikes it. None touches the cluster's own controllers.
    ///
    /// ```
    /// # use coracle_cluster::{Cluster, Fault};
    /// # use k8s_openapi::api::core::v1::Namespace;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let cluster = Cluster::builder().start().await?;
    /// let namespaces = kube::Api::<Namespace>::all(cluster.client().await?);
    /// let fault = cluster.add_fault(Fault::status(503).resource("namespaces").times(1))?;
    /// assert!(namespaces.get("default").await.is_err());
    /// assert!(namespaces.get("default").await.is_ok());
    /// assert_eq!(fault.hits(), 1);
    /// # Ok(())
    /// # }
    /// ```
    pub fn add_fault(&self, fault: Fault) -> Result<AddedFault, Error> {
        self.faults()?.add(fault.0, &self.registry.catalog()).map(AddedFault).map_err(Error::new)
    }

    /// Removes every fault.
    pub fn clear_faults(&self) {
        self.faults.iter().for_each(|faults| drop(faults.clear(None)));
    }

    /// Writes every object, Secrets too, as of one moment. Only its owner can read the file.
    ///
    /// ```
    /// # use coracle_cluster::Cluster;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// let file = folder.path().join("fixture.snapshot");
    /// let cluster = Cluster::builder().start().await?;
    /// cluster.save_snapshot(&file).await?;
    /// cluster.restore_snapshot(&file).await?;
    /// let twin = Cluster::builder().snapshot(&file).start().await?;
    /// # assert_ne!(twin.url(), cluster.url());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn save_snapshot(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        self.registry.catch_up().await.map_err(Error::new)?;
        let (pieces, path) = (coracle_snapshot::save(&self.registry), file.as_ref().to_owned());
        let write = move || {
            let mut destination = Destination::new(&path)?;
            for piece in pieces {
                destination.write(&piece?)?;
            }
            destination.finish()
        };
        let written = tokio::task::spawn_blocking(write).await.map_err(Error::new)?;
        written.map_err(|why| Error::new(format_args!("cannot save {}: {why}", file.as_ref().display())))
    }

    /// Puts a snapshot in the place of all that the cluster has, or else changes nothing. Watchers are made to list
    /// again. It gives a sentence for each thing that was left out or changed, as in a copy of another cluster.
    pub async fn restore_snapshot(&self, file: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        self.crew.install(load(file.as_ref()).await?).await.map_err(Error::new)
    }

    fn faults(&self) -> Result<&Faults, Error> {
        self.faults.as_deref().ok_or_else(|| Error::new("this cluster was started without test controls"))
    }
}

pub(crate) async fn load(file: &Path) -> Result<Loaded, Error> {
    let path = file.to_owned();
    let bytes = tokio::task::spawn_blocking(move || coracle_snapshot::read(&path)).await.map_err(Error::new)?;
    let loaded = async { coracle_snapshot::load(bytes?).await };
    loaded.await.map_err(|why| Error::new(format_args!("cannot use the snapshot {}: {why}", file.display())))
}
