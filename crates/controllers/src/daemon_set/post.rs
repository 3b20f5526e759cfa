//! How things stand for one DaemonSet on one node, and what must be done there.

use coracle_api::apps::v1::DaemonSet;
use coracle_api::core::v1::PodDraft;
use coracle_api::core::v1::shape::Pod;
use coracle_policy::placement::{Placement, Site};
use coracle_registry::Stored;
use jiff::Timestamp;

use super::pod::{self, GENERATION_LABEL};
use crate::history::REVISION_LABEL;
use crate::pods::{self, Phase};

/// All that a set asks of each node.
pub(super) struct Rules<'a> {
    pub(super) set: DaemonSet<'a>,
    pub(super) hash: &'a str,
    pub(super) model: PodDraft,
    placement: Placement,
    is_rolling: bool,
    /// Whether a new pod starts before the old one stops.
    pub(super) surges: bool,
}

/// Numbers of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Counts {
    pub(super) desired: i32,
    pub(super) scheduled: i32,
    pub(super) misscheduled: i32,
    pub(super) ready: i32,
    pub(super) available: i32,
    pub(super) updated: i32,
    /// Those that use up a rollout's allowance, of surge or of unavailability.
    pub(super) in_transit: i32,
    /// Those with an available pod, whether or not they should have one.
    pub(super) serving: i32,
}

impl Counts {
    pub(super) fn add(&mut self, other: &Self, times: i32) {
        self.desired += other.desired * times;
        self.scheduled += other.scheduled * times;
        self.misscheduled += other.misscheduled * times;
        self.ready += other.ready * times;
        self.available += other.available * times;
        self.updated += other.updated * times;
        self.in_transit += other.in_transit * times;
        self.serving += other.serving * times;
    }
}

#[derive(Default)]
pub(super) struct Post {
    pub(super) counts: Counts,
    pub(super) needs_pod: bool,
    pub(super) unwanted: Vec<Stored<Pod>>,
    /// These are deleted too, but failed ones no faster than a back-off allows.
    pub(super) finished: Vec<Stored<Pod>>,
    /// An available pod that is out of date, and waits for its turn.
    pub(super) outdated: Option<Stored<Pod>>,
    /// When a pod will become available.
    pub(super) again_at: Option<Timestamp>,
}

impl<'a> Rules<'a> {
    pub(super) fn new(set: DaemonSet<'a>, hash: &'a str) -> Self {
        let (model, strategy) = (pod::model(set, hash), set.spec().update_strategy());
        let is_rolling = strategy.type_() == "RollingUpdate";
        let surge = strategy.rolling_update().or_blank().max_surge().and_then(|surge| surge.of_total_rounded_up(1));
        let surges = is_rolling && surge > Some(0);
        Self { set, hash, placement: Placement::of(model.view().spec()), model, is_rolling, surges }
    }

    fn is_updated(&self, pod: &Stored<Pod>) -> bool {
        let labels = self.model.view().metadata().labels();
        let is_alike = |key| pod.label(key).is_some_and(|value| labels.text(key) == Some(value));
        is_alike(REVISION_LABEL) || is_alike(GENERATION_LABEL)
    }

    /// `site` is `None` for a node that does not exist.
    pub(super) fn assess(&self, site: Option<&Site>, mut pods: Vec<Stored<Pod>>, now: Timestamp) -> Post {
        pods.retain(|pod| !pod.is_being_deleted() || pods::summary(pod).phase != Phase::Finished);
        pods.sort_by_key(|pod| (pod.node().is_empty(), pods::summary(pod).created, !pods::summary(pod).is_ready()));
        let live = pods.iter().filter(|pod| !pod.is_being_deleted()).cloned();
        // The pod garbage collector sees to those that were bound to it.
        let Some(site) = site else {
            return Post { unwanted: live.filter(|pod| pod.node().is_empty()).collect(), ..Post::default() };
        };

        let (min_ready_seconds, should_run) =
            (*self.set.spec().min_ready_seconds(), self.placement.misfit(site).is_none());
        let is_available = |pod: &Stored<Pod>| pods::summary(pod).is_available(min_ready_seconds, now);
        let times = pods.iter().filter_map(|pod| pods::summary(pod).available_at(min_ready_seconds));
        let first = pods.first().filter(|_| should_run);
        let counts = Counts {
            desired: should_run.into(),
            scheduled: first.is_some().into(),
            misscheduled: (!should_run && !pods.is_empty()).into(),
            ready: first.is_some_and(|pod| pods::summary(pod).is_ready()).into(),
            available: first.is_some_and(is_available).into(),
            updated: first.is_some_and(|pod| self.is_updated(pod)).into(),
            ..Counts::default()
        };
        let mut post = Post { counts, again_at: times.filter(|time| *time > now).min(), ..Post::default() };
        if !self.placement.may_stay(site) {
            return Post { unwanted: live.collect(), ..post };
        }

        let (mut old, mut new) = (None, None);
        for pod in live {
            let is_extra = !self.surges && (old.is_some() || new.is_some());
            let place = if self.is_updated(&pod) { &mut new } else { &mut old };
            if pods::summary(&pod).phase == Phase::Finished {
                post.finished.push(pod);
            } else if is_extra || place.is_some() {
                post.unwanted.push(pod);
            } else {
                *place = Some(pod);
            }
        }
        post.counts.serving = old.as_ref().or(new.as_ref()).is_some_and(is_available).into();
        let is_down = post.counts.serving == 0 && (should_run || !pods.is_empty());
        post.counts.in_transit = (is_down && !self.surges).into();
        match (old, new) {
            (None, None) => post.needs_pod = should_run && (pods.is_empty() || self.surges && post.finished.is_empty()),
            (Some(old), Some(new)) if is_available(&new) || !pods::summary(&old).is_ready() => post.unwanted.push(old),
            (Some(_), Some(_)) => post.counts.in_transit = 1,
            (Some(_), None) if self.surges && !post.finished.is_empty() => post.counts.in_transit = 1,
            (Some(old), None) if self.is_rolling && is_available(&old) => post.outdated = Some(old),
            // An old pod that is not available need not wait for its turn.
            (Some(_), None) if self.surges && should_run => post.needs_pod = true,
            (Some(old), None) if self.is_rolling => post.unwanted.push(old),
            (Some(_), None) | (None, Some(_)) => {}
        }
        post
    }
}

