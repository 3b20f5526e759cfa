//! Upstream's InterPodAffinity.

use std::collections::BTreeMap;

use coracle_object::Text;

use super::tally::Tally;
use super::{FULL_MARKS, Finalist, Plugin, Shift};
use crate::cluster::{Cluster, Node};
use crate::pod::{Footprint, Force, Peer, Template, Term};
use crate::refusal::Refusal;

/// One tally for each topology key that is in use.
#[derive(Default)]
struct Tallies(BTreeMap<Text, Tally>);

impl Tallies {
    fn for_term(&mut self, term: &Term, cluster: &Cluster) -> &mut Tally {
        self.0.entry(term.topology_key.clone()).or_insert_with(|| Tally::new(cluster, &term.topology_key))
    }

    /// Adds `weight` for each pod that is wanted, be it placed already or of the template.
    fn count(
        &mut self,
        term: &Term,
        weight: i64,
        template: &Template,
        cluster: &Cluster,
        is_wanted: impl Fn(&Peer) -> bool,
    ) {
        let tally = self.for_term(term, cluster);
        tally.step += weight * i64::from(is_wanted(&template.peer));
        cluster.peers.find(is_wanted).for_each(|(_, node, pods)| tally.add(node, weight * pods));
    }

    /// Adds the weight of each term that selects the template, be it held by a placed pod or by the template itself.
    fn count_holders(&mut self, template: &Template, cluster: &Cluster, weight: impl Fn(Force) -> i64) {
        let applies = |term: &Term| weight(term.force) != 0 && cluster.term_selects(term, &template.peer);
        for term in template.footprint.terms.iter().filter(|term| applies(term)) {
            self.for_term(term, cluster).step += weight(term.force);
        }
        for (term, node, pods) in cluster.terms.find(applies) {
            self.for_term(term, cluster).add(node, weight(term.force) * pods);
        }
    }

    fn at(&self, node: Node<'_>) -> impl Iterator<Item = Option<i64>> {
        self.0.values().map(move |tally| tally.at(node.id))
    }

    fn sum(&self, node: Node<'_>) -> i64 {
        self.at(node).flatten().sum()
    }

    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        self.0.values().for_each(|tally| tally.traits(node.id, traits));
    }

    fn placed(&mut self, node: Node<'_>) {
        self.0.values_mut().for_each(|tally| tally.placed(node.id));
    }
}

pub(super) struct Required<'a> {
    template: &'a Template,
    /// The pods that it must be near. Upstream looks for one pod that meets all such terms at once.
    sought: Tallies,
    /// Whether it meets those terms itself. The first of such a group may go anywhere.
    seeks_its_like: bool,
    /// The sum of `sought` over all domains.
    found: i64,
    avoided: Tallies,
    /// The pods that must not have it near them.
    avoiding: Tallies,
}

fn terms_with(force: Force, footprint: &Footprint) -> impl Iterator<Item = &Term> {
    footprint.terms.iter().filter(move |term| term.force == force)
}

fn is_sought(peer: &Peer, template: &Template, cluster: &Cluster) -> bool {
    !peer.is_nominee && terms_with(Force::Requires, &template.footprint).all(|term| cluster.term_selects(term, peer))
}

impl<'a> Required<'a> {
    pub(super) fn new(template: &'a Template, cluster: &Cluster) -> Option<Self> {
        let (is_sought, terms) =
            (|peer: &Peer| is_sought(peer, template, cluster), |force| terms_with(force, &template.footprint));
        let (sought, avoided, avoiding) = Default::default();
        let mut plugin =
            Self { template, sought, seeks_its_like: is_sought(&template.peer), found: 0, avoided, avoiding };
        for term in terms(Force::Requires) {
            if !plugin.sought.0.contains_key(&term.topology_key) {
                plugin.sought.count(term, 1, template, cluster, is_sought);
            }
        }
        plugin.found = plugin.sought.0.values().flat_map(|tally| &tally.counts).sum();
        for term in terms(Force::Forbids) {
            plugin.avoided.count(term, 1, template, cluster, |peer| cluster.term_selects(term, peer));
        }
        plugin.avoiding.count_holders(template, cluster, |force| (force == Force::Forbids).into());
        [&plugin.sought, &plugin.avoided, &plugin.avoiding]
            .iter()
            .any(|tallies| !tallies.0.is_empty())
            .then_some(plugin)
    }
}

impl<'a> Plugin<'a> for Required<'a> {
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        [&self.sought, &self.avoided, &self.avoiding].iter().for_each(|tallies| tallies.traits(node, traits));
    }

    fn filter_in_context(&self, node: Node<'_>) -> Option<Refusal<'a>> {
        let is_first = self.seeks_its_like && self.found == 0;
        if !self.sought.at(node).all(|pods| pods.is_some_and(|pods| pods > 0 || is_first)) {
            Some(Refusal::PodAffinity)
        } else if self.avoided.sum(node) > 0 {
            Some(Refusal::PodAntiAffinity)
        } else {
            (self.avoiding.sum(node) > 0).then_some(Refusal::OthersAntiAffinity)
        }
    }

    fn placed(&mut self, node: Node<'_>) {
        self.found += self.sought.0.values().map(|tally| tally.step).sum::<i64>();
        [&mut self.sought, &mut self.avoided, &mut self.avoiding].into_iter().for_each(|tallies| tallies.placed(node));
    }

    fn suppose(&mut self, &Shift { node, peer, footprint, pods, cluster }: &Shift<'_>) {
        if is_sought(peer, self.template, cluster) {
            for tally in self.sought.0.values_mut().filter(|tally| tally.at(node).is_some()) {
                tally.add(node, pods);
                self.found += pods;
            }
        }
        let both_ways =
            [(&mut self.avoided, &self.template.footprint, peer), (&mut self.avoiding, footprint, &self.template.peer)];
        for (tallies, holder, other) in both_ways {
            for term in terms_with(Force::Forbids, holder).filter(|term| cluster.term_selects(term, other)) {
                tallies.for_term(term, cluster).add(node, pods);
            }
        }
    }
}

