//! What a service account's token says, in the form that kubelets and cloud providers read.

use coracle_object::{Text, Value, map, text};
use coracle_policy::User;
use coracle_store::Object;

const EXTRA: &str = "authentication.kubernetes.io";

/// Times are seconds since 1970.
#[derive(Debug, PartialEq)]
pub(crate) struct Claims {
    pub(crate) id: Text,
    pub(crate) issuer: Text,
    pub(crate) audiences: Vec<Text>,
    pub(crate) issued_at: i64,
    pub(crate) expires_at: i64,
    /// When its holder was told that it expires, if it is in truth good for longer.
    pub(crate) warn_after: Option<i64>,
    pub(crate) namespace: Text,
    pub(crate) account: Reference,
    pub(crate) binding: Binding,
}

/// The object that a token dies with. Beside a pod, a node is only mentioned.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Binding {
    pub(crate) pod: Option<Reference>,
    pub(crate) node: Option<Reference>,
    pub(crate) secret: Option<Reference>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Reference {
    pub(crate) name: Text,
    /// Empty for a pod's node that did not exist.
    pub(crate) uid: Text,
}

impl Reference {
    pub(crate) fn to(object: &Object) -> Self {
        Self { name: object.name().into(), uid: object.uid().into() }
    }

    fn to_value(&self) -> Value {
        let mut reference = map! { "name": self.name.clone(), "uid": self.uid.clone() };
        reference.retain(|_, value| value.as_str() != Some(""));
        reference.into()
    }

    fn read(value: &Value) -> Option<Self> {
        Some(Self { name: text_at(value, "name")?, uid: text_at(value, "uid").unwrap_or_default() })
    }
}

impl Claims {
    pub(crate) fn to_value(&self) -> Value {
        let mut private = map! {
            "namespace": self.namespace.clone(),
            "serviceaccount": self.account.to_value(),
            "pod": self.binding.pod.as_ref().map(Reference::to_value),
            "node": self.binding.node.as_ref().map(Reference::to_value),
            "secret": self.binding.secret.as_ref().map(Reference::to_value),
            "warnafter": self.warn_after,
        };
        private.retain(|_, value| !value.is_null());
        Value::from(map! {
            "aud": self.audiences.iter().cloned().collect::<Value>(),
            "exp": self.expires_at,
            "iat": self.issued_at,
            "iss": self.issuer.clone(),
            "jti": self.id.clone(),
            "kubernetes.io": private,
            "nbf": self.issued_at,
            "sub": User::service_account(&self.namespace, &self.account.name).name,
        })
    }

    pub(super) fn read(claims: &Value) -> Option<Self> {
        let private = claims.get("kubernetes.io")?;
        let [pod, node, secret] = ["pod", "node", "secret"].map(|kind| private.get(kind).and_then(Reference::read));
        Some(Self {
            id: text_at(claims, "jti")?,
            issuer: text_at(claims, "iss")?,
            audiences: claims.get("aud")?.as_list()?.iter().filter_map(Value::as_str).map(Text::new).collect(),
            issued_at: claims.get("iat")?.as_int()?,
            expires_at: claims.get("exp")?.as_int()?,
            warn_after: private.get("warnafter").and_then(Value::as_int),
            namespace: text_at(private, "namespace")?,
            account: Reference::read(private.get("serviceaccount")?)?,
            binding: Binding { pod, node, secret },
        })
    }

    pub(super) fn user(&self) -> User {
        let mut user =
            User { uid: self.account.uid.clone(), ..User::service_account(&self.namespace, &self.account.name) };
        user.extra.insert(User::CREDENTIAL_ID.into(), vec![text!("JTI={}", self.id)]);
        for (kind, reference) in [("pod", &self.binding.pod), ("node", &self.binding.node)] {
            let parts = reference.iter().flat_map(|reference| [("name", &reference.name), ("uid", &reference.uid)]);
            for (part, value) in parts.filter(|(_, value)| !value.is_empty()) {
                user.extra.insert(text!("{EXTRA}/{kind}-{part}"), vec![value.clone()]);
            }
        }
        user
    }
}

fn text_at(value: &Value, key: &str) -> Option<Text> {
    value.get(key)?.as_str().map(Text::new)
}
