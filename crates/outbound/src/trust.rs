//! Go's rules for a server's certificate, where they differ from webpki's: one that is itself trusted needs no issuer,
//! be it an authority's or a leaf, and an authority counts only within its own dates.

use std::sync::Arc;

use coracle_registry::CallError;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::certificate::X509Certificate;

#[derive(Debug)]
pub(crate) struct Verifier {
    /// `None` accepts any certificate whose key the server holds.
    pub(crate) trusted: Option<Arc<[CertificateDer<'static>]>>,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
}

/// For a client of another protocol. Without authorities it trusts the system's.
pub fn verifier(authorities: Option<Vec<CertificateDer<'static>>>) -> Arc<dyn ServerCertVerifier> {
    let algorithms = coracle_identity::tls_provider().signature_verification_algorithms;
    let trusted = authorities.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
    Arc::new(Verifier { trusted: Some(trusted.into()), algorithms })
}

/// Whatever else is in the text is passed over.
pub(crate) fn read_bundle(pem: &[u8]) -> Result<Arc<[CertificateDer<'static>]>, CallError> {
    let certificates: Arc<[_]> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    if certificates.is_empty() {
        return Err(CallError("unable to load root certificates: the caBundle holds none in PEM".into()));
    }
    Ok(certificates)
}

fn current<'a>(der: &'a CertificateDer<'_>, now: UnixTime) -> Result<X509Certificate<'a>, CertificateError> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    match now.as_secs().cast_signed() {
        now if now < certificate.validity().not_before.timestamp() => Err(CertificateError::NotValidYet),
        now if now > certificate.validity().not_after.timestamp() => Err(CertificateError::Expired),
        _ => Ok(certificate),
    }
}

fn check_purpose(certificate: &X509Certificate<'_>) -> Result<(), CertificateError> {
    match certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)? {
        Some(usage) if !usage.value.server_auth && !usage.value.any => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(own)?;
        if trusted.contains(own) {
            check_purpose(&current(own, now)?)?;
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().filter(|root| current(root, now).is_ok()).cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, Certificate, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};

    use super::*;

    type Made = (Certificate, Issuer<'static, KeyPair>);

    fn make(issuer: Option<&Made>, change: impl Fn(&mut CertificateParams)) -> Made {
        let mut params = CertificateParams::new(["hook".into()]).unwrap();
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        change(&mut params);
        let certificate = issuer.map_or_else(|| params.self_signed(&key), |issuer| params.signed_by(&key, &issuer.1));
        (certificate.unwrap(), Issuer::new(params, key))
    }

    fn accepts(bundle: &Made, server: &Made, name: &str) -> bool {
        let algorithms = coracle_identity::tls_provider().signature_verification_algorithms;
        let pem = format!("a remark\r\n{}", bundle.0.pem().replace('\n', "\r\n"));
        let verifier = Verifier { trusted: Some(read_bundle(pem.as_bytes()).unwrap()), algorithms };
        verifier.verify_server_cert(server.0.der(), &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_certificate_in_the_bundle_needs_only_its_name_dates_and_purpose() {
        let as_authority = |params: &mut CertificateParams| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let expire = |params: &mut CertificateParams| params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let authority = make(None, as_authority);
        let leaf = make(Some(&authority), |_| {});
        assert!(accepts(&authority, &leaf, "hook") && accepts(&leaf, &leaf, "hook"));
        assert!(accepts(&authority, &authority, "hook"));
        assert!(!accepts(&authority, &leaf, "other") && !accepts(&leaf, &leaf, "other"));
        assert!(!accepts(&make(None, as_authority), &leaf, "hook"));

        let expired = make(None, expire);
        let early = make(None, |params| params.not_before = rcgen::date_time_ymd(3000, 1, 1));
        let for_clients = make(None, |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]);
        assert!([&expired, &early, &for_clients].iter().all(|own| !accepts(own, own, "hook")));
        assert!(!accepts(&expired, &make(Some(&expired), |_| {}), "hook"));
        assert!(read_bundle(b"\n").is_err());
    }
}