/// The sum of the pod's preferences about others, and of theirs about it.
pub(super) struct Preferred(Tallies);

impl Preferred {
    const WEIGHT: i64 = 2;

    pub(super) fn new(template: &Template, cluster: &Cluster) -> Option<Self> {
        let mut appeal = Tallies::default();
        for term in &template.footprint.terms {
            if let Force::Prefers(weight) = term.force {
                appeal.count(term, weight, template, cluster, |peer| cluster.term_selects(term, peer));
            }
        }
        appeal.count_holders(template, cluster, |force| match force {
            Force::Prefers(weight) => weight,
            Force::Requires => 1,
            Force::Forbids => 0,
        });
        (!appeal.0.is_empty()).then_some(Self(appeal))
    }
}

impl Plugin<'_> for Preferred {
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        self.0.traits(node, traits);
    }

    fn compare(&self, finalists: &mut [Finalist<'_>]) {
        let appeals = || finalists.iter().map(|finalist| self.0.sum(finalist.node));
        if let Some((least, most)) = appeals().min().zip(appeals().max()).filter(|(least, most)| least < most) {
            for finalist in finalists {
                finalist.score += Self::WEIGHT * (FULL_MARKS * (self.0.sum(finalist.node) - least) / (most - least));
            }
        }
    }

    fn placed(&mut self, node: Node<'_>) {
        self.0.placed(node);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    const DB: &str = "metadata: {labels: {app: db}}";

    fn term(app: &str, more: &str) -> String {
        format!("{{topologyKey: zone, labelSelector: {{matchLabels: {{app: {app}}}}}, {more}}}")
    }

    fn requiring(app: &str, kind: &str, terms: &str) -> String {
        format!("{{metadata: {{labels: {{app: {app}}}}}, spec: {{affinity: {{{kind}: {{REQUIRED: [{terms}]}}}}}}}}")
    }

    fn preferring(app: &str, kind: &str, term: &str) -> String {
        requiring(app, kind, &format!("{{weight: 1, podAffinityTerm: {term}}}")).replace("REQUIRED", "PREFERRED")
    }

    fn zones() -> Trial {
        Trial::on(&[
            "a: {metadata: {labels: {zone: east}}}",
            "b: {metadata: {labels: {zone: west}}}",
            "c: {metadata: {labels: {zone: west}}}",
        ])
    }

    #[test]
    fn a_pod_goes_near_one_that_meets_all_its_terms() {
        let lonely = "0/3 nodes are available: 3 node(s) didn't match pod affinity rules.";
        let seeking = |terms: &str| requiring("web", "podAffinity", terms);
        zones().with("b", DB).with("a", "metadata: {namespace: other, labels: {app: cache}}").check(&[
            (&seeking(&term("db", "")), "c"),
            (&seeking(&term("cache", "")), lonely),
            (&seeking(&term("cache", "namespaces: [other]")), "a"),
            (&seeking(&term("cache", "namespaceSelector: {}")), "a"),
            (&seeking(&term("db", "namespaces: [other]")), lonely),
            (&seeking(&format!("{}, {}", term("db", ""), term("web", ""))), lonely),
            (&seeking("{topologyKey: zone}"), lonely),
        ]);
    }

    #[test]
    fn the_first_of_a_group_goes_anywhere_and_the_rest_follow() {
        assert_eq!(zones().place(&requiring("web", "podAffinity", &term("web", "")), 3), "a a a");
    }

    #[test]
    fn anti_affinity_holds_both_ways() {
        assert_eq!(
            zones().place(&requiring("db", "podAntiAffinity", &term("db", "")), 3),
            "a b 0/3 nodes are available: 3 node(s) didn't match pod anti-affinity rules."
        );
        let shy = requiring("web", "podAntiAffinity", &term("db", ""));
        zones().with("b", &shy).check(&[(DB, "a")]);
        zones().with("a", &shy).with("b", &shy).check(&[
            (DB, "0/3 nodes are available: 3 node(s) didn't satisfy existing pods anti-affinity rules."),
            ("{}", "c"),
        ]);
    }

    #[test]
    fn preferences_hold_both_ways() {
        zones().with("a", DB).check(&[(&preferring("web", "podAffinity", &term("db", "")), "a")]);
        zones().with("b", DB).with("a", "{}").check(&[(&preferring("web", "podAntiAffinity", &term("db", "")), "a")]);
        zones().with("a", &preferring("web", "podAffinity", &term("db", ""))).check(&[(DB, "a"), ("{}", "b")]);
        zones().with("a", &requiring("web", "podAffinity", &term("db", ""))).check(&[(DB, "a")]);
    }
}
