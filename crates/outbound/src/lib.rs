//! The HTTPS client with which a cluster calls webhooks, aggregated servers and kubelets. It trusts whom Go's would.

mod pool;
mod reply;
mod trust;
mod webhook;

use std::error::Error;

use bytes::Bytes;
use coracle_registry::CallError;
use http_body_util::combinators::UnsyncBoxBody;
use itertools::Itertools;
pub use pool::{Client, Manner, Role};
pub use reply::{read_body, stream_body};
pub use trust::verifier;

pub type Body = UnsyncBoxBody<Bytes, Box<dyn Error + Send + Sync>>;

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The outermost of hyper's errors says little, so this tells of them all.
fn failure(error: impl Error + 'static) -> CallError {
    CallError(causes(&error).join(": "))
}
