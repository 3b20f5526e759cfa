//! How long a Job waits after failures before it makes more pods.

use coracle_api::batch::v1::JobSpec;
use coracle_api::core::v1::shape::Pod;
use coracle_object::Text;
use coracle_registry::Stored;
use foldhash::HashSet;
use itertools::Itertools;
use jiff::Timestamp;

use super::attempt::{Attempt, Stage, attempt};
use super::failure_policy::has_failed;

const FIRST_SECONDS: i64 = 10;
const MOST_SECONDS: i64 = 600;

fn retry_at(last_failure: Timestamp, earlier_failures: i64) -> Timestamp {
    coracle_clock::after(last_failure, MOST_SECONDS.min(FIRST_SECONDS << earlier_failures.clamp(0, 16)))
}

/// When the index of this failed pod may have another.
pub(super) fn retry_index_at(pod: &Attempt) -> Timestamp {
    retry_at(pod.end.at, pod.earlier_failures.into_iter().map(i64::from).sum())
}

/// A Job's failures since its last success. As upstream's is, this is forgotten in a restart.
#[derive(Default)]
pub(super) struct Streak {
    failures: i64,
    last_failure: Timestamp,
    /// The uids of the pods that it has taken in, for as long as they are tracked.
    known: HashSet<Text>,
}

impl Streak {
    /// Must be shown each pod that has ended before the pod is released.
    pub(super) fn note(&mut self, spec: JobSpec<'_>, pods: &[Stored<Pod>]) {
        let has_ended = |pod: &Attempt| pod.is_tracked && (pod.stage == Stage::Succeeded || has_failed(spec, pod));
        let ended = pods.iter().filter(|pod| has_ended(attempt(pod)));
        let new = ended.clone().filter(|pod| !self.known.contains(pod.uid())).map(attempt);
        for (at, has_succeeded) in new.map(|pod| (pod.end.at, pod.stage == Stage::Succeeded)).sorted() {
            (self.failures, self.last_failure) = if has_succeeded { (0, at) } else { (self.failures + 1, at) };
        }
        self.known = ended.map(|pod| pod.uid().into()).collect();
    }

    pub(super) fn retry_at(&self) -> Option<Timestamp> {
        (self.failures > 0).then(|| retry_at(self.last_failure, self.failures - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_ten_minutes() {
        let waits = [0, 1, 5, 6, i64::MAX].map(|earlier| retry_at(Timestamp::UNIX_EPOCH, earlier).as_second());
        assert_eq!(waits, [10, 20, 320, 600, 600]);
    }
}
