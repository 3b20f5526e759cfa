//! `port-forward`. It listens only on loopback.

use std::net::Ipv4Addr;

use coracle_object::{Map, Value};
use futures_util::stream::{self, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};

use super::report::Live;
use super::{Place, Span, Work, pod_called, propose};
use crate::answer::{Doc, record};
use crate::error::{Code, Result, usage};
use crate::link::Link;
use crate::loose::Loose;
use crate::plan::Proposal;

const MAX_CONNECTIONS: usize = 64;

#[derive(clap::Args)]
pub(crate) struct Forward {
    /// A pod, or a workload or Service as TYPE/NAME for one of its pods
    target: String,
    /// A port's number or name. With no LOCAL, a free port is taken
    #[arg(value_name = "[LOCAL:]PORT", required = true, num_args = 1..=8)]
    ports: Vec<String>,
    #[command(flatten)]
    span: Span,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Port {
    local: u16,
    pub(super) remote: u16,
}

impl Forward {
    pub(crate) async fn propose(&self, link: &Link<'_>) -> Result<Proposal> {
        let (pod, named) = pod_called(link, &self.target).await?;
        let port = |word: &String| {
            let (local, remote) = word.split_once(':').unwrap_or(("", word));
            let local = if local.is_empty() { Some(0) } else { local.parse().ok() };
            let port = local.zip(of_pod(&named, &pod, remote)).map(|(local, remote)| Port { local, remote });
            port.ok_or_else(|| usage(format_args!("{word:?} names no port of {}", named.title())))
        };
        propose(link, &pod, None, &self.span, Work::Forward(self.ports.iter().map(port).collect::<Result<_>>()?)).await
    }
}

/// A Service's port leads to one of the pod's, and either may go by name.
fn of_pod(named: &Map, pod: &Map, word: &str) -> Option<u16> {
    let is_meant = |port: &&Value| port.text("name") == word || port.int("port").to_string() == word;
    let word = match named.kind() {
        "Service" => Doc::from(named.items("spec.ports").iter().find(is_meant)?.find("targetPort")).plain(),
        _ => word.to_owned(),
    };
    let mut declared = pod.items("spec.containers").iter().flat_map(|container| container.items("ports"));
    let by_name = || declared.find(|port| port.text("name") == word)?.int("containerPort").try_into().ok();
    word.parse().ok().or_else(by_name).filter(|port| *port != 0)
}

pub(super) async fn run(place: Place<'_>, ports: &[Port], live: &Live) -> Result<()> {
    let (mut listeners, mut rows) = (Vec::new(), Vec::new());
    for port in ports {
        let unusable = |cause| Code::LocalFailure.says(format_args!("cannot listen on port {}: {cause}", port.local));
        // So that a refusal is told now, and not as connections that close.
        place.pods.portforward(place.pod, &[port.remote]).await?.abort();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.local)).await.map_err(unusable)?;
        rows.push(record! { "address": listener.local_addr().map_err(unusable)?.to_string(), "port": port.remote });
        listeners.push((listener, port.remote));
    }
    let listening = record! { "listening": rows };
    live.describe(listening.clone());
    let arrivals = listeners.iter().map(|(listener, remote)| {
        Box::pin(stream::repeat(()).then(async |()| listener.accept().await.map(|(socket, _)| (socket, *remote))))
    });
    let relays = stream::select_all(arrivals).map(async |arrival| {
        let (socket, remote) =
            arrival.map_err(|cause| Code::LocalFailure.says(format_args!("cannot accept: {cause}")))?;
        if let Err(error) = relay(place, socket, remote).await {
            live.describe(listening.clone().and(record! { "lastFailure": error.message }));
        }
        Ok(())
    });
    futures_util::TryStreamExt::try_collect(relays.buffer_unordered(MAX_CONNECTIONS)).await
}

async fn relay(place: Place<'_>, mut socket: TcpStream, port: u16) -> Result<()> {
    let mut forwarder = place.pods.portforward(place.pod, &[port]).await?;
    let refusal = futures_util::future::OptionFuture::from(forwarder.take_error(port));
    if let Some(mut remote) = forwarder.take_stream(port) {
        let _ = tokio::io::copy_bidirectional(&mut socket, &mut remote).await;
    }
    forwarder.abort();
    refusal.await.flatten().map_or(Ok(()), |why| Err(Code::UpstreamFailed.says(why)))
}
