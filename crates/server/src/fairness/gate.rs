//! Lets so much work in at once, and keeps the rest in lanes. The lane that has had the least goes next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// What passing costs before its real cost is known, so that lanes alternate even while nothing ends.
const TOLL: Duration = Duration::from_micros(50);

pub(super) type LaneId = u64;

#[derive(Default)]
pub(super) struct Gate(Mutex<State>);

#[derive(Default)]
struct State {
    limit: usize,
    inside: usize,
    outside: usize,
    /// The most that was inside and outside together.
    peak: usize,
    /// Empty while no one waits.
    lanes: HashMap<LaneId, Lane>,
    /// The lanes that someone waits in, by what they have had.
    order: BTreeSet<(Duration, LaneId)>,
    /// What the last lane to go had had. One that comes back starts no lower, so no credit is saved up.
    progress: Duration,
    arrivals: u64,
}

#[derive(Default)]
struct Lane {
    has_had: Duration,
    waiting: BTreeMap<Precedence, Waiter>,
}

/// A rank, and then a number of arrival. The least goes first.
type Precedence = (u64, u64);

struct Waiter {
    width: usize,
    call: oneshot::Sender<()>,
}

/// Room inside a gate, or a place in one of its lanes. Dropping it gives up either.
pub(super) struct Place {
    gate: Arc<Gate>,
    width: usize,
    /// Where it stood, if it had to wait.
    queued: Option<(LaneId, Precedence)>,
    call: Option<oneshot::Receiver<()>>,
    /// What its lane is charged for.
    pub(super) used_for: Duration,
}

impl Gate {
    /// If there is no room, `choose` is given the length of any lane, and picks one or refuses.
    /// Within a lane, a lower `rank` goes first.
    pub(super) fn enter<E>(
        self: &Arc<Self>,
        width: usize,
        rank: u64,
        choose: impl FnOnce(&dyn Fn(LaneId) -> usize) -> Result<LaneId, E>,
    ) -> Result<Place, E> {
        let state = &mut *self.0.lock();
        let (queued, call) = if state.order.is_empty() && state.has_room_for(width) {
            state.inside += width;
            (None, None)
        } else {
            let lane = choose(&|lane| state.lanes.get(&lane).map_or(0, |lane| lane.waiting.len()))?;
            let (call, called) = oneshot::channel();
            (Some((lane, state.join(lane, rank, Waiter { width, call }))), Some(called))
        };
        state.peak = state.peak.max(state.inside + state.outside);
        state.call_next();
        Ok(Place { gate: self.clone(), width, queued, call, used_for: Duration::ZERO })
    }

    pub(super) fn limit(&self) -> usize {
        self.0.lock().limit
    }

    pub(super) fn set_limit(&self, limit: usize) {
        let state = &mut *self.0.lock();
        state.limit = limit;
        state.call_next();
    }

    /// The most room that was wanted at once, since this was last asked.
    pub(super) fn take_peak(&self) -> usize {
        let state = &mut *self.0.lock();
        std::mem::replace(&mut state.peak, state.inside + state.outside)
    }
}

impl State {
    /// What is wider than the limit goes alone.
    fn has_room_for(&self, width: usize) -> bool {
        self.inside == 0 || self.inside + width <= self.limit
    }

    fn join(&mut self, id: LaneId, rank: u64, waiter: Waiter) -> Precedence {
        self.arrivals += 1;
        self.outside += waiter.width;
        let (precedence, progress) = ((rank, self.arrivals), self.progress);
        self.lanes.entry(id).or_default();
        self.change(id, |lane| {
            lane.has_had = lane.has_had.max(progress);
            lane.waiting.insert(precedence, waiter)
        });
        precedence
    }

