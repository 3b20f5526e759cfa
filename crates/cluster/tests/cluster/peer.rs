//! A server on loopback for a cluster to call.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{CertificateParams, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) type Reply = Response<BoxBody<Bytes, Infallible>>;

pub(crate) fn reply(code: u16, body: Value) -> Reply {
    let head = Response::builder().status(code).header("content-type", "application/json");
    head.body(Full::from(body.to_string()).boxed()).unwrap()
}

/// Dropping it closes its port and its connections.
pub(crate) struct Peer {
    pub(crate) port: u16,
    /// Its own certificate, in base64.
    pub(crate) bundle: String,
    connections: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Peer {
    pub(crate) async fn bind() -> TcpListener {
        TcpListener::bind("127.0.0.1:0").await.unwrap()
    }

    /// With `clients`, an authority in PEM, it lets in only those whom that has signed for.
    pub(crate) fn serve<F: Future<Output = Reply> + Send + 'static>(
        listener: TcpListener,
        name: &str,
        clients: Option<&str>,
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().self_signed(&key).unwrap();
        Self::serve_as(listener, (certificate.into(), key), clients, handle)
    }

    pub(crate) fn serve_as<F: Future<Output = Reply> + Send + 'static>(
        listener: TcpListener,
        (certificate, key): (CertificateDer<'static>, KeyPair),
        clients: Option<&str>,
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Self {
        let bundle = STANDARD.encode(pem::encode(&pem::Pem::new("CERTIFICATE", &*certificate)));
        #[expect(deprecated, reason = "it is the provider that the server uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |pem| {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = config.unwrap().with_client_cert_verifier(verifier);
        let mut config = config.with_single_cert(vec![certificate], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));

        let (port, connections) = (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default());
        let (mut task, count) = (JoinSet::new(), connections.clone());
        task.spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                let (accepting, handle) = (acceptor.accept(socket), handle.clone());
                open.spawn(async move {
                    let stream = accepting.await.ok()?;
                    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                    let service = hyper::service::service_fn(move |request| {
                        let reply = handle(request);
                        async move { Ok::<_, Infallible>(reply.await) }
                    });
                    let io = TokioIo::new(stream);
                    match is_http2 {
                        true => http2::Builder::new(TokioExecutor::new()).serve_connection(io, service).await.ok(),
                        false => http1::Builder::new().serve_connection(io, service).with_upgrades().await.ok(),
                    }
                });
            }
        });
        Self { port, bundle, connections, _task: task }
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}
