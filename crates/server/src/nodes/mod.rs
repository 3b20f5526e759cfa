//! The way to real nodes: to their kubelets, and to the pods and ports that a proxy leads to.

mod command;
mod links;
mod metrics;
mod proxy;
mod spdy;
mod streams;
mod tunnel;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use coracle_outbound::{Body, Client, Manner, Role};
use coracle_registry::{CallError, Destination, Peer, Registry, Sort, Trust};
use http::{HeaderMap, Method};
use hyper::body::Incoming;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// How long a kubelet may take to begin its reply.
const REPLY_TIME: Duration = Duration::from_secs(60);
const ESCAPED_IN_PATHS: &AsciiSet = &{
    let (mut set, mut rest) = (CONTROLS.add(b' '), b"\"#%<>?[\\]^`{|}".as_slice());
    while let [byte, later @ ..] = rest {
        (set, rest) = (set.add(*byte), later);
    }
    set
};

/// Making one costs nothing.
#[derive(Clone)]
pub struct Nodes {
    registry: Arc<Registry>,
    client: Arc<Client>,
    /// What a kubelet's certificate must lead to.
    authority: Trust,
}

/// A request on its way out.
struct Errand {
    method: Method,
    /// Encoded. It takes the place of the destination's own.
    query: Option<String>,
    headers: HeaderMap,
    body: Body,
    skips_verification: bool,
}

impl Errand {
    fn new(method: Method, headers: HeaderMap) -> Self {
        Self { method, query: None, headers, body: Body::default(), skips_verification: false }
    }
}

impl Nodes {
    pub fn new(registry: &Arc<Registry>, client: Arc<Client>, authority_pem: &str) -> Self {
        Self { registry: registry.clone(), client, authority: Trust::Bundle(authority_pem.as_bytes().into()) }
    }

    pub(crate) async fn get(
        &self,
        destination: &Destination,
        skips_verification: bool,
    ) -> Result<http::Response<Incoming>, CallError> {
        self.ask(destination, Errand { skips_verification, ..Errand::new(Method::GET, HeaderMap::new()) }).await
    }

    async fn ask(&self, destination: &Destination, errand: Errand) -> Result<http::Response<Incoming>, CallError> {
        let reply = tokio::time::timeout(REPLY_TIME, self.send(destination, errand)).await;
        let reply = reply.unwrap_or_else(|_| Err(CallError("it gave no reply in time".into())));
        reply.map_err(|why| CallError(format!("error dialing backend {}: {why}", destination.authority)))
    }

    /// Over HTTP/1.1, where one stream that is not read holds up no other.
    async fn send(&self, destination: &Destination, errand: Errand) -> Result<http::Response<Incoming>, CallError> {
        let Destination { sort, authority, path, query } = destination;
        let (is_kubelet, scheme) = (*sort == Sort::Kubelet, if *sort == Sort::Http { "http" } else { "https" });
        let trust = if is_kubelet && !errand.skips_verification { self.authority.clone() } else { Trust::Anyone };
        let peer = Peer { authority: authority.clone(), address: None, trust, credential: None };

        let own_query = || form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let (path, query) = (utf8_percent_encode(path, ESCAPED_IN_PATHS), errand.query.unwrap_or_else(own_query));
        let url = format!("{scheme}://{authority}{path}{}{query}", if query.is_empty() { "" } else { "?" });
        let request = http::Request::builder().method(errand.method).uri(url).body(errand.body);
        let mut request = request.map_err(|why| CallError(why.to_string()))?;
        *request.headers_mut() = errand.headers;
        let manner = Manner { offers_http2: false, role: is_kubelet.then_some(Role::KubeletClient) };
        self.client.send(&peer, manner, request).await
    }
}
