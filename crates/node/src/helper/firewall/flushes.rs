//! Notices when someone else flushes the table, as `systemctl reload nftables` does.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::UnixDatagram;

use crate::layout::FIREWALL_TABLE;
use crate::{linux, system};

/// kube-proxy's changes and our own are heard of too, and a busy cluster has many.
const PAUSE: Duration = Duration::from_secs(1);

/// Returns only if it cannot listen.
pub(super) async fn watch(on_flush: impl AsyncFn()) -> Result<()> {
    // tokio has no type for netlink, and one datagram socket is read like another.
    let changes = linux::follow_nftables().and_then(|socket| UnixDatagram::from_std(socket.into()));
    let changes = changes.context("cannot follow nftables")?;
    loop {
        let listed = system::run("nft", &["-f", "-"], &format!("list chain {FIREWALL_TABLE} egress\n")).await;
        if !listed.is_ok_and(|chain| String::from_utf8_lossy(&chain).contains("drop")) {
            on_flush().await;
        }
        tokio::time::sleep(PAUSE).await;
        // The messages are dropped unread, so it does not matter if the kernel has lost some.
        let _ = changes.recv(&mut [0]).await;
        while !changes.try_recv(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {}
    }
}
