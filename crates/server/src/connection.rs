//! Accepts connections, and lets them finish when the server stops.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coracle_object::{Reason, Status};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::authenticate::Peer;
use crate::cork::Corked;
use crate::negotiate::Form;
use crate::upgrade::Successor;
use crate::{Server, faults, present, response};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long an HTTP/1.1 connection may take over a request's headers, counted from the reply before.
const HEADER_TIME: Duration = Duration::from_secs(90);
const HEADER_BYTES: u32 = 256 << 10;
const STREAMS: u32 = 1000;
/// A connection that has had no use for this long is asked to close, and after as long again is dropped.
const IDLE_TIME: Duration = Duration::from_secs(90);
/// After this much silence the kernel asks whether the client's machine is still there.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(180));
const MOST_CONNECTIONS: usize = 65_536;
/// So many more are kept, for so long, only to tell them why they are not served.
const MOST_REFUSED: usize = 16;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// How long open requests get to finish once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_millis(500);

/// Serves until `stop` turns true, or its sender is dropped.
pub async fn serve(server: Server, listener: TcpListener, mut stop: watch::Receiver<bool>) {
    let (server, mut connections, stop_for_connections) = (Arc::new(server), JoinSet::new(), stop.clone());
    let most = most_connections();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
            _ = stop.wait_for(|stop| *stop) => break,
        };
        while connections.try_join_next().is_some() {}
        let talk = |socket, refusal| converse(server.clone(), socket, refusal, stop_for_connections.clone());
        match accepted {
            Ok((socket, _)) if connections.len() < most => drop(connections.spawn(talk(socket, None))),
            Ok((socket, _)) if connections.len() < most + MOST_REFUSED => {
                let why = format_args!("the server has reached its limit of {most} connections");
                let brief = timeout(REFUSAL_TIME, talk(socket, Some(Status::new(Reason::TooManyRequests, why))));
                connections.spawn(async { brief.await.ok()? });
            }
            Ok(_) => {}
            Err(error) => {
                // Most likely the process is out of file descriptors, and trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(DRAIN_TIME, async { while connections.join_next().await.is_some() {} }).await;
}

/// A quarter of the file descriptors are left for the store, the audit log and calls to webhooks.
fn most_connections() -> usize {
    let files = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files).ok());
    files.map_or(MOST_CONNECTIONS, |files| MOST_CONNECTIONS.min(files / 4 * 3))
}

/// Tells whether a connection is in use. Each request holds a share of it until its reply has been handed over.
#[derive(Default)]
struct Activity(Arc<AtomicBool>);

impl Activity {
    fn begin(&self) -> Arc<AtomicBool> {
        self.0.store(true, Relaxed);
        self.0.clone()
    }

    async fn ceased(&self) {
        sleep(IDLE_TIME).await;
        while self.0.swap(false, Relaxed) || Arc::strong_count(&self.0) > 1 {
            sleep(IDLE_TIME).await;
        }
    }
}

/// An error here is the client's: it has gone, or does not speak TLS or HTTP.
async fn converse(
    server: Arc<Server>,
    socket: TcpStream,
    refusal: Option<Status>,
    mut stop: watch::Receiver<bool>,
) -> Option<()> {
    socket.set_nodelay(true).and_then(|()| SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)).ok()?;
    let (local_address, remote_address) = (socket.local_addr().ok()?, socket.peer_addr().ok()?.ip());
    let stream = timeout(HANDSHAKE_TIME, server.tls.accept(socket)).await.ok()?.ok()?;
    let session = stream.get_ref().1;
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let peer = Arc::new(Peer::new(&server.tls, session.peer_certificates(), local_address, remote_address));
    let (successor, activity) = (Successor::default(), Activity::default());
    let service = service_fn(|mut request| {
        successor.offer_to(&mut request);
        let (server, peer, refusal, share) = (server.clone(), peer.clone(), refusal.clone(), activity.begin());
        async move {
            let response = match refusal {
                Some(status) => present::refusal_as(Form::JSON, &status.retry_after(REFUSAL_TIME.as_secs() as i32)),
                None => server.respond(peer, request).await,
            };
            if faults::is_lost(&response) {
                return Err("a fault lost the reply");
            }
            Ok(response::observed(response, move |_| share.store(true, Relaxed)))
        }
    });
    let is_over = async {
        tokio::select! {
            _ = stop.changed() => {}
            () = activity.ceased() => {}
        }
    };

    // hyper's two kinds of connection have the same methods, but no trait in common.
    macro_rules! drive {
        ($connection:expr) => {{
            let mut connection = pin!($connection);
            tokio::select! {
                ended = &mut connection => ended.ok(),
                () = is_over => {
                    connection.as_mut().graceful_shutdown();
                    timeout(IDLE_TIME, connection).await.ok()?.ok()
                }
            }
        }};
    }
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(STREAMS).max_header_list_size(HEADER_BYTES);
        let stream = Corked::new(stream);
        stream.clone().release_for(async { drive!(builder.serve_connection(TokioIo::new(stream), service)) }).await
    } else {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES as usize);
        builder.max_header_size(HEADER_BYTES as usize);
        drive!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades())?;
        successor.take_over().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_is_idle_only_once_its_last_reply_has_ended() {
        let activity = Activity::default();
        let watch = activity.begin();
        assert!(timeout(IDLE_TIME * 10, activity.ceased()).await.is_err());
        drop(watch);
        assert!(timeout(IDLE_TIME * 2, activity.ceased()).await.is_ok());
    }
}
