//! Who is calling, by the service account's token that they show.

use std::net::SocketAddr;
use std::sync::Arc;

use coracle_api::core::v1::shape::Pod;
use coracle_object::Text;
use coracle_policy::User;
use coracle_registry::{Registry, Stored};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use tonic::Status;

use crate::names::{Identity, ROOT_NAMESPACE};

const AUDIENCE: Text = Text::new_static("istio-ca");

/// The only account that may ask for identities besides its own.
const NODE_PROXY: Identity<'_> = Identity { namespace: ROOT_NAMESPACE, account: "ztunnel" };

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) registry: Arc<Registry>,
    pub(crate) address: SocketAddr,
    header: HeaderValue,
    user: Arc<User>,
}

impl Caller {
    pub(crate) async fn of(registry: &Arc<Registry>, address: SocketAddr, headers: &HeaderMap) -> Result<Self, Status> {
        let header = headers.get(AUTHORIZATION).ok_or_else(|| Status::unauthenticated("it showed no token"))?;
        let user = authenticate(registry, header).await?;
        Ok(Self { registry: registry.clone(), address, header: header.clone(), user })
    }

    /// Whether its token is still good.
    pub(crate) async fn confirm(&self) -> Result<(), Status> {
        authenticate(&self.registry, &self.header).await.map(drop)
    }

    pub(crate) fn identity(&self) -> Identity<'_> {
        let (namespace, account) = self.user.as_service_account().unwrap_or_default();
        Identity { namespace, account }
    }

    /// Tells its token from the account's others.
    pub(crate) fn credential(&self) -> Text {
        self.extra(User::CREDENTIAL_ID).unwrap_or(&self.user.name).clone()
    }

    /// The node that its token's pod is on, or that its token is bound to.
    pub(crate) fn node(&self) -> Option<Text> {
        let Some(pod) = self.extra("authentication.kubernetes.io/pod-name") else {
            return self.extra("authentication.kubernetes.io/node-name").cloned();
        };
        let pod = self.registry.objects::<Pod>().get(self.identity().namespace, pod)?;
        (runs_as(&pod, self.identity()) && !pod.node().is_empty()).then(|| pod.node().into())
    }

    /// A node's proxy speaks for the pods on its node, and for no others.
    pub(crate) fn check_speaks_for(&self, wanted: Identity<'_>) -> Result<(), Status> {
        let refuse = |why: String| Status::permission_denied(format!("it may not have the identity {wanted}: {why}"));
        if wanted == self.identity() {
            return Ok(());
        } else if self.identity() != NODE_PROXY {
            return Err(refuse(format!("only {NODE_PROXY} may ask for another's")));
        }
        let node =
            self.node().ok_or_else(|| refuse("its token is bound neither to a node nor to a pod on one".into()))?;
        let is_live =
            |pod: &Stored<Pod>| !matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"));
        let is_there = self.registry.objects().on_node(&node).iter().any(|pod| runs_as(pod, wanted) && is_live(pod));
        if is_there { Ok(()) } else { Err(refuse(format!("no pod on {node} has it"))) }
    }

    fn extra(&self, key: &str) -> Option<&Text> {
        self.user.extra.get(key)?.first()
    }
}

/// A static pod runs as no one, since a kubelet can put its mirror in any namespace.
fn runs_as(pod: &Stored<Pod>, identity: Identity<'_>) -> bool {
    Identity::new(pod.namespace(), &pod.selectable("spec.serviceAccountName").unwrap_or_default()) == identity
        && !pod.decode().view().metadata().annotations().contains_key("kubernetes.io/config.mirror")
}

async fn authenticate(registry: &Registry, header: &HeaderValue) -> Result<Arc<User>, Status> {
    let refuse = |why: &dyn std::fmt::Display| {
        Status::unauthenticated(format!("it needs a service account's token for the audience {AUDIENCE}: {why}"))
    };
    let token = header.as_bytes().strip_prefix(b"Bearer ").ok_or_else(|| refuse(&"this is no bearer token"))?;
    let user = registry.authenticate_for(token, &[AUDIENCE]).await.map_err(|why| refuse(&why))?.user;
    user.as_service_account().is_some().then_some(user).ok_or_else(|| refuse(&"this is a user's"))
}
