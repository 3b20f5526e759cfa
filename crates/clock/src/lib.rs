//! A cluster's time.
//!
//! Whatever has work in hand holds a [`Busy`], and whatever waits for a time holds a [`Timer`]. So the clock can tell
//! when its cluster has settled, and can be moved forward one timer at a time.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Clock(Arc<Shared>);

struct Shared {
    /// What the offset is added to: wall time, unless this is set.
    stopped_at: Option<Timestamp>,
    state: Mutex<State>,
    moved: Notify,
    calmed: Notify,
}

#[derive(Default)]
struct State {
    offset: SignedDuration,
    /// The offset that [`Clock::advance`] is on its way to.
    goal: Option<SignedDuration>,
    busy: usize,
    timers: BTreeSet<(Timestamp, u64)>,
    timers_made: u64,
}

/// The machine's time, for what must not follow a cluster's, such as the dates of a certificate.
#[expect(clippy::disallowed_methods, reason = "this is the one place that reads it")]
pub fn wall_time() -> Timestamp {
    Timestamp::now()
}

/// `time + seconds`, stopping at the ends of time, since seconds often come from users' objects.
pub fn after(time: Timestamp, seconds: i64) -> Timestamp {
    shifted(time, SignedDuration::from_secs(seconds))
}

fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(if by.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

fn signed(duration: Duration) -> SignedDuration {
    duration.try_into().unwrap_or(SignedDuration::MAX)
}

impl Clock {
    /// A clock that keeps pace with the machine's.
    pub fn running() -> Self {
        Self::new(None)
    }

    /// A clock that moves only by [`Clock::advance`].
    pub fn stopped_at(time: Timestamp) -> Self {
        Self::new(Some(time))
    }

    fn new(stopped_at: Option<Timestamp>) -> Self {
        Self(Arc::new(Shared { stopped_at, state: Mutex::default(), moved: Notify::new(), calmed: Notify::new() }))
    }

    pub fn now(&self) -> Timestamp {
        self.time_in(&self.0.state.lock())
    }

    fn time_in(&self, state: &State) -> Timestamp {
        shifted(self.0.stopped_at.unwrap_or_else(wall_time), state.offset)
    }

    /// How far it has been moved.
    pub fn lead(&self) -> Duration {
        self.0.state.lock().offset.unsigned_abs()
    }

    /// Moves it at a stroke, even backwards. Timers that are waiting keep their times.
    pub fn set_lead(&self, lead: Duration) {
        self.0.state.lock().offset = signed(lead);
        self.0.moved.notify_waiters();
    }

    /// Where [`Clock::advance`] will leave it, while that is under way. Heartbeats need not be sent before then.
    pub fn destination(&self) -> Option<Timestamp> {
        let state = self.0.state.lock();
        state.goal.map(|goal| shifted(self.time_in(&state), goal.saturating_sub(state.offset)))
    }

    pub fn busy(&self) -> Busy {
        self.0.state.lock().busy += 1;
        Busy(self.clone())
    }

    /// Make the timer before dropping the last [`Busy`], or the clock may be moved past it in between.
    pub fn timer(&self, due: Timestamp) -> Timer {
        let mut state = self.0.state.lock();
        state.timers_made += 1;
        let key = (due, state.timers_made);
        state.timers.insert(key);
        Timer { clock: self.clone(), key }
    }

    /// Waits until nothing is busy and no timer is due.
    pub async fn settled(&self) {
        loop {
            let calmed = self.0.calmed.notified();
            {
                let state = self.0.state.lock();
                if state.busy == 0 && state.timers.first().is_none_or(|(due, _)| *due > self.time_in(&state)) {
                    return;
                }
            }
            calmed.await;
        }
    }

    /// Moves time forward. It stops at each timer on the way, and lets the cluster settle there.
    /// If the call is dropped, time goes the rest of the way at a stroke. Only one may be under way at a time.
    pub async fn advance(&self, by: Duration) {
        struct Arrive<'a>(&'a Shared);
        impl Drop for Arrive<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                state.offset = state.goal.take().unwrap_or(state.offset);
                self.0.moved.notify_waiters();
            }
        }

        let (mut left, _arrive) = (signed(by), Arrive(&self.0));
        {
            let mut state = self.0.state.lock();
            state.goal = Some(state.offset.saturating_add(left));
        }
        self.settled().await;
        while left.is_positive() {
            {
                let mut state = self.0.state.lock();
                let to_next = state.timers.first().map(|(due, _)| due.duration_since(self.time_in(&state)));
                let step = to_next.map_or(left, |to_next| to_next.clamp(SignedDuration::ZERO, left));
                (state.offset, left) = (state.offset.saturating_add(step), left - step);
            }
            self.0.moved.notify_waiters();
            self.settled().await;
        }
    }
}

impl std::fmt::Debug for Clock {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Clock").field(&self.now()).finish()
    }
}

/// Keeps its cluster from counting as settled.
pub struct Busy(Clock);

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.0.state.lock();
        state.busy -= 1;
        if state.busy == 0 {
            self.0.0.calmed.notify_waiters();
        }
    }
}

pub struct Timer {
    clock: Clock,
    key: (Timestamp, u64),
}

impl Timer {
    /// Waits until the timer is due. The cluster is busy from then until the result is dropped.
    pub async fn fired(self) -> Busy {
        loop {
            let moved = pin!(self.clock.0.moved.notified());
            let left = self.key.0.duration_since(self.clock.now());
            if !left.is_positive() {
                return self.clock.busy();
            }
            match self.clock.0.stopped_at {
                Some(_) => moved.await,
                None => drop(tokio::time::timeout(left.unsigned_abs(), moved).await),
            }
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.clock.0.state.lock().timers.remove(&self.key);
        self.clock.0.calmed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn advancing_stops_at_each_timer_even_those_made_on_the_way() {
        let (clock, rung) = (Clock::stopped_at(Timestamp::UNIX_EPOCH), Arc::new(Mutex::new(Vec::new())));
        let (own, log, mut timer) = (clock.clone(), rung.clone(), clock.timer(after(clock.now(), 60)));
        tokio::spawn(async move {
            loop {
                let _busy = timer.fired().await;
                tokio::task::yield_now().await;
                log.lock().push(own.now().as_second());
                timer = own.timer(after(own.now(), 60));
            }
        });
        clock.advance(Duration::from_secs(200)).await;
        assert_eq!((rung.lock().clone(), clock.now().as_second()), (vec![60, 120, 180], 200));
    }

    #[tokio::test]
    async fn a_running_clock_fires_timers_by_itself_and_can_still_be_moved() {
        let clock = Clock::running();
        let due = clock.now() + SignedDuration::from_millis(5);
        drop(clock.timer(due).fired().await);
        assert!(clock.now() >= due);
        clock.advance(Duration::from_secs(3600)).await;
        assert!(clock.now() >= after(due, 3600));
    }

    #[tokio::test]
    async fn an_advance_that_is_given_up_still_arrives() {
        let clock = Clock::stopped_at(Timestamp::UNIX_EPOCH);
        let (_never_settles, minute) = (clock.busy(), after(clock.now(), 60));
        tokio::select! {
            biased;
            () = clock.advance(Duration::from_secs(60)) => unreachable!(),
            () = async { assert_eq!(clock.destination(), Some(minute)) } => {}
        }
        assert_eq!((clock.now(), clock.destination()), (minute, None));
    }

    #[test]
    fn time_stops_at_its_ends() {
        assert_eq!(after(Timestamp::UNIX_EPOCH, i64::MAX), Timestamp::MAX);
    }
}
