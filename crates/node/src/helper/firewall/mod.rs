//! One nftables table, made whole from what is known and swapped in one transaction. It stays when coracle stops.

mod flushes;
mod policies;
mod table;

use std::time::Duration;

use anyhow::{Context, Result};
use coracle_policy::network::Network;
use itertools::Itertools;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};

use self::table::{Resident, Scene};
use super::{Complaint, Helper};
use crate::system;

const FORWARDING: &str = "/proc/sys/net/ipv4/ip_forward";
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Firewall {
    /// The lock also keeps an older table from being installed after a newer one.
    installed: Mutex<String>,
}

pub(super) async fn keep(helper: &Helper) -> Result<()> {
    // A reset leaves it on, since by then others may rely on it.
    if std::fs::read(FORWARDING).is_ok_and(|value| value.starts_with(b"0")) {
        std::fs::write(FORWARDING, "1").context("cannot turn on IP forwarding")?;
    }
    let flushed = Notify::new();
    let on_flush = async || {
        helper.firewall.installed.lock().await.clear();
        flushed.notify_one();
    };
    tokio::try_join!(flushes::watch(on_flush), follow(helper, &flushed)).map(drop)
}

async fn follow(helper: &Helper, flushed: &Notify) -> Result<()> {
    let (Helper { facts, sandboxes, .. }, mut complaint) = (helper, Complaint::default());
    loop {
        let changes = (facts.nodes.next_change(), facts.namespaces.next_change(), facts.pods.next_change());
        let (policy_change, sandbox_change) = (facts.policies.next_change(), sandboxes.next_change());
        let started = Instant::now();
        let result = try_install(helper).await.unwrap_or(Ok(()));
        let has_failed = result.is_err();
        complaint.note(result);
        // In a busy cluster, changes gather and the table takes at most half of the thread.
        sleep(started.elapsed().min(Duration::from_secs(1))).await;
        tokio::select! {
            () = changes.0 => {}
            () = changes.1 => {}
            () = changes.2 => {}
            () = policy_change => {}
            () = sandbox_change => {}
            () = flushed.notified() => {}
            () = sleep(RETRY_AFTER), if has_failed => {}
        }
    }
}

/// Returns once the kernel has rules for all that is known now.
pub(super) async fn install(helper: &Helper) -> Result<()> {
    try_install(helper).await.context("this node has not yet heard of all the cluster's network")?
}

/// `None` while too little is known, when the rules of the last run are better than any that could be made.
async fn try_install(helper: &Helper) -> Option<Result<()>> {
    let mut installed = helper.firewall.installed.lock().await;
    let script = script(helper)?;
    if script != *installed {
        // If this is cancelled halfway, the kernel may hold either table.
        installed.clear();
        if let Err(error) = system::run("nft", &["-f", "-"], &script).await {
            return Some(Err(error.context("cannot install the pods' firewall rules")));
        }
        *installed = script;
    }
    Some(Ok(()))
}

fn script(helper: &Helper) -> Option<String> {
    let (own_range, sandboxes) = (helper.own_range()?, helper.sandboxes.now());
    let (namespaces, pods, policies) =
        (helper.facts.namespaces.now(), helper.facts.pods.now(), helper.facts.policies.now());
    if !(namespaces.is_listed && pods.is_listed && policies.is_listed) {
        return None;
    }
    // A local pod has its address long before its status says so.
    let residents = sandboxes.values().filter_map(|sandbox| {
        let pod = pods.get(&sandbox.namespace, &sandbox.name).filter(|pod| pod.uid == sandbox.uid)?;
        Some(Resident { address: sandbox.address, pod: &pod.network, host_ports: &pod.host_ports })
    });
    let scene = Scene {
        cluster_range: helper.pod_range,
        own_range,
        links: sandboxes.values().map(|sandbox| sandbox.link.as_str()).collect(),
        residents: residents.collect(),
        others: pods.values().map(|pod| &pod.network).filter(|pod| pod.node != helper.name).collect_vec(),
        network: Network::new(policies.values(), namespaces.iter()),
    };
    Some(scene.to_string())
}
