//! The older sort of token, which never expires, and is good for as long as its Secret holds it.

use coracle_api::core::v1::{Secret, shape};
use coracle_object::{Status, Text, Value, map};
use coracle_policy::User;
use coracle_store::Header;

use super::{Fingerprint, Reference, TokenError, fingerprint};
use crate::{Registry, Summary};

const ISSUER: &str = "kubernetes/serviceaccount";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";

pub(super) struct SecretClaims {
    namespace: Text,
    secret: Text,
    account: Reference,
}

impl SecretClaims {
    pub(super) fn read(claims: &Value) -> Option<Self> {
        claims.get("iss")?.as_str().filter(|issuer| *issuer == ISSUER)?;
        let part = |name| claims.get(&format!("kubernetes.io/serviceaccount/{name}"))?.as_str().map(Text::new);
        let account = Reference { name: part("service-account.name")?, uid: part("service-account.uid")? };
        Some(Self { namespace: part("namespace")?, secret: part("secret.name")?, account })
    }

    pub(super) fn user(&self) -> User {
        User { uid: self.account.uid.clone(), ..User::service_account(&self.namespace, &self.account.name) }
    }
}

struct HeldToken(Option<Fingerprint>);

impl Summary for HeldToken {
    type Shape = shape::Secret;

    fn of(secret: Secret<'_>) -> Self {
        Self(secret.data().get("token").map(|token| fingerprint(&token.to_vec())))
    }
}

impl Registry {
    /// A token for `account`, which will be believed once the Secret named `secret` holds it.
    pub fn token_for_secret(&self, account: &Header, secret: &str) -> Result<String, Status> {
        self.settings.tokens.sign_value(&Value::from(map! {
            "iss": ISSUER,
            "kubernetes.io/serviceaccount/namespace": account.namespace(),
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.name": account.name(),
            "kubernetes.io/serviceaccount/service-account.uid": account.uid(),
            "sub": User::service_account(account.namespace(), account.name()).name,
        }))
    }

    pub(super) fn check_still_held(&self, claims: &SecretClaims, token: Fingerprint) -> Result<(), TokenError> {
        let secret = self.objects::<shape::Secret>().get(&claims.namespace, &claims.secret);
        let secret = secret.filter(|secret| !secret.is_being_deleted()).ok_or(TokenError::Orphaned("Secret"))?;
        if secret.summary::<HeldToken>().0 != Some(token)
            || secret.label(INVALID_SINCE).is_some_and(|on| !on.is_empty())
        {
            return Err(TokenError::Withdrawn);
        }
        let account = self.objects::<shape::ServiceAccount>().get(&claims.namespace, &claims.account.name);
        let is_alive =
            account.is_some_and(|account| account.uid() == claims.account.uid && !account.is_being_deleted());
        if is_alive { Ok(()) } else { Err(TokenError::Orphaned("ServiceAccount")) }
    }
}
