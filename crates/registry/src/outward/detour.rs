//! Lets whoever drives many writes learn that one of them now waits for another program.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

tokio::task_local! {
    static HAS_CALLED: Cell<bool>;
}

pub enum Progress<'a, T> {
    Done(T),
    /// It has called a webhook, and may take as long as that likes. This is the rest of it.
    Detoured(BoxFuture<'a, T>),
}

/// Runs `work` until it ends, or until any part of it waits for a webhook.
pub async fn until_detour<T>(mut work: BoxFuture<'_, T>) -> Progress<'_, T> {
    let step = poll_fn(|context| {
        HAS_CALLED.sync_scope(Cell::new(false), || match work.poll_unpin(context) {
            Poll::Pending if HAS_CALLED.with(Cell::get) => Poll::Ready(None),
            polled => polled.map(Some),
        })
    });
    step.await.map_or(Progress::Detoured(work), Progress::Done)
}

/// Says that what follows waits for a webhook, or for someone else who does.
pub(crate) fn note_call() {
    let _ = HAS_CALLED.try_with(|has_called| has_called.set(true));
}
