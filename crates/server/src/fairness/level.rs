//! A priority level: its seats, its queues, and what it tells those whom it turns away.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::flowcontrol::v1::PriorityLevelConfiguration;
use coracle_object::Text;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::borrowing::Allowance;
use super::gate::{Gate, LaneId, Place};
use super::patience::Crowd;
use super::turns::Turns;

/// No request takes more.
const MOST_SEATS: usize = 10;
const MOST_RETRY_SECONDS: u64 = 32;

/// What a PriorityLevelConfiguration says.
#[derive(Default)]
pub(super) struct Terms {
    pub(super) name: Text,
    pub(super) uid: Text,
    pub(super) is_exempt: bool,
    pub(super) shares: i32,
    pub(super) lendable_percent: i32,
    pub(super) borrowing_percent: Option<i32>,
    /// `None` if it refuses what it has no seat for.
    pub(super) queuing: Option<Queuing>,
}

pub(super) struct Queuing {
    queues: u64,
    hand: usize,
    length: usize,
}

pub(super) struct Level {
    pub(super) terms: Terms,
    pub(super) allowance: Allowance,
    /// These three outlive a change of terms, with all who are in them.
    pub(super) seats: Arc<Gate>,
    pub(super) turns: Arc<Turns>,
    pub(super) crowd: Crowd,
    advice: Mutex<Option<Advice>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    NoSeat,
    QueueFull,
    TimedOut,
    Cancelled,
}

/// How long clients are told to stay away, and how many have been since when.
struct Advice {
    seconds: u64,
    given: u64,
    since: Instant,
}

impl Terms {
    pub(super) fn of(level: PriorityLevelConfiguration<'_>) -> Self {
        let (metadata, spec) = (level.metadata(), level.spec());
        let (exempt, limits) = (spec.exempt().or_blank(), spec.limited().or_blank());
        Self {
            name: Text::new(*metadata.name()),
            uid: Text::new(*metadata.uid()),
            is_exempt: spec.type_() == "Exempt",
            shares: limits.nominal_concurrency_shares().or(*exempt.nominal_concurrency_shares()).unwrap_or(0),
            lendable_percent: limits.lendable_percent().or(*exempt.lendable_percent()).unwrap_or(0),
            borrowing_percent: *limits.borrowing_limit_percent(),
            queuing: limits.limit_response().queuing().get().map(|queuing| Queuing {
                queues: *queuing.queues() as u64,
                hand: *queuing.hand_size() as usize,
                length: *queuing.queue_length_limit() as usize,
            }),
        }
    }
}

impl Queuing {
    /// The queues that a flow may use. Two flows seldom have all of theirs in common.
    fn hand_of(&self, flow: u64) -> Vec<LaneId> {
        let (mut dealer, mut hand) = (fastrand::Rng::with_seed(flow), Vec::with_capacity(self.hand));
        while hand.len() < self.hand.min(self.queues as usize) {
            let card = dealer.u64(..self.queues);
            hand.extend((!hand.contains(&card)).then_some(card));
        }
        hand
    }
}

impl Level {
    pub(super) fn new(terms: Terms, allowance: Allowance, former: Option<&Self>, threads: usize) -> Self {
        let (seats, turns, crowd) = match former {
            Some(former) => (former.seats.clone(), former.turns.clone(), former.crowd.clone()),
            None => (Arc::default(), Arc::new(Turns::new(threads)), Crowd::default()),
        };
        if former.is_none() {
            seats.set_limit(if terms.is_exempt { usize::MAX } else { allowance.nominal });
        }
        Self { terms, allowance, seats, turns, crowd, advice: Mutex::default() }
    }

    /// So few that one flow cannot fill the level with a request from each of its queues.
    pub(super) fn most_seats(&self) -> usize {
        let nominal = self.allowance.nominal;
        let most = self.terms.queuing.as_ref().map(|it| (nominal * 15).div_ceil(100).min(nominal / it.hand.max(1)));
        most.unwrap_or(MOST_SEATS).clamp(1, MOST_SEATS)
    }

    pub(super) fn enter(&self, width: usize, flow: impl FnOnce() -> u64) -> Result<Place, Refusal> {
        self.seats.enter(width, 0, |length_of| {
            let queuing = self.terms.queuing.as_ref().ok_or(Refusal::NoSeat)?;
            let shortest = queuing.hand_of(flow()).into_iter().min_by_key(|queue| length_of(*queue));
            shortest.filter(|queue| length_of(*queue) < queuing.length).ok_or(Refusal::QueueFull)
        })
    }

    /// It doubles while three a second are turned away, and shrinks again with each second of calm.
    pub(super) fn retry_seconds(&self, now: Instant) -> u64 {
        let mut advice = self.advice.lock();
        let Advice { seconds, given, since } = advice.get_or_insert(Advice { seconds: 1, given: 0, since: now });
        let passed = now.saturating_duration_since(*since);
        if passed >= Duration::from_secs(*seconds) {
            let is_pressed = *given >= 3 * passed.as_secs();
            *seconds = if is_pressed { *seconds * 2 } else { seconds.saturating_sub(passed.as_secs() / 2) };
            (*seconds, *given, *since) = ((*seconds).clamp(1, MOST_RETRY_SECONDS), 0, now);
        }
        *given += 1;
        *seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hand_has_no_queue_twice_and_few_flows_share_a_whole_one() {
        let queuing = Queuing { queues: 64, hand: 6, length: 1 };
        let hands = (0..1000).map(|flow| std::collections::BTreeSet::from_iter(queuing.hand_of(flow)));
        let hands = std::collections::BTreeSet::from_iter(hands);
        assert_eq!(hands.len(), 1000);
        assert!(hands.iter().all(|hand| hand.len() == 6 && hand.last() < Some(&64)));
    }

    #[test]
    fn clients_are_told_to_stay_away_longer_while_they_keep_coming() {
        let (level, start) = (Level::new(Terms::default(), Allowance::of(1, 1., 0, None), None, 1), Instant::now());
        let at = |tenths: u64| level.retry_seconds(start + Duration::from_millis(100 * tenths));
        let mut advised = Vec::from_iter((0..1000).map(at));
        advised.dedup();
        assert_eq!((advised, at(3000)), (vec![1, 2, 4, 8, 16, 32], 1));
    }
}
