//! A bounded memory of answers that were costly to get.

use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

/// Tokens are kept and looked up by their hashes, so the time that a lookup takes tells nothing of them.
pub(crate) type Fingerprint = [u8; SHA256_OUTPUT_LEN];

pub(crate) fn fingerprint(bytes: &[u8]) -> Fingerprint {
    let hash = digest(&SHA256, bytes);
    std::array::from_fn(|index| hash.as_ref()[index])
}

/// Once it holds `MOST` it starts afresh, which spares a hit any bookkeeping.
pub(crate) struct Recent<T, const MOST: usize>(Mutex<HashMap<Fingerprint, T>>);

impl<T: Clone, const MOST: usize> Recent<T, MOST> {
    pub(crate) fn get(&self, key: &Fingerprint) -> Option<T> {
        self.0.lock().get(key).cloned()
    }

    pub(crate) fn insert(&self, key: Fingerprint, value: T) {
        let mut known = self.0.lock();
        if known.len() >= MOST {
            known.clear();
        }
        known.insert(key, value);
    }
}

impl<T, const MOST: usize> Default for Recent<T, MOST> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
