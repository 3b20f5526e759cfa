//! kubectl forwards ports with SPDY inside a WebSocket. The kubelet gets the SPDY, unread.

use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use crate::websocket;

/// What a subprotocol has before the name of the protocol inside.
pub(super) const PREFIX: &str = "SPDY/3.1+";

pub(super) async fn carry(
    mut near: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    far: impl AsyncRead + AsyncWrite,
) -> Option<()> {
    let ((mut to_client, mut from_client), (mut from_node, mut to_node)) = ((&mut near).split(), tokio::io::split(far));
    let up = async {
        while let Some(message) = from_client.next().await {
            if let Message::Binary(bytes) = message.ok()? {
                to_node.write_all(&bytes).await.ok()?;
                to_node.flush().await.ok()?;
            }
        }
        Some(())
    };
    let down = async {
        let mut buffer = vec![0; 32 << 10];
        while let Ok(length @ 1..) = from_node.read(&mut buffer).await {
            to_client.send(Message::binary(buffer[..length].to_vec())).await.ok()?;
        }
        Some(())
    };
    tokio::select! {
        _ = up => {}
        _ = down => {}
    }
    drop((to_client, from_client));
    websocket::close(&mut near, CloseCode::Normal).await
}
