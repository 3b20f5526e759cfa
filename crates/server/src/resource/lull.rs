//! A change costs a system call for each watch that sends it, which is far more than all else that it costs. So a watch
//! that is one of a crowd pauses once it has sent all that it had, and what comes meanwhile goes out in one write.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// About twice the cost of a send, so that however fast their objects change, a thousand watches take half a core.
const FOR_EACH_SENDER: Duration = Duration::from_micros(50);
/// Timers are no finer than this.
const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) enum Lull {
    #[default]
    None,
    Planned(Duration),
    Begun(Pin<Box<Sleep>>),
}

impl Lull {
    /// For a watch that sends a change which `senders` others have sent before it.
    pub(super) fn plan(&mut self, senders: u32) {
        let length = (FOR_EACH_SENDER * senders).min(LONGEST);
        *self = if length < SHORTEST { Self::None } else { Self::Planned(length) };
    }

    /// For a watch that has nothing left to send.
    pub(super) fn begin(&mut self) {
        if let Self::Planned(length) = *self {
            *self = Self::Begun(Box::pin(sleep(length)));
        }
    }

    /// Says whether one had begun, and so may have held changes back.
    pub(super) fn cut_short(&mut self) -> bool {
        matches!(std::mem::take(self), Self::Begun(_))
    }

    pub(super) fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Self::Begun(end) = self {
            ready!(end.as_mut().poll(context));
            *self = Self::None;
        }
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::time::Instant;

    use super::*;

    async fn milliseconds_held(lull: &mut Lull) -> u128 {
        let began = Instant::now();
        poll_fn(|context| lull.poll_end(context)).await;
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lull_grows_with_the_crowd_up_to_a_limit() {
        let mut lull = Lull::default();
        for (senders, milliseconds) in [(0, 0), (19, 0), (20, 1), (200, 10), (u32::MAX, 50)] {
            lull.plan(senders);
            lull.begin();
            assert_eq!(milliseconds_held(&mut lull).await, milliseconds, "after {senders} others");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_backlog_nor_a_change_after_quiet_is_held() {
        let mut lull = Lull::default();
        lull.plan(200);
        assert_eq!(milliseconds_held(&mut lull).await, 0);
        lull.begin();
        sleep(Duration::from_millis(10)).await;
        assert_eq!(milliseconds_held(&mut lull).await, 0);
    }
}
