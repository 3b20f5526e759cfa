use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use coracle_clock::Clock;

use crate::traffic::Traffic;
use crate::{Access, Etcd};

/// Chooses how a [`Cluster`](crate::Cluster) is to run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) etcd: Option<Etcd>,
    pub(crate) signing_files: Option<[PathBuf; 2]>,
    pub(crate) encryption_provider_config: Option<PathBuf>,
    pub(crate) listen: SocketAddr,
    pub(crate) advertise_address: Option<IpAddr>,
    pub(crate) mesh_listen: Option<SocketAddr>,
    pub(crate) token_auth_file: Option<PathBuf>,
    pub(crate) access: Access,
    pub(crate) simulation_rules: Option<PathBuf>,
    pub(crate) controllers: String,
    pub(crate) service_ranges: Option<String>,
    pub(crate) pod_ranges: String,
    pub(crate) node_prefixes: [u8; 2],
    pub(crate) service_addresses: Vec<String>,
    pub(crate) calls_simulated_services: bool,
    pub(crate) enabled_plugins: Vec<String>,
    pub(crate) disabled_plugins: Vec<String>,
    pub(crate) traffic: Traffic,
    pub(crate) is_rehearsal: bool,
    pub(crate) nodes: Option<usize>,
    pub(crate) snapshot: Option<PathBuf>,
    pub(crate) has_test_controls: bool,
    pub(crate) has_own_threads: bool,
    pub(crate) serving_files: Option<[PathBuf; 2]>,
    pub(crate) clock: Option<Clock>,
    pub(crate) machine_clock: Option<Clock>,
    pub(crate) allocates_node_cidrs: bool,
    pub(crate) terminated_pod_gc_threshold: usize,
    pub(crate) node_monitor_grace_period: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            data_dir: None,
            etcd: None,
            signing_files: None,
            encryption_provider_config: None,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            advertise_address: None,
            mesh_listen: None,
            token_auth_file: None,
            access: Access::default(),
            simulation_rules: None,
            controllers: "*".to_owned(),
            service_ranges: None,
            pod_ranges: "10.128.0.0/10".to_owned(),
            node_prefixes: [24, 64],
            service_addresses: Vec::new(),
            calls_simulated_services: false,
            enabled_plugins: Vec::new(),
            disabled_plugins: Vec::new(),
            traffic: Traffic::default(),
            is_rehearsal: false,
            nodes: None,
            snapshot: None,
            has_test_controls: true,
            has_own_threads: false,
            serving_files: None,
            clock: None,
            machine_clock: None,
            allocates_node_cidrs: false,
            terminated_pod_gc_threshold: 12_500,
            node_monitor_grace_period: Duration::from_secs(50),
        }
    }
}

