//! Bearer tokens: who each one stands for, and the making of those for service accounts.

mod accounts;
mod bootstrap;
mod claims;
mod outside;
mod secret;
mod static_file;

use std::fmt;
use std::sync::Arc;

pub use accounts::AccountIssuer;
pub use bootstrap::BootstrapToken;
pub(crate) use claims::{Binding, Claims, Reference};
use coracle_identity::Jwt;
use coracle_object::Text;
use coracle_policy::User;
pub use outside::OutsideIssuer;
pub use static_file::{StaticTokens, TokenFileError};

use self::secret::SecretClaims;
use crate::Registry;
use crate::recent::{Fingerprint, Recent, fingerprint};

/// Checking a signature costs more than all the rest of a read.
pub(crate) type VerifiedTokens = Recent<Arc<Verified>, 16_384>;

/// Whoever asks for a token chooses its audiences, and so its size. A longer one is checked at each use.
const MOST_REMEMBERED_BYTES: usize = 4096;

/// The tokens that a cluster believes.
#[derive(Default)]
pub struct Tokens {
    pub fixed: StaticTokens,
    pub accounts: AccountIssuer,
    pub takes_bootstrap_tokens: bool,
    pub outside: Vec<OutsideIssuer>,
}

/// A token whose signature is good. Its terms are checked at each use.
pub(crate) struct Verified {
    terms: Terms,
    user: Arc<User>,
}

enum Terms {
    Expiring(Box<Claims>),
    WhileInSecret(SecretClaims),
    /// It is checked afresh from this second of the machine's time.
    Outside {
        until: i64,
    },
}

/// Whoever showed a good token.
pub struct Bearer {
    pub user: Arc<User>,
    /// Those that it is good for, of the ones that were asked about. There is at least one.
    pub audiences: Vec<Text>,
    pub warning: Option<&'static str>,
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
    #[error("oidc: {0}")]
    Outside(String),
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").field("issuer", &self.accounts.name).finish_non_exhaustive()
    }
}

impl Registry {
    /// Who holds `token`, if it is good for this API.
    pub async fn authenticate(&self, token: &[u8]) -> Result<Bearer, TokenError> {
        self.authenticate_for(token, &self.settings.tokens.accounts.audiences).await
    }

    /// Who holds `token`, if it is good for any of `audiences`.
    pub async fn authenticate_for(&self, token: &[u8], audiences: &[Text]) -> Result<Bearer, TokenError> {
        let (tokens, fingerprint) = (&self.settings.tokens, fingerprint(token));
        let bearer = |user: &Arc<User>, meant_for: &[Text]| {
            let audiences: Vec<Text> = meant_for.iter().filter(|one| audiences.contains(one)).cloned().collect();
            let is_meant = !audiences.is_empty();
            is_meant.then(|| Bearer { user: user.clone(), audiences, warning: None }).ok_or(TokenError::WrongAudience)
        };
        let this_api = &tokens.accounts.audiences;
        if let Some(user) = tokens.fixed.user(&fingerprint).cloned().or_else(|| self.bootstrapper(token)) {
            return bearer(&user, this_api);
        }
        let verified = match self.verified_tokens.get(&fingerprint).filter(|known| !known.has_lapsed()) {
            Some(known) => known,
            None => Box::pin(self.verify(token, fingerprint)).await?,
        };
        match &verified.terms {
            Terms::Outside { .. } => bearer(&verified.user, this_api),
            Terms::Expiring(claims) => {
                self.check_still_good(claims).and_then(|()| bearer(&verified.user, &claims.audiences))
            }
            Terms::WhileInSecret(claims) => {
                let bearer = bearer(&verified.user, this_api)?;
                Ok(Bearer { warning: self.check_still_held(claims, fingerprint).await?, ..bearer })
            }
        }
    }

    async fn verify(&self, token: &[u8], fingerprint: Fingerprint) -> Result<Arc<Verified>, TokenError> {
        let is_short = token.len() <= MOST_REMEMBERED_BYTES;
        let (tokens, token) = (&self.settings.tokens, Jwt::read(token).ok_or(TokenError::Unknown)?);
        let verified = Arc::new(match tokens.outside.iter().find(|issuer| issuer.is_named_in(&token)) {
            Some(issuer) => issuer.verify(&token, &*self.settings.outward).await.map_err(TokenError::Outside)?,
            None => tokens.accounts.verify(&token).ok_or(TokenError::Unknown)?,
        });
        if is_short {
            self.verified_tokens.insert(fingerprint, verified.clone());
        }
        Ok(verified)
    }
}

impl Verified {
    fn has_lapsed(&self) -> bool {
        matches!(self.terms, Terms::Outside { until } if coracle_clock::wall_time().as_second() >= until)
    }
}
