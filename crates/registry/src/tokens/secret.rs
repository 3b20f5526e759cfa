//! The older sort of token, which never expires, and is good for as long as its Secret holds it.

use coracle_api::core::v1::{Secret, shape};
use coracle_object::{Map, Status, Text, Value, json, map};
use coracle_policy::User;
use coracle_store::Header;

use super::{Reference, TokenError};
use crate::recent::{Fingerprint, fingerprint};
use crate::{Patch, Registry, Request, Summary};

const ISSUER: &str = "kubernetes/serviceaccount";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const LAST_USED: &str = "kubernetes.io/legacy-token-last-used";
const WARNING: &str = "this token is from an auto-generated Secret: use one from the TokenRequest API";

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
        self.settings.tokens.accounts.sign(&Value::from(map! {
            "iss": ISSUER,
            "kubernetes.io/serviceaccount/namespace": account.namespace(),
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.name": account.name(),
            "kubernetes.io/serviceaccount/service-account.uid": account.uid(),
            "sub": User::service_account(account.namespace(), account.name()).name,
        }))
    }

    /// Also gives a warning for its holder, if there is one.
    pub(super) async fn check_still_held(
        &self,
        claims: &SecretClaims,
        token: Fingerprint,
    ) -> Result<Option<&'static str>, TokenError> {
        let secret = self.objects::<shape::Secret>().get(&claims.namespace, &claims.secret);
        let secret = secret.filter(|secret| !secret.is_being_deleted()).ok_or(TokenError::Orphaned("Secret"))?;
        if secret.summary::<HeldToken>().0 != Some(token) {
            return Err(TokenError::Withdrawn);
        }
        let account = self.objects::<shape::ServiceAccount>().get(&claims.namespace, &claims.account.name);
        let account = account.filter(|account| account.uid() == claims.account.uid && !account.is_being_deleted());
        let account = account.ok_or(TokenError::Orphaned("ServiceAccount"))?;

        let today = self.clock.now().strftime("%F").to_string();
        if secret.label(LAST_USED) != Some(&today) && self.store.is_writable() {
            Box::pin(self.note_use(&secret, &today)).await;
        }
        if secret.label(INVALID_SINCE).is_some_and(|day| !day.is_empty()) {
            return Err(TokenError::Withdrawn);
        }
        // Old releases made such Secrets unasked, and listed them in the account.
        Ok(account.view().secrets().iter().any(|listed| listed.name() == secret.name()).then_some(WARNING))
    }

    async fn note_use(&self, secret: &Header, day: &str) {
        let mut labels = Map::new();
        labels.insert(LAST_USED, day);
        let patch = json::to_vec(&map! { "metadata": map! { "uid": secret.uid(), "labels": labels } }.into());
        // A webhook that was asked about this could be the one that holds the token.
        let request =
            Request { is_bookkeeping: true, ..self.own_request::<shape::Secret>(secret.namespace(), secret.name()) };
        if let Ok(patch) = Patch::parse(Patch::MERGE, &patch, false)
            && let Err(failure) = self.patch(&request, &patch).await
        {
            let (namespace, name, code) = (secret.namespace(), secret.name(), failure.code);
            tracing::warn!(namespace, name, code, "the use of a Secret's token was not recorded");
        }
    }
}
