//! Runs a command for a WebSocket client at a kubelet that speaks SPDY. Only so can the client say that its input has
//! ended, which a kubelet's own WebSocket protocols have no word for.

use coracle_object::{Status, json};
use coracle_registry::Destination;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{SetOnce, mpsc};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{self, Message};

use super::spdy::{self, Frame};
use crate::websocket;

pub(super) const PROTOCOL: &str = "v5.channel.k8s.io";
pub(super) const AT_KUBELET: &str = "v4.channel.k8s.io";

/// SPDY's names for the channels, in the order of the numbers that begin their WebSocket messages.
const TYPES: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];
const INPUT: u8 = 0;
const OUTPUT: u8 = 1;
const ERRORS: u8 = 2;
const OUTCOME: u8 = 3;
const SIZE: u8 = 4;
/// With a channel's number after it, this says that the channel has ended.
const END: u8 = 255;
const OUTCOME_BYTES: usize = 1 << 20;

pub(super) async fn translate(
    mut near: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    far: Result<impl AsyncRead + AsyncWrite, Status>,
    destination: &Destination,
) -> Option<()> {
    let channels = channels_of(destination);
    // An empty message tells the client that the connection stands.
    near.send(message(*channels.iter().find(|channel| **channel != INPUT)?, &[])).await.ok()?;
    let outcome = match far {
        Ok(far) => converse(&mut near, far, &channels).await?,
        Err(refusal) => Err(refusal),
    };
    let outcome = outcome.unwrap_or_else(|status| failure(&status));
    near.send(message(OUTCOME, &outcome)).await.ok()?;
    websocket::close(&mut near, CloseCode::Normal).await
}

/// A terminal shows errors in its output.
fn channels_of(destination: &Destination) -> Vec<u8> {
    let has = |name| destination.query.iter().any(|(stated, _)| *stated == name);
    let wanted = [has("input"), has("output"), has("error") && !has("tty"), true, has("tty")];
    (0..).zip(wanted).filter_map(|(channel, is_wanted)| is_wanted.then_some(channel)).collect()
}

fn stream_of(channel: u8) -> u32 {
    u32::from(channel) * 2 + 1
}

fn message(channel: u8, bytes: &[u8]) -> Message {
    Message::binary([&[channel], bytes].concat())
}

fn failure(status: &Status) -> Vec<u8> {
    json::to_vec(&status.to_map().into())
}

/// Gives the command's outcome, as a `Status` in JSON, or `None` if the client has left.
async fn converse(
    near: &mut WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    far: impl AsyncRead + AsyncWrite,
    channels: &[u8],
) -> Option<Result<Vec<u8>, Status>> {
    let ((to_client, from_client), (from_node, to_node)) = (near.split(), tokio::io::split(far));
    let (accepted, (echo, echoes)) = (SetOnce::new(), mpsc::channel(1));
    let outcome = tokio::select! {
        () = send_input(from_client, spdy::Writer(to_node), channels, &accepted, echoes) => None,
        outcome = return_output(from_node, to_client, channels, &accepted, echo) => outcome,
    }?;
    let lost = || Status::internal("the connection to the node ended before the command did");
    Some(Some(outcome).filter(|outcome| !outcome.is_empty()).ok_or_else(lost))
}

/// Returns when the client leaves. A node that no longer reads may still have output to give, so that ends nothing.
async fn send_input(
    mut client: impl Stream<Item = Result<Message, tungstenite::Error>> + Unpin,
    mut node: spdy::Writer<impl AsyncWrite + Unpin>,
    channels: &[u8],
    accepted: &SetOnce<()>,
    mut echoes: mpsc::Receiver<u32>,
) {
    let streams = Vec::from_iter(channels.iter().map(|channel| (stream_of(*channel), TYPES[usize::from(*channel)])));
    let _ = node.open(&streams).await;
    // The node drops what comes for a stream that it has yet to accept.
    accepted.wait().await;
    let is_input = |channel: &u8| matches!(*channel, INPUT | SIZE) && channels.contains(channel);
    loop {
        let _ = tokio::select! {
            Some(id) = echoes.recv() => node.ping(id).await,
            received = client.next() => match received {
                Some(Ok(Message::Binary(bytes))) => match &bytes[..] {
                    [END, channel] if is_input(channel) => node.finish(stream_of(*channel)).await,
                    [channel, data @ ..] if is_input(channel) => node.data(stream_of(*channel), data).await,
                    _ => continue,
                },
                // The client's pings keep the node from taking a quiet session for a dead one.
                Some(Ok(Message::Ping(_))) => node.ping(1).await,
                Some(Ok(_)) => continue,
                Some(Err(_)) | None => return,
            },
        };
    }
}

/// Returns when the node has said all. The outcome is held back until then, since a client may stop reading at it.
async fn return_output(
    mut node: impl AsyncRead + Unpin,
    mut client: impl Sink<Message> + Unpin,
    channels: &[u8],
    accepted: &SetOnce<()>,
    echo: mpsc::Sender<u32>,
) -> Option<Vec<u8>> {
    let mut open = Vec::from_iter([OUTPUT, ERRORS, OUTCOME].into_iter().filter(|channel| channels.contains(channel)));
    let (mut outcome, mut replies) = (Vec::new(), 0);
    while !open.is_empty()
        && let Ok(frame) = spdy::read(&mut node).await
    {
        match frame {
            Frame::Reply => {
                replies += 1;
                if replies == channels.len() {
                    let _ = accepted.set(());
                }
            }
            Frame::Data { stream, bytes, is_last } => {
                match open.iter().find(|channel| stream_of(**channel) == stream) {
                    Some(&OUTCOME) => outcome.extend(bytes.iter().take(OUTCOME_BYTES - outcome.len())),
                    Some(channel) if !bytes.is_empty() => client.send(message(*channel, &bytes)).await.ok()?,
                    _ => {}
                }
                open.retain(|channel| !is_last || stream_of(*channel) != stream);
            }
            Frame::Ping(id) => drop(echo.try_send(id)),
            Frame::Other => {}
        }
    }
    Some(outcome)
}
