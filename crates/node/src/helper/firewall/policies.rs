//! NetworkPolicies as chains: one for each isolated pod, which tries one for each of its policies and then drops.
//!
//! They hang on the forward hook, after any Service's address has been replaced. What passes between a pod and its own
//! node is not forwarded, and so is always allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;

use coracle_policy::network::{Direction, Peer, Pod, Policy, Port, Ports, Protocol, Rule};
use ipnet::IpNet;
use itertools::Itertools;
use rangemap::RangeSet;

use super::table::{Scene, write_set};

pub(super) fn keyword(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Tcp => "tcp",
        Protocol::Udp => "udp",
        Protocol::Sctp => "sctp",
    }
}

/// The chains' prefix, and the fields that hold the local pod's address and its peer's.
fn terms(direction: Direction) -> [&'static str; 3] {
    match direction {
        Direction::Ingress => ["ingress", "ip daddr", "ip saddr"],
        Direction::Egress => ["egress", "ip saddr", "ip daddr"],
    }
}

pub(super) fn write(f: &mut Formatter<'_>, scene: &Scene<'_>, direction: Direction) -> fmt::Result {
    let [way, own, _] = terms(direction);
    let (mut numbers, mut verdicts) = (BTreeMap::new(), Vec::new());
    for resident in &scene.residents {
        let (address, mut jumps) = (resident.address, String::new());
        for policy in scene.network.isolating(resident.pod, direction) {
            let next = numbers.len();
            let number = *numbers.entry((&policy.namespace, &policy.name)).or_insert(next);
            let chain = format!("{way}-policy-{number}");
            if number == next {
                write_policy(f, scene, direction, policy, &chain)?;
            }
            jumps += &format!("  jump {chain}\n");
        }
        if jumps.is_empty() {
            verdicts.push(format!("{address} : accept"));
        } else {
            writeln!(f, "chain {way}-of-{address} {{\n{jumps}  drop\n}}")?;
            verdicts.push(format!("{address} : goto {way}-of-{address}"));
        }
    }
    writeln!(f, "chain {way} {{\n  type filter hook forward priority filter")?;
    writeln!(f, "  ct state established,related accept\n  ip saddr . ip daddr @selves accept")?;
    if !verdicts.is_empty() {
        writeln!(f, "  {own} vmap {{ {} }}", verdicts.join(", "))?;
    }
    // An address is closed until its pod is known.
    writeln!(f, "  {own} {} drop\n}}", scene.own_range)
}

fn write_policy(
    f: &mut Formatter<'_>,
    scene: &Scene<'_>,
    direction: Direction,
    policy: &Policy,
    chain: &str,
) -> fmt::Result {
    let ([.., peer], mut lines) = (terms(direction), String::new());
    for (index, rule) in policy.rules(direction).unwrap_or_default().iter().enumerate() {
        let (set, mut peers) = (format!("{chain}-{index}"), String::new());
        if !rule.peers.is_empty() {
            write_set(f, &set, "type ipv4_addr; flags interval", addresses(scene, policy, rule).iter().map(span))?;
            peers = format!("{peer} @{set} ");
        }
        if rule.ports.is_empty() {
            lines += &format!("  {peers}accept\n");
        }
        for ports in rule.ports.iter().filter_map(|port| port_test(scene, direction, port)) {
            lines += &format!("  {peers}{ports} accept\n");
        }
    }
    writeln!(f, "chain {chain} {{\n{lines}}}")
}

/// `None` for a name that no pod gives to a port.
fn port_test(scene: &Scene<'_>, direction: Direction, Port { protocol, numbers }: &Port) -> Option<String> {
    let keyword = keyword(*protocol);
    match numbers {
        Ports::Range(range) => {
            Some(format!("{keyword} dport {}", [range.start(), range.end()].iter().dedup().format("-")))
        }
        Ports::Named(name) => {
            let others = others(scene).filter(|_| direction == Direction::Egress);
            let pairs: BTreeSet<_> = residents(scene)
                .chain(others)
                .flat_map(|(address, pod)| {
                    pod.ports_named(name, *protocol).map(move |port| format!("{address} . {port}"))
                })
                .collect();
            (!pairs.is_empty()).then(|| format!("ip daddr . {keyword} dport {{ {} }}", pairs.iter().format(", ")))
        }
    }
}

/// As numbers, and merged, since nft refuses ranges that overlap.
fn addresses(scene: &Scene<'_>, policy: &Policy, rule: &Rule) -> RangeSet<u64> {
    let numbers = |range: &IpNet| match range {
        IpNet::V4(range) => Some(range.network().to_bits().into()..u64::from(range.broadcast().to_bits()) + 1),
        IpNet::V6(_) => None,
    };
    let mut all = RangeSet::new();
    for peer in &rule.peers {
        if let Peer::Block(block) = peer {
            let mut rest = RangeSet::from_iter(numbers(&block.range));
            block.except.iter().filter_map(numbers).for_each(|range| rest.remove(range));
            all.extend(rest);
        } else {
            let pods = residents(scene).chain(others(scene));
            let picked = pods.filter(|(_, pod)| scene.network.picks(peer, &policy.namespace, pod));
            all.extend(picked.filter_map(|(address, _)| numbers(&IpAddr::V4(address).into())));
        }
    }
    all
}

fn span(numbers: &Range<u64>) -> String {
    [numbers.start, numbers.end - 1].into_iter().dedup().map(|number| Ipv4Addr::from_bits(number as u32)).join("-")
}

fn residents<'a>(scene: &Scene<'a>) -> impl Iterator<Item = (Ipv4Addr, &'a Pod)> {
    scene.residents.iter().map(|resident| (resident.address, resident.pod))
}

/// Whatever a status says, only this node knows who has an address in its range.
fn others<'a>(scene: &Scene<'a>) -> impl Iterator<Item = (Ipv4Addr, &'a Pod)> {
    let addresses = scene.others.iter().flat_map(|pod| pod.addresses.iter().map(move |address| (address, *pod)));
    addresses.filter_map(|(address, pod)| match address {
        IpAddr::V4(address) if !scene.own_range.contains(address) => Some((*address, pod)),
        _ => None,
    })
}
