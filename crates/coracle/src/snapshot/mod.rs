//! `coracle snapshot`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use coracle_snapshot::Destination;
use futures_util::TryStreamExt;
use http::Method;
use http_body_util::BodyExt;
use kube::Client;

use crate::connect::{Whereabouts, identify, plain};
use crate::{remote, say, warn};

const ROUTE: &str = "/coracle/v1/snapshot";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write all of a cluster's objects to a file. It may be any Kubernetes cluster
    Save {
        /// Where to write it
        file: PathBuf,
        /// Also copy the values of Secrets from a cluster that is not coracle's. Coracle's own are always saved whole
        #[arg(long)]
        include_secrets: bool,
        #[command(flatten)]
        cluster: Whereabouts,
    },
    /// Put a snapshot in the place of all that a running coracle has
    Restore {
        /// What `snapshot save` wrote
        file: PathBuf,
        #[command(flatten)]
        cluster: Whereabouts,
    },
}

pub(crate) async fn run(command: Command) -> Result<()> {
    match command {
        Command::Save { file, include_secrets, cluster } => {
            // By returning, so that the unfinished file is removed.
            let saved = tokio::select! {
                saved = save(&file, include_secrets, &cluster) => saved,
                signal = crate::stop_signal()? => Err(anyhow!("{signal} came first")),
            };
            saved.with_context(|| format!("cannot save {}", file.display()))
        }
        Command::Restore { file, cluster } => {
            restore(&file, &cluster).await.with_context(|| format!("cannot restore {}", file.display()))
        }
    }
}

async fn save(file: &Path, includes_secrets: bool, cluster: &Whereabouts) -> Result<()> {
    ensure!(file != "-", "a snapshot is written to a file, and not to standard output");
    let mut destination = Destination::new(file)?;
    let (client, url) = cluster.reach().await?;
    if identify(&client, &url).await?.is_success() {
        download(&client, &mut destination).await?;
    } else {
        coracle_client::copy(&client, includes_secrets, &mut destination, |note| warn(note)).await?;
    }
    destination.finish()?;
    say(format_args!("{} saved", file.display()));
    Ok(())
}

async fn download(client: &Client, destination: &mut Destination) -> Result<()> {
    let mut pieces = remote::send(client, Method::GET, ROUTE, Vec::new()).await?.into_body().into_data_stream();
    while let Some(piece) = pieces.try_next().await.map_err(plain)? {
        destination.write(&piece)?;
    }
    Ok(())
}

async fn restore(file: &Path, cluster: &Whereabouts) -> Result<()> {
    let snapshot = coracle_snapshot::read(file)?;
    let reply = remote::call(&cluster.connect_patiently().await?, Method::PUT, ROUTE, snapshot).await?;
    remote::items(&reply["notes"]).iter().map(remote::text).for_each(warn);
    say(format_args!("{} restored", file.display()));
    Ok(())
}
