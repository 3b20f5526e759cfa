//! An authority that the user brings, so that several servers can have the same.

use std::path::PathBuf;

use rcgen::{Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use yasna::models::ObjectIdentifier;

use crate::Error;
use crate::authority::{Authority, bundle};
use crate::files::parse;

const RSA: &[u64] = &[1, 2, 840, 113_549, 1, 1, 1];
const ELLIPTIC: &[u64] = &[1, 2, 840, 10045, 2, 1];
const P256: &[u64] = &[1, 2, 840, 10045, 3, 1, 7];

pub(crate) fn read([certificate, key]: &[PathBuf; 2]) -> Result<Authority, Error> {
    let key = parse("cluster signing key", key, signing_key)?;
    let der = parse("cluster signing certificate", certificate, |pem| {
        let der = CertificateDer::from_pem_slice(pem).map_err(|_| "it holds no certificate in PEM")?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).map_err(|_| "the certificate is damaged")?;
        if !parsed.is_ca() {
            return Err("it is not an authority's");
        } else if *parsed.public_key().subject_public_key.data != *key.public_key_raw() {
            return Err("it is not for the key that was given");
        }
        Ok(der.clone())
    })?;
    let issuer = Issuer::from_ca_cert_der(&der, key).map_err(crate::authority::failed)?;
    Ok(Authority { certificate_pem: bundle(&[der]), issuer })
}

fn signing_key(pem: &[u8]) -> Result<KeyPair, &'static str> {
    let wrapped = match PrivateKeyDer::from_pem_slice(pem).map_err(|_| "it holds no private key in PEM")? {
        PrivateKeyDer::Pkcs1(key) => pkcs8(RSA, None, key.secret_pkcs1_der()),
        PrivateKeyDer::Sec1(key) => pkcs8(ELLIPTIC, Some(P256), key.secret_sec1_der()),
        other => other.secret_der().to_vec(),
    };
    let is_usable =
        |key: &KeyPair| [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_RSA_SHA256].contains(&key.algorithm());
    KeyPair::try_from(wrapped).ok().filter(is_usable).ok_or("expected a P-256 key, or an RSA key of 2048 to 4096 bits")
}

/// kubeadm and openssl write keys bare, and ring reads them only in this wrapping (RFC 5208).
fn pkcs8(algorithm: &[u64], curve: Option<&[u64]>, key: &[u8]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            fields.next().write_u8(0);
            fields.next().write_sequence(|identifier| {
                identifier.next().write_oid(&ObjectIdentifier::from_slice(algorithm));
                match curve {
                    Some(curve) => identifier.next().write_oid(&ObjectIdentifier::from_slice(curve)),
                    None => identifier.next().write_null(),
                }
            });
            fields.next().write_bytes(key);
        });
    })
}
