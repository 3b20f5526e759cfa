use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use coracle_clock::Clock;
use coracle_registry::{
    AdmissionPlugins, Authorities, CallError, Capacity, PodPools, Registry, ServiceAddresses, Settings, StaticTokens,
};
use coracle_server::{Aggregator, Fairness, Server, Tls};
use coracle_simulation::{Answers, MAX_NODES, Rules};
use coracle_store::{Embedded, Encryption, Folder, Memory, Store};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::access::Credentials;
use crate::components::{self, Selection, Setting};
use crate::files::read;
use crate::keys::Keys;
use crate::renewal::Certificates;
use crate::traffic::Traffic;
use crate::{Access, Cluster, Error};

/// Chooses how a [`Cluster`] is to run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    data_dir: Option<PathBuf>,
    encryption_provider_config: Option<PathBuf>,
    listen: SocketAddr,
    token_auth_file: Option<PathBuf>,
    access: Access,
    simulation_rules: Option<PathBuf>,
    controllers: String,
    service_ranges: Option<String>,
    pod_ranges: String,
    node_prefixes: [u8; 2],
    service_addresses: Vec<String>,
    calls_simulated_services: bool,
    enabled_plugins: Vec<String>,
    disabled_plugins: Vec<String>,
    pub(crate) traffic: Traffic,
    pub(crate) is_rehearsal: bool,
    pub(crate) nodes: usize,
    pub(crate) allocates_node_cidrs: bool,
    pub(crate) terminated_pod_gc_threshold: usize,
    pub(crate) node_monitor_grace_period: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            data_dir: None,
            encryption_provider_config: None,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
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
            nodes: 3,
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

    /// Encrypts what the data folder holds, as this `EncryptionConfiguration` says. The file is read at the start.
    pub fn encryption_provider_config(self, file: impl Into<PathBuf>) -> Self {
        Self { encryption_provider_config: Some(file.into()), ..self }
    }

    /// Port 0 picks a free one.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: address, ..self }
    }

    /// How many simulated nodes the cluster has, up to 10,000. They are named `node-1`, `node-2` and so on.
    pub fn nodes(self, count: usize) -> Self {
        Self { nodes: count, ..self }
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
    /// family first. The default is 10.96.0.0/16. A cluster keeps its first range, and can later gain only the second.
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

    /// Runs on a copy of the data folder in memory, with only the controllers that admission waits for.
    /// It is for coracle's own command line, and no promise of stability covers it.
    #[doc(hidden)]
    pub fn rehearsal(self) -> Self {
        Self { is_rehearsal: true, listen: Self::default().listen, ..self }
    }

    /// Returns once the cluster is ready. It must be called within a Tokio runtime.
    pub async fn start(self) -> Result<Cluster, Error> {
        // All that can be refused without touching the data folder is tried first.
        let selection = Selection::parse(&self.controllers)?;
        if self.nodes > MAX_NODES {
            return Err(Error::new(format_args!(
                "a cluster can start with at most {MAX_NODES} simulated nodes, not {}",
                self.nodes
            )));
        }
        let service_ranges = self.service_ranges.as_deref().map(str::parse).transpose().map_err(Error::new)?;
        let [ipv4_prefix, ipv6_prefix] = self.node_prefixes;
        let pod_pools = PodPools::parse(&self.pod_ranges, ipv4_prefix, ipv6_prefix).map_err(Error::new)?;
        let redirected =
            ServiceAddresses::parse(self.service_addresses.iter().map(String::as_str)).map_err(Error::new)?;
        let admission_plugins =
            AdmissionPlugins::choose(&self.enabled_plugins.join(","), &self.disabled_plugins.join(","))
                .map_err(Error::new)?;
        let fixed = self.token_auth_file.as_deref().map(read_tokens).transpose()?.unwrap_or_default();
        let Credentials { mut tokens, anonymous, mut client_authorities, front_proxy: outer_proxy } =
            self.access.credentials(fixed)?;
        let authorizers = self.access.authorizers()?;
        let rules = Arc::new(self.simulation_rules.as_deref().map(read_rules).transpose()?.unwrap_or_default());
        let encryption =
            self.encryption_provider_config.as_deref().map(read_encryption).transpose()?.unwrap_or_default();
        let audit_policy = self.traffic.check()?.filter(|_| !self.is_rehearsal);
        let (listener, address) = listen(self.listen).await?;
        let (data_dir, is_rehearsal) = (self.data_dir.clone(), self.is_rehearsal);
        let (keys, store) = tokio::task::spawn_blocking(move || open(data_dir.as_deref(), encryption, is_rehearsal))
            .await
            .map_err(Error::new)??;

        let Keys { authority, for_tokens } = keys;
        if let Some(key) = tokens.accounts.key.take().or(for_tokens) {
            tokens.accounts.key = key.into();
        }
        client_authorities.insert(0, authority.certificate_der()?);
        let front_proxy = authority.for_front_proxy()?;
        let authorities = Authorities {
            clients: crate::authority::bundle(&client_authorities),
            front_proxy: front_proxy.certificate_pem.clone(),
        };
        let client = Arc::new(coracle_outbound::Client::new(move || {
            let issued = front_proxy.issue_for_front_proxy().map_err(|why| CallError(why.to_string()))?;
            Ok((vec![issued.certificate_der()], issued.key_der()))
        }));
        let settings = Settings {
            api_port: address.port(),
            tokens: Arc::new(tokens),
            authorizers,
            has_controllers: selection.has_controllers(),
            has_scheduler: selection.has("scheduler"),
            service_ranges: service_ranges.unwrap_or_default(),
            pod_pools,
            admission_plugins,
            capacity: Capacity::default(),
            outward: client.clone(),
            authorities: Some(authorities),
            service_addresses: redirected,
            skips_simulated_services: !self.calls_simulated_services,
            is_rehearsal: self.is_rehearsal,
            simulator: Some(Arc::new(Answers { rules: rules.clone() })),
        };
        let (url, own_addresses) =
            (format!("https://{address}"), settings.service_ranges.api_addresses().chain([address.ip()]));
        let certificates = Certificates::issue(&authority, &url, own_addresses.collect())?;
        let tls = Tls::new(certificates.serving.clone(), client_authorities, outer_proxy).map_err(Error::new)?;
        let kubeconfig = certificates.kubeconfig.clone();

        let audit = self.traffic.open_audit(audit_policy)?;
        let registry = Registry::new(store, Clock::running(), settings);
        registry
            .bootstrap()
            .await
            .map_err(|status| Error::new(format_args!("cannot make the cluster's first objects: {status}")))?;
        let aggregator = Aggregator::new(&registry, client.clone());
        let setting = Setting { options: &self, authority: &authority, rules: &rules, aggregator: &aggregator };
        let mut components = components::start(&registry, &selection, &setting).await?;
        if !self.is_rehearsal {
            components.spawn(coracle_server::monitor(aggregator.clone()));
            components.spawn(certificates.keep_fresh(authority, client, registry.clock().clone()));
        }
        let fairness = Fairness::new(&registry, self.traffic.concurrency);
        let (stop, stopped) = watch::channel(false);
        let server = tokio::spawn(coracle_server::serve(
            Server {
                registry: registry.clone(),
                aggregator,
                tls,
                anonymous,
                fairness,
                audit,
                requests: Default::default(),
            },
            listener,
            stopped,
        ));
        Ok(Cluster { registry, url, kubeconfig, components, server, stop })
    }
}

