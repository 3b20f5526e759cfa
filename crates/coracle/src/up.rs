//! `coracle up`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coracle_cluster::Cluster;
use coracle_node::Node;
use futures_util::future::{OptionFuture, join};

use crate::flags::ClusterFlags;
use crate::node::{self, RealNodeFlags, RealNodes};
use crate::{kubeconfig, manifests, say, traffic};

const PORT: u16 = 6443;

#[derive(clap::Args)]
#[group(id = "up")]
pub(crate) struct Options {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    real_nodes: RealNodeFlags,
}

#[derive(Default)]
struct Running {
    cluster: Option<Cluster>,
    node: Option<Node>,
}

pub(crate) async fn run(Options { cluster: mut options, real_nodes }: Options) -> Result<()> {
    let real_nodes = real_nodes.prepare(&mut options, PORT).await?;
    let stop = crate::stop_signal()?;
    traffic::allow_more_connections();
    let mut running = Running::default();
    let result = tokio::select! {
        failure = start_and_serve(&options, real_nodes, &mut running) => failure,
        _ = stop => Ok(()),
    };
    let had_node = OptionFuture::from(running.node.map(Node::stop)).await.is_some();
    OptionFuture::from(running.cluster.map(Cluster::shutdown)).await;
    if had_node && options.ephemeral {
        coracle_node::reset(false).await?;
    }
    result
}

/// Returns only if something fails. What has started is left in `running`, for the caller to shut down.
async fn start_and_serve(options: &ClusterFlags, real_nodes: Option<RealNodes>, running: &mut Running) -> Result<()> {
    let data_dir =
        (!options.ephemeral).then(|| options.data_dir.clone().map_or_else(default_data_dir, Ok)).transpose()?;
    let mut scratch = None;
    let kubeconfig = match (&options.kubeconfig, &data_dir) {
        (Some(file), _) => file.clone(),
        (None, Some(folder)) => folder.join("kubeconfig"),
        (None, None) => scratch.insert(tempfile::TempDir::with_prefix("coracle-")?).path().join("kubeconfig"),
    };
    kubeconfig::check_replaceable(&kubeconfig)?;

    let (cluster, applied) = options.start(options.builder(PORT, data_dir.as_deref())?).await?;
    let cluster = running.cluster.insert(cluster);
    if let Some(real_nodes) = real_nodes {
        running.node = real_nodes.start(cluster).await?;
    }
    kubeconfig::write(&kubeconfig, cluster.kubeconfig())?;
    greet(cluster, options, data_dir.as_deref(), &std::path::absolute(&kubeconfig)?);
    for object in &applied {
        say(format_args!("{object} applied"));
        object
            .warnings
            .iter()
            .for_each(|warning| say(format_args!("  Warning: {}", warning.replace(char::is_control, " "))));
    }
    let serve = join(manifests::follow(cluster.registry(), &applied), kubeconfig::keep_fresh(&kubeconfig, cluster));
    tokio::select! {
        (_, result) = serve => result,
        Some(failure) = OptionFuture::from(running.node.as_mut().map(node::follow)) => Err(failure),
    }
}

fn default_data_dir() -> Result<PathBuf> {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = stated.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state.context("there is no home folder to keep data in: give --data-dir or --ephemeral")?.join("coracle"))
}

fn greet(cluster: &Cluster, options: &ClusterFlags, data_dir: Option<&Path>, kubeconfig: &Path) {
    say(format_args!("Kubernetes 1.34 is ready at {}", cluster.url()));
    match (&options.from_snapshot, options.nodes.unwrap_or(3)) {
        (Some(file), _) => say(format_args!("It has the objects of {}.", file.display())),
        _ if options.nodes.is_none() && options.etcd.chosen().is_some() => {
            say("It has the nodes that were in etcd, or 3 simulated ones if it is new.");
        }
        (_, 0) => say("It has no simulated nodes."),
        (_, 1) => say("Its node is simulated: pods become Ready, but no container runs."),
        (_, nodes) => say(format_args!("Its {nodes} nodes are simulated: pods become Ready, but no container runs.")),
    }
    if let Some(address) = cluster.mesh_address() {
        say(format_args!("Its mesh serves ztunnel at https://{address}"));
    }
    match data_dir {
        Some(folder) if options.etcd.chosen().is_some() => {
            say(format_args!("Its objects are kept in etcd, and this server's keys in {}", folder.display()));
        }
        Some(folder) => say(format_args!("Its data is kept in {}", folder.display())),
        None => say("It keeps no data: all is gone when it stops."),
    }
    let quoted = shlex::try_quote(&kubeconfig.to_string_lossy()).map(String::from).unwrap_or_default();
    say(format_args!(
        "\nIn another terminal, try:\n  export KUBECONFIG={quoted}\n  kubectl get nodes,pods\n\nCtrl-C stops it.\n"
    ));
}
