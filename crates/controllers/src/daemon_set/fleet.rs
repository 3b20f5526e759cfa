//! One DaemonSet's running totals over all nodes, so that a plan looks only at those where something has happened.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::v1::shape::Pod;
use coracle_object::Text;
use coracle_policy::placement::Site;
use coracle_registry::Stored;
use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;

use super::pod::node_of;
use super::post::{Counts, Rules};

const LONGEST_PAUSE_SECONDS: i64 = 900;

#[derive(Default)]
pub(super) struct Fleet {
    /// The set's uid, generation and hash. All here holds only as long as they do.
    basis: (Text, i64, Text),
    records: HashMap<Text, Record>,
    /// The nodes that have changed, or that had something to do or to wait for at the last look.
    restless: BTreeSet<Text>,
    totals: Counts,
    /// The pods that wait for their turn in a rollout, by node.
    pub(super) outdated: BTreeMap<Text, Stored<Pod>>,
    /// The same on nodes that may have no new pod, if the rollout surges.
    pub(super) retiring: BTreeMap<Text, Stored<Pod>>,
}

#[derive(Default)]
struct Record {
    /// The names of the pods here, and perhaps of some that no longer are.
    pods: BTreeSet<Text>,
    counts: Counts,
    backoff: Backoff,
}

/// Keeps the set from fighting a kubelet that fails each of its pods at once.
#[derive(Default)]
struct Backoff {
    /// The uid of the failed pod that was last let go.
    pod: Text,
    at: Timestamp,
    pause_seconds: i64,
}

impl Backoff {
    /// When the failed pod may be deleted, unless that is now.
    fn hold(&mut self, pod: &str, now: Timestamp) -> Option<Timestamp> {
        if self.pod == pod {
            return None;
        }
        let due = coracle_clock::after(self.at, self.pause_seconds);
        if due > now {
            return Some(due);
        }
        let is_forgotten = now > coracle_clock::after(self.at, 2 * LONGEST_PAUSE_SECONDS);
        let pause_seconds = if is_forgotten { 1 } else { LONGEST_PAUSE_SECONDS.min(self.pause_seconds * 2) };
        *self = Self { pod: pod.into(), at: now, pause_seconds };
        None
    }
}

/// What must be done whatever a rollout allows.
#[derive(Default)]
pub(super) struct Duties {
    pub(super) vacant_nodes: Vec<Text>,
    pub(super) unwanted: Vec<Stored<Pod>>,
    pub(super) finished: Vec<Stored<Pod>>,
    pub(super) again_at: Option<Timestamp>,
}

pub(super) fn has_failed(pod: &Stored<Pod>) -> bool {
    pod.selectable("status.phase").is_some_and(|phase| phase == "Failed")
}

fn basis(rules: &Rules<'_>) -> (Text, i64, Text) {
    let metadata = rules.set.metadata();
    (metadata.uid().get().into(), *metadata.generation(), rules.hash.into())
}

impl Fleet {
    pub(super) fn new<'a>(rules: &Rules<'_>, nodes: impl Iterator<Item = &'a Text>, pods: &[Stored<Pod>]) -> Self {
        let mut fleet = Self { basis: basis(rules), restless: nodes.cloned().collect(), ..Self::default() };
        pods.iter().for_each(|pod| fleet.enter(pod));
        fleet
    }

    pub(super) fn is_for(&self, rules: &Rules<'_>) -> bool {
        self.basis == basis(rules)
    }

    pub(super) fn totals(&self) -> &Counts {
        &self.totals
    }

    pub(super) fn disturb(&mut self, node: &str) {
        self.restless.insert(node.into());
    }

    /// Notes a pod that has come, changed or gone.
    pub(super) fn enter(&mut self, pod: &Stored<Pod>) {
        let node = node_of(pod);
        self.disturb(&node);
        self.records.entry(node).or_default().pods.insert(pod.name().into());
    }

    /// The pods that [`Fleet::review`] needs. `find` gives one of the set's by name.
    pub(super) fn restless_pods(&self, find: impl Fn(&str) -> Option<Stored<Pod>>) -> Vec<Stored<Pod>> {
        let records = self.restless.iter().filter_map(|node| self.records.get_key_value(node));
        let names = records.flat_map(|(node, record)| record.pods.iter().map(move |name| (node, name)));
        names.filter_map(|(node, name)| find(name).filter(|pod| node_of(pod) == *node)).collect()
    }

    pub(super) fn review(
        &mut self,
        rules: &Rules<'_>,
        sites: &HashMap<Text, Site>,
        pods: Vec<Stored<Pod>>,
        now: Timestamp,
    ) -> Duties {
        let (mut by_node, mut duties) = (pods.into_iter().into_group_map_by(node_of), Duties::default());
        // An adopted pod may be meant for no node, and is left alone.
        for node in std::mem::take(&mut self.restless).into_iter().filter(|node| !node.is_empty()) {
            let (pods, mut record) =
                (by_node.remove(&node).unwrap_or_default(), self.records.remove(&node).unwrap_or_default());
            record.pods = pods.iter().map(|pod| pod.name().into()).collect();
            let mut post = rules.assess(sites.get(&node), pods, now);
            self.totals.add(&record.counts, -1);
            self.totals.add(&post.counts, 1);
            record.counts = post.counts;

            self.outdated.remove(&node);
            self.retiring.remove(&node);
            let turns = if rules.surges && post.counts.desired == 0 { &mut self.retiring } else { &mut self.outdated };
            turns.extend(post.outdated.map(|pod| (node.clone(), pod)));

            if post.needs_pod || post.again_at.is_some() || post.unwanted.len() + post.finished.len() > 0 {
                self.restless.insert(node.clone());
            }
            for pod in post.finished {
                match has_failed(&pod).then(|| record.backoff.hold(pod.uid(), now)).flatten() {
                    Some(time) => post.again_at = post.again_at.into_iter().chain([time]).min(),
                    None => duties.finished.push(pod),
                }
            }
            duties.vacant_nodes.extend(post.needs_pod.then(|| node.clone()));
            duties.unwanted.extend(post.unwanted);
            duties.again_at = duties.again_at.into_iter().chain(post.again_at).min();
            if !record.pods.is_empty() || record.counts != Counts::default() {
                self.records.insert(node, record);
            }
        }
        duties
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::ago;

    #[test]
    fn the_pause_between_failed_pods_doubles_until_they_are_forgotten() {
        let mut backoff = Backoff::default();
        let pods = [("a", 0), ("a", 0), ("b", 0), ("b", 1), ("c", 2), ("c", 3), ("d", 1804), ("e", 1804)];
        let held = pods.map(|(pod, seconds)| backoff.hold(pod, ago(-seconds)));
        assert_eq!(
            held,
            [None, None, Some(1), None, Some(3), None, None, Some(1805)].map(|due| due.map(|at| ago(-at)))
        );
    }
}
