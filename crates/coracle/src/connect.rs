//! Reaches a running cluster, found as kubectl finds it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
pub(crate) use coracle_client::remote::plain;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

const REPLY_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Whereabouts {
    /// The kubeconfig of the cluster [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Whereabouts {
    /// A client for any Kubernetes cluster, and where that is.
    pub(crate) async fn reach(&self) -> Result<(Client, http::Uri)> {
        self.reach_within(Some(REPLY_TIME)).await
    }

    async fn reach_within(&self, reply_time: Option<Duration>) -> Result<(Client, http::Uri)> {
        let config = async {
            let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            Config::from_custom_kubeconfig(
                file,
                &KubeConfigOptions { context: self.context.clone(), ..Default::default() },
            )
            .await
        };
        let mut config = config
            .await
            .map_err(|why| anyhow!("cannot find the cluster: {why}; set KUBECONFIG or give --kubeconfig"))?;
        config.read_timeout = reply_time;
        let url = config.cluster_url.clone();
        Ok((Client::try_from(config)?, url))
    }

    /// Refuses a cluster that is not coracle's, since the current context may well be one that matters.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let (client, url) = self.reach().await?;
        match identify(&client, &url).await? {
            status if status.is_success() => Ok(client),
            http::StatusCode::NOT_FOUND => bail!("the cluster at {url} is not one that coracle runs"),
            status => bail!("the cluster at {url} answered {status} at /coracle/v1/version"),
        }
    }

    /// The same, for a request that may take any time.
    pub(crate) async fn connect_patiently(&self) -> Result<Client> {
        self.connect().await?;
        Ok(self.reach_within(None).await?.0)
    }
}

/// A success, if the cluster is coracle's and the user may use its own routes.
pub(crate) async fn identify(client: &Client, url: &http::Uri) -> Result<http::StatusCode> {
    let reply = client.send(http::Request::get("/coracle/v1/version").body(kube::client::Body::empty())?).await;
    Ok(reply.map_err(plain).with_context(|| format!("cannot reach the cluster at {url}"))?.status())
}
