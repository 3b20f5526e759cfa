//! The cluster as the issuer of its service accounts' tokens.

use std::sync::{Arc, OnceLock};

use coracle_api::core::v1::shape;
use coracle_api::{AnyObject, Shape};
use coracle_identity::{Jwt, PublicKey, SigningKey};
use coracle_object::{Status, Text, Value};
use itertools::Itertools;

use super::secret::SecretClaims;
use super::{Binding, Claims, Reference, Terms, TokenError, Verified};
use crate::Registry;

/// How far clocks may disagree, and how long a token outlives the time at which its object was due to go.
const LEEWAY_SECONDS: i64 = 60;

pub struct AccountIssuer {
    pub name: Text,
    /// Tokens that were issued under these are still believed.
    pub former_names: Vec<Text>,
    /// Those that stand for this API. There is at least one.
    pub audiences: Vec<Text>,
    /// If it is not set, one is made when it is first needed.
    pub key: OnceLock<SigningKey>,
    /// Tokens that these signed are also believed.
    pub other_keys: Vec<PublicKey>,
    /// Where others are told to fetch the keys, if not from this server.
    pub keys_url: Option<Text>,
    pub most_seconds: Option<i64>,
    /// Whether the token that admission gives a pod lasts a year, for programs that never reload it.
    pub extends_expiry: bool,
}

impl Default for AccountIssuer {
    fn default() -> Self {
        let name = Text::new_static("https://kubernetes.default.svc.cluster.local");
        Self {
            audiences: vec![name.clone()],
            name,
            former_names: Vec::new(),
            key: OnceLock::new(),
            other_keys: Vec::new(),
            keys_url: None,
            most_seconds: None,
            extends_expiry: true,
        }
    }
}

impl AccountIssuer {
    pub fn is_named(&self, name: &Text) -> bool {
        self.name == *name || self.former_names.contains(name)
    }

    /// All that its tokens may be signed by, each once.
    pub fn public_keys(&self) -> Result<Vec<&PublicKey>, Status> {
        Ok(self.other_keys.iter().chain([self.signing_key()?.public()]).unique_by(|key| key.id()).collect())
    }

    pub(crate) fn sign(&self, claims: &Value) -> Result<String, Status> {
        self.signing_key()?.sign(claims).map_err(Status::internal)
    }

    fn signing_key(&self) -> Result<&SigningKey, Status> {
        match self.key.get() {
            Some(key) => Ok(key),
            None => SigningKey::generate().map(|key| self.key.get_or_init(|| key)).map_err(Status::internal),
        }
    }

    pub(super) fn verify(&self, token: &Jwt<'_>) -> Option<Verified> {
        let stated = token.verify(self.key.get().map(SigningKey::public).into_iter().chain(&self.other_keys))?;
        let (user, terms) = match Claims::read(stated).filter(|claims| self.is_named(&claims.issuer)) {
            Some(claims) => (claims.user(), Terms::Expiring(Box::new(claims))),
            None => SecretClaims::read(stated).map(|claims| (claims.user(), Terms::WhileInSecret(claims)))?,
        };
        Some(Verified { user: Arc::new(user), terms })
    }
}

impl Registry {
    pub(super) fn check_still_good(&self, claims: &Claims) -> Result<(), TokenError> {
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
