//! A client that speaks as ztunnel does, for tests and benchmarks.

#![expect(clippy::unwrap_used, reason = "a test should stop where its own set-up fails")]

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use coracle_registry::Registry;
use futures_util::stream;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsConnector;
use tonic::body::Body;
use tonic::client::{Grpc, GrpcService};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use crate::Type;
use crate::index::Inputs;
use crate::wire::certificates::{self, CertificateRequest, CertificateResponse};
use crate::wire::discovery::{self, Request, Response};

/// The version of each resource by name, for each [`Type`].
pub type Versions = [BTreeMap<String, String>; 2];

/// What an index that was made afresh from the store would serve.
pub fn from_scratch(registry: &Arc<Registry>) -> Versions {
    let mut versions = Versions::default();
    for resource in Inputs::new(registry).index().0.settle().resources {
        versions[resource.type_ as usize].insert(resource.name.to_string(), resource.version.to_string());
    }
    versions
}

pub struct Connection {
    sender: http2::SendRequest<Body>,
    token: Option<String>,
}

impl Connection {
    /// Trusts just `root`, which is in PEM.
    pub async fn open(address: SocketAddr, root: &str, token: Option<&str>) -> std::io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(coracle_identity::tls_provider().into())
            .with_safe_default_protocol_versions();
        let mut config = config.unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(address.ip().into(), socket).await?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Ok(Self { sender, token: token.map(String::from) })
    }

    pub async fn certify(&self, request: CertificateRequest) -> Result<CertificateResponse, Status> {
        let method = certificates::METHOD.try_into().unwrap();
        Ok(self.client().unary(self.call(request), method, ProstCodec::default()).await?.into_inner())
    }

    pub async fn discover(&self) -> Result<Discovery, Status> {
        let (requests, mut queued) = mpsc::unbounded_channel();
        let call = self.call(stream::poll_fn(move |context| queued.poll_recv(context)));
        let responses =
            self.client().streaming(call, discovery::METHOD.try_into().unwrap(), ProstCodec::default()).await?;
        Ok(Discovery { requests, responses: responses.into_inner() })
    }

    fn client(&self) -> Grpc<impl GrpcService<Body, ResponseBody = hyper::body::Incoming, Future: Send> + use<>> {
        let mut sender = self.sender.clone();
        let service = tower::service_fn(move |request| sender.send_request(request));
        Grpc::with_origin(service, http::Uri::from_static("https://localhost")).max_decoding_message_size(200 << 20)
    }

    fn call<T>(&self, message: T) -> tonic::Request<T> {
        let mut call = tonic::Request::new(message);
        if let Some(token) = &self.token {
            call.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        call
    }
}

pub struct Discovery {
    requests: mpsc::UnboundedSender<Request>,
    responses: Streaming<Response>,
}

impl Discovery {
    pub fn send(&self, type_: Type, request: Request) {
        // If the stream has ended, the next response says why.
        let _ = self.requests.send(Request { type_url: type_.url().into(), ..request });
    }

    pub fn send_as_it_is(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    /// Asks for everything, as one that holds `known`.
    pub fn subscribe(&self, known: &Versions) {
        for type_ in Type::ALL {
            let known_versions = known[type_ as usize].clone().into_iter().collect();
            self.send(type_, Request { known_versions, ..Request::default() });
        }
    }

    /// It is not answered.
    pub async fn receive(&mut self) -> Result<Response, Status> {
        self.responses.message().await?.ok_or_else(|| Status::ok("the stream has ended"))
    }

    /// Receives a response and acknowledges it.
    pub async fn accept(&mut self) -> Result<Response, Status> {
        let response = self.receive().await?;
        let (type_url, nonce) = (response.type_url.clone(), response.nonce.clone());
        self.send_as_it_is(Request { type_url, nonce, ..Request::default() });
        Ok(response)
    }
}

impl discovery::Resource {
    pub fn decoded<T: Message + Default>(&self) -> T {
        T::decode(self.content.as_ref().unwrap().value.clone()).unwrap()
    }
}
