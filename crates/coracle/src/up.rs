//! `coracle up`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_cluster::Cluster;
use jiff::SignedDuration;
use tokio::signal::unix::{SignalKind, signal};

use crate::{access, encryption, kubeconfig, manifests, say, traffic};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Keep the cluster in this folder [default: $XDG_STATE_HOME/coracle]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Keep nothing on disk: the cluster is gone when it stops
    #[arg(long, conflicts_with = "data_dir")]
    ephemeral: bool,
    #[command(flatten)]
    encryption: encryption::Flags,
    /// Serve the API here; port 0 picks a free one
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:6443")]
    listen: SocketAddr,
    /// Write an administrator's kubeconfig here once the cluster is ready [default: in the data folder]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How many simulated nodes to have
    #[arg(long, value_name = "N", default_value_t = 3)]
    nodes: usize,
    /// Steer simulated pods by the rules in this file, which pick pods by label or image
    #[arg(long, value_name = "FILE")]
    simulation_rules: Option<PathBuf>,
    /// Controllers to run, by upstream's names, and `scheduler`: `*`, `none`, `a,b` or `*,-a`
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true)]
    controllers: String,
    /// Where Services get their addresses: one range, or one of each IP family with a comma between
    #[arg(long, value_name = "CIDRS", default_value = "10.96.0.0/16")]
    service_cluster_ip_range: String,
    /// Where nodes get the ranges for their pods: one range, or one of each IP family with a comma between
    #[arg(long, value_name = "CIDRS", default_value = "10.128.0.0/10")]
    cluster_cidr: String,
    /// Give pod ranges to every node, and not only to simulated ones
    #[arg(long)]
    allocate_node_cidrs: bool,
    /// The prefix length of one node's IPv4 pod range
    #[arg(long, value_name = "BITS", default_value_t = 24)]
    node_cidr_mask_size_ipv4: u8,
    /// The prefix length of one node's IPv6 pod range
    #[arg(long, value_name = "BITS", default_value_t = 64)]
    node_cidr_mask_size_ipv6: u8,
    /// How many finished pods to keep before the oldest are deleted; 0 keeps them all
    #[arg(long, value_name = "N", default_value_t = 12_500)]
    terminated_pod_gc_threshold: usize,
    /// Send a Service's webhook and aggregated API calls to a process of your own; may be repeated
    #[arg(long, value_name = "NAMESPACE/NAME=HOST:PORT")]
    service_address: Vec<String>,
    /// Let a webhook or APIService that only simulated pods stand behind fail, where it would be skipped
    #[arg(long)]
    call_simulated_services: bool,
    /// Admission plugins to run besides the default ones, by upstream's names; may be repeated
    #[arg(long, value_name = "LIST")]
    enable_admission_plugins: Vec<String>,
    /// Admission plugins to do without, by upstream's names; may be repeated
    #[arg(long, value_name = "LIST")]
    disable_admission_plugins: Vec<String>,
    /// Also let in the users of this file, which has lines of token,user,uid,"group,group"
    #[arg(long, value_name = "FILE")]
    token_auth_file: Option<PathBuf>,
    /// Apply a manifest file, a folder of them, or `-` for standard input, and show workloads becoming ready
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    /// How long a node may be silent before it counts as unreachable
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = positive_duration)]
    node_monitor_grace_period: Duration,
    #[command(flatten)]
    access: access::Flags,
    #[command(flatten)]
    traffic: traffic::Traffic,
}

fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = coracle_object::duration::parse(text).filter(SignedDuration::is_positive);
    duration.map(SignedDuration::unsigned_abs).ok_or("expected a positive duration, such as 50s or 1h30m")
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    traffic::allow_more_connections();
    let mut running = None;
    let result = tokio::select! {
        failure = start_and_serve(&options, &mut running) => failure,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    if let Some(cluster) = running {
        cluster.shutdown().await;
    }
    result
}

