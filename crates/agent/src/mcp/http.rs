//! MCP over HTTP: on loopback, for callers that have the token, and for no web page.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::{MAX_MESSAGE_BYTES, Server};
use crate::disk::sha256;
use crate::error::{Code, Result, usage};

const TOKEN_VARIABLE: &str = "CORACLE_AGENT_MCP_TOKEN";
const SHORTEST_TOKEN: usize = 16;
const MAX_CONNECTIONS: usize = 64;

pub(super) async fn serve(server: Server, address: SocketAddr) -> Result<()> {
    let token =
        std::env::var(TOKEN_VARIABLE).ok().filter(|token| token.len() >= SHORTEST_TOKEN && address.ip().is_loopback());
    let needs = || {
        usage(format_args!(
            "--http needs a loopback address, and {SHORTEST_TOKEN} or more characters in {TOKEN_VARIABLE}"
        ))
    };
    // Digests are compared, so that the time taken tells nothing of the token.
    let expected = sha256(format!("Bearer {}", token.ok_or_else(needs)?).as_bytes());
    let broken = |cause| Code::LocalFailure.says(format_args!("cannot listen on {address}: {cause}"));
    let listener = TcpListener::bind(address).await.map_err(broken)?;
    let address = listener.local_addr().map_err(broken)?;
    let hosts = [address.to_string(), format!("localhost:{}", address.port())];
    let config = StreamableHttpServerConfig::default().with_allowed_hosts(hosts).enforce_origin_validation();
    let sessions = Arc::new(LocalSessionManager::default());
    let mcp = StreamableHttpService::new(
        move || Ok(server.clone()),
        sessions,
        config.with_max_request_body_bytes(MAX_MESSAGE_BYTES),
    );
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let is_known =
            request.headers().get(header::AUTHORIZATION).is_some_and(|given| sha256(given.as_bytes()) == expected);
        let mcp = mcp.clone();
        async move {
            let mut refusal = Response::new(Empty::new().boxed());
            *refusal.status_mut() = StatusCode::UNAUTHORIZED;
            Ok::<_, Infallible>(if is_known { mcp.handle(request).await } else { refusal })
        }
    });
    let _ = std::io::Write::write_all(&mut std::io::stdout(), format!("url: \"http://{address}/mcp\"\n").as_bytes());
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = room.clone().acquire_owned().await {
        let socket = TokioIo::new(listener.accept().await.map_err(broken)?.0);
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(socket, service.clone());
        tokio::spawn(async move { (connection.await, seat) });
    }
    Ok(())
}
