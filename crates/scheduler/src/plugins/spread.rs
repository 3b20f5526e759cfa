//! Upstream's PodTopologySpread.

use std::collections::BTreeMap;

use coracle_object::Text;
use coracle_object::selector::LabelSelector;

use super::tally::Tally;
use super::{FULL_MARKS, Finalist, Plugin, Shift};
use crate::cluster::{Cluster, Node, NodeId};
use crate::pod::{Peer, Spread, Template};
use crate::refusal::Refusal;

const HOSTNAME: &str = "kubernetes.io/hostname";
/// The keys and skews by which a pod that states no constraint is spread from its kin.
const DEFAULTS: [(&str, i64); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

/// Counts the pods that `spread` selects, on the nodes that `takes_part` lets in.
fn tally(spread: &Spread, template: &Template, cluster: &Cluster, takes_part: impl Fn(Node<'_>) -> bool) -> Tally {
    let counts = |peer: &Peer| is_counted(spread, template, peer);
    let mut tally = Tally { step: counts(&template.peer).into(), ..Tally::new(cluster, &spread.topology_key) };
    for (_, node, pods) in cluster.peers.find(counts) {
        if cluster.nodes.get(node).is_some_and(&takes_part) {
            tally.add(node, pods);
        }
    }
    tally
}

fn is_counted(spread: &Spread, template: &Template, peer: &Peer) -> bool {
    // Upstream counts nothing for a blank selector, though it matches the pod itself.
    let selector = spread.selector.as_ref().filter(|selector| !selector.is_empty());
    peer.namespace == template.peer.namespace && !peer.is_being_deleted && peer.matches(selector)
}

fn is_included(spread: &Spread, template: &Template, node: Node<'_>) -> bool {
    let (placement, site) = (&template.placement, &node.offer.site);
    (!spread.honours_affinity || placement.selects(site)) && (!spread.honours_taints || placement.tolerates(site))
}

/// Tells whether a node has the label of each of these constraints.
fn labelled_for(spreads: &[&Spread], cluster: &Cluster) -> impl Fn(Node<'_>) -> bool + use<> {
    let topologies: Vec<_> = spreads.iter().map(|spread| cluster.nodes.topology(&spread.topology_key)).collect();
    move |node| topologies.iter().all(|topology| topology.domain(node.id).is_some())
}

/// The constraints that say `DoNotSchedule`.
pub(super) struct Required<'a>(Vec<Limit<'a>>, &'a Template);

struct Limit<'a> {
    spread: &'a Spread,
    tally: Tally,
    /// How far above the emptiest domain one may be before it takes this pod.
    leeway: i64,
    /// How many of the domains that take part have each count. It is left empty if they are too few.
    domains_by_count: BTreeMap<i64, usize>,
}

impl Limit<'_> {
    fn add(&mut self, node: NodeId, pods: i64) {
        if let Some(count) = self.tally.at(node)
            && let Some(domains) = self.domains_by_count.remove(&count)
        {
            self.domains_by_count.extend((domains > 1).then_some((count, domains - 1)));
            *self.domains_by_count.entry(count + pods).or_default() += 1;
        }
        self.tally.add(node, pods);
    }
}

impl<'a> Required<'a> {
    pub(super) fn new(template: &'a Template, cluster: &Cluster) -> Option<Self> {
        let spreads: Vec<_> = template.spread.iter().filter(|spread| spread.is_required).collect();
        let is_labelled = labelled_for(&spreads, cluster);
        let limit = |spread: &&'a Spread| {
            let takes_part = |node: Node<'_>| is_labelled(node) && is_included(spread, template, node);
            let tally = tally(spread, template, cluster, takes_part);
            let (mut is_seen, mut domains_by_count) = (vec![false; tally.counts.len()], BTreeMap::new());
            for node in cluster.nodes.iter() {
                if let Some(domain) =
                    tally.topology.domain(node.id).filter(|domain| !is_seen[*domain] && takes_part(node))
                {
                    is_seen[domain] = true;
                    *domains_by_count.entry(tally.counts[domain]).or_default() += 1;
                }
            }
            if (domains_by_count.values().sum::<usize>() as i64) < spread.min_domains {
                domains_by_count.clear();
            }
            let leeway = spread.max_skew - i64::from(template.peer.matches(spread.selector.as_ref()));
            Limit { spread, tally, leeway, domains_by_count }
        };
        (!spreads.is_empty()).then(|| Self(spreads.iter().map(limit).collect(), template))
    }
}