/// Returns only if something fails. The cluster is left in `running`, for the caller to shut down.
async fn start_and_serve(options: &Options, running: &mut Option<Cluster>) -> Result<()> {
    let data_dir =
        (!options.ephemeral).then(|| options.data_dir.clone().map_or_else(default_data_dir, Ok)).transpose()?;
    let mut scratch = None;
    let kubeconfig = match (&options.kubeconfig, &data_dir) {
        (Some(file), _) => file.clone(),
        (None, Some(folder)) => folder.join("kubeconfig"),
        (None, None) => scratch.insert(tempfile::TempDir::with_prefix("coracle-")?).path().join("kubeconfig"),
    };
    kubeconfig::check_replaceable(&kubeconfig)?;

    let mut builder = Cluster::builder()
        .listen(options.listen)
        .nodes(options.nodes)
        .access(options.access.clone().into())
        .controllers(&options.controllers)
        .service_cluster_ip_range(&options.service_cluster_ip_range)
        .cluster_cidr(&options.cluster_cidr)
        .allocate_node_cidrs(options.allocate_node_cidrs)
        .node_cidr_mask_sizes(options.node_cidr_mask_size_ipv4, options.node_cidr_mask_size_ipv6)
        .terminated_pod_gc_threshold(options.terminated_pod_gc_threshold)
        .call_simulated_services(options.call_simulated_services)
        .enable_admission_plugins(options.enable_admission_plugins.join(","))
        .disable_admission_plugins(options.disable_admission_plugins.join(","))
        .node_monitor_grace_period(options.node_monitor_grace_period);
    builder = options.service_address.iter().fold(builder, |builder, entry| builder.service_address(entry));
    builder = options.encryption.apply_to(builder)?;
    builder = options.traffic.apply_to(builder);
    if let Some(folder) = &data_dir {
        builder = builder.data_dir(folder);
    }
    if let Some(file) = &options.token_auth_file {
        builder = builder.token_auth_file(file);
    }
    if let Some(file) = &options.simulation_rules {
        builder = builder.simulation_rules(file);
    }
    let paths = options.apply.clone();
    let manifests = tokio::task::spawn_blocking(move || manifests::read(&paths)).await??;
    if !manifests.is_empty() {
        // Whether a manifest is good can depend on what the cluster holds, and a bad one must change nothing.
        let copy = builder.clone().rehearsal().start().await?;
        let rehearsed = manifests::apply(copy.registry(), &manifests).await;
        copy.shutdown().await;
        rehearsed?;
    }

    let cluster = running.insert(builder.start().await?);
    let applied = manifests::apply(cluster.registry(), &manifests).await?;
    drop(manifests);
    kubeconfig::write(&kubeconfig, cluster.kubeconfig())?;
    greet(cluster, options.nodes, data_dir.as_deref(), &std::path::absolute(&kubeconfig)?);
    for object in &applied {
        say(format_args!("{object} applied"));
        object
            .warnings
            .iter()
            .for_each(|warning| say(format_args!("  Warning: {}", warning.replace(char::is_control, " "))));
    }
    tokio::join!(manifests::follow(cluster.registry(), &applied), kubeconfig::keep_fresh(&kubeconfig, cluster)).1
}

fn default_data_dir() -> Result<PathBuf> {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = stated.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state.context("there is no home folder to keep data in: give --data-dir or --ephemeral")?.join("coracle"))
}

fn greet(cluster: &Cluster, nodes: usize, data_dir: Option<&Path>, kubeconfig: &Path) {
    say(format_args!("Kubernetes 1.34 is ready at {}", cluster.url()));
    match nodes {
        0 => say("It has no simulated nodes."),
        1 => say("Its node is simulated: pods become Ready, but no container runs."),
        _ => say(format_args!("Its {nodes} nodes are simulated: pods become Ready, but no container runs.")),
    }
    match data_dir {
        Some(folder) => say(format_args!("Its data is kept in {}", folder.display())),
        None => say("It keeps no data: all is gone when it stops."),
    }
    let quoted = shlex::try_quote(&kubeconfig.to_string_lossy()).map(String::from).unwrap_or_default();
    say(format_args!(
        "\nIn another terminal, try:\n  export KUBECONFIG={quoted}\n  kubectl get nodes,pods\n\nCtrl-C stops it.\n"
    ));
}
