//! The three calls of the Container Runtime Interface that it takes to remove every pod.

use anyhow::{Context, Result};
use http::uri::PathAndQuery;
use prost::Message;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use crate::layout;

/// The first field of a listed sandbox, which is also all that a request about one holds.
#[derive(Clone, Message)]
struct Sandbox {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Message)]
struct Sandboxes {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Sandbox>,
}

pub(super) async fn remove_pods() -> Result<()> {
    let channel = Endpoint::from_shared(format!("unix://{}", layout::CONTAINERD_SOCKET))?.connect().await?;
    let listed: Sandboxes = call(&channel, "ListPodSandbox", ()).await?;
    for sandbox in listed.items {
        call::<()>(&channel, "StopPodSandbox", sandbox.clone()).await?;
        call::<()>(&channel, "RemovePodSandbox", sandbox).await?;
    }
    Ok(())
}

async fn call<Reply: Message + Default + 'static>(
    channel: &Channel,
    method: &str,
    request: impl Message + 'static,
) -> Result<Reply> {
    let path = PathAndQuery::try_from(format!("/runtime.v1.RuntimeService/{method}"))?;
    let mut client = Grpc::new(channel.clone());
    client.ready().await?;
    let reply = client.unary(tonic::Request::new(request), path, ProstCodec::default()).await;
    Ok(reply.with_context(|| format!("containerd failed at {method}"))?.into_inner())
}
