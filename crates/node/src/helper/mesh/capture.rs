//! The rules that send a pod's TCP through ztunnel, which listens inside the pod's own network namespace.
//! Only numbers and addresses go into them.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::helper::cni::Sandbox;
use crate::layout::MESH_TABLE;
use crate::system;

/// Where the kubelet's probes seem to come from. Other traffic can reach a pod from the node's own address.
const PROBER: Ipv4Addr = Ipv4Addr::new(169, 254, 7, 127);

/// ztunnel's ports, and the mark on its sockets.
const OUTBOUND: u16 = 15001;
const INBOUND: u16 = 15006;
const TUNNEL: u16 = 15008;
const DNS: u16 = 15053;
const FROM_PROXY: &str = "meta mark & 0xfff == 1337";

/// The mark, and the routing table, of what is to go back to ztunnel.
const RETURN: u32 = 0x111;

/// Adding it first makes it no error that it was missing.
fn without_table() -> String {
    format!("add table {MESH_TABLE}\ndelete table {MESH_TABLE}\n")
}

/// ztunnel dials the pod in its client's name, so the pod's answers would leave for that client if they were not marked.
/// Its own DNS questions are tracked apart, since one may have the same port as the pod's.
fn pod_rules(captures_dns: bool) -> String {
    let dns = |rule: String| if captures_dns { rule } else { String::new() };
    let redirect = dns(format!("meta l4proto {{ tcp, udp }} th dport 53 redirect to :{DNS}"));
    let zones = dns(format!(
        "chain questions {{
  type filter hook output priority raw
  {FROM_PROXY} udp dport 53 ct zone set 1
}}
chain replies {{
  type filter hook prerouting priority raw
  iifname != \"lo\" udp sport 53 ct zone set 1
}}"
    ));
    format!(
        "{}table {MESH_TABLE} {{
chain inbound {{
  type nat hook prerouting priority -100
  ip saddr != {PROBER} tcp dport != {TUNNEL} redirect to :{INBOUND}
}}
chain outbound {{
  type nat hook output priority -100
  {FROM_PROXY} accept
  oifname \"lo\" accept
  {redirect}
  meta l4proto tcp redirect to :{OUTBOUND}
}}
chain deliveries {{
  type filter hook prerouting priority mangle
  {FROM_PROXY} ct mark set {RETURN}
}}
chain answers {{
  type route hook output priority mangle
  ct mark {RETURN} meta mark set {RETURN}
}}
{zones}
}}
",
        without_table()
    )
}

async fn within(sandbox: &Sandbox, command: &[&str], input: &str) -> Result<()> {
    let netns = format!("--net={}", sandbox.netns.display());
    system::run("nsenter", &[&[netns.as_str()], command].concat(), input).await.map(drop)
}

pub(super) async fn install(sandbox: &Sandbox, captures_dns: bool) -> Result<()> {
    let routing = format!(
        "route replace local default dev lo table {RETURN}\nrule flush table {RETURN}\n\
         rule add fwmark {RETURN} table {RETURN}\n"
    );
    within(sandbox, &["ip", "-batch", "-"], &routing).await?;
    within(sandbox, &["nft", "-f", "-"], &pod_rules(captures_dns)).await
}

/// The route stays, in a table that nothing looks in.
pub(super) async fn remove(sandbox: &Sandbox) -> Result<()> {
    within(sandbox, &["nft", "-f", "-"], &without_table()).await?;
    within(sandbox, &["ip", "-batch", "-"], &format!("rule flush table {RETURN}\n")).await
}

/// Lets root on this machine, as which the kubelet runs, dial these pods past ztunnel. What goes through a Service or a
/// host port is no probe.
pub(super) async fn let_probes_reach(pods: &[Ipv4Addr]) -> Result<()> {
    let table = format!(
        "table {MESH_TABLE} {{
chain impostors {{
  type filter hook prerouting priority raw
  ip saddr {PROBER} drop
}}
chain probes {{
  type nat hook postrouting priority 99
  ct status dnat accept
  ip daddr {{ {} }} meta l4proto tcp fib saddr type local meta skuid 0 snat to {PROBER}
}}
}}
",
        pods.iter().format(", ")
    );
    let script = without_table() + if pods.is_empty() { "" } else { &table };
    system::run("nft", &["-f", "-"], &script).await.map(drop).context("cannot let probes past the mesh")
}