impl Builder {
    /// Keeps the cluster in this folder, and takes up the one that is already there.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(folder.into()), ..self }
    }

    /// Keeps the objects in etcd, and takes up the cluster that is already there, with its nodes as they are unless
    /// [`Builder::nodes`] is called. A data folder then holds only keys. The clock of such a cluster cannot be moved.
    pub fn etcd(self, etcd: Etcd) -> Self {
        Self { etcd: Some(etcd), ..self }
    }

    /// The certificate authority, in place of one of the cluster's own making. Servers on one etcd need the same.
    pub fn cluster_signing(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { signing_files: Some([certificate.into(), key.into()]), ..self }
    }

    /// Encrypts what the data folder or etcd holds, as this `EncryptionConfiguration` says. The file is read at the start.
    pub fn encryption_provider_config(self, file: impl Into<PathBuf>) -> Self {
        Self { encryption_provider_config: Some(file.into()), ..self }
    }

    /// Port 0 picks a free one.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: address, ..self }
    }

    /// Where pods and other machines reach the API. The Service `kubernetes` leads there, and the serving certificate
    /// names it. By default it is the address that is listened on, unless that is loopback or a wildcard.
    pub fn advertise_address(self, address: IpAddr) -> Self {
        Self { advertise_address: Some(address), ..self }
    }

    /// Turns on Istio's ambient mesh, and serves ztunnel here. Port 0 picks a free one.
    pub fn mesh_listen(self, address: SocketAddr) -> Self {
        Self { mesh_listen: Some(address), ..self }
    }

    /// How many simulated nodes the cluster has, up to 10,000. They are named `node-1`, `node-2` and so on.
    pub fn nodes(self, count: usize) -> Self {
        Self { nodes: Some(count), ..self }
    }

    /// Starts with the objects of this snapshot, and with just its nodes unless [`Builder::nodes`] is called.
    /// A data folder must be new.
    pub fn snapshot(self, file: impl Into<PathBuf>) -> Self {
        Self { snapshot: Some(file.into()), ..self }
    }

    /// Whether the clock can be moved and faults added, here and over the network. By default they can.
    pub fn test_controls(self, are_on: bool) -> Self {
        Self { has_test_controls: are_on, ..self }
    }

    /// Steers simulated pods by this YAML file, whose rules pick pods by label or image and give them what
    /// `coracle.sim/` annotations would: `- {image: postgres, start-delay: 20s}`.
    pub fn simulation_rules(self, file: impl Into<PathBuf>) -> Self {
        Self { simulation_rules: Some(file.into()), ..self }
    }

    /// Which controllers run, by upstream's names and `scheduler`: `*`, `none`, `a,b`, or `*,-a`.
    pub fn controllers(self, list: impl Into<String>) -> Self {
        Self { controllers: list.into(), ..self }
    }

    /// Where Services get their addresses: one range, or one of each IP family with a comma between and the default
    /// family first. The default is a snapshot's, or 10.96.0.0/16. A cluster keeps its first range, and can later gain
    /// only the second.
    pub fn service_cluster_ip_range(self, ranges: impl Into<String>) -> Self {
        Self { service_ranges: Some(ranges.into()), ..self }
    }

    /// Where nodes get the ranges for their pods: one range, or one of each IP family with a comma between.
    /// The default is 10.128.0.0/10. A node keeps the ranges that it has.
    pub fn cluster_cidr(self, ranges: impl Into<String>) -> Self {
        Self { pod_ranges: ranges.into(), ..self }
    }

    /// The prefix length of one node's pod range in each IP family. The defaults are 24 and 64.
    pub fn node_cidr_mask_sizes(self, ipv4: u8, ipv6: u8) -> Self {
        Self { node_prefixes: [ipv4, ipv6], ..self }
    }

    /// Whether every node is given pod ranges. By default only simulated ones are.
    pub fn allocate_node_cidrs(self, to_all: bool) -> Self {
        Self { allocates_node_cidrs: to_all, ..self }
    }

    /// How many finished pods are kept before the oldest are deleted. The default is 12,500, and 0 keeps them all.
    pub fn terminated_pod_gc_threshold(self, count: usize) -> Self {
        Self { terminated_pod_gc_threshold: count, ..self }
    }

    /// Sends the calls that are meant for a Service, as a webhook or an aggregated API, to a process of your own:
    /// `NAMESPACE/NAME=HOST:PORT`. Its certificate must still name `NAME.NAMESPACE.svc`. Calls add up.
    pub fn service_address(mut self, entry: impl Into<String>) -> Self {
        self.service_addresses.push(entry.into());
        self
    }

    /// Whether a webhook or APIService that only simulated pods stand behind is called, and so fails, as it would
    /// upstream. By default it is skipped with a warning.
    pub fn call_simulated_services(self, calls: bool) -> Self {
        Self { calls_simulated_services: calls, ..self }
    }

    /// Runs these admission plugins besides the default ones: upstream's names, with commas between. Calls add up.
    pub fn enable_admission_plugins(mut self, list: impl Into<String>) -> Self {
        self.enabled_plugins.push(list.into());
        self
    }

    /// Does without these admission plugins: upstream's names, with commas between. Calls add up.
    pub fn disable_admission_plugins(mut self, list: impl Into<String>) -> Self {
        self.disabled_plugins.push(list.into());
        self
    }

    /// Also lets in the users of this file, which has lines of `token,user,uid,"group,group"`.
    pub fn token_auth_file(self, file: impl Into<PathBuf>) -> Self {
        Self { token_auth_file: Some(file.into()), ..self }
    }

    /// The other ways in, and who decides what those who get in may do.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// How long a node may be silent before it counts as unreachable. The default is 50 seconds.
    pub fn node_monitor_grace_period(self, period: Duration) -> Self {
        Self { node_monitor_grace_period: period, ..self }
    }

    /// Serves with a certificate that the cluster's own kubeconfig does not trust.
    /// It is for coracle's own command line, and no promise of stability covers it.
    #[doc(hidden)]
    pub fn serving_certificate(self, chain: PathBuf, key: PathBuf) -> Self {
        Self { serving_files: Some([chain, key]), ..self }
    }

    /// For coracle's own tests. No promise of stability covers it.
    #[doc(hidden)]
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// What certificates are renewed by. It is for coracle's own tests, and no promise of stability covers it.
    #[doc(hidden)]
    pub fn machine_clock(self, clock: Clock) -> Self {
        Self { machine_clock: Some(clock), ..self }
    }

    /// Runs on a copy of the data folder in memory, with only the controllers that admission waits for.
    /// It is for coracle's own command line, and no promise of stability covers it.
    #[doc(hidden)]
    pub fn rehearsal(self) -> Self {
        Self { is_rehearsal: true, listen: Self::default().listen, ..self }
    }

    /// Gives the controllers threads of their own, so that no request waits for a long step of theirs.
    #[doc(hidden)]
    pub fn own_threads(self) -> Self {
        Self { has_own_threads: true, ..self }
    }
}