impl<'a> Plugin<'a> for Required<'a> {
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        self.0.iter().for_each(|limit| limit.tally.traits(node.id, traits));
    }

    fn filter_in_context(&self, node: Node<'_>) -> Option<Refusal<'a>> {
        self.0.iter().find_map(|limit| {
            let Some(count) = limit.tally.at(node.id) else { return Some(Refusal::SpreadLabelMissing) };
            let fewest = limit.domains_by_count.keys().next().unwrap_or(&0);
            (count - fewest > limit.leeway).then_some(Refusal::SpreadTooUneven)
        })
    }

    fn placed(&mut self, node: Node<'_>) {
        self.0.iter_mut().for_each(|limit| limit.add(node.id, limit.tally.step));
    }

    fn suppose(&mut self, shift: &Shift<'_>) {
        // The pods of a node that lacks a label were never counted.
        if self.0.iter().all(|limit| limit.tally.at(shift.node).is_some()) {
            let limits = self.0.iter_mut().filter(|limit| is_counted(limit.spread, self.1, shift.peer));
            limits.for_each(|limit| limit.add(shift.node, shift.pods));
        }
    }
}

/// The constraints that say `ScheduleAnyway`, or else the default ones.
pub(super) struct Preferred {
    wishes: Vec<Wish>,
    /// Whether a node that lacks any of the labels gets no score.
    needs_every_label: bool,
}

struct Wish {
    tally: Tally,
    max_skew: i64,
    is_by_hostname: bool,
}

impl Preferred {
    const WEIGHT: i64 = 2;

    pub(super) fn new(template: &Template, kin: &LabelSelector, cluster: &Cluster) -> Option<Self> {
        let needs_every_label = !template.spread.is_empty();
        let by_default = |(key, max_skew)| Spread {
            is_required: false,
            topology_key: Text::new_static(key),
            selector: Some(kin.clone()),
            max_skew,
            min_domains: 1,
            honours_affinity: true,
            honours_taints: false,
        };
        let defaults = (!needs_every_label && !kin.is_empty()).then(|| DEFAULTS.map(by_default));
        let spreads: Vec<_> =
            template.spread.iter().chain(defaults.iter().flatten()).filter(|spread| !spread.is_required).collect();
        let is_labelled = labelled_for(&spreads, cluster);
        let wish = |spread: &&Spread| {
            let takes_part =
                |node: Node<'_>| (!needs_every_label || is_labelled(node)) && is_included(spread, template, node);
            let is_by_hostname = spread.topology_key == HOSTNAME;
            Wish { tally: tally(spread, template, cluster, takes_part), max_skew: spread.max_skew, is_by_hostname }
        };
        (!spreads.is_empty()).then(|| Self { wishes: spreads.iter().map(wish).collect(), needs_every_label })
    }

    fn scores(&self, node: Node<'_>) -> bool {
        !self.needs_every_label || self.wishes.iter().all(|wish| wish.tally.at(node.id).is_some())
    }
}

