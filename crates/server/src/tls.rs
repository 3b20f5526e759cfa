use std::sync::Arc;

use coracle_identity::tls_provider;
use parking_lot::RwLock;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{Acceptor, ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, NamedGroup, RootCertStore, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::FrontProxy;

const USUAL_GROUPS: [NamedGroup; 2] = [NamedGroup::X25519, NamedGroup::secp256r1];

pub struct Tls {
    /// Without P-384. Wherever both sides have that, rustls asks for it, at the cost of a round trip and 2 ms of CPU.
    usual: Arc<ServerConfig>,
    /// For a client that has nothing else.
    with_p384: Arc<ServerConfig>,
    pub(crate) clients: Arc<dyn ClientCertVerifier>,
    pub(crate) front_proxy: Option<(FrontProxy, Arc<dyn ClientCertVerifier>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("a certificate or key cannot be used: {0}")]
    Certificate(#[from] rustls::Error),
    #[error("the authority for clients cannot be used: {0}")]
    Authority(#[from] rustls::server::VerifierBuilderError),
    #[error(
        "the front proxy shares an authority with users, any of whom could pass for it: give --requestheader-allowed-names"
    )]
    SharedAuthority,
}

impl Tls {
    pub fn new(
        serving: Arc<ServingCertificate>,
        client_authorities: Vec<CertificateDer<'static>>,
        front_proxy: Option<FrontProxy>,
    ) -> Result<Self, TlsError> {
        let of_proxy = front_proxy.as_ref().map_or(&[][..], |proxy| &proxy.authorities);
        let is_open_to_users = of_proxy.iter().any(|authority| client_authorities.contains(authority));
        if is_open_to_users && front_proxy.as_ref().is_some_and(|proxy| proxy.allowed_names.is_empty()) {
            return Err(TlsError::SharedAuthority);
        }
        // A client offers only a certificate whose authority the handshake names.
        let of_all = verifier(&[&client_authorities, of_proxy].concat())?;
        let config = |provider: CryptoProvider| {
            let mut config = ServerConfig::builder_with_provider(provider.into())
                .with_safe_default_protocol_versions()?
                .with_client_cert_verifier(Arc::new(JudgedLater(of_all.clone())))
                .with_cert_resolver(serving.clone());
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            Ok::<_, rustls::Error>(Arc::new(config))
        };
        let mut usual = tls_provider();
        usual.kx_groups.retain(|group| USUAL_GROUPS.contains(&group.name()));
        let front_proxy = front_proxy.map(|proxy| verifier(&proxy.authorities).map(|issuers| (proxy, issuers)));
        Ok(Self {
            usual: config(usual)?,
            with_p384: config(tls_provider())?,
            clients: verifier(&client_authorities)?,
            front_proxy: front_proxy.transpose()?,
        })
    }

    pub(crate) async fn accept(&self, socket: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let offered = handshake.client_hello().named_groups().unwrap_or_default();
        let is_usual = offered.iter().any(|group| USUAL_GROUPS.contains(group));
        handshake.into_stream(Arc::clone(if is_usual { &self.usual } else { &self.with_p384 })).await
    }

    pub(crate) fn front_proxy(&self) -> Option<&FrontProxy> {
        self.front_proxy.as_ref().map(|(proxy, _)| proxy)
    }
}

fn verifier(authorities: &[CertificateDer<'static>]) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let mut roots = RootCertStore::empty();
    authorities.iter().try_for_each(|authority| roots.add(authority.clone()))?;
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), tls_provider().into()).build()?)
}

/// What the server shows in a handshake. Connections that are open outlast its replacement.
#[derive(Debug)]
pub struct ServingCertificate(RwLock<Arc<CertifiedKey>>);

impl ServingCertificate {
    pub fn new(chain: Vec<CertificateDer<'static>>, key: &PrivateKeyDer<'_>) -> Result<Self, TlsError> {
        Ok(Self(RwLock::new(CertifiedKey::from_der(chain, key.clone_key(), &tls_provider())?.into())))
    }

    pub fn replace(&self, certificate: CertificateDer<'static>, key: &PrivateKeyDer<'_>) -> Result<(), TlsError> {
        Self::new(vec![certificate], key).map(|new| *self.0.write() = new.0.into_inner())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

/// Makes a client prove that it holds its certificate's key, but lets any certificate through the handshake.
/// Authentication judges it, so that a bad one gets a 401, or gives way to a good token, as it does upstream.
#[derive(Debug)]
struct JudgedLater(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for JudgedLater {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
