//! The root is kept in a Secret, so that it outlasts a restart and every replica has the same one.

use std::sync::Arc;

use coracle_api::core::v1::{Secret, SecretDraft, shape};
use coracle_registry::{Registry, Summary};
use parking_lot::Mutex;

use super::Root;
use crate::names::ROOT_NAMESPACE;

pub(crate) const SECRET: &str = "istio-ca-secret";
const CERTIFICATES: &str = "ca-cert.pem";
const KEY: &str = "ca-key.pem";

struct Parsed(Result<Arc<Root>, String>);

impl Summary for Parsed {
    type Shape = shape::Secret;

    fn of(secret: Secret<'_>) -> Self {
        let text = |key| {
            String::from_utf8_lossy(&secret.data().get(key).map(|it| it.to_vec()).unwrap_or_default()).into_owned()
        };
        let root = Root::from_pem(&text(CERTIFICATES), &text(KEY)).map(Arc::new).map_err(|why| {
            let why = format!("the Secret {ROOT_NAMESPACE}/{SECRET} is no root for the mesh: {why}");
            tracing::error!("{why}");
            why
        });
        Self(root)
    }
}

/// Remembers the last good root, so that proxies go on trusting each other if the Secret is lost or spoilt.
#[derive(Default)]
pub(crate) struct Keeper(Mutex<Option<Arc<Root>>>);

impl Keeper {
    pub(crate) fn root(&self, registry: &Registry) -> Result<Arc<Root>, String> {
        let mut last = self.0.lock();
        let stored = registry.objects().get(ROOT_NAMESPACE, SECRET).map(|secret| secret.summary::<Parsed>().0.clone());
        let root = match (stored, last.clone()) {
            (Some(Ok(root)), _) | (_, Some(root)) => root,
            (Some(Err(why)), None) => return Err(why),
            (None, None) => Arc::new(Root::generate().map_err(|why| format!("cannot make a root: {why}"))?),
        };
        Ok(last.insert(root).clone())
    }
}

pub(crate) fn secret_for(root: &Root) -> SecretDraft {
    SecretDraft::build(|secret| {
        secret.metadata().namespace().set(ROOT_NAMESPACE);
        secret.metadata().name().set(SECRET);
        secret.type_().set("istio.io/ca-root");
        secret.data().insert(CERTIFICATES, root.certificates.as_bytes());
        secret.data().insert(KEY, root.key_pem().as_bytes());
    })
}
