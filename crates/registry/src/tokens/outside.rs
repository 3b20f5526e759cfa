//! Tokens of another issuer. Its keys are fetched when a token calls for them, so an idle cluster asks it nothing.
//!
//! The issuer lives in the machine's time, and so do its tokens: they do not follow the cluster's clock.

use std::sync::Arc;
use std::time::Duration;

use coracle_identity::{Issuer, Jwt, PublicKey};
use coracle_object::url::Url;
use coracle_object::{Value, json};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Terms, Verified};
use crate::{Outward, Peer, Trust};

const FETCH_TIME: Duration = Duration::from_secs(10);
/// Anyone can call for a fetch, with a token that no known key has signed.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
/// How long a key that the issuer has withdrawn may still be believed.
const KEY_LIFETIME: Duration = Duration::from_secs(600);
const MOST_KEYS: usize = 100;
/// How long a token is believed without another look at the keys.
const REMEMBERED_SECONDS: i64 = 10;

pub struct OutsideIssuer {
    rules: Issuer,
    /// With the time at which they are due to be fetched again.
    keys: Mutex<(Arc<[PublicKey]>, Instant)>,
    /// It is held during a fetch, so that there is one at a time.
    last_fetch: tokio::sync::Mutex<Option<Fetch>>,
}

struct Fetch {
    began: Instant,
    /// `None` if the client that it was for hung up.
    outcome: Option<Result<(), String>>,
}

impl OutsideIssuer {
    pub fn new(rules: Issuer) -> Self {
        Self { rules, keys: Mutex::new((Arc::default(), Instant::now())), last_fetch: Default::default() }
    }

    pub(super) fn is_named_in(&self, token: &Jwt<'_>) -> bool {
        self.rules.is_named(token.stated_issuer())
    }

    pub(super) async fn verify(&self, token: &Jwt<'_>, outward: &dyn Outward) -> Result<Verified, String> {
        let (arrived, keys) = (Instant::now(), || self.keys.lock().0.clone());
        if self.takes_turn_to_renew(arrived) {
            // While the issuer is down, the keys that are known still serve.
            let _ = self.fetch_since(arrived, outward).await;
        }
        let mut claims = token.verify(&*keys());
        if claims.is_none() {
            self.fetch_since(arrived, outward).await?;
            claims = token.verify(&*keys());
        }
        let now = coracle_clock::wall_time().as_second();
        let (user, end) = self.rules.identify(claims.ok_or("none of the issuer's keys signed the token")?, now)?;
        Ok(Verified { user: Arc::new(user), terms: Terms::Outside { until: end.min(now + REMEMBERED_SECONDS) } })
    }

    /// Only one caller is told so, and the others do not wait for it.
    fn takes_turn_to_renew(&self, now: Instant) -> bool {
        let (_, due) = &mut *self.keys.lock();
        let is_due = *due <= now;
        if is_due {
            *due = now + FETCH_TIME;
        }
        is_due
    }

    /// All who wait together share one fetch, which began after each of them came.
    async fn fetch_since(&self, arrived: Instant, outward: &dyn Outward) -> Result<(), String> {
        let mut last = self.last_fetch.lock().await;
        match &*last {
            Some(Fetch { began, outcome: Some(outcome) }) if *began >= arrived => return outcome.clone(),
            Some(fetch) => sleep_until(fetch.began + BETWEEN_FETCHES).await,
            None => {}
        }
        // Noted first, so that one who hangs up does not shorten the pause.
        let began = Instant::now();
        let earlier = last.replace(Fetch { began, outcome: None }).and_then(|earlier| earlier.outcome);
        let fetched = timeout(FETCH_TIME, self.fetch(outward)).await.unwrap_or_else(|_| Err("it took too long".into()));
        let outcome = fetched.map(|keys| *self.keys.lock() = (keys, began + KEY_LIFETIME));
        let outcome = outcome.map_err(|why| format!("cannot fetch the keys of {}: {why}", self.rules.url));
        if let Err(why) = &outcome
            && earlier.is_none_or(|earlier| earlier != outcome)
        {
            tracing::warn!(error = ?why, "an issuer's tokens cannot be checked");
        }
        *last = Some(Fetch { began, outcome: Some(outcome.clone()) });
        outcome
    }

    async fn fetch(&self, outward: &dyn Outward) -> Result<Arc<[PublicKey]>, String> {
        let description = self.get(&self.rules.discovery_url, outward).await?;
        let [name, keys_url] =
            ["issuer", "jwks_uri"].map(|key| description.get(key).and_then(Value::as_str).unwrap_or_default());
        if name != self.rules.url {
            return Err(format!("its discovery document is that of {name:?}"));
        }
        match PublicKey::read_set(&self.get(keys_url, outward).await?) {
            keys if keys.len() > MOST_KEYS => Err(format!("it has more than the limit of {MOST_KEYS} keys")),
            keys => Ok(keys.into()),
        }
    }

    async fn get(&self, url: &str, outward: &dyn Outward) -> Result<Value, String> {
        let parts = Url::parse(url).filter(|url| url.scheme == "https");
        let Url { host, path, query, .. } = parts.ok_or_else(|| format!("{url:?} is not an https URL"))?;
        let authority = self.rules.authority.as_bytes();
        let trust = if authority.is_empty() { Trust::System } else { Trust::Bundle(authority.into()) };
        let peer = Peer { authority: host.into(), address: None, trust, credential: None };
        let target = if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") };
        let document = outward.get(&peer, &target).await.map_err(|why| format!("{url}: {why}"))?;
        json::parse(&document).map_err(|why| format!("{url}: {why}"))
    }
}
