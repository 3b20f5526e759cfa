//! The stand-in for etcd stores nothing. It says that it is well, and tells the API server where its folder is, since
//! that is the one thing which outlasts a restart of the API server.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::body::Bytes;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};

use super::upstream_flags;

const FOLDER_ROUTE: &str = "/coracle/v1/data-dir";
const PATIENCE: Duration = Duration::from_secs(5);

/// coracle, standing in for etcd under envtest
#[derive(clap::Parser)]
#[command(name = super::ETCD)]
struct Options {
    /// Where the API server keeps its objects
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// One http URL
    #[arg(long, value_name = "URL")]
    listen_client_urls: Uri,
}

pub(super) async fn run() -> Result<()> {
    let stop = crate::stop_signal()?;
    let options: Options = super::parse(Options::command().args(upstream_flags::of_etcd()))?;
    let folder = std::path::absolute(options.data_dir)?;
    ensure!(
        !folder.join("member").exists(),
        "{} holds a real etcd's data, which coracle cannot read",
        folder.display()
    );
    let address = address_in(&options.listen_client_urls)?;
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tokio::select! {
        failure = serve(listener, folder.join("coracle").as_os_str().as_bytes().to_vec().into()) => failure,
        _ = stop => Ok(()),
    }
}

async fn serve(listener: TcpListener, folder: Bytes) -> Result<()> {
    loop {
        let ((socket, _), folder) = (listener.accept().await?, folder.clone());
        let service = service_fn(move |request: Request<_>| {
            let (code, body) = match request.uri().path() {
                "/health" => (StatusCode::OK, Bytes::from(r#"{"health":"true"}"#)),
                FOLDER_ROUTE => (StatusCode::OK, folder.clone()),
                _ => (StatusCode::NOT_FOUND, Bytes::from("this is coracle, and no real etcd\n")),
            };
            let mut response = Response::new(Full::new(body));
            *response.status_mut() = code;
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(http.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service));
    }
}

/// `None` unless it is the stand-in that answers at `url`.
pub(super) async fn folder_of(url: &str) -> Option<PathBuf> {
    let ask = async {
        let url = url.parse()?;
        let address = address_in(&url)?;
        let socket = TokioIo::new(TcpStream::connect(address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
        tokio::spawn(connection);
        let request = Request::get(FOLDER_ROUTE).header(header::HOST, address).body(Empty::<Bytes>::new())?;
        let reply = sender.send_request(request).await?;
        ensure!(reply.status().is_success(), "it is not the etcd that `coracle envtest` lays out");
        let body = Limited::new(reply.into_body(), 4096).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok(OsStr::from_bytes(&body.to_bytes()).into())
    };
    tokio::time::timeout(PATIENCE, ask).await.ok()?.ok()
}

fn address_in(url: &Uri) -> Result<&str> {
    let address = url.authority().filter(|_| url.scheme_str() == Some("http"));
    Ok(address.with_context(|| format!("{url} is not an http URL"))?.as_str())
}
