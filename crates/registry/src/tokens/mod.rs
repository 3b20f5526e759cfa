//! Bearer tokens: who each one stands for, and the making of those for service accounts.

mod claims;
mod secret;
mod signing;
mod static_file;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub(crate) use claims::{Binding, Claims, Reference};
use coracle_api::core::v1::shape;
use coracle_api::{AnyObject, Shape};
use coracle_object::{Status, Text, Value};
use coracle_policy::User;
use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
pub use signing::{KeyError, SigningKey};
pub use static_file::{StaticTokens, TokenFileError};

use self::secret::SecretClaims;
use crate::Registry;

/// How far clocks may disagree, and how long a token outlives the time at which its object was due to go.
const LEEWAY_SECONDS: i64 = 60;
/// How many tokens' signatures are remembered. Checking one costs more than all the rest of a read.
const MAX_VERIFIED: usize = 16_384;

/// Tokens are kept and looked up by their hashes, so the time that a lookup takes tells nothing of them.
type Fingerprint = [u8; SHA256_OUTPUT_LEN];

fn fingerprint(token: &[u8]) -> Fingerprint {
    let hash = digest(&SHA256, token);
    std::array::from_fn(|index| hash.as_ref()[index])
}

/// The tokens that a cluster believes.
pub struct Tokens {
    fixed: StaticTokens,
    /// Who signs for service accounts. It is also the audience that stands for this API.
    issuer: Text,
    key: OnceLock<SigningKey>,
    verified: Mutex<HashMap<Fingerprint, Arc<Verified>>>,
}

struct Verified {
    terms: Terms,
    user: Arc<User>,
}

enum Terms {
    Expiring(Box<Claims>),
    WhileInSecret(SecretClaims),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TokenError {
    #[error("invalid bearer token")]
    Unknown,
    #[error("the token is not meant for any of the audiences that were asked for")]
    WrongAudience,
    #[error("service account token has expired")]
    Expired,
    #[error("service account token is not valid yet")]
    Early,
    #[error("service account token has been invalidated: its {0} is gone")]
    Orphaned(&'static str),
    #[error("service account token has been invalidated: its Secret no longer holds it, or is marked as invalid")]
    Withdrawn,
}

impl Tokens {
    /// Without a `key`, one is made when the first token is asked for.
    pub fn new(fixed: StaticTokens, key: Option<SigningKey>) -> Self {
        let issuer = Text::new_static("https://kubernetes.default.svc.cluster.local");
        Self { fixed, issuer, key: key.map(OnceLock::from).unwrap_or_default(), verified: Mutex::default() }
    }

    pub(crate) fn issuer(&self) -> &Text {
        &self.issuer
    }

    pub(crate) fn sign(&self, claims: &Claims) -> Result<String, Status> {
        self.sign_value(&claims.to_value())
    }

    fn sign_value(&self, claims: &Value) -> Result<String, Status> {
        let key = match self.key.get() {
            Some(key) => key,
            None => SigningKey::generate().map(|key| self.key.get_or_init(|| key)).map_err(Status::internal)?,
        };
        key.sign(claims).map_err(Status::internal)
    }

    fn verify(&self, token: &[u8], fingerprint: Fingerprint) -> Option<Arc<Verified>> {
        if let Some(known) = self.verified.lock().get(&fingerprint) {
            return Some(known.clone());
        }
        let stated = self.key.get()?.verify(token)?;
        let (user, terms) = match Claims::read(&stated).filter(|claims| claims.issuer == self.issuer) {
            Some(claims) => (claims.user(), Terms::Expiring(Box::new(claims))),
            None => SecretClaims::read(&stated).map(|claims| (claims.user(), Terms::WhileInSecret(claims)))?,
        };
        let verified = Arc::new(Verified { user: Arc::new(user), terms });
        let mut known = self.verified.lock();
        if known.len() >= MAX_VERIFIED {
            known.clear();
        }
        known.insert(fingerprint, verified.clone());
        Some(verified)
    }
}

impl Default for Tokens {
    fn default() -> Self {
        Self::new(StaticTokens::default(), None)
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}

impl Registry {
    /// Who holds `token`, if it is good for this API.
    pub fn authenticate(&self, token: &[u8]) -> Result<Arc<User>, TokenError> {
        self.authenticate_for(token, std::slice::from_ref(self.settings.tokens.issuer())).map(|(user, _)| user)
    }

    /// Who holds `token`, and those of `audiences` that it is good for, which are at least one.
    pub fn authenticate_for(&self, token: &[u8], audiences: &[Text]) -> Result<(Arc<User>, Vec<Text>), TokenError> {
        let (tokens, fingerprint) = (&self.settings.tokens, fingerprint(token));
        let among = |meant: &[Text]| {
            let shared: Vec<Text> = meant.iter().filter(|one| audiences.contains(one)).cloned().collect();
            if shared.is_empty() { Err(TokenError::WrongAudience) } else { Ok(shared) }
        };
        if let Some(user) = tokens.fixed.user(&fingerprint) {
            return Ok((user.clone(), among(std::slice::from_ref(&tokens.issuer))?));
        }
        let verified = tokens.verify(token, fingerprint).ok_or(TokenError::Unknown)?;
        let (shared, standing) = match &verified.terms {
            Terms::Expiring(claims) => (among(&claims.audiences)?, self.check_still_good(claims)),
            Terms::WhileInSecret(claims) => {
                (among(std::slice::from_ref(&tokens.issuer))?, self.check_still_held(claims, fingerprint))
            }
        };
        standing.map(|()| (verified.user.clone(), shared))
    }

    fn check_still_good(&self, claims: &Claims) -> Result<(), TokenError> {
        let now = self.clock.now().as_second();
        if now - LEEWAY_SECONDS > claims.expires_at {
            return Err(TokenError::Expired);
        } else if now + LEEWAY_SECONDS < claims.issued_at {
            return Err(TokenError::Early);
        }
        self.require_alive::<shape::ServiceAccount>(&claims.namespace, &claims.account, now)?;
        match &claims.binding {
            Binding { pod: Some(pod), .. } => self.require_alive::<shape::Pod>(&claims.namespace, pod, now),
            Binding { secret: Some(secret), .. } => self.require_alive::<shape::Secret>(&claims.namespace, secret, now),
            Binding { node: Some(node), .. } => self.require_alive::<shape::Node>("", node, now),
            _ => Ok(()),
        }
    }

    fn require_alive<S: Shape>(&self, namespace: &str, reference: &Reference, now: i64) -> Result<(), TokenError> {
        let found = self.objects::<S>().get(namespace, &reference.name).filter(|found| found.uid() == reference.uid);
        let is_alive = found.is_some_and(|found| {
            let due = || *AnyObject::of(&found.decode().into_map()).metadata().deletion_timestamp();
            !found.is_being_deleted() || due().is_none_or(|due| due.as_second() >= now - LEEWAY_SECONDS)
        });
        if is_alive { Ok(()) } else { Err(TokenError::Orphaned(S::TYPE.kind)) }
    }
}
