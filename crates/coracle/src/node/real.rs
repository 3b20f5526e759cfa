//! What `coracle up` does for real nodes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use coracle_cluster::Cluster;
use coracle_node::{Invitation, Machine, Node};
use coracle_registry::ServiceRanges;
use ipnet::{IpNet, Ipv4Net};

use crate::flags::ClusterFlags;
use crate::warn;

/// It is set aside for documentation, so only a default route leads there.
const FAR_AWAY: &str = "198.51.100.1";

const LOCAL_TOKEN_LIFETIME: Duration = Duration::from_secs(10 * 60);

#[derive(clap::Args)]
#[command(next_help_heading = "Real nodes")]
pub(crate) struct RealNodeFlags {
    /// Make this machine a node that runs containers; it implies --joinable
    #[arg(long)]
    local_node: bool,
    /// Let other machines join. Unless told otherwise, listen on every address and simulate no node
    #[arg(long)]
    joinable: bool,
    #[command(flatten)]
    machine: coracle_node::Options,
}

/// What is left to do once the cluster is up.
pub(crate) struct RealNodes {
    address: Ipv4Addr,
    pod_range: Ipv4Net,
    local: Option<(Machine, coracle_node::Options)>,
}

impl RealNodeFlags {
    /// Checks the machine, and turns on what joining needs in a cluster that has yet to start.
    pub(crate) async fn prepare(mut self, cluster: &mut ClusterFlags, port: u16) -> Result<Option<RealNodes>> {
        ensure!(self.local_node || self.machine == Default::default(), "a flag for this machine needs --local-node");
        if !self.local_node && !self.joinable {
            return Ok(None);
        }
        let machine = if self.local_node { Some(Machine::inspect().await?) } else { None };
        let pod_range = only_ipv4("--cluster-cidr", &cluster.cluster_cidr)?;
        let service_ranges = match &cluster.service_cluster_ip_range {
            Some(ranges) => vec![only_ipv4("--service-cluster-ip-range", ranges)?.into()],
            None if cluster.from_snapshot.is_some() => Vec::new(),
            None => ServiceRanges::default().to_vec(),
        };
        let listens = cluster.listen.get_or_insert((Ipv4Addr::UNSPECIFIED, port).into()).ip();
        ensure!(
            !listens.is_loopback(),
            "no pod or node could reach the API at {listens}: give --listen another address"
        );
        let stated = cluster.advertise_address.or(Some(listens).filter(|it| !it.is_unspecified()));
        let address = match stated.or(self.machine.node_ip.map(IpAddr::from)) {
            Some(IpAddr::V4(address)) => address,
            Some(IpAddr::V6(address)) => bail!("real nodes have only IPv4, and could not reach the API at {address}"),
            None => coracle_node::address_towards(FAR_AWAY).context("give --advertise-address")?,
        };
        check_apart(self.machine.node_ip.unwrap_or(address), pod_range, &service_ranges)?;
        let takes_tokens = *cluster.access.enable_bootstrap_token_auth.get_or_insert(true);
        ensure!(takes_tokens, "nodes join by bootstrap tokens, which --enable-bootstrap-token-auth=false refuses");

        cluster.advertise_address = Some(address.into());
        cluster.allocate_node_cidrs = true;
        cluster.controllers += ",bootstrap-signer-controller,token-cleaner-controller";
        cluster.nodes = cluster.nodes.or(cluster.from_snapshot.is_none().then_some(0));
        self.machine.node_ip.get_or_insert(address);
        Ok(Some(RealNodes { address, pod_range, local: machine.map(|machine| (machine, self.machine)) }))
    }
}

fn only_ipv4(flag: &str, ranges: &str) -> Result<Ipv4Net> {
    let range = ranges.trim().parse::<Ipv4Net>().ok();
    Ok(range.with_context(|| format!("with real nodes, {flag} must be one IPv4 range, not {ranges:?}"))?.trunc())
}

/// kube-proxy drops all that goes to the Services' range and is no Service's, which would cut the machines off.
fn check_apart(machine: Ipv4Addr, pods: Ipv4Net, service_ranges: &[IpNet]) -> Result<()> {
    let (machine, pods) = (IpAddr::from(machine), IpNet::from(pods));
    ensure!(!pods.contains(&machine), "{machine} is in the pods' range {pods}: give another --cluster-cidr");
    for services in service_ranges {
        let remedy = "give another --service-cluster-ip-range";
        ensure!(!services.contains(&machine), "{machine} is in the Services' range {services}: {remedy}");
        let overlap = services.contains(&pods) || pods.contains(services);
        ensure!(!overlap, "the Services' range {services} overlaps the pods' range {pods}: {remedy}");
    }
    Ok(())
}

impl RealNodes {
    /// Gives the local node, if there is to be one.
    pub(crate) async fn start(self, cluster: &Cluster) -> Result<Option<Node>> {
        let port = cluster.url().parse::<http::Uri>()?.port_u16().context("the cluster has no port")?;
        let server =
            format!("https://{}", SocketAddr::from((self.address, port))).parse().map_err(anyhow::Error::msg)?;
        let opened = coracle_node::open_to_nodes(cluster.kubeconfig(), &server, self.pod_range).await;
        // A webhook may refuse these writes until its pods are back, so a cluster that had nodes goes on without them.
        let Some((machine, options)) = self.local else {
            let shared = async { coracle_node::share_address(&opened?, self.address, None).await }.await;
            shared.unwrap_or_else(|error| warn(format_args!("{error:#}")));
            return Ok(None);
        };
        let invited = async {
            let client = opened?;
            anyhow::Ok((coracle_node::invite(&client, LOCAL_TOKEN_LIFETIME).await?, client))
        };
        match invited.await {
            Ok((invitation, client)) => {
                let server = cluster.url().parse().map_err(anyhow::Error::msg)?;
                let invitation = Invitation { server, ..invitation };
                // Joining comes first, since it refuses a name that is another machine's.
                let node = machine.join(&invitation, options).await?;
                let shared = coracle_node::share_address(&client, self.address, Some((&node, &invitation.token))).await;
                shared.unwrap_or_else(|error| warn(format_args!("{error:#}")));
                Ok(Some(node))
            }
            Err(error) if machine.is_a_node_of(cluster.kubeconfig()) => {
                warn(format_args!("{error:#}. This node runs as it last did."));
                machine.resume().await.map(Some)
            }
            Err(error) => Err(error),
        }
    }
}
