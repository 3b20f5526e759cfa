//! Which pods a set gives up first: those that are doing least, and then those that are newest.

use std::cmp::Reverse;

use coracle_api::core::v1::shape::Pod;
use coracle_registry::Stored;
use itertools::Itertools;
use jiff::Timestamp;

use crate::pods::{self, Readiness};

/// `relatives` are all the pods of the same workload. Of two pods, the one that shares its node with more goes first.
pub(super) fn sort(pods: &mut [Stored<Pod>], relatives: &[Stored<Pod>], now: Timestamp) {
    let crowds = relatives.iter().filter(|pod| pods::is_active(pod)).counts_by(|pod| pod.node());
    // Ages count by their power of two, so that pods of about one age go in no order of age.
    let age = |since: Option<Timestamp>| now.duration_since(since?).as_nanos().checked_ilog2();
    pods.sort_by_cached_key(|pod| {
        let summary = pods::summary(pod);
        let ready_for = match summary.readiness {
            Readiness::Unready => None,
            Readiness::Ready(since) => age(since),
        };
        (
            (!pod.node().is_empty(), summary.phase, summary.is_ready()),
            summary.deletion_cost,
            Reverse(crowds.get(pod.node()).copied()),
            ready_for,
            Reverse(summary.restarts),
            age(summary.created),
            pod.uid().to_owned(),
        )
    });
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago};

    /// A pod that has long been running and ready on the node `n`, but for the changes that are given.
    fn pod(uid: &str, changes: &[(&str, &str)]) -> Stored<Pod> {
        let text = format!(
            "metadata: {{uid: {uid}, creationTimestamp: CREATED, annotations: {{controller.kubernetes.io/pod-deletion-cost: '0'}}}}\n\
             spec: {{nodeName: n1, initContainers: [{{name: side, restartPolicy: Always}}, {{name: once}}]}}\n\
             status: {{phase: Running, conditions: [{{type: Ready, status: 'True', lastTransitionTime: READY}}],\n  \
               containerStatuses: [{{name: main}}], initContainerStatuses: [{{name: side }}, {{name: once }}]}}"
        );
        let text = changes.iter().fold(text, |text, (from, to)| text.replace(from, to));
        stored(&text.replace("CREATED", &ago(1000).to_string()).replace("READY", &ago(1000).to_string()))
    }

    #[test]
    fn each_rule_outranks_those_after_it() {
        let recently = ago(10).to_string();
        let rules = [
            ("nodeName: n1", "nodeName: ''"),
            ("Running", "Pending"),
            ("Running", "Unknown"),
            ("'True'", "'False'"),
            ("'0'", "'-1'"),
            ("n1", "crowded"),
            ("READY", &recently),
            ("name: main", "name: main, restartCount: 1"),
            ("name: side }", "name: side, restartCount: 9}"),
            ("CREATED", &recently),
        ];
        let relatives = ["n1", "crowded", "crowded"].map(|node| pod("r", &[("n1", node)]));
        for (at, rule) in rules.iter().enumerate() {
            let mut pair = [pod("a", &rules[at + 1..]), pod("z", &[*rule])];
            sort(&mut pair, &relatives, NOW);
            assert_eq!(pair[0].uid(), "z", "{rule:?}");
        }
    }

    #[test]
    fn the_uid_decides_between_pods_that_differ_in_nothing_that_counts() {
        let a_little_later = ago(900).to_string();
        for change in [("READY", &*a_little_later), ("name: once }", "name: once, restartCount: 9}")] {
            let mut pair = [pod("z", &[change]), pod("a", &[])];
            sort(&mut pair, &[], NOW);
            assert_eq!(pair[0].uid(), "a", "{change:?}");
        }
    }
}
