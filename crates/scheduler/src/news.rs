//! Which changes are worth another try for pods that did not fit.

use coracle_control::Name;
use coracle_object::Text;
use foldhash::HashSet;

use crate::cluster::{Cluster, Node};
use crate::plugins::{self, Plugins};
use crate::pod::{Footprint, Force, Peer, Template};
use crate::refusal::Verdict;
use crate::surroundings::Surroundings;

/// Something that a pod may wait for, besides nodes and other pods.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Subject {
    Claim(Name),
    Volume(Text),
    /// The class itself, its free volumes and its capacity.
    StorageClass(Text),
    StorageDriver(Text),
    DeviceClaim(Name),
    DeviceClass(Text),
    /// Devices that are not any one node's.
    SharedDevices,
}

/// What one change to storage or devices bears on.
#[derive(Default)]
pub(crate) struct Tidings {
    pub(crate) subjects: Vec<Subject>,
    /// Those that may have more to offer.
    pub(crate) nodes: Vec<Text>,
}

/// What has changed since the last round.
#[derive(Default)]
pub(crate) struct News {
    /// Those that are new or changed, or have lost some load.
    nodes: HashSet<Text>,
    /// Whether the domains may be others now, or the namespaces that a term selects.
    has_layout_changed: bool,
    arrived: HashSet<Peer>,
    departed: HashSet<Peer>,
    has_anti_affinity_departed: bool,
    subjects: HashSet<Subject>,
}

impl News {
    pub(crate) fn node_changed(&mut self, node: &str) {
        self.nodes.insert(node.into());
        self.has_layout_changed = true;
    }

    /// It may have more room of some sort, but is otherwise as it was.
    pub(crate) fn node_eased(&mut self, node: &str) {
        self.nodes.insert(node.into());
    }

    pub(crate) fn namespace_relabelled(&mut self) {
        self.has_layout_changed = true;
    }

    pub(crate) fn pod_arrived(&mut self, peer: Peer) {
        self.arrived.insert(peer);
    }

    pub(crate) fn pod_departed(&mut self, node: &str, peer: Peer, footprint: &Footprint) {
        self.nodes.insert(node.into());
        self.departed.insert(peer);
        self.has_anti_affinity_departed |= footprint.terms.iter().any(|term| term.force == Force::Forbids);
        self.subjects.extend(footprint.mounts().iter().map(|mount| Subject::Claim(mount.claim.clone())));
    }

    pub(crate) fn changed(&mut self, subject: Subject) {
        self.subjects.insert(subject);
    }

    pub(crate) fn could_help<'s>(
        &self,
        template: &Template,
        verdict: &Verdict,
        cluster: &Cluster,
        surroundings: impl FnOnce() -> Surroundings<'s>,
    ) -> bool {
        let opens_a_node = || {
            let opens = |plugins: Plugins<'_>| self.opens_a_node(template, &plugins, cluster);
            !self.nodes.is_empty()
                && opens(plugins::by_node_alone(template))
                && (verdict.subjects.is_empty() || opens(plugins::with_claims(template, &surroundings())))
        };
        verdict.subjects.iter().any(|subject| self.subjects.contains(subject))
            || verdict.rests_on_neighbours && self.touches_neighbours(template, cluster)
            || template.nomination.as_ref().is_some_and(|nomination| self.nodes.contains(&nomination.node))
            || verdict.rests_on_error && !self.nodes.is_empty()
            || !verdict.is_outright && opens_a_node()
    }

    fn touches_neighbours(&self, template: &Template, cluster: &Cluster) -> bool {
        let has_term_for = |peer: &Peer, force| {
            template.footprint.terms.iter().any(|term| term.force == force && cluster.term_selects(term, peer))
        };
        let matters_either_way = |peer: &Peer| {
            let mut spreads = template.spread.iter().filter(|spread| spread.is_required);
            has_term_for(peer, Force::Requires)
                || peer.namespace == template.peer.namespace
                    && spreads.any(|spread| peer.matches(spread.selector.as_ref()))
        };
        self.has_layout_changed
            || self.has_anti_affinity_departed
            || self.arrived.iter().chain(&self.departed).any(matters_either_way)
            || self.departed.iter().any(|peer| has_term_for(peer, Force::Forbids))
    }

    /// Whether the pod would fit on a node that has changed, once those that it may preempt had left.
    fn opens_a_node(&self, template: &Template, plugins: &Plugins<'_>, cluster: &Cluster) -> bool {
        let (priority, mut refusals) = (template.footprint.priority, Vec::new());
        let could_preempt = template.may_preempt && cluster.has_pods_below(priority);
        self.nodes.iter().filter_map(|name| cluster.nodes.named(name)).any(|node| {
            let cleared = could_preempt.then(|| {
                let (mut load, residents) = (node.load.clone(), cluster.nodes.residents(node.id));
                let lower = residents.map(|pod| pod.summary::<Footprint>()).filter(|pod| pod.priority < priority);
                lower.for_each(|footprint| load.add(footprint, -1));
                load
            });
            plugins::passes(plugins, Node { load: cleared.as_ref().unwrap_or(node.load), ..node }, &mut refusals)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, template};

    #[test]
    fn only_a_change_that_could_help_wakes_a_pod() {
        let rule = "topologyKey: zone, labelSelector: {matchLabels: {app: db}}";
        let large = "spec: {containers: [{resources: {requests: {cpu: 8}}}]}";
        let seeking = &format!("spec: {{affinity: {{podAffinity: {{REQUIRED: [{{{rule}}}]}}}}}}");
        let avoiding = &seeking.replace("podAffinity", "podAntiAffinity");
        let spread = &format!("spec: {{topologySpreadConstraints: [{{{rule}, whenUnsatisfiable: DoNotSchedule}}]}}");
        let urgent = &large.replace("spec: {", "spec: {priority: 1, ");
        let db = "metadata: {labels: {app: db}}";
        let size = "{status: {allocatable: {cpu: 8, pods: 1}}}";
        let cluster =
            Trial::on(&["small: {}", &format!("large: {size}"), &format!("full: {size}")]).with("full", "{}").cluster;
        for (pod, rests_on_neighbours, (change, subject), wakes) in [
            (large, false, ("node", "large"), true),
            (large, false, ("node", "small"), false),
            (large, false, ("node", "full"), false),
            (urgent, false, ("node", "full"), true),
            (urgent, false, ("node", "small"), false),
            (large, false, ("arrival", db), false),
            (large, false, ("departure", db), false),
            (seeking, true, ("arrival", db), true),
            (seeking, true, ("arrival", "{}"), false),
            (seeking, false, ("arrival", db), false),
            (avoiding, true, ("arrival", db), false),
            (avoiding, true, ("departure", db), true),
            (db, true, ("departure", avoiding), true),
            (spread, true, ("arrival", db), true),
            (spread, true, ("node", "gone"), true),
            (db, false, ("claim", "data"), true),
            (db, false, ("claim", "other"), false),
        ] {
            let mut news = News::default();
            match change {
                "node" => news.node_changed(subject),
                "claim" => news.changed(Subject::Claim(Name::new("", subject))),
                "arrival" => news.pod_arrived(template(subject).peer),
                _ => news.pod_departed("gone", template(subject).peer, &template(subject).footprint),
            }
            let subjects = vec![Subject::Claim(Name::new("", "data"))];
            let verdict = Verdict { rests_on_neighbours, subjects, ..Verdict::default() };
            let could_help = news.could_help(&template(pod), &verdict, &cluster, Surroundings::default);
            assert_eq!(could_help, wakes, "{pod} after {change} of {subject}");
        }
    }
}
