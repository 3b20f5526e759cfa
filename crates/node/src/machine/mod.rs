//! A machine's way from bare to node, and back.

mod cri;
mod membership;
mod preflight;
mod reset;

use std::fs::{File, TryLockError};
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use coracle_api::core::v1;
use coracle_object::names;
use ipnet::Ipv4Net;
pub(crate) use membership::Membership;
pub use reset::{has_volumes, reset};
use serde::{Deserialize, Serialize};

use crate::joining::Invitation;
use crate::{Node, layout, programs, system};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "This machine as a node")]
#[group(id = "machine")]
pub struct Options {
    /// The Node's name [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    #[serde(skip)]
    node_name: Option<String>,
    /// Where other nodes and the control plane reach it [default: its address towards the cluster]
    #[arg(long, value_name = "IP")]
    pub node_ip: Option<Ipv4Addr>,
    /// The image that holds each pod's namespaces [default: containerd's own]
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pub(crate) pause_image: Option<String>,
    /// A folder of *.conf files, each a KubeletConfiguration whose fields win over coracle's
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub(crate) kubelet_config_dir: Option<PathBuf>,
}

/// It is also a label's value, by which volumes find their node.
fn node_name(text: &str) -> Result<String, String> {
    names::dns_subdomain(text).and_then(|()| names::label_value(text)).map_err(|flaw| flaw.to_string())?;
    Ok(text.to_owned())
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_sound = text.len() <= 512 && names::is_word(text, u8::is_ascii_alphanumeric, b"._-/:@");
    is_sound.then(|| text.to_owned()).ok_or("expected an image, such as registry.k8s.io/pause:3.10")
}

fn folder(text: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(text)?;
    std::path::absolute(text)
}

/// A machine that has all that a node needs.
pub struct Machine {
    plugins: PathBuf,
    membership: Option<Membership>,
}

impl Machine {
    /// Changes nothing. The error lists all that is missing.
    pub async fn inspect() -> Result<Self> {
        let plugins = preflight::check().await?;
        Ok(Self { plugins, membership: Membership::load()? })
    }

    pub fn is_a_node_of(&self, kubeconfig: &str) -> bool {
        self.membership.as_ref().is_some_and(|it| it.pin.is_trusted_by(kubeconfig))
    }

    /// Nothing is written until the cluster has let the machine in. A member gets new credentials.
    pub async fn join(self, invitation: &Invitation, options: Options) -> Result<Node> {
        let known = self.membership.as_ref();
        let name = match options.node_name.clone().or(known.map(|it| it.name.clone())) {
            Some(name) => name,
            None => host_name()?,
        };
        if let Some(known) = known {
            let undo = "`coracle node reset` undoes that";
            ensure!(known.pin == invitation.pin, "this machine is a node of another cluster: {undo}");
            ensure!(known.name == name, "this machine is already the node {}: {undo}", known.name);
        }
        let admission = invitation.accept(&name).await?;
        let (server, pin) = (invitation.server.clone(), invitation.pin.clone());
        let membership = Membership { server, pin, name, pod_range: admission.pod_range, options };
        let link = Link::of(&membership).await?;
        if let Some(node) = &admission.namesake {
            check_namesake(node.view(), &membership, link, known.is_some())?;
        }

        let lock = lock()?;
        // First, so that whatever follows can be reset.
        membership.save()?;
        system::write(layout::AUTHORITY, pem::encode(&admission.authority))?;
        admission.tokens.save()?;
        programs::config::write_bootstrap(invitation)?;
        Node::start(membership, link, &self.plugins, lock)
    }

    /// Runs the node that the machine already is, whether or not its cluster is up.
    pub async fn resume(self) -> Result<Node> {
        let membership =
            self.membership.context("this machine has joined no cluster: `coracle node token` prints how to")?;
        let link = Link::of(&membership).await?;
        Node::start(membership, link, &self.plugins, lock()?)
    }
}

/// A machine that was reset may have its Node back, which is known by its address.
fn check_namesake(node: v1::Node<'_>, membership: &Membership, link: Link, is_member: bool) -> Result<()> {
    let Membership { name, pod_range, .. } = membership;
    let has_address = node.status().addresses().iter().any(|it| it.address().parse() == Ok(link.address));
    ensure!(
        is_member || has_address,
        "the cluster already has a node {name}: give --node-name, or `kubectl delete node {name}` if it is gone"
    );
    for range in node.spec().pod_cidrs().texts().filter_map(|range| range.parse::<Ipv4Net>().ok()) {
        ensure!(
            pod_range.contains(&range),
            "the node {name} has the pod range {range}, outside {pod_range}: give the cluster its earlier --cluster-cidr"
        );
    }
    Ok(())
}

fn host_name() -> Result<String> {
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    node_name(&name).or_else(|flaw| bail!("the host name {name:?} cannot be a node's ({flaw}): give --node-name"))
}

fn lock() -> Result<File> {
    system::make_folder(layout::RUN)?;
    let folder = File::open(layout::RUN)?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("coracle is running a node on this machine: stop it first"),
        locked => Ok(locked.map(|()| folder)?),
    }
}

/// The machine's place on the network that the nodes share.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) address: Ipv4Addr,
    pub(crate) mtu: u32,
}

impl Link {
    async fn of(membership: &Membership) -> Result<Self> {
        #[derive(Deserialize)]
        struct Device {
            mtu: Option<u32>,
        }
        let address = match membership.options.node_ip {
            Some(address) => address,
            None => {
                let server: http::Uri = membership.server.to_string().parse()?;
                address_towards(server.host().unwrap_or_default()).context("give --node-ip")?
            }
        };
        ensure!(!address.is_loopback(), "no other node or pod could reach this one at {address}: give --node-ip");
        let range = membership.pod_range;
        ensure!(
            !range.contains(&address),
            "this machine's address {address} is in the pods' range {range}: give the cluster another --cluster-cidr"
        );
        let devices = system::ip::<Device>(&["address", "show", "to", &address.to_string()]).await?;
        let mtu = devices.iter().find_map(|device| device.mtu);
        Ok(Self { address, mtu: mtu.with_context(|| format!("{address} is not this machine's: give --node-ip"))? })
    }
}

/// The address that this machine would send from. Nothing is sent.
pub fn address_towards(host: &str) -> Result<Ipv4Addr> {
    let find = || {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.connect((host, 9).to_socket_addrs()?.find(|it| it.is_ipv4()).context("it has no IPv4 address")?)?;
        let IpAddr::V4(address) = socket.local_addr()?.ip() else { bail!("it has no IPv4 route") };
        Ok(address)
    };
    find().context("cannot tell this machine's address")
}
