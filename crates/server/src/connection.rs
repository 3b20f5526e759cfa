//! Accepts connections, and lets them finish when the server stops.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Server;
use crate::authenticate::Peer;
use crate::upgrade::Successor;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long an HTTP/1.1 connection may take over a request's headers, counted from the reply before.
const HEADER_TIME: Duration = Duration::from_secs(90);
const HEADER_BYTES: u32 = 256 << 10;
const STREAMS: u32 = 1000;
/// How long open requests get to finish once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_millis(500);

/// Serves until `stop` turns true, or its sender is dropped.
pub async fn serve(server: Server, listener: TcpListener, mut stop: watch::Receiver<bool>) {
    let (server, mut connections, stop_for_connections) = (Arc::new(server), JoinSet::new(), stop.clone());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
            _ = stop.wait_for(|stop| *stop) => break,
        };
        match accepted {
            Ok((socket, _)) => drop(connections.spawn(converse(server.clone(), socket, stop_for_connections.clone()))),
            Err(error) => {
                // Most likely the process is out of file descriptors, and trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(DRAIN_TIME, connections.join_all()).await;
}

/// An error here is the client's: it has gone, or does not speak TLS or HTTP.
async fn converse(server: Arc<Server>, socket: TcpStream, mut stop: watch::Receiver<bool>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let (local_address, remote_address) = (socket.local_addr().ok()?, socket.peer_addr().ok()?.ip());
    let stream = timeout(HANDSHAKE_TIME, server.tls.acceptor.accept(socket)).await.ok()?.ok()?;
    let session = stream.get_ref().1;
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let peer = Arc::new(Peer::new(&server.tls, session.peer_certificates(), local_address, remote_address));
    let successor = Successor::default();
    let vacancy = successor.clone();
    let service = service_fn(move |mut request| {
        vacancy.offer_to(&mut request);
        let (server, peer) = (server.clone(), peer.clone());
        async move { Ok::<_, Infallible>(server.respond(peer, request).await) }
    });

    // hyper's two kinds of connection have the same methods, but no trait in common.
    macro_rules! drive {
        ($connection:expr) => {{
            let mut connection = pin!($connection);
            tokio::select! {
                ended = &mut connection => ended.ok(),
                _ = stop.changed() => {
                    connection.as_mut().graceful_shutdown();
                    connection.await.ok()
                }
            }
        }};
    }
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(STREAMS).max_header_list_size(HEADER_BYTES);
        drive!(builder.serve_connection(TokioIo::new(stream), service))
    } else {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES as usize);
        drive!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades())?;
        successor.take_over().await
    }
}
