//! Who this server is to aggregated ones. They believe what it says of a user, so it has an authority to itself, which
//! signs nothing else.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use ring::hmac;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::Error;
use crate::authority::{Authority, Issued, LEAF_DAYS, failed, template};

/// What comes before the seed in the PKCS #8 form of an Ed25519 key (RFC 8410).
const ED25519_HEADER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

impl Authority {
    /// Its key is derived from this one's, and Ed25519 always signs alike. So it is the same to the byte after a
    /// restart, with no file to keep it in.
    pub(crate) fn for_front_proxy(&self) -> Result<Self, Error> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, self.issuer.key().serialized_der());
        let der = PrivatePkcs8KeyDer::from([ED25519_HEADER, hmac::sign(&secret, b"front proxy").as_ref()].concat());
        let key = KeyPair::from_pkcs8_der_and_sign_algo(&der, &rcgen::PKCS_ED25519).map_err(failed)?;
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, "coracle-front-proxy");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { certificate_pem: params.self_signed(&key).map_err(failed)?.pem(), issuer: Issuer::new(params, key) })
    }

    pub(crate) fn issue_for_front_proxy(&self) -> Result<Issued, Error> {
        self.issue(template(coracle_registry::FRONT_PROXY_NAME, LEAF_DAYS)?, ExtendedKeyUsagePurpose::ClientAuth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cluster_has_its_own_and_keeps_it() {
        let [one, other] = [(); 2].map(|()| Authority::generate().unwrap());
        let again = Authority::from_pem(&one.to_pem()).unwrap();
        let [one, again, other] = [one, again, other].map(|each| each.for_front_proxy().unwrap().certificate_pem);
        assert!(one == again && one != other);
    }
}
