//! Wires a cluster's parts together.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_clock::Clock;
use coracle_mesh::Mesh;
use coracle_outbound::Role;
use coracle_registry::{
    AdmissionPlugins, Authorities, CallError, Capacity, PodPools, Registry, ServiceAddresses, ServiceRanges, Settings,
    StaticTokens,
};
use coracle_server::{Aggregator, Fairness, Nodes, Server, ServingCertificate, Tls};
use coracle_simulation::{Answers, MAX_NODES, Rules};
use coracle_store::Encryption;
use futures_util::future::OptionFuture;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::access::Credentials;
use crate::components::{Selection, Setting};
use crate::crew::Crew;
use crate::files::{parse, parse_text, read};
use crate::renewal::Certificates;
use crate::{Builder, Cluster, Error, controls};

impl Builder {
    /// Returns once the cluster is ready. It must be called within a Tokio runtime.
    pub async fn start(self) -> Result<Cluster, Error> {
        // All that can be refused without touching the data folder is tried first.
        let selection = Selection::parse(&self.controllers)?;
        if let Some(nodes) = self.nodes.filter(|nodes| *nodes > MAX_NODES) {
            return Err(Error::new(format_args!(
                "a cluster can start with at most {MAX_NODES} simulated nodes, not {nodes}"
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
        let rules = self.simulation_rules.as_deref().map(|file| parse_text("rules file", file, Rules::parse));
        let rules = Arc::new(rules.transpose()?.unwrap_or_default());
        let encryption = (self.encryption_provider_config.as_deref())
            .map(|file| parse_text("encryption configuration", file, Encryption::parse));
        let encryption = encryption.transpose()?.unwrap_or_default();
        let audit_policy = self.traffic.check()?.filter(|_| !self.is_rehearsal);
        let given_certificate = self.serving_files.as_ref().map(read_certificate).transpose()?;
        let given_authority = self.signing_files.as_ref().map(crate::given_authority::read).transpose()?;
        let snapshot = OptionFuture::from(self.snapshot.as_deref().map(controls::load)).await.transpose()?;
        let service_ranges: ServiceRanges =
            service_ranges.or_else(|| snapshot.as_ref()?.service_ranges()).unwrap_or_default();
        let advertised = self.advertised(&service_ranges)?;
        let (listener, address) = listen(self.listen).await?;
        let for_mesh = OptionFuture::from(self.mesh_listen.filter(|_| !self.is_rehearsal).map(listen)).await;
        let (mesh_listener, mesh_address) = for_mesh.transpose()?.unzip();
        let mesh = self.mesh_listen.map(|_| Arc::<Mesh>::default());
        let (keys, store) = self.open(encryption).await?;
        let is_new = store.everything().iter().all(|(_, objects)| objects.count(None) == 0);
        if snapshot.is_some() && !is_new {
            let folder = self.data_dir.as_deref().unwrap_or(Path::new("")).display().to_string();
            let place = self.etcd.as_ref().map_or(folder, |etcd| format!("etcd, under {},", etcd.prefix));
            return Err(Error::new(format_args!("{place} already holds a cluster, which the snapshot would replace")));
        }
        // A cluster that is found in etcd may have real nodes, whose pods must not go to simulated ones unasked.
        let numbered_nodes = self.nodes.or((snapshot.is_none() && (is_new || self.etcd.is_none())).then_some(3));

        let (authority, for_tokens) = (Arc::new(given_authority.unwrap_or(keys.authority)), keys.for_tokens);
        if let Some(key) = tokens.accounts.key.take().or(for_tokens) {
            tokens.accounts.key = key.into();
        }
        client_authorities.insert(0, authority.certificate_der()?);
        let front_proxy = authority.for_front_proxy()?;
        let authorities = Authorities {
            clients: crate::authority::bundle(&client_authorities),
            front_proxy: front_proxy.certificate_pem.clone(),
        };
        let own = authority.clone();
        let client = Arc::new(coracle_outbound::Client::new(move |role| {
            let issued = match role {
                Role::FrontProxy => front_proxy.issue_for_front_proxy(),
                Role::KubeletClient => own.issue_for_kubelet_client(),
            };
            let issued = issued.map_err(|why| CallError(why.to_string()))?;
            Ok((vec![issued.certificate_der()], issued.key_der()))
        }));
        let settings = Settings {
            api_port: address.port(),
            tokens: Arc::new(tokens),
            authorizers,
            has_controllers: selection.has_controllers(),
            has_scheduler: selection.has("scheduler"),
            service_ranges,
            pod_pools,
            admission_plugins,
            capacity: Capacity::default(),
            outward: client.clone(),
            authorities: Some(authorities),
            service_addresses: redirected,
            skips_simulated_services: !self.calls_simulated_services,
            is_rehearsal: self.is_rehearsal,
            simulator: Some(Arc::new(Answers { rules: rules.clone() })),
            mesh: mesh.clone().map(|mesh| mesh as _),
        };
        let (url, own_addresses) = (
            format!("https://{address}"),
            settings.service_ranges.api_addresses().chain([address.ip()]).chain(advertised),
        );
        let certificates = Certificates::issue(&authority, &url, own_addresses.collect())?;
        let serving = given_certificate.map_or_else(|| certificates.serving.clone(), Arc::new);
        let tls = Tls::new(serving, client_authorities, outer_proxy).map_err(Error::new)?;
        let kubeconfig = certificates.kubeconfig.clone();

        let audit = self.traffic.open_audit(audit_policy)?;
        let registry = Registry::new(store, self.clock.clone().unwrap_or_else(Clock::running), settings);
        crate::storage::warn_of_other_authority(&registry, &authority);
        let notes = match snapshot {
            Some(snapshot) => snapshot.install(&registry).await,
            None => registry.bootstrap().await.map(|()| Vec::new()),
        };
        let notes = notes.map_err(|why| Error::new(format_args!("cannot make the cluster's first objects: {why}")))?;
        let aggregator = Aggregator::new(&registry, client.clone());
        let nodes = Nodes::new(&registry, client.clone(), &authority.certificate_pem);
        let setting = Setting {
            options: self.clone(),
            selection,
            numbered_nodes,
            address,
            authority: authority.clone(),
            rules,
            aggregator: aggregator.clone(),
            nodes: nodes.clone(),
            advertised: advertised.map(|host| SocketAddr::new(host, address.port())),
            mesh: mesh.clone(),
        };
        let crew = Crew::start(registry.clone(), setting, self.snapshot.is_some()).await?;
        let mesh = OptionFuture::from(mesh.as_ref().map(|mesh| mesh.start(&registry, mesh_listener))).await.transpose();
        if mesh.is_err() {
            crew.stop().await;
        }
        let mesh = mesh.map_err(|why| Error::new(format_args!("cannot start the mesh: {why}")))?.unwrap_or_default();
        let machine_clock = self.machine_clock.clone().unwrap_or_else(Clock::running);
        let renewal = JoinSet::from_iter([certificates.keep_fresh(authority, client, machine_clock)]);
        let faults = self.has_test_controls.then(Arc::default);
        let fairness = Fairness::new(&registry, self.traffic.concurrency);
        let (stop, stopped) = watch::channel(false);
        let server = tokio::spawn(coracle_server::serve(
            Server {
                registry: registry.clone(),
                aggregator,
                nodes,
                tls,
                anonymous,
                fairness,
                audit,
                requests: Default::default(),
                steering: Box::new(crew.clone()),
                faults: faults.clone(),
            },
            listener,
            stopped,
        ));
        Ok(Cluster { registry, url, kubeconfig, crew, faults, notes, renewal, mesh, mesh_address, server, stop })
    }

    /// The address that is listened on stands in for one that is not given, if it can.
    fn advertised(&self, ranges: &ServiceRanges) -> Result<Option<IpAddr>, Error> {
        let flaw = |address: IpAddr| match ranges.api_addresses().next() {
            _ if !coracle_registry::is_remote(address) => Some("no other machine can reach it"),
            Some(own) if own.is_ipv4() != address.is_ipv4() => Some("it is not of the first service range's IP family"),
            _ => None,
        };
        match self.advertise_address.map(|address| (address, flaw(address))) {
            Some((address, Some(flaw))) => Err(Error::new(format_args!("{address} cannot be advertised: {flaw}"))),
            Some((address, None)) => Ok(Some(address)),
            None => Ok(Some(self.listen.ip()).filter(|address| flaw(*address).is_none())),
        }
    }
}

fn read_tokens(file: &Path) -> Result<StaticTokens, Error> {
    StaticTokens::parse(&read("token file", file, 16)?)
        .map_err(|cause| Error::new(format_args!("the token file {}, {cause}", file.display())))
}

fn read_certificate([chain, key]: &[PathBuf; 2]) -> Result<ServingCertificate, Error> {
    let chain = parse("serving certificate", chain, |pem| CertificateDer::pem_slice_iter(pem).collect())?;
    ServingCertificate::new(chain, &parse("serving key", key, PrivateKeyDer::from_pem_slice)?).map_err(Error::new)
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
