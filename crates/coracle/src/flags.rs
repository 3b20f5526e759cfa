//! The flags that `up` and `run` share, and the cluster that they describe.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use coracle_cluster::{Builder, Cluster};

use crate::manifests::{self, Applied};
use crate::{access, encryption, etcd, traffic, warn};

#[derive(clap::Args)]
pub(crate) struct ClusterFlags {
    /// Keep the cluster in this folder [default for up: $XDG_STATE_HOME/coracle]
    #[arg(long, value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Keep nothing on disk: the cluster is gone when it stops
    #[arg(long, conflicts_with_all = ["data_dir", "etcd_servers"])]
    pub(crate) ephemeral: bool,
    #[command(flatten)]
    encryption: encryption::Flags,
    /// Serve the API here; port 0 picks a free one [default: 127.0.0.1:6443 for up, and a free port for run]
    #[arg(long, value_name = "ADDR:PORT")]
    pub(crate) listen: Option<SocketAddr>,
    /// Where pods and other machines reach the API; it makes --listen default to every address [default: that of --listen]
    #[arg(long, value_name = "IP")]
    pub(crate) advertise_address: Option<IpAddr>,
    /// Turn on Istio's ambient mesh, and serve ztunnel here; its usual port is 15012
    #[arg(long, value_name = "ADDR:PORT")]
    mesh_listen: Option<SocketAddr>,
    /// Write an administrator's kubeconfig here once the cluster is ready [default for up: in the data folder]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// How many simulated nodes to have [default: 3, or those of the snapshot or of the cluster in etcd]
    #[arg(long, value_name = "N")]
    pub(crate) nodes: Option<usize>,
    /// Start with the objects of this snapshot; a data folder must be new
    #[arg(long, value_name = "FILE")]
    pub(crate) from_snapshot: Option<PathBuf>,
    /// Let `coracle clock` move time and `coracle fault` fail requests; run always does
    #[arg(long)]
    test_controls: bool,
    /// Steer simulated pods by the rules in this file, which pick pods by label or image
    #[arg(long, value_name = "FILE")]
    simulation_rules: Option<PathBuf>,
    /// Controllers to run, by upstream's names, and `scheduler`: `*`, `none`, `a,b` or `*,-a`
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true)]
    pub(crate) controllers: String,
    /// Where Services get their addresses: one range, or one of each IP family with a comma between
    /// [default: 10.96.0.0/16, or those of the snapshot]
    #[arg(long, value_name = "CIDRS")]
    pub(crate) service_cluster_ip_range: Option<String>,
    /// Where nodes get the ranges for their pods: one range, or one of each IP family with a comma between
    #[arg(long, value_name = "CIDRS", default_value = "10.128.0.0/10")]
    pub(crate) cluster_cidr: String,
    /// Give pod ranges to every node, and not only to simulated ones
    #[arg(long)]
    pub(crate) allocate_node_cidrs: bool,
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
    /// The cluster's certificate authority, in place of one of its own making
    #[arg(long, value_name = "FILE", requires = "cluster_signing_key_file")]
    cluster_signing_cert_file: Option<PathBuf>,
    /// That authority's key
    #[arg(long, value_name = "FILE", requires = "cluster_signing_cert_file")]
    cluster_signing_key_file: Option<PathBuf>,
    /// Also let in the users of this file, which has lines of token,user,uid,"group,group"
    #[arg(long, value_name = "FILE")]
    token_auth_file: Option<PathBuf>,
    /// Apply a manifest file, a folder of them, or `-` for standard input, and show workloads becoming ready
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    /// How long a node may be silent before it counts as unreachable
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = coracle_client::duration::positive)]
    node_monitor_grace_period: Duration,
    #[command(flatten)]
    pub(crate) access: access::Flags,
    #[command(flatten)]
    traffic: traffic::Traffic,
    #[command(flatten)]
    pub(crate) etcd: etcd::Flags,
}

impl ClusterFlags {
    pub(crate) fn builder(&self, default_port: u16, data_dir: Option<&Path>) -> Result<Builder> {
        let host: IpAddr = match self.advertise_address {
            None => Ipv4Addr::LOCALHOST.into(),
            Some(IpAddr::V4(_)) => Ipv4Addr::UNSPECIFIED.into(),
            Some(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let mut builder = Cluster::builder()
            .listen(self.listen.unwrap_or((host, default_port).into()))
            .test_controls(self.test_controls)
            .own_threads()
            .access(self.access.clone().into())
            .controllers(&self.controllers)
            .cluster_cidr(&self.cluster_cidr)
            .allocate_node_cidrs(self.allocate_node_cidrs)
            .node_cidr_mask_sizes(self.node_cidr_mask_size_ipv4, self.node_cidr_mask_size_ipv6)
            .terminated_pod_gc_threshold(self.terminated_pod_gc_threshold)
            .call_simulated_services(self.call_simulated_services)
            .enable_admission_plugins(self.enable_admission_plugins.join(","))
            .disable_admission_plugins(self.disable_admission_plugins.join(","))
            .node_monitor_grace_period(self.node_monitor_grace_period);
        builder = self.service_address.iter().fold(builder, |builder, entry| builder.service_address(entry));
        builder = self.encryption.apply_to(builder)?;
        builder = self.traffic.apply_to(builder);
        builder = self.etcd.chosen().into_iter().fold(builder, Builder::etcd);
        if let (Some(certificate), Some(key)) = (&self.cluster_signing_cert_file, &self.cluster_signing_key_file) {
            builder = builder.cluster_signing(certificate, key);
        }
        builder = data_dir.into_iter().fold(builder, Builder::data_dir);
        builder = self.advertise_address.into_iter().fold(builder, Builder::advertise_address);
        builder = self.mesh_listen.into_iter().fold(builder, Builder::mesh_listen);
        builder = self.nodes.into_iter().fold(builder, Builder::nodes);
        builder = self.from_snapshot.iter().fold(builder, Builder::snapshot);
        builder = self.service_cluster_ip_range.iter().fold(builder, Builder::service_cluster_ip_range);
        builder = self.token_auth_file.iter().fold(builder, Builder::token_auth_file);
        builder = self.simulation_rules.iter().fold(builder, Builder::simulation_rules);
        Ok(builder)
    }

    /// Starts the cluster, and applies the manifests.
    pub(crate) async fn start(&self, builder: Builder) -> Result<(Cluster, Vec<Applied>)> {
        let paths = self.apply.clone();
        let manifests = tokio::task::spawn_blocking(move || manifests::read::read(&paths)).await??;
        if !manifests.is_empty() {
            // Whether a manifest is good can depend on what the cluster holds, and a bad one must change nothing.
            let copy = builder.clone().rehearsal().start().await?;
            let rehearsed = manifests::apply(copy.registry(), &manifests).await;
            copy.shutdown().await;
            rehearsed?;
        }
        let cluster = builder.start().await?;
        cluster.snapshot_notes().iter().for_each(warn);
        let applied = manifests::apply(cluster.registry(), &manifests).await?;
        Ok((cluster, applied))
    }
}
