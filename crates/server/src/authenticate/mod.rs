//! Who is asking.

mod certificate;
mod headers;
mod impersonate;

use std::sync::Arc;

pub(crate) use certificate::Peer;
use coracle_object::{Reason, Status};
use coracle_policy::User;
use http::{HeaderMap, header};

use crate::{Server, websocket};

impl Server {
    /// A good certificate wins, then a good token. Only one who offers neither is anonymous.
    pub(crate) async fn authenticate(&self, peer: &Peer, headers: &HeaderMap) -> Result<Arc<User>, Status> {
        let in_subprotocol = websocket::bearer_token(headers);
        let token = bearer_token(headers).or(in_subprotocol.as_deref());
        let proven = peer.user().cloned().or_else(|| self.registry.authenticate(token?).ok());
        let user = match proven {
            Some(user) => user,
            None if token.is_none() && !peer.has_certificate() => Arc::new(User::anonymous()),
            None => return Err(Status::new(Reason::Unauthorized, "Unauthorized")),
        };
        if !impersonate::is_asked_for(headers) {
            return Ok(user);
        }
        Box::pin(impersonate::impersonated(&self.registry, &user, headers)).await.map(Arc::new)
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let mut words = headers.get(header::AUTHORIZATION)?.as_bytes().trim_ascii().split(|byte| *byte == b' ');
    words.next().filter(|scheme| scheme.eq_ignore_ascii_case(b"bearer"))?;
    words.next().filter(|token| !token.is_empty())
}
