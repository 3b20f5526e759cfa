//! Lets a request put its connection to another protocol.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::header;
use http::request::Parts;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use crate::response::{self, Response};

/// What has the socket once HTTP is done with it. It runs in the connection's own task, and so ends with the server.
#[derive(Clone, Default)]
pub(crate) struct Successor(Arc<Mutex<Option<BoxFuture<'static, Option<()>>>>>);

impl Successor {
    pub(crate) fn offer_to<B>(&self, request: &mut http::Request<B>) {
        if request.headers().contains_key(header::UPGRADE) {
            request.extensions_mut().insert(self.clone());
        }
    }

    /// The reply must then have status 101. `None` if this connection cannot change protocol.
    pub(crate) fn appoint<F: Future<Output = Option<()>> + Send>(
        head: &Parts,
        speak: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static,
    ) -> Option<()> {
        let (successor, socket) = (head.extensions.get::<Self>()?, head.extensions.get::<OnUpgrade>()?.clone());
        *successor.0.lock() = Some(Box::pin(async move { speak(TokioIo::new(socket.await.ok()?)).await }));
        Some(())
    }

    /// As [`response::observed`], but a reply that changes protocol lasts until that protocol ends.
    pub(crate) fn observe_reply(
        head: &Parts,
        reply: Response,
        observer: impl FnMut(usize) + Send + 'static,
    ) -> Response {
        let mut appointed = head.extensions.get::<Self>().map(|successor| successor.0.lock());
        let Some((speech, slot)) = appointed.as_mut().and_then(|slot| Some((slot.take()?, slot))) else {
            return response::observed(reply, observer);
        };
        **slot = Some(Box::pin(async move {
            let _observer = observer;
            speech.await
        }));
        reply
    }

    pub(crate) async fn take_over(self) -> Option<()> {
        let appointed = self.0.lock().take()?;
        appointed.await
    }
}