    /// Keeps `order` true to the lane.
    fn change<T>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane) -> Option<T>) -> Option<T> {
        let lane = self.lanes.get_mut(&id)?;
        self.order.remove(&(lane.has_had, id));
        let result = change(lane);
        self.order.extend((!lane.waiting.is_empty()).then_some((lane.has_had, id)));
        result
    }

    fn call_next(&mut self) {
        while let Some(&(has_had, id)) = self.order.first() {
            let next = self.lanes.get(&id).and_then(|lane| lane.waiting.values().next());
            let has_room = next.is_some_and(|next| self.has_room_for(next.width));
            let called = self.change(id, |lane| {
                let (_, waiter) = has_room.then(|| lane.waiting.pop_first())??;
                lane.charge(waiter.width, TOLL);
                Some(waiter)
            });
            let Some(Waiter { width, call }) = called else { return };
            (self.progress, self.inside, self.outside) = (has_had, self.inside + width, self.outside - width);
            // One who has just stopped listening finds that it is inside when its place is dropped.
            let _ = call.send(());
        }
        self.lanes.clear();
    }
}

impl Lane {
    fn charge(&mut self, width: usize, time: Duration) {
        self.has_had = self.has_had.saturating_add(time.saturating_mul(width as u32));
    }
}

impl Place {
    pub(super) fn is_waiting(&self) -> bool {
        self.call.is_some()
    }

    /// It may be cancelled, and awaited again.
    pub(super) async fn let_in(&mut self) {
        if let Some(call) = &mut self.call {
            // The gate keeps the sender until it has called.
            let _ = call.await;
            self.call = None;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let state = &mut *self.gate.0.lock();
        let still_waiting = self.queued.and_then(|(id, precedence)| {
            state.change(id, |lane| {
                lane.charge(self.width, self.used_for);
                lane.waiting.remove(&precedence)
            })
        });
        *if still_waiting.is_some() { &mut state.outside } else { &mut state.inside } -= self.width;
        state.call_next();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn gate(limit: usize) -> Arc<Gate> {
        let gate = Arc::<Gate>::default();
        gate.set_limit(limit);
        gate
    }

    fn enter(gate: &Arc<Gate>, lane: LaneId, width: usize) -> Place {
        gate.enter::<()>(width, 0, |_| Ok(lane)).unwrap()
    }

    fn is_inside(place: &mut Place) -> bool {
        place.let_in().now_or_never().is_some()
    }

    #[test]
    fn lanes_get_equal_time_however_many_wait_in_each() {
        let gate = gate(1);
        let first = enter(&gate, 0, 1);
        let mut places =
            Vec::from_iter([[1; 9].as_slice(), &[2; 5]].concat().iter().map(|&id| (id, enter(&gate, id, 1))));
        drop(first);
        let mut served = String::new();
        while let Some(next) = places.iter_mut().position(|(_, place)| is_inside(place)) {
            let (lane, mut place) = places.remove(next);
            place.used_for = Duration::from_millis(if lane == 1 { 25 } else { 10 });
            served += &lane.to_string();
        }
        assert_eq!(served, "12221221111111");
    }

    #[test]
    fn a_wide_request_is_not_overtaken_and_one_that_leaves_frees_those_behind() {
        let gate = gate(2);
        let (inside, mut wide, mut narrow) = (enter(&gate, 0, 1), enter(&gate, 0, 5), enter(&gate, 0, 1));
        assert_eq!([is_inside(&mut wide), is_inside(&mut narrow)], [false, false]);
        drop(wide);
        assert!(is_inside(&mut narrow));
        let mut wide = enter(&gate, 0, 5);
        drop((inside, narrow));
        assert_eq!((is_inside(&mut wide), gate.take_peak(), gate.take_peak()), (true, 7, 5));
    }

    #[test]
    fn whatever_comes_and_goes_the_limit_holds_and_no_room_is_lost() {
        let (mut random, gate, mut places) = (fastrand::Rng::with_seed(1), gate(6), Vec::new());
        for _ in 0..5000 {
            if places.len() < random.usize(1..30) {
                places.push(enter(&gate, random.u64(..4), random.usize(1..4)));
            } else {
                places.swap_remove(random.usize(..places.len())).used_for = Duration::from_millis(random.u64(..9));
            }
            let inside: usize = places.iter_mut().filter_map(|place| is_inside(place).then_some(place.width)).sum();
            let least = if places.iter().any(Place::is_waiting) { 4 } else { 0 };
            assert!((least..=6).contains(&inside) && inside == gate.0.lock().inside);
        }
        drop(places);
        let state = gate.0.lock();
        assert_eq!((state.inside, state.outside, state.lanes.len()), (0, 0, 0));
    }
}
