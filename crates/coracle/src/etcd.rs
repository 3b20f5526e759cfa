//! The flags for keeping a cluster in etcd.

use std::path::PathBuf;
use std::time::Duration;

use coracle_cluster::Etcd;

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "etcd")]
pub(crate) struct Flags {
    /// Keep the objects in this etcd, which other coracles and kube-apiservers may share; the data folder keeps the keys
    #[arg(long, value_name = "URLS", value_delimiter = ',')]
    pub(crate) etcd_servers: Vec<String>,
    /// What every key there begins with [default: /registry]
    #[arg(long, value_name = "PATH", requires = "etcd_servers")]
    etcd_prefix: Option<String>,
    /// The authorities of etcd's certificates [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd_servers")]
    etcd_cafile: Option<PathBuf>,
    /// A client certificate to show etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd_servers", "etcd_keyfile"])]
    etcd_certfile: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "etcd_certfile")]
    etcd_keyfile: Option<PathBuf>,
    /// How often etcd is told to forget old revisions; 0 means never [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "etcd_servers", value_parser = coracle_client::duration::parse)]
    etcd_compaction_interval: Option<Duration>,
}

impl Flags {
    pub(crate) fn chosen(&self) -> Option<Etcd> {
        let mut etcd = Etcd::at(self.etcd_servers.iter().map(|url| url.trim()));
        etcd.prefix = self.etcd_prefix.clone().unwrap_or(etcd.prefix);
        etcd.cafile = self.etcd_cafile.clone();
        etcd.certfile = self.etcd_certfile.clone();
        etcd.keyfile = self.etcd_keyfile.clone();
        etcd.compaction_interval = self.etcd_compaction_interval.unwrap_or(etcd.compaction_interval);
        (!etcd.servers.is_empty()).then_some(etcd)
    }
}
