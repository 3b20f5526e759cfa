//! The cluster's certificate authority. Only it is kept: every start issues new certificates from it, and those issued
//! before stay good.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use time::{Duration, OffsetDateTime};

use crate::Error;

const AUTHORITY_DAYS: i64 = 3650;
pub(crate) const LEAF_DAYS: i64 = 365;
const HOSTS: [&str; 5] =
    ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

pub(crate) struct Authority {
    pub(crate) certificate_pem: String,
    pub(crate) issuer: Issuer<'static, KeyPair>,
}

pub(crate) struct Issued {
    pub(crate) certificate: Certificate,
    pub(crate) key: KeyPair,
}

impl Issued {
    pub(crate) fn certificate_der(&self) -> CertificateDer<'static> {
        self.certificate.der().clone()
    }

    pub(crate) fn key_der(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.key.serialize_der()).into()
    }
}

/// The certificates in PEM.
pub(crate) fn bundle(certificates: &[CertificateDer<'_>]) -> String {
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    certificates.iter().map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), style)).collect()
}

pub(crate) fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format_args!("cannot make a certificate: {cause}"))
}

/// It is good from an hour ago, for clients whose clocks are behind.
pub(crate) fn template(common_name: &str, days: i64) -> Result<CertificateParams, Error> {
    let now = OffsetDateTime::from_unix_timestamp(coracle_clock::wall_time().as_second()).map_err(failed)?;
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - Duration::HOUR, now + Duration::days(days));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

impl Authority {
    pub(crate) fn generate() -> Result<Self, Error> {
        let (mut params, key) = (
            template("coracle", AUTHORITY_DAYS)?,
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)?,
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(Self { certificate_pem: params.self_signed(&key).map_err(failed)?.pem(), issuer: Issuer::new(params, key) })
    }

    /// The certificate and then its key.
    pub(crate) fn to_pem(&self) -> String {
        self.certificate_pem.clone() + &self.issuer.key().serialize_pem()
    }

    pub(crate) fn from_pem(text: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let (certificate, key) = text.split_at(text.rfind("-----BEGIN").unwrap_or_default());
        let issuer = Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?)?;
        let authority = Self { certificate_pem: certificate.to_owned(), issuer };
        authority.check_signature()?;
        Ok(authority)
    }

    /// The key must be the one that signed the certificate, as it now reads.
    fn check_signature(&self) -> Result<(), Box<dyn std::error::Error>> {
        let der = self.certificate_der()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(&der)?;
        let (key, signed) = (self.issuer.key().public_key_raw(), certificate.tbs_certificate.as_ref());
        let key = ring::signature::UnparsedPublicKey::new(&ring::signature::ECDSA_P256_SHA256_ASN1, key);
        Ok(key.verify(signed, &certificate.signature_value.data).map_err(|_| "the key did not sign the certificate")?)
    }

    pub(crate) fn certificate_der(&self) -> Result<CertificateDer<'static>, Error> {
        CertificateDer::from_pem_slice(self.certificate_pem.as_bytes()).map_err(failed)
    }

    /// For the controller that answers CertificateSigningRequests.
    pub(crate) fn for_requests(&self) -> coracle_controllers::Authority {
        let (certificate_pem, key) = (self.certificate_pem.clone(), self.issuer.key().serialize_der());
        coracle_controllers::Authority { certificate_pem, key }
    }

    /// It also names loopback, and the `kubernetes` Service.
    pub(crate) fn issue_for_server(&self, addresses: impl Iterator<Item = IpAddr>) -> Result<Issued, Error> {
        let mut addresses: Vec<IpAddr> =
            addresses.chain([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]).collect();
        addresses.sort();
        addresses.dedup();
        let names: Vec<String> =
            HOSTS.map(String::from).into_iter().chain(addresses.iter().map(IpAddr::to_string)).collect();
        let mut params = template("kube-apiserver", LEAF_DAYS)?;
        params.subject_alt_names = CertificateParams::new(names).map_err(failed)?.subject_alt_names;
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub(crate) fn issue_for_administrator(&self) -> Result<Issued, Error> {
        let mut params = template("admin", LEAF_DAYS)?;
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub(crate) fn issue_for_kubelet_client(&self) -> Result<Issued, Error> {
        self.issue(template(coracle_registry::KUBELET_CLIENT, LEAF_DAYS)?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub(crate) fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Issued, Error> {
        params.extended_key_usages = vec![purpose];
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)?;
        Ok(Issued { certificate: params.signed_by(&key, &self.issuer).map_err(failed)?, key })
    }
}
