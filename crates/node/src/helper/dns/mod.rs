//! Cluster DNS, as the Kubernetes DNS specification 1.1.0 has it. Each node answers its own pods.

mod answer;
mod transport;
mod zone;

use std::net::SocketAddr;
use std::time::Duration;

pub use answer::Resolver;
use anyhow::{Context, Result};
use kube::Client;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;
pub use transport::listen;
pub use zone::{Service, Slice, Zone};

use super::mirror::Mirror;
use crate::layout::DNS_ADDRESS;
use crate::system;

const PORT: u16 = 53;

/// Changes gather for this long, since the zone is made whole each time.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn serve(client: &Client) -> Result<()> {
    let range = format!("{DNS_ADDRESS}/32");
    system::run("ip", &["address", "replace", &range, "dev", "lo", "scope", "link"], "").await?;
    let address = SocketAddr::from((DNS_ADDRESS, PORT));
    let sockets = tokio::try_join!(UdpSocket::bind(address), TcpListener::bind(address));
    let (udp, tcp) = sockets.with_context(|| format!("cannot serve DNS on {address}"))?;
    let (publisher, zone) = watch::channel(None);
    let resolver = Resolver::new(zone, Box::new(machines_servers));
    tokio::join!(listen(&resolver, udp, tcp), keep_zone(client, publisher));
    Ok(())
}

async fn keep_zone(client: &Client, publisher: watch::Sender<Option<Zone>>) {
    let services = Mirror::of(client, "", Service::of);
    let slices = Mirror::of(client, "service.kubernetes.io/headless", Slice::of);
    services.until(|services| services.is_listed).await;
    slices.until(|slices| slices.is_listed).await;
    loop {
        let changes = (services.next_change(), slices.next_change());
        publisher.send_replace(Some(Zone::new(services.now().values(), slices.now().values())));
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            () = changes.0 => {}
            () = changes.1 => {}
        }
    }
}

/// Read for each question, since the machine may move to another network.
fn machines_servers() -> Vec<SocketAddr> {
    let (config, _) = resolv_conf::Config::parse_with_errors(&std::fs::read("/etc/resolv.conf").unwrap_or_default());
    let servers = config.nameservers.iter().map(|server| SocketAddr::new(server.into(), PORT));
    servers.filter(|server| server.ip() != DNS_ADDRESS).collect()
}
