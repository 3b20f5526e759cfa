//! A call to a webhook or a token issuer, made as client-go makes it.

use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use coracle_registry::{CallError, Outward, Peer};
use foldhash::HashMap;
use http::{Method, Request, Uri, header};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{Client, Manner, failure, read_body};

/// A reply may be this much larger than four times the request, which leaves room to convert a list.
const REPLY_ALLOWANCE: usize = 16 << 20;
/// Redirects and retries, together.
const MOST_REQUESTS: usize = 10;
/// To one URL. Others wait their turn, so that a webhook that hangs cannot use up the process's sockets.
const MOST_CALLS_AT_ONCE: usize = 128;

/// Only of the URLs that are being called.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Weak<Semaphore>>>);

impl Turns {
    fn at(&self, url: &str) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        all.get(url).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(MOST_CALLS_AT_ONCE));
            all.retain(|_, turns| turns.strong_count() > 0);
            all.insert(url.to_owned(), Arc::downgrade(&turns));
            turns
        })
    }
}

#[async_trait]
impl Outward for Client {
    async fn post(&self, peer: &Peer, path: &str, body: Vec<u8>) -> Result<Vec<u8>, CallError> {
        self.call(Method::POST, peer, path, body).await
    }

    async fn get(&self, peer: &Peer, path: &str) -> Result<Vec<u8>, CallError> {
        self.call(Method::GET, peer, path, Vec::new()).await
    }
}

impl Client {
    async fn call(&self, mut method: Method, peer: &Peer, path: &str, body: Vec<u8>) -> Result<Vec<u8>, CallError> {
        let (url, limit) = (format!("https://{}{path}", peer.authority), REPLY_ALLOWANCE + 4 * body.len());
        let _turn = self.turns.at(&url).acquire_owned().await;
        let mut url: Uri = url.parse().map_err(failure)?;
        let (mut peer, mut body) = (peer.clone(), Bytes::from(body));
        for _ in 0..MOST_REQUESTS {
            let request = Request::builder()
                .method(&method)
                .uri(&url)
                .header(header::CONTENT_TYPE, "application/json")
                .header(header::ACCEPT, "application/json, */*")
                .header(header::USER_AGENT, "kube-apiserver-admission");
            let token = peer.credential.iter().filter_map(|credential| credential.bearer_token.as_ref());
            let request = token
                .fold(request, |request, token| request.header(header::AUTHORIZATION, format!("Bearer {token}")))
                .body(Full::new(body.clone()).map_err(Into::into).boxed_unsync());
            // Elsewhere there may be several servers behind one address, and one connection would reach only one.
            let manner = Manner { offers_http2: is_loopback(&url), role: None };
            let reply = self.send(&peer, manner, request.map_err(failure)?).await?;

            let (status, text) = (reply.status(), |name| reply.headers().get(name)?.to_str().ok());
            match (status.as_u16(), text(header::LOCATION), text(header::RETRY_AFTER).map(str::parse)) {
                (200..=206, ..) => return read_body(reply, limit).await,
                (code @ (301..=303 | 307 | 308), Some(location), _) => {
                    url = follow(&url, location, &mut peer)?;
                    if code < 307 {
                        (method, body) = (Method::GET, Bytes::new());
                    }
                }
                (429 | 500..=599, _, Some(Ok(seconds))) => tokio::time::sleep(Duration::from_secs(seconds)).await,
                _ => {
                    let said = read_body(reply, limit).await.unwrap_or_default();
                    let said = String::from_utf8_lossy(&said[..said.len().min(2048)]);
                    return Err(CallError(format!("it replied {status}: {:?}", said.trim())));
                }
            }
        }
        Err(CallError(format!("it gave no answer in {MOST_REQUESTS} redirects and retries")))
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Where a redirect leads. Another host must pass the same test of trust, and is shown no credential.
fn follow(from: &Uri, location: &str, peer: &mut Peer) -> Result<Uri, CallError> {
    let folder = from.path().rsplit_once('/').map_or("", |(folder, _)| folder);
    let url = match location.split_once("//") {
        Some(("" | "https:", rest)) => format!("https://{rest}"),
        Some((scheme, _)) if scheme.ends_with(':') && !scheme.contains('/') => {
            return Err(CallError(format!("it redirected to {location:?}, which is not HTTPS")));
        }
        _ if location.starts_with('/') => format!("https://{}{location}", peer.authority),
        _ => format!("https://{}{folder}/{location}", peer.authority),
    };
    let url: Uri = url.parse().map_err(failure)?;
    if (url.host(), url.port_u16().unwrap_or(443)) != (from.host(), from.port_u16().unwrap_or(443)) {
        peer.authority = url.authority().map_or("", |authority| authority.as_str()).into();
        (peer.address, peer.credential) = (None, None);
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use coracle_registry::Trust;

    use super::*;

    #[test]
    fn a_redirect_keeps_a_services_address_only_for_its_own_name() {
        let from: Uri = "https://h.n.svc:443/a/b?timeout=1s".parse().unwrap();
        let followed = |location| {
            let mut peer = Peer {
                authority: "h.n.svc:443".into(),
                address: Some("x:1".into()),
                trust: Trust::System,
                credential: None,
            };
            follow(&from, location, &mut peer).ok().map(|url| (url.to_string(), peer.address.is_some()))
        };
        assert_eq!(followed("/c/"), Some(("https://h.n.svc:443/c/".into(), true)));
        assert_eq!(followed("c"), Some(("https://h.n.svc:443/a/c".into(), true)));
        assert_eq!(followed("https://h.n.svc/c"), Some(("https://h.n.svc/c".into(), true)));
        assert_eq!(followed("//other/c"), Some(("https://other/c".into(), false)));
        assert_eq!(followed("http://h.n.svc/c"), None);
    }
}
