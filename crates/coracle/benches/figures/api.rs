//! One HTTP/2 connection to an API server, as an administrator with a static token.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub(crate) const TOKEN: &str = "administrator";
pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";

#[derive(Clone)]
pub(crate) struct Api(SendRequest<Full<Bytes>>);

impl Api {
    pub(crate) async fn connect(port: u16, authority: &[u8]) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority)?)?;
        let config = ClientConfig::builder_with_provider(Arc::new(coracle_identity::tls_provider()));
        let mut config =
            config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(Ipv4Addr::LOCALHOST.into(), socket).await?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// `media_type` is that of the body, or of the reply if there is no body. Anything but success is an error.
    pub(crate) async fn send(&self, method: Method, path: &str, media_type: &str, body: Bytes) -> Result<Incoming> {
        let request = Request::builder()
            .method(&method)
            .uri(format!("https://localhost{path}"))
            .header("authorization", format!("Bearer {TOKEN}"))
            .header("user-agent", "bench")
            .header(if body.is_empty() { "accept" } else { "content-type" }, media_type);
        let (head, reply) = self.0.clone().send_request(request.body(Full::new(body))?).await?.into_parts();
        ensure!(head.status.is_success(), "{method} {path}: {:?}", reply.collect().await?.to_bytes());
        Ok(reply)
    }

    pub(crate) async fn open(&self, path: &str, media_type: &str) -> Result<Incoming> {
        self.send(Method::GET, path, media_type, Bytes::new()).await
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        parse(self.open(path, JSON).await?).await
    }

    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        parse(self.send(Method::POST, path, JSON, object.to_string().into()).await?).await
    }

    pub(crate) async fn patch(&self, path: &str, media_type: &str, patch: &Value) -> Result<Value> {
        parse(self.send(Method::PATCH, path, media_type, patch.to_string().into()).await?).await
    }

    /// The version from which a watch of this list is shown what happens next.
    pub(crate) async fn version_of(&self, path: &str) -> Result<String> {
        Ok(text(&self.get(&format!("{path}?limit=1")).await?["metadata"]["resourceVersion"]).into())
    }
}

async fn parse(reply: Incoming) -> Result<Value> {
    Ok(serde_json::from_slice(&reply.collect().await?.to_bytes())?)
}

/// Reads to the end, keeps nothing, and gives the length.
pub(crate) async fn drain(mut reply: Incoming) -> Result<usize> {
    let mut length = 0;
    while let Some(frame) = reply.frame().await {
        length += frame?.data_ref().map_or(0, Bytes::len);
    }
    Ok(length)
}

/// Waits for this many events of a watch, or more. In JSON each is a line.
pub(crate) async fn await_events(watch: &mut Incoming, count: usize) -> Result<usize> {
    let mut seen = 0;
    while seen < count {
        let frame = watch.frame().await.transpose()?;
        ensure!(frame.is_some(), "a watch ended after {seen} events of {count}");
        seen += frame.iter().filter_map(|it| it.data_ref()).flatten().filter(|byte| **byte == b'\n').count();
    }
    Ok(seen)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list["items"].as_array().map_or(&[], Vec::as_slice)
}
