//! Bootstrap tokens, `ID.SECRET`, with which a new node first gets in. Each is a Secret.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::core::v1::{Secret, shape};
use coracle_object::{Text, text, time};
use coracle_policy::User;
use jiff::Timestamp;

use crate::recent::fingerprint;
use crate::{Registry, Stored, Summary};

const TYPE: &str = "bootstrap.kubernetes.io/token";
const NAME_PREFIX: &str = "bootstrap-token-";
const GROUP: &str = "system:bootstrappers";

pub struct BootstrapToken {
    pub id: Text,
    pub secret: Text,
    /// One that cannot be read counts as past.
    pub expires_at: Option<Timestamp>,
    may_sign: bool,
    /// `None` if it lets no one in.
    user: Option<Arc<User>>,
}

impl BootstrapToken {
    pub const NAMESPACE: &str = "kube-system";

    pub fn held_by(secret: &Stored<shape::Secret>) -> Option<&Self> {
        (secret.namespace() == Self::NAMESPACE && secret.selectable("type")? == TYPE).then(|| secret.summary())
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn signs(&self, now: Timestamp) -> bool {
        self.may_sign && !self.has_expired(now)
    }
}

impl Summary for BootstrapToken {
    type Shape = shape::Secret;

    fn of(holder: Secret<'_>) -> Self {
        let text = |key| {
            Text::from(String::from_utf8_lossy(&holder.data().get(key).map(|it| it.to_vec()).unwrap_or_default()))
        };
        let (id, secret, expiry, extra_groups) =
            (text("token-id"), text("token-secret"), text("expiration"), text("auth-extra-groups"));
        let is_sound =
            is_part(&id, 6) && holder.metadata().name().strip_prefix(NAME_PREFIX) == Some(&id) && !secret.is_empty();
        let extra_groups = extra_groups.split(',').filter(|_| !extra_groups.is_empty());
        let lets_in =
            is_sound && text("usage-bootstrap-authentication") == "true" && extra_groups.clone().all(is_extra_group);
        let groups: BTreeSet<&str> = extra_groups.chain([GROUP]).collect();
        Self {
            user: lets_in.then(|| Arc::new(User::authenticated(&text!("system:bootstrap:{id}"), groups))),
            may_sign: is_sound && text("usage-bootstrap-signing") == "true",
            expires_at: (!expiry.is_empty()).then(|| time::parse(&expiry).unwrap_or(Timestamp::MIN)),
            id,
            secret,
        }
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit()
}

fn is_part(text: &str, length: usize) -> bool {
    text.len() == length && text.chars().all(is_plain)
}

fn is_extra_group(group: &str) -> bool {
    let own = group.strip_prefix(GROUP).and_then(|rest| rest.strip_prefix(':')).unwrap_or_default();
    own.len() <= 256 && own.ends_with(is_plain) && own.chars().all(|each| is_plain(each) || ":-".contains(each))
}

impl Registry {
    pub(super) fn bootstrapper(&self, token: &[u8]) -> Option<Arc<User>> {
        let token = Some(token).filter(|_| self.settings.tokens.takes_bootstrap_tokens)?;
        let (id, secret) =
            str::from_utf8(token).ok()?.split_once('.').filter(|(id, secret)| is_part(id, 6) && is_part(secret, 16))?;
        let holder = self.objects().get(BootstrapToken::NAMESPACE, &text!("{NAME_PREFIX}{id}"))?;
        let known = BootstrapToken::held_by(&holder)?;
        let is_good = fingerprint(secret.as_bytes()) == fingerprint(known.secret.as_bytes())
            && !holder.is_being_deleted()
            && !known.has_expired(self.clock.now());
        known.user.clone().filter(|_| is_good)
    }
}
