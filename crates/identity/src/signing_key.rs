//! The key with which a cluster signs tokens.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_object::{Value, map};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, RSA_PKCS1_SHA256};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;
use x509_parser::prelude::FromDer;
use x509_parser::signature_value::EcdsaSigValue;

use crate::jwt::encode;
use crate::{KeyError, PublicKey};

pub struct SigningKey {
    /// rustls reads every form that a private key is saved in, and ring alone does not.
    signer: Box<dyn Signer>,
    public: PublicKey,
}

impl SigningKey {
    pub fn generate() -> Result<Self, KeyError> {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new());
        Self::from_der(&PrivateKeyDer::Pkcs8(pkcs8.map_err(|_| KeyError::NoRandomness)?.as_ref().into()))
    }

    /// The first private key in the text.
    pub fn read_pem(text: &[u8]) -> Result<Self, KeyError> {
        Self::from_der(&PrivateKeyDer::from_pem_slice(text)?)
    }

    pub(crate) fn from_der(der: &PrivateKeyDer<'_>) -> Result<Self, KeyError> {
        let key = rustls::crypto::ring::sign::any_supported_type(der).map_err(|_| KeyError::Unsupported)?;
        let signer = key.choose_scheme(&[RSA_PKCS1_SHA256, ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384]);
        let (signer, public) = signer.zip(key.public_key()).ok_or(KeyError::Unsupported)?;
        Ok(Self { signer, public: PublicKey::from_der(&public)? })
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub fn sign(&self, claims: &Value) -> Result<String, KeyError> {
        let header = map! { "alg": self.public.algorithm(), "kid": self.public.id() };
        let signed = format!("{}.{}", encode(&header.into()), encode(claims));
        let mut signature = self.signer.sign(signed.as_bytes()).map_err(|_| KeyError::NoRandomness)?;
        if let Some(width) = self.public.number_bytes() {
            signature = side_by_side(&signature, width).ok_or(KeyError::Unsupported)?;
        }
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

/// TLS has an ECDSA signature's two numbers in DER, and a token has them at a fixed width.
fn side_by_side(der: &[u8], width: usize) -> Option<Vec<u8>> {
    let (_, EcdsaSigValue { r, s }) = EcdsaSigValue::from_der(der).ok()?;
    let fit = |number: &[u8]| [&vec![0; width], number].concat().split_off(number.len());
    Some([fit(r.as_ref()), fit(s.as_ref())].concat())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_number_is_padded_and_a_sign_byte_is_dropped() {
        assert_eq!(super::side_by_side(b"\x30\x08\x02\x01\x07\x02\x03\x00\x80\x01", 2).unwrap(), [0, 7, 0x80, 1]);
    }
}
