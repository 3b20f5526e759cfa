//! JSON Web Tokens in their compact form (RFC 7515 and 7519).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_object::{Value, json, map};
use ring::hmac;

use crate::PublicKey;

/// A token that has been read, and is not yet believed.
pub struct Jwt<'a> {
    header: Value,
    claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn read(token: &'a [u8]) -> Option<Self> {
        let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let decode = |part| json::parse(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        // A critical extension changes what the signature means, and none is known here.
        let header = decode(header).filter(|header| header.get("crit").is_none())?;
        Some(Self { header, claims: decode(claims)?, signed, signature: URL_SAFE_NO_PAD.decode(signature).ok()? })
    }

    /// Whose keys to try. It is only the token's own word.
    pub fn stated_issuer(&self) -> &str {
        self.claims.get("iss").and_then(Value::as_str).unwrap_or_default()
    }

    /// The claims, if one of `keys` signed them.
    pub fn verify<'k>(&self, keys: impl IntoIterator<Item = &'k PublicKey>) -> Option<&Value> {
        let [algorithm, id] =
            ["alg", "kid"].map(|name| self.header.get(name).and_then(Value::as_str).unwrap_or_default());
        let mut candidates = keys.into_iter().filter(|key| id.is_empty() || key.id() == id);
        candidates.any(|key| key.verifies(algorithm, self.signed.as_bytes(), &self.signature)).then_some(&self.claims)
    }
}

pub(crate) fn encode(part: &Value) -> String {
    URL_SAFE_NO_PAD.encode(json::to_vec(part))
}

/// A signature by a shared secret, with a gap where the payload would be.
pub fn detached_signature(key_id: &str, secret: &[u8], payload: &[u8]) -> String {
    let header = encode(&map! { "alg": "HS256", "kid": key_id }.into());
    let signed = format!("{header}.{}", URL_SAFE_NO_PAD.encode(payload));
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), signed.as_bytes());
    format!("{header}..{}", URL_SAFE_NO_PAD.encode(tag))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SigningKey;

    fn verified(token: &str, keys: &[PublicKey]) -> Option<Value> {
        Jwt::read(token.as_bytes())?.verify(keys).cloned()
    }

    #[test]
    fn only_what_the_key_signed_is_believed() {
        let (key, claims) = (SigningKey::generate().unwrap(), Value::from(map! { "sub": "a" }));
        let (token, keys) = (key.sign(&claims).unwrap(), [key.public().clone()]);
        assert_eq!(verified(&token, &keys), Some(claims.clone()));

        let altered = token.replace(&encode(&claims), &encode(&map! { "sub": "b" }.into()));
        let unsigned = format!("{}.{}.", encode(&map! { "alg": "none" }.into()), encode(&claims));
        let by_secret =
            detached_signature(keys[0].id(), &json::to_vec(&keys[0].to_jwk().into()), &json::to_vec(&claims));
        let by_secret = by_secret.replace("..", &format!(".{}.", encode(&claims)));
        let foreign = SigningKey::generate().unwrap().sign(&claims).unwrap();
        for bad in [altered, unsigned, by_secret, foreign, format!("{token}."), String::new()] {
            assert_eq!(verified(&bad, &keys), None, "{bad}");
        }
    }

    #[test]
    fn what_openssl_signed_with_rsa_is_believed_under_its_own_algorithm() {
        let samples = json::parse(include_bytes!("rsa_samples.json")).unwrap();
        let keys = PublicKey::read_set(&samples);
        let tokens = Vec::from_iter(samples.get("tokens").unwrap().as_list().unwrap().iter().filter_map(Value::as_str));
        assert_eq!(tokens.len(), 2);
        for (token, other) in tokens.iter().zip(tokens.iter().rev()) {
            assert!(verified(token, &keys).is_some());
            let crossed = format!("{}.{}", token.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
            assert!(verified(&crossed, &keys).is_none());
        }
    }
}
