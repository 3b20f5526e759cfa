//! Which changes are worth another try for pods that did not fit.

use coracle_control::Name;
use coracle_object::Text;
use foldhash::HashSet;

use crate::cluster::Cluster;
use crate::plugins;
use crate::pod::{Footprint, Force, Peer, Template};
use crate::refusal::Verdict;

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
    claims: HashSet<Name>,
    has_volume_changed: bool,
}

impl News {
    pub(crate) fn node_changed(&mut self, node: &str) {
        self.nodes.insert(node.into());
        self.has_layout_changed = true;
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
    }

    pub(crate) fn claim_changed(&mut self, claim: Name) {
        self.claims.insert(claim);
    }

    pub(crate) fn volume_changed(&mut self) {
        self.has_volume_changed = true;
    }

    pub(crate) fn could_help(&self, template: &Template, verdict: &Verdict, cluster: &Cluster) -> bool {
        self.touches_storage(template)
            || verdict.rests_on_neighbours && self.touches_neighbours(template, cluster)
            || self.opens_a_node(template, cluster)
    }

    fn touches_storage(&self, template: &Template) -> bool {
        let mut claims = template.claims.iter().map(|claim| Name::new(&template.peer.namespace, &claim.name));
        claims.any(|claim| self.has_volume_changed || self.claims.contains(&claim))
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

    fn opens_a_node(&self, template: &Template, cluster: &Cluster) -> bool {
        let mut nodes = self.nodes.iter().filter_map(|name| cluster.nodes.named(name)).peekable();
        nodes.peek().is_some() && {
            let (plugins, mut refusals) = (plugins::by_node_alone(template), Vec::new());
            nodes.any(|node| plugins::passes(&plugins, node, &mut refusals))
        }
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
        let mounting = "spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}";
        let db = "metadata: {labels: {app: db}}";
        let cluster = Trial::on(&["small: {}", "large: {status: {allocatable: {cpu: 8, pods: 1}}}"]).cluster;
        for (pod, rests_on_neighbours, (change, subject), wakes) in [
            (large, false, ("node", "large"), true),
            (large, false, ("node", "small"), false),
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
            (mounting, false, ("claim", "data"), true),
            (mounting, false, ("claim", "other"), false),
        ] {
            let mut news = News::default();
            match change {
                "node" => news.node_changed(subject),
                "claim" => news.claim_changed(Name::new("", subject)),
                "arrival" => news.pod_arrived(template(subject).peer),
                _ => news.pod_departed("gone", template(subject).peer, &template(subject).footprint),
            }
            let verdict = Verdict { message: "".into(), rests_on_neighbours };
            assert_eq!(news.could_help(&template(pod), &verdict, &cluster), wakes, "{pod} after {change} of {subject}");
        }
    }
}
