//! The keys that tokens are checked against, in PEM and as JSON Web Keys (RFC 7517 and 7518).

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE_NO_PAD, URL_SAFE_NO_PAD_INDIFFERENT};
use coracle_object::{Map, Text, Value, map};
use ring::digest::{SHA256, digest};
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::{self, PemObject, SectionKind};
use x509_parser::oid_registry::{OID_EC_P256, OID_NIST_EC_P384};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey as Parsed;

use crate::SigningKey;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the system gave no random numbers")]
    NoRandomness,
    #[error("it is not good PEM")]
    Malformed,
    #[error("it holds no key in PEM")]
    Missing,
    #[error("a key is damaged, or is neither RSA of 2048 to 4096 bits nor ECDSA on P-256 or P-384")]
    Unsupported,
}

impl From<pem::Error> for KeyError {
    /// The library's message may quote a line of the key.
    fn from(error: pem::Error) -> Self {
        if matches!(error, pem::Error::NoItemsFound) { Self::Missing } else { Self::Malformed }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    id: Text,
    material: Material,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Material {
    /// Without leading zeros.
    Rsa { modulus: Vec<u8>, exponent: Vec<u8> },
    /// An uncompressed point: 4, then x, then y.
    Elliptic(Curve, Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Curve {
    P256,
    P384,
}

impl Curve {
    fn name(self) -> &'static str {
        match self {
            Self::P256 => "P-256",
            Self::P384 => "P-384",
        }
    }

    fn number_bytes(self) -> usize {
        match self {
            Self::P256 => 32,
            Self::P384 => 48,
        }
    }
}

impl Material {
    fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<Self> {
        let [modulus, exponent] =
            [modulus, exponent].map(|number| number.iter().copied().skip_while(|byte| *byte == 0));
        let (modulus, exponent): (Vec<u8>, _) = (modulus.collect(), exponent.collect());
        (256..=1024).contains(&modulus.len()).then_some(Self::Rsa { modulus, exponent })
    }

    fn elliptic(curve: Curve, point: Vec<u8>) -> Option<Self> {
        (point.len() == 1 + 2 * curve.number_bytes()).then_some(Self::Elliptic(curve, point))
    }
}

impl PublicKey {
    /// Every key in the text, be it public, private or in a certificate.
    pub fn read_pem(text: &[u8]) -> Result<Vec<Self>, KeyError> {
        let mut keys = Vec::new();
        for section in <(SectionKind, Vec<u8>)>::pem_slice_iter(text) {
            keys.extend(match section? {
                (SectionKind::PublicKey, der) => Some(Self::from_der(&der)?),
                (SectionKind::Certificate, der) => {
                    let (_, certificate) =
                        x509_parser::parse_x509_certificate(&der).map_err(|_| KeyError::Unsupported)?;
                    Some(Self::from_der(certificate.public_key().raw)?)
                }
                (kind, der) => {
                    let private =
                        PrivateKeyDer::from_pem(kind, der).map(|der| SigningKey::from_der(&der)).transpose()?;
                    private.map(|private| private.public().clone())
                }
            });
        }
        if keys.is_empty() { Err(KeyError::Missing) } else { Ok(keys) }
    }

    /// From a SubjectPublicKeyInfo, whose hash becomes its id, as it does upstream.
    pub(crate) fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        let (_, info) = SubjectPublicKeyInfo::from_der(der).map_err(|_| KeyError::Unsupported)?;
        let curve = info.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
        let material = match (info.parsed(), curve) {
            (Ok(Parsed::RSA(key)), _) => Material::rsa(key.modulus, key.exponent),
            (Ok(Parsed::EC(point)), Some(id)) if id == OID_EC_P256 => {
                Material::elliptic(Curve::P256, point.data().into())
            }
            (Ok(Parsed::EC(point)), Some(id)) if id == OID_NIST_EC_P384 => {
                Material::elliptic(Curve::P384, point.data().into())
            }
            _ => None,
        };
        Ok(Self {
            id: URL_SAFE_NO_PAD.encode(digest(&SHA256, der)).into(),
            material: material.ok_or(KeyError::Unsupported)?,
        })
    }

    /// The keys of a JSON Web Key Set. Those that cannot be used here are passed over.
    pub fn read_set(set: &Value) -> Vec<Self> {
        set.get("keys").and_then(Value::as_list).unwrap_or_default().iter().filter_map(Self::from_jwk).collect()
    }

    fn from_jwk(key: &Value) -> Option<Self> {
        let text = |name| key.get(name).and_then(Value::as_str).unwrap_or_default();
        let bytes = |name| URL_SAFE_NO_PAD_INDIFFERENT.decode(text(name)).ok();
        let material = match text("kty") {
            "RSA" => Material::rsa(&bytes("n")?, &bytes("e")?),
            "EC" => {
                let curve = [Curve::P256, Curve::P384].into_iter().find(|curve| curve.name() == text("crv"))?;
                Material::elliptic(curve, [vec![4], bytes("x")?, bytes("y")?].concat())
            }
            _ => None,
        };
        Some(Self { id: text("kid").into(), material: material? })
    }

    pub fn to_jwk(&self) -> Map {
        let encode = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
        let mut key = match &self.material {
            Material::Rsa { modulus, exponent } => map! { "kty": "RSA", "n": encode(modulus), "e": encode(exponent) },
            Material::Elliptic(curve, point) => {
                let (x, y) = point[1..].split_at(curve.number_bytes());
                map! { "kty": "EC", "crv": curve.name(), "x": encode(x), "y": encode(y) }
            }
        };
        key.insert("use", "sig");
        key.insert("kid", self.id.clone());
        key.insert("alg", self.algorithm());
        key
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The one that a cluster signs with, when it has this key.
    pub fn algorithm(&self) -> &'static str {
        match self.material {
            Material::Rsa { .. } => "RS256",
            Material::Elliptic(Curve::P256, _) => "ES256",
            Material::Elliptic(Curve::P384, _) => "ES384",
        }
    }

    /// How long each of the two numbers in a signature is, if the key is on a curve.
    pub(crate) fn number_bytes(&self) -> Option<usize> {
        if let Material::Elliptic(curve, _) = self.material { Some(curve.number_bytes()) } else { None }
    }

    /// The token names the algorithm, but only one that is made for this sort of key is tried.
    pub(crate) fn verifies(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        match &self.material {
            Material::Rsa { modulus, exponent } => {
                let padding = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                RsaPublicKeyComponents { n: modulus, e: exponent }.verify(padding, message, signature).is_ok()
            }
            Material::Elliptic(curve, point) => {
                let scheme = match curve {
                    Curve::P256 => &signature::ECDSA_P256_SHA256_FIXED,
                    Curve::P384 => &signature::ECDSA_P384_SHA384_FIXED,
                };
                algorithm == self.algorithm()
                    && UnparsedPublicKey::new(scheme, point).verify(message, signature).is_ok()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair};

    use super::*;

    #[test]
    fn a_key_is_the_same_in_every_form() {
        for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384] {
            let pair = KeyPair::generate_for(algorithm).unwrap();
            let certificate = CertificateParams::default().self_signed(&pair).unwrap().pem();
            let text = format!("a remark\n{}{}{certificate}", pair.serialize_pem(), pair.public_key_pem());
            let keys = PublicKey::read_pem(text.replace('\n', "\r\n").as_bytes()).unwrap();
            let published = PublicKey::read_set(&map! { "keys": Value::from_iter([keys[0].to_jwk()]) }.into());
            assert_eq!(keys, [&published[..]; 3].concat());
        }
    }

    #[test]
    fn a_file_without_a_usable_key_is_refused() {
        let edwards = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        for text in [edwards.serialize_pem(), edwards.public_key_pem()] {
            assert!(matches!(PublicKey::read_pem(text.as_bytes()), Err(KeyError::Unsupported)));
        }
        assert!(matches!(PublicKey::read_pem(b"text"), Err(KeyError::Missing)));
    }
}
