//! The table's text. Only numbers, addresses and checked link names go into it, and no name that a user chose.

use std::fmt::{self, Display, Formatter};
use std::net::Ipv4Addr;

use coracle_policy::network::{Direction, Network, Pod};
use ipnet::Ipv4Net;
use itertools::Itertools;

use super::policies;
use crate::helper::facts::HostPort;
use crate::layout::{DNS_ADDRESS, FIREWALL_TABLE};

pub(super) struct Scene<'a> {
    pub(super) cluster_range: Ipv4Net,
    pub(super) own_range: Ipv4Net,
    /// The machine's ends of its pods' links.
    pub(super) links: Vec<&'a str>,
    pub(super) residents: Vec<Resident<'a>>,
    /// The pods of other nodes.
    pub(super) others: Vec<&'a Pod>,
    pub(super) network: Network<'a>,
}

/// A pod of this node.
pub(super) struct Resident<'a> {
    pub(super) address: Ipv4Addr,
    pub(super) pod: &'a Pod,
    pub(super) host_ports: &'a [HostPort],
}

impl Display for Scene<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Adding it first makes it no error that it was missing.
        writeln!(f, "add table {FIREWALL_TABLE}\ndelete table {FIREWALL_TABLE}\ntable {FIREWALL_TABLE} {{")?;
        write_set(f, "links", "type ifname", self.links.iter().map(|link| format!("\"{link}\"")))?;
        let selves = self.residents.iter().map(|it| format!("{0} . {0}", it.address));
        write_set(f, "selves", "type ipv4_addr . ipv4_addr", selves)?;
        self.write_guards(f)?;
        self.write_translations(f)?;
        policies::write(f, self, Direction::Egress)?;
        policies::write(f, self, Direction::Ingress)?;
        writeln!(f, "}}")
    }
}

impl Scene<'_> {
    /// Policies go by addresses, so a pod may use only its own. And DNS is for this machine alone.
    fn write_guards(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "chain guards {{
  type filter hook prerouting priority raw
  iifname @links meta nfproto ipv4 fib saddr . iif oif missing drop
  iifname @links meta nfproto ipv6 drop
  ip daddr {DNS_ADDRESS} iifname != @links iifname != \"lo\" drop
}}"
        )
    }

    fn write_translations(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { cluster_range, own_range, .. } = self;
        writeln!(f, "chain host-ports {{")?;
        for Resident { address: pod, host_ports, .. } in &self.residents {
            for HostPort { address, protocol, outer, inner } in *host_ports {
                let (only, protocol) = (address.map(|it| format!("ip daddr {it} ")), policies::keyword(*protocol));
                writeln!(f, "  {}{protocol} dport {outer} dnat ip to {pod}:{inner}", only.unwrap_or_default())?;
            }
        }
        let to_machine = format!("ip daddr != {{ 127.0.0.0/8, {DNS_ADDRESS} }} fib daddr type local jump host-ports");
        writeln!(
            f,
            "}}
chain arriving {{
  type nat hook prerouting priority -100
  {to_machine}
}}
chain sent {{
  type nat hook output priority -100
  {to_machine}
}}
chain leaving {{
  type nat hook postrouting priority 100
  ip saddr {own_range} ip daddr != {cluster_range} fib saddr type != local masquerade
  ip saddr . ip daddr @selves masquerade
}}"
        )
    }
}

/// nft takes no empty list of elements.
fn write_set(
    f: &mut Formatter<'_>,
    name: &str,
    declaration: &str,
    mut elements: impl Iterator<Item = impl Display>,
) -> fmt::Result {
    match elements.join(", ").as_str() {
        "" => writeln!(f, "set {name} {{ {declaration}; }}"),
        elements => writeln!(f, "set {name} {{ {declaration}; elements = {{ {elements} }}; }}"),
    }
}
