//! Who is asking.

mod certificate;
mod front_proxy;
mod headers;
mod impersonate;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use certificate::Peer;
use coracle_object::{Reason, Status};
use coracle_policy::User;
pub use front_proxy::FrontProxy;
use http::{HeaderMap, header};

use crate::{Server, websocket};

/// Whoever sent a request, before any impersonation.
pub(crate) struct Sender {
    user: Arc<User>,
    /// About their credential.
    pub(crate) warning: Option<&'static str>,
}

impl Deref for Sender {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

impl Server {
    /// The front proxy's word wins, then a good certificate, then a good token. Only one who offers none is anonymous.
    pub(crate) async fn authenticate(&self, peer: &Peer, headers: &HeaderMap, path: &str) -> Result<Sender, Status> {
        let vouched = self.tls.front_proxy().filter(|_| peer.is_front_proxy()).and_then(|proxy| proxy.user(headers));
        if let Some(user) = vouched.map(Arc::new).or_else(|| peer.user().cloned()) {
            return Ok(Sender { user, warning: None });
        }
        let in_subprotocol = websocket::bearer_token(headers);
        let sender = match bearer_token(headers).or(in_subprotocol.as_deref()) {
            Some(token) => {
                self.registry.authenticate(token).await.ok().map(|it| Sender { user: it.user, warning: it.warning })
            }
            None if peer.has_certificate() || !self.anonymous.reaches(path) => None,
            None => Some(Sender { user: Arc::new(User::anonymous()), warning: None }),
        };
        sender.ok_or_else(|| Status::new(Reason::Unauthorized, "Unauthorized"))
    }

    /// Whom `sender` asks to act as, if anyone.
    pub(crate) async fn impersonated(&self, sender: &User, headers: &HeaderMap) -> Result<Option<User>, Status> {
        if !impersonate::is_asked_for(headers) {
            return Ok(None);
        }
        Box::pin(impersonate::impersonated(&self.registry, sender, headers)).await.map(Some)
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let mut words = headers.get(header::AUTHORIZATION)?.as_bytes().trim_ascii().split(|byte| *byte == b' ');
    words.next().filter(|scheme| scheme.eq_ignore_ascii_case(b"bearer"))?;
    words.next().filter(|token| !token.is_empty())
}
