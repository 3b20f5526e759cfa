//! Fills in the Secrets that ask for a service account's token, and removes those whose account is gone.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::{Secret, shape};
use coracle_control::{Action, Controller, Identity, Name, Notice, Plan, Queue};
use coracle_object::{Status, Text};
use coracle_policy::User;
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId, Header};
use foldhash::HashMap;
use jiff::Timestamp;

const TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// `authority` is the PEM by which a token's holder knows the API server.
pub fn token_secrets(registry: &Arc<Registry>, authority: &str) -> impl Controller + use<> {
    let (secrets, accounts, by_account) = (registry.objects(), registry.objects(), HashMap::default());
    TokenSecrets { registry: registry.clone(), authority: authority.into(), secrets, accounts, by_account }
}

struct TokenSecrets {
    registry: Arc<Registry>,
    authority: String,
    secrets: Objects<shape::Secret>,
    accounts: Objects<shape::ServiceAccount>,
    by_account: HashMap<Name, BTreeSet<Key>>,
}

/// A Secret and the account that it names, which must be remembered once the Secret has gone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    secret: Text,
    account: Name,
    /// Empty if any account of that name will do.
    account_uid: Text,
}

impl Summary for Key {
    type Shape = shape::Secret;

    fn of(secret: Secret<'_>) -> Self {
        let metadata = secret.metadata();
        let [name, uid] = [ACCOUNT_NAME, ACCOUNT_UID].map(|key| metadata.annotations().text(key).unwrap_or_default());
        Self {
            secret: Text::new(*metadata.name()),
            account: Name::new(&metadata.namespace(), name),
            account_uid: uid.into(),
        }
    }
}

fn key_of(secret: &Stored<shape::Secret>) -> Option<&Key> {
    (secret.selectable("type")? == TYPE).then(|| secret.summary())
}

impl Controller for TokenSecrets {
    type Key = Key;

    /// Upstream's has no account of its own, since it is what gives accounts their tokens.
    fn identity(&self) -> Identity {
        let user = User::authenticated("system:kube-controller-manager", []);
        Identity { user, ..Identity::controller("serviceaccount-token-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.secrets.collection(), self.accounts.collection()]
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.secrets.collection())
    }

    fn start(&mut self, queue: &mut Queue<Key>) {
        queue.extend(self.secrets.all().iter().filter_map(key_of).chain(self.by_account.values().flatten()).cloned());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Key>) {
        if let Some(sides) = self.secrets.sides(change) {
            queue.extend(sides.iter().flatten().filter_map(key_of).cloned());
        } else if let Some(gone) = change.old.as_ref().filter(|_| change.new.is_none()) {
            queue.extend(self.by_account.get(&Name::of(gone)).into_iter().flatten().cloned());
        }
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        let Name { namespace, name } = &key.account;
        let secret = self.secrets.get(namespace, &key.secret);
        let account = self.accounts.get(namespace, name).filter(|it| ["", it.uid()].contains(&&*key.account_uid));
        if let Some(secret) = secret.as_ref().filter(|secret| key_of(secret) == Some(key)) {
            self.by_account.entry(key.account.clone()).or_default().insert(key.clone());
            let sign = |account: &Header| self.registry.token_for_secret(account, secret.name());
            return plan(secret, account.as_deref().map(|account| &**account), &self.authority, sign);
        }
        if self.by_account.get_mut(&key.account).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
            self.by_account.remove(&key.account);
        }
        account.filter(|_| secret.is_none()).and_then(|account| unlist(&account, &key.secret)).into_iter().collect()
    }
}

fn plan(
    stored: &Stored<shape::Secret>,
    account: Option<&Header>,
    authority: &str,
    sign: impl FnOnce(&Header) -> Result<String, Status>,
) -> Plan {
    let Some(account) = account else {
        return Plan::from_iter((!stored.is_being_deleted()).then(|| Action::delete::<shape::Secret>(stored)));
    };
    let (old, mut secret) = (stored.decode(), stored.decode());
    let lacks = |key| old.view().data().get(key).is_none_or(|bytes| bytes.is_empty());
    secret.data().insert("ca.crt", authority.as_bytes());
    secret.data().extend(lacks("namespace").then(|| ("namespace", stored.namespace().as_bytes())));
    match lacks("token").then(|| sign(account)).transpose() {
        Ok(token) => secret.data().extend(token.as_ref().map(|token| ("token", token.as_bytes()))),
        Err(status) => {
            let notice = Notice::warning(shape::Secret::TYPE, stored, "FailedToSignToken", status.message);
            return Plan { notices: vec![notice], ..Plan::default() };
        }
    }
    if secret == old {
        return Plan::default();
    }
    secret.metadata().annotations().insert(ACCOUNT_UID, account.uid());
    Plan::from_iter([Action::update(secret)])
}

fn unlist(stored: &Stored<shape::ServiceAccount>, secret: &str) -> Option<Action> {
    let mut account = stored.decode();
    let is_listed = account.view().secrets().iter().any(|listed| listed.name() == secret);
    account.secrets().retain(|listed| listed.name() != secret);
    is_listed.then(|| Action::update(account))
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;
    use crate::testing::{steps, written};

    #[test]
    fn what_is_missing_is_filled_in_and_the_authority_is_kept_true() {
        let account = stored::<shape::ServiceAccount>("metadata: {uid: u}");
        let secret = |data| stored(&format!("{{metadata: {{name: s, namespace: ns}}, stringData: {{{data}}}}}"));
        for (data, want) in [
            ("", Some("pem ns new")),
            ("ca.crt: other, namespace: own, token: own", Some("pem own own")),
            ("ca.crt: pem, namespace: ns, token: ''", Some("pem ns new")),
            ("ca.crt: pem, namespace: ns, token: own", None),
        ] {
            let plan = plan(&secret(data), Some(&account), "pem", |_| Ok("new".into()));
            let got = written::<shape::Secret>(&plan).map(|secret| {
                assert_eq!(secret.metadata().annotations().text(ACCOUNT_UID), Some("u"));
                secret.data().iter().map(|(_, bytes)| String::from_utf8(bytes.to_vec()).unwrap()).join(" ")
            });
            assert_eq!(got.as_deref(), want);
        }
        assert_eq!(steps(&plan(&secret(""), None, "pem", |_| panic!())), ["delete Secret s"]);
    }
}
