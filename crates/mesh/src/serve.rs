//! Accepts proxies' connections, and routes their calls.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use coracle_registry::Registry;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use crate::caller::Caller;
use crate::flaws::brief;
use crate::wire::certificates::CertificateRequest;
use crate::{Mesh, authority, discovery, wire};

/// Each ztunnel has two.
const MOST_CONNECTIONS: usize = 16_384;
const MOST_STREAMS: u32 = 64;
/// For the handshake, and as long again to show a good token.
const GREETING_TIME: Duration = Duration::from_secs(10);
const PING_TIME: Duration = Duration::from_secs(30);
const SEND_BUFFER_BYTES: usize = 64 << 10;

pub(crate) async fn accept(mesh: Arc<Mesh>, registry: Arc<Registry>, listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((socket, address)) => {
                    let link = Link { mesh: mesh.clone(), registry: registry.clone(), address, is_known: Notify::new() };
                    connections.spawn(Arc::new(link).converse(socket));
                }
                Err(error) => {
                    tracing::warn!("the mesh cannot accept a connection: {error}");
                    sleep(Duration::from_millis(250)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

struct Link {
    mesh: Arc<Mesh>,
    registry: Arc<Registry>,
    address: SocketAddr,
    /// Told when a call shows a good token.
    is_known: Notify,
}

impl Link {
    async fn converse(self: Arc<Self>, socket: TcpStream) -> Option<()> {
        socket.set_nodelay(true).ok()?;
        let tls = self.mesh.keeper.root(&self.registry).ok()?.serving(socket.local_addr().ok()?.ip());
        let tls = tls.inspect_err(|why| tracing::error!("the mesh cannot make its certificate: {why}")).ok()?;
        let handshake = timeout(GREETING_TIME, TlsAcceptor::from(tls).accept(socket)).await.ok()?;
        let refuse = |why: &_| self.refuse(None, Status::unavailable(format!("its TLS handshake failed: {why}")));
        let stream = handshake.inspect_err(|why: &std::io::Error| drop(refuse(why))).ok()?;

        let service = hyper::service::service_fn(|request| {
            let link = self.clone();
            async move { Ok::<_, Infallible>(link.respond(request).await.unwrap_or_else(Status::into_http)) }
        });
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_TIME).keep_alive_timeout(PING_TIME);
        builder.max_concurrent_streams(MOST_STREAMS).max_send_buf_size(SEND_BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            ended = &mut connection => return ended.ok(),
            known = timeout(GREETING_TIME, self.is_known.notified()) => known.ok()?,
        }
        connection.await.ok()
    }

    async fn respond(&self, request: http::Request<Incoming>) -> Result<http::Response<Body>, Status> {
        let caller = Caller::of(&self.registry, self.address, request.headers()).await;
        let caller = caller.map_err(|status| self.refuse(None, status))?;
        self.is_known.notify_one();
        let refuse = |status| self.refuse(Some(&caller), status);
        match request.uri().path() {
            wire::discovery::METHOD => {
                discovery::serve(&self.mesh, caller.clone(), request.into_body()).map_err(refuse)
            }
            wire::certificates::METHOD => {
                let sign = tower::service_fn(|request: tonic::Request<CertificateRequest>| {
                    let signed = authority::sign(&self.mesh.keeper, &caller, request.get_ref());
                    std::future::ready(signed.map(tonic::Response::new).map_err(refuse))
                });
                let mut grpc =
                    Grpc::new(ProstCodec::default()).max_decoding_message_size(authority::MOST_REQUEST_BYTES);
                Ok(grpc.unary(sign, request).await)
            }
            path => Err(refuse(Status::unimplemented(format!("coracle does not serve {:?}", brief(path))))),
        }
    }

    fn refuse(&self, caller: Option<&Caller>, status: Status) -> Status {
        self.mesh.roster.note_refusal(self.address, caller, &status);
        status
    }
}
