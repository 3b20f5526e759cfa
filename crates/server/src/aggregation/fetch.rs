//! What this server asks of an aggregated one for itself: whether it is up, what it serves, and metrics.

use std::time::Duration;

use coracle_api::apidiscovery::v2::shape::APIGroupDiscoveryList;
use coracle_api::apidiscovery::v2::{APIResourceDiscoveryDraft, APIVersionDiscoveryDraft};
use coracle_api::meta::v1::{APIResource, APIResourceList, GroupVersionKindDraft, shape};
use coracle_api::{Draft, Shape, View};
use coracle_kinds::Type;
use coracle_object::{Oddities, Text, Value, json};
use coracle_outbound::{Body, Manner, Role, read_body};
use coracle_policy::User;
use coracle_registry::{CallError, Peer, Trust};
use foldhash::HashMap;
use http::header;

use super::{Aggregator, Backend, Offer, identity};

const REPLY_TIME: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 16 << 20;
const JSON: &str = "application/json";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

impl Aggregator {
    /// As upstream's does, this takes any certificate. A wrong one shows in stale discovery and in each request.
    pub(super) async fn probe(&self, backend: &Backend) -> Result<(), CallError> {
        let peer = Peer { trust: Trust::Anyone, ..self.peer(backend)? };
        self.get(&peer, &format!("/apis/{}", backend.api_version), JSON).await.map(drop)
    }

    pub(super) async fn fetch_offer(&self, backend: &Backend) -> Offer {
        let Ok(peer) = self.peer(backend) else { return Offer::default() };
        let (discovery, openapi_url) = tokio::join!(self.discovery(&peer, backend), self.openapi_url(&peer, backend));
        Offer { discovery, openapi_url }
    }

    async fn discovery(&self, peer: &Peer, backend: &Backend) -> Option<APIVersionDiscoveryDraft> {
        let all = self.document(peer, "/apis", AGGREGATED).await.and_then(read::<APIGroupDiscoveryList>);
        if let Some(known) = all.and_then(|all| own_version(all.view(), backend)) {
            return Some(known);
        }
        let list = self.document(peer, &format!("/apis/{}", backend.api_version), JSON).await?;
        Some(nested(read::<shape::APIResourceList>(list)?.view()))
    }

    /// Only the document of its own version is taken from a server, so that it cannot stand in for any other.
    async fn openapi_url(&self, peer: &Peer, backend: &Backend) -> Option<Text> {
        let (index, key) = (self.document(peer, "/openapi/v3", JSON).await?, format!("apis/{}", backend.api_version));
        let stated = index.get("paths")?.get(&key)?.get("serverRelativeURL")?.as_str()?;
        let query = stated.find('?').map_or("", |start| &stated[start..]);
        Some(format!("/openapi/v3/{key}{query}").into())
    }

    async fn document(&self, peer: &Peer, path: &str, accept: &str) -> Option<Value> {
        json::parse(&self.get(peer, path, accept).await.ok()?).ok()
    }

    /// The JSON at a path that another server has, as `user` would be given it.
    pub async fn get_as(&self, user: &User, path: &str) -> Result<Value, CallError> {
        let backend = self.backend_for(path).ok_or_else(|| CallError(format!("no APIService has {path}")))?;
        let body = self.send_get(&self.peer(&backend)?, user, path, JSON).await?;
        json::parse(&body).map_err(|flaw| CallError(format!("the reply for {path} is not JSON: {flaw}")))
    }

    async fn get(&self, peer: &Peer, path: &str, accept: &str) -> Result<Vec<u8>, CallError> {
        self.send_get(peer, &User::authenticated("system:kube-aggregator", [User::MASTERS]), path, accept).await
    }

    async fn send_get(&self, peer: &Peer, user: &User, path: &str, accept: &str) -> Result<Vec<u8>, CallError> {
        let url = format!("https://{}{path}", peer.authority);
        let call = async {
            let request = http::Request::get(&url).header(header::ACCEPT, accept).body(Body::default());
            let mut request = request.map_err(|why| CallError(why.to_string()))?;
            identity::vouch_for(user, request.headers_mut()).map_err(|why| CallError(why.message))?;
            match self.client.send(peer, Manner { offers_http2: true, role: Some(Role::FrontProxy) }, request).await? {
                reply if reply.status().is_success() => read_body(reply, REPLY_BYTES).await,
                reply => Err(CallError(format!("it replied {}", reply.status()))),
            }
        };
        let reply = tokio::time::timeout(REPLY_TIME, call).await;
        let reply = reply.unwrap_or_else(|_| Err(CallError("it gave no reply in time".into())));
        reply.map_err(|why| CallError(format!("failing or missing response from {url}: {why}")))
    }
}

fn read<S: Shape>(document: Value) -> Option<Draft<S>> {
    Type::of::<S>().conform(&document, &mut Oddities::default()).ok().map(Draft::from_map)
}

fn own_version(all: View<'_, APIGroupDiscoveryList>, backend: &Backend) -> Option<APIVersionDiscoveryDraft> {
    let group = all.items().iter().find(|group| group.metadata().name() == &*backend.group)?;
    group.versions().iter().find(|version| version.version() == &*backend.version).map(View::to_draft)
}

/// From the old form, where `a/b` stands beside `a`, to the one where it is inside. `a` itself may be missing.
fn nested(list: APIResourceList<'_>) -> APIVersionDiscoveryDraft {
    let response_kind = |resource: APIResource<'_>| {
        GroupVersionKindDraft::build(|kind| {
            kind.group().set(resource.group());
            kind.version().set(resource.version());
            kind.kind().set(resource.kind());
        })
    };
    let (mut entries, mut places) = (Vec::new(), HashMap::default());
    let (parts, wholes): (Vec<_>, Vec<_>) = list.resources().iter().partition(|each| each.name().contains('/'));
    for resource in wholes.into_iter().chain(parts) {
        let (name, subresource) = resource.name().get().split_once('/').unwrap_or((*resource.name(), ""));
        let place = *places.entry(name).or_insert_with(|| {
            let entry = entries.push_mut(APIResourceDiscoveryDraft::new());
            entry.resource().set(name);
            entry.scope().set(if *resource.namespaced() { "Namespaced" } else { "Cluster" });
            entry.response_kind().edit();
            entries.len() - 1
        });
        let entry = &mut entries[place];
        if subresource.is_empty() {
            entry.response_kind().set(response_kind(resource));
            entry.singular_resource().set(resource.singular_name());
            entry.verbs().extend(resource.verbs().texts());
            entry.short_names().extend(resource.short_names().texts());
            entry.categories().extend(resource.categories().texts());
        } else {
            let part = entry.subresources().append();
            part.subresource().set(subresource);
            part.response_kind().set(response_kind(resource));
            part.verbs().extend(resource.verbs().texts());
        }
    }
    APIVersionDiscoveryDraft::build(|version| version.resources().extend(entries))
}
