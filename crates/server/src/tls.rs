use std::sync::Arc;

use parking_lot::RwLock;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

use crate::FrontProxy;

pub struct Tls {
    pub(crate) acceptor: TlsAcceptor,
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
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(JudgedLater(of_all)))
            .with_cert_resolver(serving);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let front_proxy = front_proxy.map(|proxy| verifier(&proxy.authorities).map(|issuers| (proxy, issuers)));
        Ok(Self {
            acceptor: Arc::new(config).into(),
            clients: verifier(&client_authorities)?,
            front_proxy: front_proxy.transpose()?,
        })
    }

    pub(crate) fn front_proxy(&self) -> Option<&FrontProxy> {
        self.front_proxy.as_ref().map(|(proxy, _)| proxy)
    }
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange; ARCHITECTURE.md says why it is chosen")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn verifier(authorities: &[CertificateDer<'static>]) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let mut roots = RootCertStore::empty();
    authorities.iter().try_for_each(|authority| roots.add(authority.clone()))?;
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into()).build()?)
}

/// What the server shows in a handshake. Connections that are open outlast its replacement.
#[derive(Debug)]
pub struct ServingCertificate(RwLock<Arc<CertifiedKey>>);

impl ServingCertificate {
    pub fn new(chain: Vec<CertificateDer<'static>>, key: &PrivateKeyDer<'_>) -> Result<Self, TlsError> {
        Ok(Self(RwLock::new(CertifiedKey::from_der(chain, key.clone_key(), &provider())?.into())))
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
