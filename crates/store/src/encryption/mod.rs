//! Encryption at rest, for any backend. An encrypted value has upstream's form: `k8s:enc:PROVIDER:v1:KEY:`, a nonce,
//! and the ciphertext. Any other value is plain.

mod cipher;
mod config;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use cipher::Cipher;
use coracle_object::Text;

const ENCRYPTED: &str = "k8s:enc:";
const ANY: &str = "*";

/// Which keys read and write each collection. The default encrypts nothing.
#[derive(Clone, Default)]
pub struct Encryption {
    /// By API group and then by resource, either of which may be [`ANY`]. The first key writes, and all read.
    keys: BTreeMap<Text, BTreeMap<Text, Vec<Key>>>,
}

#[derive(Clone)]
enum Key {
    Identity,
    Secret { prefix: Text, cipher: Arc<dyn Cipher> },
}

pub struct Decrypted<'a> {
    pub plain: Cow<'a, [u8]>,
    /// Whether another key would be used to write it now.
    pub is_stale: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("some {collection} are encrypted with {key}, which --encryption-provider-config does not give for them")]
    Missing { collection: Text, key: String },
    #[error("some {collection} are encrypted with {key}, but not with the secret that it now has")]
    Wrong { collection: Text, key: String },
    #[error("some {collection} are not encrypted, and need `identity: {{}}` as the last of their providers")]
    Plain { collection: Text },
    #[error("the system has no random numbers to encrypt with")]
    NoRandomness,
}

impl Encryption {
    /// What to store for `plain`. A value may read only at the `place` that it was encrypted for.
    pub fn encrypt<'a>(&self, collection: &str, place: &[u8], plain: &'a [u8]) -> Result<Cow<'a, [u8]>, KeyError> {
        let Some(Key::Secret { prefix, cipher }) = self.keys_of(collection).first() else { return Ok(plain.into()) };
        let encrypted = cipher.encrypt(plain, place).ok_or(KeyError::NoRandomness)?;
        Ok([prefix.as_bytes(), &encrypted].concat().into())
    }

    /// Not every cipher notices a wrong key, so `is_sound` must tell a value from noise.
    pub fn decrypt<'a>(
        &self,
        collection: &str,
        place: &[u8],
        stored: &'a [u8],
        is_sound: impl Fn(&[u8]) -> bool,
    ) -> Result<Decrypted<'a>, KeyError> {
        let mut is_key_named = false;
        let decrypted = self.keys_of(collection).iter().enumerate().find_map(|(rank, key)| {
            let plain = match key {
                Key::Identity => (!is_encrypted(stored)).then_some(stored)?.into(),
                Key::Secret { prefix, cipher } => {
                    let value = stored.strip_prefix(prefix.as_bytes())?;
                    is_key_named = true;
                    cipher.decrypt(value, place).filter(|plain| is_sound(plain))?.into()
                }
            };
            Some(Decrypted { plain, is_stale: rank > 0 })
        });
        decrypted.ok_or_else(|| match (collection.into(), key_named_in(stored)) {
            (collection, None) => KeyError::Plain { collection },
            (collection, Some(key)) if is_key_named => KeyError::Wrong { collection, key },
            (collection, Some(key)) => KeyError::Missing { collection, key },
        })
    }

    /// A line for each resource, with the names of its keys in order and none of their secrets.
    pub(crate) fn outline(&self) -> String {
        let lines = self.keys.iter().flat_map(|(group, resources)| {
            resources.iter().map(move |(resource, keys)| {
                let names = keys.iter().map(|key| match key {
                    Key::Identity => "identity",
                    Key::Secret { prefix, .. } => prefix,
                });
                format!("{group:?} {resource:?} {:?}\n", Vec::from_iter(names))
            })
        });
        lines.collect()
    }

    fn keys_of(&self, collection: &str) -> &[Key] {
        let (resource, group) = resource_and_group(collection);
        let listed = |(resource, group): (&str, &str)| self.keys.get(group)?.get(resource);
        [(resource, group), (ANY, group), (ANY, ANY)]
            .into_iter()
            .find_map(listed)
            .map_or(&[Key::Identity], Vec::as_slice)
    }
}

pub(crate) fn is_encrypted(stored: &[u8]) -> bool {
    stored.starts_with(ENCRYPTED.as_bytes())
}

fn resource_and_group(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or((name, ""))
}

fn key_named_in(stored: &[u8]) -> Option<String> {
    let mut parts = stored.strip_prefix(ENCRYPTED.as_bytes())?.split(|byte| *byte == b':');
    let [provider, _version, name] = [(); 3].map(|()| parts.next().unwrap_or_default().escape_ascii());
    Some(format!("the {provider} key \"{name}\""))
}