impl Wish {
    /// What one pod counts for. It is more where there are more domains to choose from, since each then holds fewer.
    fn weight(&self, finalists: &[&mut Finalist<'_>]) -> f64 {
        let (topology, mut solitary, mut shared) = (&self.tally.topology, 0, Vec::new());
        for finalist in finalists {
            let domain = topology.domain(finalist.node.id);
            if self.is_by_hostname || domain.is_some_and(|domain| topology.is_solitary(domain)) {
                solitary += finalist.cohort_size;
            } else {
                shared.push(domain);
            }
        }
        shared.sort_unstable();
        shared.dedup();
        ((solitary + shared.len() + 2) as f64).ln()
    }
}

impl Plugin<'_> for Preferred {
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        self.wishes.iter().for_each(|wish| wish.tally.traits(node.id, traits));
    }

    fn compare(&self, finalists: &mut [Finalist<'_>]) {
        let finalists: Vec<_> = finalists.iter_mut().filter(|finalist| self.scores(finalist.node)).collect();
        let weights: Vec<f64> = self.wishes.iter().map(|wish| wish.weight(&finalists)).collect();
        let crowding = |node: Node<'_>| {
            let by_wish = |(wish, weight): (&Wish, &f64)| {
                Some(wish.tally.at(node.id)? as f64 * weight + (wish.max_skew - 1) as f64)
            };
            self.wishes.iter().zip(&weights).filter_map(by_wish).sum::<f64>().round() as i64
        };
        let crowding: Vec<i64> = finalists.iter().map(|finalist| crowding(finalist.node)).collect();
        let Some((least, most)) = crowding.iter().min().zip(crowding.iter().max()) else { return };
        for (finalist, own) in finalists.into_iter().zip(&crowding) {
            finalist.score +=
                Self::WEIGHT * (FULL_MARKS * (most + least - own)).checked_div(*most).unwrap_or(FULL_MARKS);
        }
    }

    fn placed(&mut self, node: Node<'_>) {
        if self.scores(node) {
            self.wishes.iter_mut().for_each(|wish| wish.tally.placed(node.id));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    const WEB: &str = "metadata: {labels: {app: web}}";

    fn spread(when: &str, constraint: &str, spec: &str) -> String {
        let rule = "maxSkew: 1, topologyKey: zone, labelSelector: {matchLabels: {app: web}}";
        format!(
            "{{{WEB}, spec: {{topologySpreadConstraints: [{{whenUnsatisfiable: {when}, {rule}, {constraint}}}], {spec}}}}}"
        )
    }

    fn zones() -> Trial {
        Trial::on(&[
            "a: {metadata: {labels: {zone: east, disk: ssd}}}",
            "b: {metadata: {labels: {zone: east, disk: ssd}}}",
            "c: {metadata: {labels: {zone: west}}}",
            "d: {}",
        ])
    }

    #[test]
    fn no_domain_gets_further_ahead_than_its_skew() {
        let selecting = "nodeSelector: {disk: ssd}";
        assert_eq!(zones().place(&spread("DoNotSchedule", "", ""), 6), "a c b c a c");
        assert_eq!(zones().place(&spread("DoNotSchedule", "", selecting), 3), "a b a");
        assert_eq!(
            zones().place(&spread("DoNotSchedule", "nodeAffinityPolicy: Ignore", selecting), 2),
            "a 0/4 nodes are available: 2 node(s) didn't match Pod's node affinity/selector, \
             2 node(s) didn't match pod topology spread constraints."
        );
        assert_eq!(
            zones().place(&spread("DoNotSchedule", "minDomains: 3", ""), 3),
            "a c 0/4 nodes are available: 1 node(s) didn't match pod topology spread constraints (missing required label), \
             3 node(s) didn't match pod topology spread constraints."
        );
    }

    #[test]
    fn a_tainted_domain_holds_the_others_back_unless_taints_are_honoured() {
        let tainted = "b: {metadata: {labels: {zone: west}}, spec: {taints: [{key: k, effect: NoSchedule}]}}";
        Trial::on(&["a: {metadata: {labels: {zone: east}}}", tainted]).with("a", WEB).check(&[
            (&spread("DoNotSchedule", "nodeTaintsPolicy: Honor", ""), "a"),
            (
                &spread("DoNotSchedule", "", ""),
                "0/2 nodes are available: 1 node(s) didn't match pod topology spread constraints, 1 node(s) had untolerated taint(s).",
            ),
        ]);
    }

    #[test]
    fn only_live_pods_of_the_same_namespace_count() {
        for (resident, node) in [
            (WEB, "c"),
            ("metadata: {labels: {app: web}, namespace: other}", "b"),
            ("metadata: {labels: {app: web}, deletionTimestamp: '2024-01-01T00:00:00Z'}", "b"),
        ] {
            let pods = ["DoNotSchedule", "ScheduleAnyway"].map(|when| spread(when, "", ""));
            zones().with("a", resident).check(&[(&pods[0], node), (&pods[1], node)]);
        }
    }

    #[test]
    fn a_wish_is_followed_but_stops_no_pod() {
        assert_eq!(zones().place(&spread("ScheduleAnyway", "", ""), 4), "a c b c");
        assert_eq!(Trial::on(&["a: {}"]).place(&spread("ScheduleAnyway", "", ""), 2), "a a");
    }

    #[test]
    fn kin_spread_by_default_even_onto_a_fuller_node() {
        let nodes =
            || Trial::on(&["a: {}", "b: {}"]).with("b", "spec: {containers: [{resources: {requests: {cpu: 2}}}]}");
        assert_eq!(nodes().place(WEB, 2), "a a");
        assert_eq!(nodes().with_kin("app=web").place(WEB, 2), "a b");
    }
}