fn read_tokens(file: &Path) -> Result<StaticTokens, Error> {
    StaticTokens::parse(&read("token file", file, 16)?)
        .map_err(|cause| Error::new(format_args!("the token file {}, {cause}", file.display())))
}

fn read_rules(file: &Path) -> Result<Rules, Error> {
    Rules::parse(&read("rules file", file, 1)?)
        .map_err(|cause| Error::new(format_args!("the rules file {}, {cause}", file.display())))
}

fn read_encryption(file: &Path) -> Result<Encryption, Error> {
    Encryption::parse(&read("encryption configuration", file, 1)?)
        .map_err(|cause| Error::new(format_args!("the encryption configuration {}: {cause}", file.display())))
}

/// Also gives the address that a client on this machine should dial.
async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let refusal = |cause: std::io::Error| match cause.kind() {
        ErrorKind::AddrInUse => {
            Error::new(format_args!("{address} is already in use: stop what listens there, or choose another port"))
        }
        _ => Error::new(format_args!("cannot listen on {address}: {cause}")),
    };
    let listener = TcpListener::bind(address).await.map_err(refusal)?;
    let host = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        host => host,
    };
    let port = listener.local_addr().map_err(refusal)?.port();
    Ok((listener, SocketAddr::new(host, port)))
}

fn open(data_dir: Option<&Path>, encryption: Encryption, is_rehearsal: bool) -> Result<(Keys, Store), Error> {
    let folder =
        data_dir.filter(|path| !is_rehearsal || path.exists()).map(Folder::lock).transpose().map_err(Error::new)?;
    let Some(folder) = folder.filter(|folder| !is_rehearsal || !folder.is_new()) else {
        return Ok((Keys::generate()?, Store::open(Memory).map_err(Error::new)?));
    };
    let (keys, backend) = (Keys::kept_in(&folder)?, Embedded::open(Arc::new(folder), encryption).map_err(Error::new)?);
    let store = if is_rehearsal { Store::open(backend.untouched()) } else { Store::open(backend) };
    Ok((keys, store.map_err(Error::new)?))
}
