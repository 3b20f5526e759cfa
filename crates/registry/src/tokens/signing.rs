//! JSON Web Tokens that this cluster signs. There is one algorithm, ES256, so a token has no say in how it is checked.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_object::{Value, json, map};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
};

/// What comes before the point in the DER form of a P-256 public key.
const PUBLIC_KEY_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the system gave no random numbers")]
    NoRandomness,
    #[error("it is not a P-256 key in PKCS #8: {0}")]
    Unreadable(ring::error::KeyRejected),
}

pub struct SigningKey {
    pair: EcdsaKeyPair,
    /// Encoded. It names the key as upstream would, by the hash of its public half.
    header: String,
}

impl SigningKey {
    pub(super) fn generate() -> Result<Self, KeyError> {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
        Self::from_pkcs8(pkcs8.map_err(|_| KeyError::NoRandomness)?.as_ref())
    }

    pub fn from_pkcs8(der: &[u8]) -> Result<Self, KeyError> {
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der, &SystemRandom::new());
        let pair = pair.map_err(KeyError::Unreadable)?;
        let id = URL_SAFE_NO_PAD.encode(digest(&SHA256, &[PUBLIC_KEY_PREFIX, pair.public_key().as_ref()].concat()));
        Ok(Self { pair, header: encode(&map! { "alg": "ES256", "kid": id }.into()) })
    }

    pub(super) fn sign(&self, claims: &Value) -> Result<String, KeyError> {
        let signed = format!("{}.{}", self.header, encode(claims));
        let signature = self.pair.sign(&SystemRandom::new(), signed.as_bytes()).map_err(|_| KeyError::NoRandomness)?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }

    /// The claims of `token`, if this key signed it.
    pub(super) fn verify(&self, token: &[u8]) -> Option<Value> {
        let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
        let claims = signed.strip_prefix(&self.header)?.strip_prefix('.')?;
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.pair.public_key());
        key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        json::parse(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }
}

fn encode(part: &Value) -> String {
    URL_SAFE_NO_PAD.encode(json::to_vec(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_key_signed_is_believed() {
        let (key, claims) = (SigningKey::generate().unwrap(), Value::from(map! { "sub": "a" }));
        let token = key.sign(&claims).unwrap();
        assert_eq!(key.verify(token.as_bytes()), Some(claims.clone()));

        let altered = token.replace(&encode(&claims), &encode(&map! { "sub": "b" }.into()));
        let unsigned = format!("{}.{}.", encode(&map! { "alg": "none" }.into()), encode(&claims));
        let foreign = SigningKey::generate().unwrap().sign(&claims).unwrap();
        for bad in [altered, unsigned, foreign, String::new()] {
            assert_eq!(key.verify(bad.as_bytes()), None, "{bad}");
        }
    }
}
