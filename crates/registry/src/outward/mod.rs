//! Calls to programs outside the cluster's process. The registry works out whom to call, and an [`Outward`] does it.

mod detour;
mod kubelet;
mod proxies;
mod services;
mod skipped;
mod target;

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_object::Text;
pub(crate) use detour::note_call;
pub use detour::{Progress, until_detour};
pub(crate) use kubelet::container_name;
pub use kubelet::{Destination, Kubelet, Sort};
pub use proxies::is_remote;
pub(crate) use services::IsSimulated;
pub use services::{ServiceAddresses, ServicePort};
pub use target::Target;

use crate::Registry;

const NO_NETWORK: &str = "this cluster has no network";

/// The other end of a TLS connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Peer {
    /// The host of its URLs, which its certificate must name, and perhaps a port.
    pub authority: Text,
    /// The `HOST:PORT` to dial in place of that.
    pub address: Option<Text>,
    pub trust: Trust,
    pub credential: Option<Arc<Credential>>,
}

/// What the cluster shows to a peer that asks who is calling.
#[derive(PartialEq, Eq, Hash)]
pub struct Credential {
    /// A chain of certificates and its key, in PEM.
    pub certificate: Option<Vec<u8>>,
    pub bearer_token: Option<String>,
}

impl Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The machine's own roots.
    System,
    /// Certificates in PEM.
    Bundle(Arc<[u8]>),
    Anyone,
}

impl Trust {
    pub fn of_bundle(bundle: coracle_api::Bytes<'_>) -> Self {
        if bundle.is_empty() { Self::System } else { Self::Bundle(bundle.to_vec().into()) }
    }
}

/// Why a call has no reply, as the end of a sentence.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct CallError(pub String);

#[async_trait]
pub trait Outward: Debug + Send + Sync {
    /// Sends JSON to `path`, which is encoded and may have a query. Gives the body of a successful reply.
    async fn post(&self, peer: &Peer, path: &str, body: Vec<u8>) -> Result<Vec<u8>, CallError>;

    /// The same, to fetch a document.
    async fn get(&self, _: &Peer, _path: &str) -> Result<Vec<u8>, CallError> {
        Err(CallError(NO_NETWORK.into()))
    }
}

/// The way out of a registry that has been given none.
#[derive(Debug)]
pub(crate) struct Isolated;

#[async_trait]
impl Outward for Isolated {
    async fn post(&self, _: &Peer, _: &str, _: Vec<u8>) -> Result<Vec<u8>, CallError> {
        Err(CallError(NO_NETWORK.into()))
    }
}

impl Registry {
    /// Sends JSON to a webhook. The timeout is in the machine's time, as the webhook is.
    pub async fn post(&self, target: &Target, timeout: Duration, body: Vec<u8>) -> Result<Vec<u8>, CallError> {
        note_call();
        let path = format!("{}?timeout={}s", target.path, timeout.as_secs_f64().ceil());
        let call = async {
            let peer = target.peer(self)?;
            let late = |_| Err(CallError("context deadline exceeded: it gave no reply in time".into()));
            tokio::time::timeout(timeout, self.settings.outward.post(&peer, &path, body)).await.unwrap_or_else(late)
        };
        call.await.map_err(|cause| CallError(format!("Post \"https://{}{path}\": {cause}", target.authority)))
    }
}
