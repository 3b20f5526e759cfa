//! The stand-in for kube-apiserver: a cluster with upstream's defaults, and no controllers or nodes unless asked.

use std::env::{self, VarError};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use coracle_cluster::{Access, Builder, Cluster};

use super::{etcd, upstream_flags};
use crate::{access, encryption, traffic};

const NODE_RESTRICTION: &str = "NodeRestriction";

/// coracle, standing in for kube-apiserver under envtest
#[derive(clap::Parser)]
#[command(name = super::API_SERVER, version = coracle_api::KUBERNETES_VERSION)]
struct Options {
    /// Where to serve
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_address: IpAddr,
    /// On which port
    #[arg(long, value_name = "PORT", default_value_t = 6443)]
    secure_port: u16,
    /// A folder with apiserver.crt and apiserver.key
    #[arg(long, value_name = "DIR", required_unless_present = "tls_cert_file")]
    cert_dir: Option<PathBuf>,
    /// The serving certificate, in place of that
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_private_key_file: Option<PathBuf>,
    /// Where Services get their addresses
    #[arg(long, value_name = "CIDRS", default_value = "10.0.0.0/24")]
    service_cluster_ip_range: String,
    /// Admission plugins to run besides the default ones
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    enable_admission_plugins: Vec<String>,
    /// Admission plugins to do without
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    disable_admission_plugins: Vec<String>,
    /// Also let in the users of this file
    #[arg(long, value_name = "FILE")]
    token_auth_file: Option<PathBuf>,
    #[command(flatten)]
    traffic: traffic::Traffic,
    #[command(flatten)]
    encryption: encryption::Flags,
    #[command(flatten)]
    access: access::Flags,
    #[command(flatten)]
    etcd: crate::etcd::Flags,
}

pub(super) async fn run() -> Result<()> {
    let stop = crate::stop_signal()?;
    let options: Options = super::parse(Options::command().args(upstream_flags::of_api_server()))?;
    traffic::allow_more_connections();
    let etcd = options.etcd.chosen().context("--etcd-servers is needed")?;
    let cluster = match etcd::folder_of(&etcd.servers[0]).await {
        Some(_) if etcd.prefix != "/registry" => bail!("--etcd-prefix needs a real etcd"),
        Some(folder) => options.builder()?.data_dir(folder).start().await?,
        None => options.builder()?.etcd(etcd).start().await?,
    };
    stop.await;
    cluster.shutdown().await;
    Ok(())
}

impl Options {
    fn builder(self) -> Result<Builder> {
        let mut access = Access::from(self.access);
        access.authorization_mode.extend(access.authorization_mode.is_empty().then(|| "AlwaysAllow".into()));
        let (enabled, mut disabled) = (self.enable_admission_plugins, self.disable_admission_plugins);
        disabled.extend(enabled.iter().all(|name| name != NODE_RESTRICTION).then(|| NODE_RESTRICTION.into()));
        let in_folder = |name| self.cert_dir.clone().unwrap_or_default().join(name);
        let certificate = self.tls_cert_file.unwrap_or_else(|| in_folder("apiserver.crt"));
        let key = self.tls_private_key_file.unwrap_or_else(|| in_folder("apiserver.key"));

        let builder = Cluster::builder()
            .listen(SocketAddr::new(self.bind_address, self.secure_port))
            .serving_certificate(certificate, key)
            .controllers(variable("CORACLE_CONTROLLERS", "none")?)
            .nodes(variable("CORACLE_NODES", "0")?.parse().context("CORACLE_NODES must be a number")?)
            .service_cluster_ip_range(self.service_cluster_ip_range)
            .enable_admission_plugins(enabled.join(","))
            .disable_admission_plugins(disabled.join(","))
            .access(access);
        let builder = self.token_auth_file.into_iter().fold(builder, Builder::token_auth_file);
        self.encryption.apply_to(self.traffic.apply_to(builder))
    }
}

fn variable(name: &str, default: &str) -> Result<String> {
    match env::var(name) {
        Err(VarError::NotPresent) => Ok(default.into()),
        Ok(value) if value.is_empty() => Ok(default.into()),
        other => other.with_context(|| format!("cannot read {name}")),
    }
}
