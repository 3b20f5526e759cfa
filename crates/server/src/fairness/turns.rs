//! Shares threads as seats share requests.
//!
//! Seats alone would do nothing against work that never waits. It gives its seat back before the runtime looks at the
//! next request, so a flood would stand in the runtime's own queue, with everyone else behind it. Here each step of a
//! request takes a turn, and now and then keeps it while the runtime runs all else. The flood then lines up for turns,
//! where it is sorted by user, and a level never has more work ready to run than there are threads.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::gate::{Gate, LaneId};

/// How long a level may work before it gives way.
const QUANTUM: Duration = Duration::from_millis(1);

pub(super) struct Turns {
    gate: Arc<Gate>,
    nanoseconds_worked: AtomicU64,
    replies: AtomicU64,
}

/// Where some work stands each time that it waits for a turn.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    lane: LaneId,
    rank: u64,
}

pub(super) struct Step<T> {
    pub(super) polled: Poll<T>,
    has_given_way: bool,
}

impl Turns {
    pub(super) fn new(threads: usize) -> Self {
        let gate = Arc::<Gate>::default();
        gate.set_limit(threads);
        Self { gate, nanoseconds_worked: AtomicU64::new(0), replies: AtomicU64::new(0) }
    }

    /// A user's long replies have a lane of their own, where the oldest goes first. If they all advanced together, they
    /// would all end together, and no seat would come free until then.
    pub(super) fn for_long_reply(&self, user: LaneId) -> Standing {
        Standing { lane: !user, rank: self.replies.fetch_add(1, Relaxed) }
    }

    pub(super) async fn run<T>(&self, user: LaneId, mut work: Pin<&mut impl Future<Output = T>>) -> T {
        loop {
            match self.step(Standing { lane: user, rank: 0 }, |context| work.as_mut().poll(context)).await {
                Step { polled: Poll::Ready(output), .. } => return output,
                // It may have been woken meanwhile, and would not be again.
                Step { has_given_way: true, .. } => {}
                Step { .. } => next_wake().await,
            }
        }
    }

    pub(super) async fn step<T>(
        &self,
        standing: Standing,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Step<T> {
        let Ok(mut turn) = self.gate.enter::<Infallible>(1, standing.rank, |_| Ok(standing.lane));
        turn.let_in().await;
        let began = Instant::now();
        let polled = poll_fn(|context| Poll::Ready(poll(context))).await;
        turn.used_for = began.elapsed();

        let before = Duration::from_nanos(self.nanoseconds_worked.fetch_add(turn.used_for.as_nanos() as u64, Relaxed));
        let has_given_way = before + turn.used_for >= QUANTUM;
        if has_given_way {
            self.nanoseconds_worked.store(0, Relaxed);
            tokio::task::yield_now().await;
        }
        Step { polled, has_given_way }
    }
}

fn next_wake() -> impl Future<Output = ()> {
    let mut has_slept = false;
    poll_fn(move |_| if std::mem::replace(&mut has_slept, true) { Poll::Ready(()) } else { Poll::Pending })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    #[tokio::test]
    async fn a_wake_that_comes_while_it_gives_way_is_not_lost() {
        let (answer, answered) = tokio::sync::oneshot::channel();
        tokio::spawn(async { answer.send(7) });
        let work = async {
            std::thread::sleep(QUANTUM);
            answered.await
        };
        assert_eq!(Turns::new(1).run(0, pin!(work)).await, Ok(7));
    }
}
