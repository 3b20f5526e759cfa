//! How long a client waits for a write, and what becomes of the write when it stops waiting.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use coracle_object::{Reason, Status, duration};
use futures_util::future::BoxFuture;

use crate::query::Query;
use crate::response::Response;

pub(crate) const LONGEST: Duration = Duration::from_secs(60);

/// The `timeout` parameter, which can shorten the wait but not lengthen it.
pub(crate) fn limit(query: &Query<'_>) -> Result<Duration, Status> {
    let asked = match query.text("timeout") {
        "" => return Ok(LONGEST),
        text => duration::parse(text).ok_or_else(|| Status::bad_request("timeout must be a duration, such as 30s"))?,
    };
    Ok(if asked.is_positive() { asked.unsigned_abs().min(LONGEST) } else { LONGEST })
}

/// Waits for a write's reply. The write itself always runs to its end: one that stopped halfway, because its time was
/// up or because hyper dropped it when its client went, could leave behind what it had reserved.
pub(crate) async fn wait_for(write: BoxFuture<'static, Response>, limit: Duration) -> Result<Response, Status> {
    let late = |_| Status::new(Reason::Timeout, "Timeout: the request did not end in time, and may yet take effect");
    tokio::time::timeout(limit, Finishing(Some(write))).await.map_err(late)
}

/// Goes on in the background if it is dropped.
struct Finishing(Option<BoxFuture<'static, Response>>);

impl Future for Finishing {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Response> {
        let Some(handler) = &mut self.0 else { return Poll::Pending };
        let response = ready!(handler.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(response)
    }
}

impl Drop for Finishing {
    fn drop(&mut self) {
        if let (Some(handler), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
            && !std::thread::panicking()
        {
            runtime.spawn(handler);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use super::*;
    use crate::response;

    #[test]
    fn a_timeout_only_shortens_the_wait() {
        let seconds = |query| limit(&Query::parse(query)).map(|limit| limit.as_secs()).map_err(|status| status.code);
        let queries = ["", "timeout=5s", "timeout=0", "timeout=1h", "timeout=5"];
        assert_eq!(queries.map(seconds), [Ok(60), Ok(5), Ok(60), Ok(60), Err(400)]);
    }

    #[tokio::test]
    async fn a_write_that_is_given_up_on_still_finishes() {
        let ((release, released), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let write = async move {
            finish.send(released.await).unwrap();
            response::no_such_page()
        };
        assert_eq!(wait_for(write.boxed(), Duration::ZERO).await.err().unwrap().code, 504);
        release.send(()).unwrap();
        assert_eq!(finished.await, Ok(Ok(())));
    }
}
