//! A route to each other node's pods, by way of that node.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::Deserialize;

use super::{Complaint, Helper, REPAIR_EVERY};
use crate::layout::ROUTE_PROTOCOL;
use crate::system;

type Routes = BTreeMap<Ipv4Net, Ipv4Addr>;

pub(super) async fn keep(helper: &Helper) -> Result<()> {
    let (nodes, mut complaint) = (&helper.facts.nodes, Complaint::default());
    nodes.until(|nodes| nodes.is_listed).await;
    loop {
        let change = nodes.next_change();
        complaint.note(install(&wanted(helper)).await);
        let _ = tokio::time::timeout(REPAIR_EVERY, change).await;
    }
}

/// A kubelet chooses its Node's range if it registers with one, so only those within the cluster's are believed.
fn wanted(helper: &Helper) -> Routes {
    let (nodes, own) = (helper.facts.nodes.now(), helper.own_range());
    let routes = nodes.values().filter_map(|node| node.range.zip(node.address));
    let is_elsewhere = |range: &Ipv4Net| helper.pod_range.contains(range) && !own.is_some_and(|it| it.contains(range));
    routes.filter(|(range, _)| is_elsewhere(range)).collect()
}

async fn install(wanted: &Routes) -> Result<()> {
    #[derive(Deserialize)]
    struct Route {
        dst: String,
        gateway: Option<Ipv4Addr>,
    }
    let present = system::ip::<Route>(&["route", "show", "proto", ROUTE_PROTOCOL]).await?;
    let present: Routes = present.iter().filter_map(|route| route.dst.parse().ok().zip(route.gateway)).collect();
    let stale = present.iter().filter(|(range, via)| wanted.get(range) != Some(via));
    // Replacing would take over a route that is someone else's.
    let missing = wanted.iter().filter(|(range, via)| present.get(range) != Some(via));
    let script: String = stale
        .map(|(range, _)| format!("route delete {range} proto {ROUTE_PROTOCOL}\n"))
        .chain(missing.map(|(range, via)| format!("route add {range} via {via} proto {ROUTE_PROTOCOL}\n")))
        .collect();
    if !script.is_empty() {
        let installed = system::run("ip", &["-force", "-batch", "-"], &script).await;
        installed.context(
            "cannot route to every node, which needs one network with no router, and no other route to its pods",
        )?;
    }
    Ok(())
}
