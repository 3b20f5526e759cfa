use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use coracle_metrics::QueueMetrics;
use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

/// Keys that are waiting for a plan. Each is in it at most once, so it is no larger than the cluster.
pub struct Queue<K> {
    /// With the time since which each has been.
    ready: VecDeque<(K, Instant)>,
    is_ready: HashSet<K>,
    later: BTreeSet<(Timestamp, K)>,
    due_at: HashMap<K, Timestamp>,
    /// How many times in a row each key has failed.
    failures: HashMap<K, u32>,
    /// Those in `later` whose pause nothing cuts short.
    held: HashSet<K>,
    pub(crate) metrics: Arc<QueueMetrics>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self::counted_in(Arc::default())
    }
}

impl<K> Queue<K> {
    pub(crate) fn counted_in(metrics: Arc<QueueMetrics>) -> Self {
        let (ready, is_ready, later, due_at, failures, held) = Default::default();
        Self { ready, is_ready, later, due_at, failures, held, metrics }
    }
}

impl<K> Drop for Queue<K> {
    fn drop(&mut self) {
        self.metrics.depth.subtract(self.ready.len());
    }
}

impl<K: Clone + Ord + Hash> Queue<K> {
    const FIRST_PAUSE: SignedDuration = SignedDuration::from_millis(5);
    const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(1000);
    const KEPT_ROOM: usize = 1024;
    const PROMPT_RETRIES: u32 = 3;

    pub fn add(&mut self, key: K) {
        if !self.held.contains(&key) && self.is_ready.insert(key.clone()) {
            self.ready.push_back((key, Instant::now()));
            self.metrics.adds.add(1);
            self.metrics.depth.add(1);
        }
    }

    /// Adds the key at `time`, unless it is already due sooner.
    pub fn add_at(&mut self, key: K, time: Timestamp) {
        if !self.held.contains(&key) && self.due_at.get(&key).is_none_or(|due| time < *due) {
            self.cancel(&key);
            self.due_at.insert(key.clone(), time);
            self.later.insert((time, key));
        }
    }

    fn cancel(&mut self, key: &K) {
        if let Some(entry) = self.due_at.remove_entry(key) {
            self.later.remove(&(entry.1, entry.0));
        }
    }

    /// A plan takes in all that is known of its key, so popping one also cancels its timer.
    pub(crate) fn pop(&mut self, now: Timestamp) -> Option<K> {
        while let Some((_, key)) = self.later.first().filter(|(time, _)| *time <= now).cloned() {
            self.cancel(&key);
            self.held.remove(&key);
            self.add(key);
        }
        let Some((key, since)) = self.ready.pop_front() else {
            // A flood of keys does not keep its memory.
            self.ready.shrink_to(Self::KEPT_ROOM);
            self.is_ready.shrink_to(Self::KEPT_ROOM);
            return None;
        };
        self.metrics.depth.subtract(1);
        self.metrics.wait_seconds.observe(since.elapsed().as_secs_f64());
        self.is_ready.remove(&key);
        self.cancel(&key);
        self.held.remove(&key);
        Some(key)
    }

    pub(crate) fn has_due(&self, now: Timestamp) -> bool {
        !self.ready.is_empty() || self.next_due().is_some_and(|time| time <= now)
    }

    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.later.first().map(|(time, _)| *time)
    }

    /// Tries the key again after a pause that doubles with each failure in a row.
    pub(crate) fn failed(&mut self, key: K, now: Timestamp) {
        let count = self.failures.entry(key.clone()).or_default();
        let pause = Self::FIRST_PAUSE.saturating_mul(1 << (*count).min(20)).min(Self::LONGEST_PAUSE);
        *count += 1;
        self.metrics.retries.add(1);
        self.add_at(key, now.checked_add(pause).unwrap_or(now));
    }

    /// The same for a key that has been popped, but nothing brings it back before the pause is over.
    pub(crate) fn hold(&mut self, key: K, now: Timestamp) {
        self.failed(key.clone(), now);
        self.held.insert(key);
    }

    /// Another writer came first, so a new plan will differ and need not wait, unless this keeps happening.
    pub(crate) fn lost_race(&mut self, key: K, now: Timestamp) {
        if self.failures.get(&key).is_none_or(|count| *count < Self::PROMPT_RETRIES) {
            self.add(key.clone());
        }
        self.failed(key, now);
    }

    pub(crate) fn succeeded(&mut self, key: &K) {
        self.failures.remove(key);
    }
}

impl<K: Clone + Ord + Hash> Extend<K> for Queue<K> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.add(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    #[test]
    fn a_key_waits_once_and_for_its_earliest_time() {
        let mut queue = Queue::default();
        queue.extend(["b", "a", "b"]);
        [30, 10, 20].into_iter().for_each(|time| queue.add_at("c", at(time)));
        assert_eq!([0, 0, 9, 10, 99].map(|time| queue.pop(at(time))), [Some("b"), Some("a"), None, Some("c"), None]);
    }

    #[test]
    fn only_the_first_few_lost_races_are_run_again_at_once() {
        let mut queue = Queue::default();
        let retries = [(); 4].map(|()| {
            queue.lost_race("a", at(0));
            queue.pop(at(0)).is_some()
        });
        assert_eq!((retries, queue.next_due()), ([true, true, true, false], Some(at(40))));
    }

    #[test]
    fn pauses_double_until_a_success() {
        let mut queue = Queue::default();
        let pause = |queue: &mut Queue<&str>| {
            queue.failed("a", at(0));
            queue.next_due().inspect(|due| assert!(queue.pop(*due).is_some())).unwrap().as_millisecond()
        };
        assert_eq!([(); 3].map(|()| pause(&mut queue)), [5, 10, 20]);
        queue.succeeded(&"a");
        assert_eq!(pause(&mut queue), 5);
    }
}
