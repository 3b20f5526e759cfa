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
use itertools::{Itertools, iproduct};
use rangemap::RangeSet;

use super::table::Scene;

/// The kernel's time to load a table grows with the square of its sets, so one large policy could hold up all others.
const MOST_SETS: usize = 256;
/// So many values are tried in turn as quickly as a set is.
const FEW: usize = 2;

/// Counts those that one direction's rules have used.
#[derive(Default)]
struct Sets(usize);

impl Sets {
    /// One of these holds if the field has one of the values.
    fn tests(&mut self, field: &str, values: Vec<String>) -> Vec<String> {
        if values.len() <= FEW || self.0 == MOST_SETS {
            return values.iter().map(|value| format!("{field} {value} ")).collect();
        }
        self.0 += 1;
        vec![format!("{field} {{ {} }} ", values.join(", "))]
    }
}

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
    let (mut numbers, mut verdicts, mut sets) = (BTreeMap::new(), Vec::new(), Sets::default());
    for resident in &scene.residents {
        let (address, mut jumps) = (resident.address, String::new());
        for policy in scene.network.isolating(resident.pod, direction) {
            let next = numbers.len();
            let number = *numbers.entry((&policy.namespace, &policy.name)).or_insert(next);
            let chain = format!("{way}-policy-{number}");
            if number == next {
                write_policy(f, scene, direction, policy, &chain, &mut sets)?;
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
    // The mesh's tunnels go on carrying new connections, so they are judged for as long as they last.
    for settled in ["ct direction reply", "meta l4proto != tcp", "tcp dport != 15008"] {
        writeln!(f, "  ct state established,related {settled} accept")?;
    }
    writeln!(f, "  ip saddr . ip daddr @selves accept")?;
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
    sets: &mut Sets,
) -> fmt::Result {
    let ([.., peer], mut lines) = (terms(direction), String::new());
    for (index, rule) in policy.rules(direction).unwrap_or_default().iter().enumerate() {
        let peers = match rule.peers[..] {
            [] => vec![String::new()],
            _ => sets.tests(peer, addresses(scene, policy, rule).iter().map(span).collect()),
        };
        let mut endings = match rule.ports[..] {
            [] => vec!["accept".to_owned()],
            _ => rule.ports.iter().flat_map(|port| accepting(scene, direction, port, sets)).collect(),
        };
        // Otherwise there would be a line for each pair, and a set for each line that has one.
        if peers.len() * endings.len() > 1 {
            writeln!(f, "chain {chain}-{index} {{\n  {}\n}}", endings.join("\n  "))?;
            endings = vec![format!("jump {chain}-{index}")];
        }
        lines.extend(iproduct!(&peers, &endings).map(|(peer, ending)| format!("  {peer}{ending}\n")));
    }
    writeln!(f, "chain {chain} {{\n{lines}}}")
}

/// The lines that accept a port. There are none for a name that no pod gives to one.
fn accepting(
    scene: &Scene<'_>,
    direction: Direction,
    Port { protocol, numbers }: &Port,
    sets: &mut Sets,
) -> Vec<String> {
    let keyword = keyword(*protocol);
    match numbers {
        Ports::Range(range) => {
            vec![format!("{keyword} dport {} accept", [range.start(), range.end()].iter().dedup().format("-"))]
        }
        Ports::Named(name) => {
            let mut owners = BTreeMap::<u16, BTreeSet<Ipv4Addr>>::new();
            for (address, pod) in residents(scene).chain(others(scene).filter(|_| direction == Direction::Egress)) {
                for number in pod.ports_named(name, *protocol) {
                    owners.entry(number).or_default().insert(address);
                }
            }
            let lines = owners.into_iter().flat_map(|(number, owners)| {
                let tests = sets.tests("ip daddr", owners.iter().map(Ipv4Addr::to_string).collect());
                tests.into_iter().map(move |test| format!("{test}{keyword} dport {number} accept"))
            });
            lines.collect()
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
