//! Connections, kept for each peer while they are in use and for a while after.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use coracle_registry::{CallError, Peer, Trust};
use foldhash::HashMap;
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::trust::Verifier;
use crate::webhook::Turns;
use crate::{Body, failure};

/// Certificates rotate and endpoints move, so with more peers than this the pools start afresh.
const MOST_POOLS: usize = 256;
const MOST_IDLE_CONNECTIONS: usize = 25;
const IDLE_TIME: Duration = Duration::from_secs(90);
const CONNECT_TIME: Duration = Duration::from_secs(30);

type Dialer = BoxCloneSyncService<Uri, TokioIo<TcpStream>, Box<dyn std::error::Error + Send + Sync>>;
type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);
type Pool = legacy::Client<HttpsConnector<Dialer>, Body>;

/// Making one costs nothing, and it has no task or timer while it has no connection.
pub struct Client {
    issue: Box<dyn Fn(Role) -> Result<Identity, CallError> + Send + Sync>,
    pools: Mutex<HashMap<(Peer, Manner), Pool>>,
    system_roots: OnceLock<Arc<[CertificateDer<'static>]>>,
    pub(crate) turns: Turns,
}

/// How a peer is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Manner {
    pub offers_http2: bool,
    pub role: Option<Role>,
}

/// Which of the cluster's certificates a peer is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    FrontProxy,
    KubeletClient,
}

impl Client {
    /// `issue` makes a certificate, when one is needed.
    pub fn new(issue: impl Fn(Role) -> Result<Identity, CallError> + Send + Sync + 'static) -> Self {
        let (pools, system_roots, turns) = Default::default();
        Self { issue: Box::new(issue), pools, system_roots, turns }
    }

    /// The request's URI must have the peer's authority.
    pub async fn send(
        &self,
        peer: &Peer,
        manner: Manner,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, CallError> {
        self.pool(peer, manner)?.request(request).await.map_err(failure)
    }

    /// Calls under way go on. Later ones make new connections, with a new certificate.
    pub fn forget_connections(&self) {
        self.pools.lock().clear();
    }

    fn pool(&self, peer: &Peer, manner: Manner) -> Result<Pool, CallError> {
        let key = (peer.clone(), manner);
        if let Some(pool) = self.pools.lock().get(&key) {
            return Ok(pool.clone());
        }
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIME)
            .pool_max_idle_per_host(MOST_IDLE_CONNECTIONS)
            // Only while a call waits. Without it a peer that vanished would keep its one connection for ever.
            .http2_keep_alive_interval(CONNECT_TIME)
            .build((dialer(peer)?, self.tls(peer, manner)?).into());
        let mut pools = self.pools.lock();
        if pools.len() >= MOST_POOLS {
            pools.clear();
        }
        Ok(pools.entry(key).or_insert(pool).clone())
    }

    fn tls(&self, peer: &Peer, manner: Manner) -> Result<ClientConfig, CallError> {
        let provider = Arc::new(coracle_identity::tls_provider());
        let trusted = match &peer.trust {
            Trust::System => {
                Some(self.system_roots.get_or_init(|| rustls_native_certs::load_native_certs().certs.into()).clone())
            }
            Trust::Bundle(pem) => Some(crate::trust::read_bundle(pem)?),
            Trust::Anyone => None,
        };
        let verifier = Verifier { trusted, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(failure)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let own = match peer.credential.as_ref().and_then(|credential| credential.certificate.as_ref()) {
            Some(pem) => Some(read_identity(pem)?),
            None => manner.role.map(&self.issue).transpose()?,
        };
        let mut config = match own {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(failure)?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols.extend(manner.offers_http2.then(|| b"h2".to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Ok(config)
    }
}

fn read_identity(pem: &[u8]) -> Result<Identity, CallError> {
    Ok((crate::trust::read_bundle(pem)?.to_vec(), PrivateKeyDer::from_pem_slice(pem).map_err(failure)?))
}

fn dialer(peer: &Peer) -> Result<Dialer, CallError> {
    let address = peer.address.as_ref().unwrap_or(&peer.authority);
    let address: Uri = format!("https://{address}").parse().map_err(failure)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // A log or a session may be silent for hours, and its node may vanish meanwhile.
    tcp.set_keepalive(Some(CONNECT_TIME));
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    Ok(Dialer::new(tcp.map_request(move |_| address.clone()).map_err(Into::into)))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
