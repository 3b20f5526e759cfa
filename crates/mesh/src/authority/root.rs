//! The mesh's root of trust, and the certificates that it signs. They go by the machine's time, as those who check
//! them do.

use std::net::IpAddr;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, Error, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use time::{Duration, OffsetDateTime};
use x509_parser::parse_x509_certificate;

use crate::names::{Identity, TRUST_DOMAIN};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const SERVER_NAMES: [&str; 4] =
    ["localhost", "istiod.istio-system", "istiod.istio-system.svc", "istiod.istio-system.svc.cluster.local"];

pub(crate) struct Root {
    /// Its own certificate, and then any others that proxies are to trust.
    pub(crate) certificates: String,
    issuer: Issuer<'static, KeyPair>,
    expiry: OffsetDateTime,
}

/// It is good from a little while ago, for peers whose clocks are behind.
fn template(lifetime: Duration) -> CertificateParams {
    let now = OffsetDateTime::UNIX_EPOCH + Duration::seconds(coracle_clock::wall_time().as_second());
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - Duration::minutes(2), now + lifetime);
    params.distinguished_name = DistinguishedName::new();
    params
}

impl Root {
    pub(crate) fn generate() -> Result<Self, Error> {
        let (mut params, key) = (template(Duration::days(3650)), KeyPair::generate()?);
        params.distinguished_name.push(DnType::OrganizationName, TRUST_DOMAIN);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let (certificates, expiry) = (params.self_signed(&key)?.pem(), params.not_after);
        Ok(Self { certificates, issuer: Issuer::new(params, key), expiry })
    }

    pub(crate) fn from_pem(certificates: &str, key: &str) -> Result<Self, Failure> {
        let key = KeyPair::from_pem(key).map_err(|_| "its key is not an ECDSA, Ed25519 or RSA key in PKCS #8")?;
        if certificates.contains("PRIVATE KEY") {
            return Err("a private key is among its certificates, which every namespace is given".into());
        }
        let all = CertificateDer::pem_slice_iter(certificates.as_bytes()).collect::<Result<Vec<_>, _>>();
        let all = all.ok().filter(|all| all.iter().all(|der| parse_x509_certificate(der).is_ok()));
        let all = all.ok_or("one of its certificates cannot be read")?;
        let der = all.first().ok_or("it has no certificate in PEM")?;
        let (_, own) = parse_x509_certificate(der)?;
        if !own.is_ca() {
            return Err("its certificate is not an authority's".into());
        } else if *own.public_key().subject_public_key.data != *key.der_bytes() {
            return Err("its key is not that of its first certificate".into());
        }
        let expiry = own.validity().not_after.to_datetime();
        Ok(Self { certificates: certificates.into(), issuer: Issuer::from_ca_cert_der(der, key)?, expiry })
    }

    pub(crate) fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// In PEM.
    pub(super) fn certify(
        &self,
        identity: Identity<'_>,
        key: &impl PublicKeyData,
        seconds: i64,
    ) -> Result<String, Error> {
        let mut params = self.leaf(Duration::seconds(seconds));
        params.subject_alt_names = vec![SanType::URI(format!("spiffe://{identity}").try_into()?)];
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        Ok(params.signed_by(key, &self.issuer)?.pem())
    }

    /// For one connection, which dialled `address`. Making one costs about what the handshake does, and so there is
    /// nothing to renew, and no list of the machine's addresses to keep.
    pub(crate) fn serving(&self, address: IpAddr) -> Result<Arc<ServerConfig>, Failure> {
        let (mut params, key) = (self.leaf(Duration::DAY), KeyPair::generate()?);
        params.subject_alt_names = CertificateParams::new(SERVER_NAMES.map(String::from))?.subject_alt_names;
        params.subject_alt_names.push(SanType::IpAddress(address.to_canonical()));
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(coracle_identity::tls_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        (config.alpn_protocols, config.send_tls13_tickets) = (vec![b"h2".into()], 0);
        Ok(config.into())
    }

    fn leaf(&self, lifetime: Duration) -> CertificateParams {
        let mut params = template(lifetime);
        params.not_after = params.not_after.min(self.expiry);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        params
    }
}