#[cfg(test)]
pub(super) mod tests {
    use coracle_api::apps::v1::shape;
    use coracle_api::core::v1::NodeDraft;
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;
    use crate::testing::{NOW, ago};

    pub(in super::super) const SURGE: &str = "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";

    pub(in super::super) fn set(spec: &str) -> Stored<shape::DaemonSet> {
        stored(&format!("{{metadata: {{name: agent}}, spec: {{{spec}}}}}"))
    }

    pub(in super::super) fn site(name: &str, taint: &str) -> Site {
        let node = format!("{{metadata: {{name: '{name}'}}, spec: {{taints: [{taint}]}}}}");
        Site::of(NodeDraft::from_yaml(&node).unwrap().view())
    }

    /// Its name, which begins with its revision, and then words for how it differs from a pod that is ready.
    pub(in super::super) fn pod(node: &str, text: &str) -> Stored<Pod> {
        let words = text.split(' ').collect_vec();
        let (name, has) = (words[0], |word| words.contains(&word));
        let phase = ["Pending", "Failed"].into_iter().find(|phase| has(phase)).unwrap_or("Running");
        stored(&format!(
            "metadata: {{name: {name}, uid: {name}, labels: {{{REVISION_LABEL}: {}}}, deletionTimestamp: {}}}\n\
             spec: {{nodeName: '{}'}}\n\
             status: {{phase: {phase}, conditions: [{{type: Ready, status: '{}', lastTransitionTime: {}}}]}}",
            &name[..3],
            if has("deleted") { NOW.to_string() } else { "null".into() },
            if has("unbound") { "" } else { node },
            if phase == "Running" { "True" } else { "False" },
            ago(5),
        ))
    }

    #[test]
    fn each_node_is_brought_to_one_pod_of_the_latest_revision() {
        let (keeps_off, evicts) = ("{key: a, effect: NoSchedule}", "{key: a, effect: NoExecute}");
        let cases: &[(&str, &str, &[&str], &str)] = &[
            ("", "", &[], "create transit"),
            ("", "{key: node.kubernetes.io/unreachable, effect: NoExecute}", &[], "create transit"),
            ("", keeps_off, &[], ""),
            ("", keeps_off, &["new"], ""),
            ("", evicts, &["new", "old deleted"], "-new"),
            ("template: {spec: {nodeSelector: {a: b}}}", "", &["new"], "-new"),
            ("", "", &["new1 unbound", "new2"], "-new1"),
            ("", "", &["new Failed"], "!new transit"),
            ("", "", &["new Failed deleted"], "create transit"),
            ("", "", &["old deleted"], "transit"),
            ("", "", &["old"], "waits"),
            ("", "", &["old Pending"], "-old transit"),
            ("minReadySeconds: 6", "", &["new"], "transit"),
            ("updateStrategy: {type: OnDelete}", "", &["old"], ""),
            (SURGE, "", &["old"], "waits"),
            (SURGE, "", &["old deleted"], "create"),
            (SURGE, "", &["old Pending"], "create"),
            (SURGE, keeps_off, &["old Pending"], "-old"),
            (SURGE, "", &["old", "new Pending"], "transit"),
            (SURGE, "", &["old", "new Failed"], "!new transit"),
            (SURGE, "", &["old Pending", "new Pending"], "-old"),
            (SURGE, "", &["old", "new1", "new2"], "-new2 -old"),
        ];
        for (spec, taint, pods, want) in cases {
            let (set, pods) = (set(spec), pods.iter().map(|text| pod("n", text)).collect());
            let post = Rules::new(set.view(), "new").assess(Some(&site("n", taint)), pods, NOW);
            let deleted = post.unwanted.iter().map(|pod| format!("-{}", pod.name()));
            let finished = post.finished.iter().map(|pod| format!("!{}", pod.name()));
            let flags = [
                ("create", post.needs_pod),
                ("waits", post.outdated.is_some()),
                ("transit", post.counts.in_transit > 0),
            ];
            let flags = flags.into_iter().filter(|(_, holds)| *holds).map(|(word, _)| word.into());
            assert_eq!(deleted.chain(finished).chain(flags).join(" "), *want, "{spec} {taint}");
        }
    }

    #[test]
    fn a_pod_that_waits_for_a_node_that_has_gone_is_deleted() {
        let post =
            Rules::new(set("").view(), "new").assess(None, vec![pod("n", "new1"), pod("n", "new2 unbound")], NOW);
        assert_eq!(
            (post.unwanted.iter().map(|pod| pod.name()).join(" "), post.counts),
            ("new2".into(), Counts::default())
        );
    }
}
