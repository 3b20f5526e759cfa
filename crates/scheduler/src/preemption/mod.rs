//! Chooses pods of lower priority to make way for those that do not fit.

mod budgets;
mod victims;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(crate) use budgets::Budgets;
use coracle_api::core::v1::shape::Pod;
use coracle_object::Text;
use coracle_registry::Stored;
pub(crate) use victims::Tenure;

use self::victims::{Trial, lower_than};
use crate::cluster::{Cluster, NodeId};
use crate::plugins;
use crate::pod::Template;
use crate::refusal::{self, Refusal};
use crate::surroundings::Surroundings;

/// The search ends once this many nodes would do, or a tenth of those contested, and one of them breaks no budget.
const ENOUGH_NODES: usize = 100;

/// Room for one pod.
pub(crate) struct Preemption {
    pub(crate) node: Text,
    pub(crate) victims: Vec<Stored<Pod>>,
}

/// Why no pod's going would help.
pub(crate) struct Futility {
    pub(crate) message: Text,
    pub(crate) rests_on_neighbours: bool,
}

/// Makes room for at least one pod, and at most `count`. It leaves `cluster` as it was.
pub(crate) fn preempt(
    template: &Template,
    surroundings: &Surroundings<'_>,
    contested: &[NodeId],
    count: usize,
    cluster: &mut Cluster,
    budgets: &mut Budgets<'_>,
) -> Result<Vec<Preemption>, Futility> {
    let priority = template.footprint.priority;
    let least = |id: &NodeId| Some((lower_than(priority, *id, cluster).map(|(_, it)| it.priority).min()?, *id));
    let mut hosts =
        Vec::from_iter(cluster.has_pods_below(priority).then_some(contested).into_iter().flatten().filter_map(least));
    let mut counts = refusal::Counts::from_iter([
        (Refusal::PreemptionIsFutile, cluster.nodes.count() - contested.len()),
        (Refusal::NoVictims, contested.len() - hosts.len()),
    ]);
    if hosts.is_empty() {
        return Err(Futility { message: refusal::counted(cluster.nodes.count(), &counts), rests_on_neighbours: false });
    }
    // A pod keeps its nomination for as long as that would do, so that it does not clear one node after another.
    let nominated = template.nomination.as_ref().and_then(|it| cluster.nodes.named(&it.node)).map(|node| node.id);
    hosts.sort_by_key(|(least, id)| (Some(*id) != nominated, *least));

    let mut trial = Trial::new(template, plugins::all(template, surroundings, cluster));
    let (mut best, enough) = (BinaryHeap::new(), ENOUGH_NODES.max(contested.len() / 10).max(count));
    for (_, id) in hosts {
        match trial.clear(id, cluster, budgets) {
            Some((harm, _)) => best.push(Reverse((harm, id))),
            None => trial.refusals.iter().for_each(|refusal| *counts.entry(*refusal).or_default() += 1),
        }
        let is_harmless = best.peek().is_some_and(|Reverse((harm, _))| harm.breaches == 0);
        if Some(id) == nominated && !best.is_empty() || best.len() >= enough && is_harmless {
            break;
        }
    }

    // Each pod that is given a node can only make others dearer, so a node is weighed again when it comes to the top.
    let (mut preemptions, nominee) = (Vec::new(), template.peer.as_nominee());
    while preemptions.len() < count
        && let Some(Reverse((known, id))) = best.pop()
    {
        let Some((harm, victims)) = trial.clear(id, cluster, budgets) else { continue };
        best.push(Reverse((harm, id)));
        if let Some(node) = cluster.nodes.get(id).filter(|_| harm == known) {
            victims.iter().for_each(|victim| budgets.spend(victim));
            trial.plugins.iter_mut().for_each(|plugin| plugin.placed(node));
            let Preemption { node, .. } =
                preemptions.push_mut(Preemption { node: node.offer.site.name.clone(), victims });
            cluster.add_pod(node, &nominee, &template.footprint);
        }
    }
    preemptions.iter().for_each(|it| cluster.remove_pod(&it.node, &nominee, &template.footprint));
    if preemptions.is_empty() {
        let message = refusal::counted(cluster.nodes.count(), &counts);
        return Err(Futility { message, rests_on_neighbours: trial.met_neighbours });
    }
    Ok(preemptions)
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::ranking;
    use crate::testing::{Trial, template};

    /// Its label `app` is the first letter of its name.
    fn pod(name: &str, priority: i32, cpu: u32, spec: &str) -> String {
        format!(
            "{{metadata: {{name: {name}, uid: {name}, labels: {{app: {}}}}}, status: {{startTime: '202{}-01-01T00:00:00Z'}}, \
             spec: {{priority: {priority}, containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}], {spec}}}}}",
            &name[..1],
            name.len(),
        )
    }

    /// Each resident is a node, a name, a priority and its CPUs. A longer name has started later.
    fn outcome(residents: &[(&str, &str, i32, u32)], newcomer: &str, count: usize, guarded: &[(&str, i32)]) -> String {
        let mut trial = Trial::on(&["a: {}", "b: {}"]);
        for (node, name, priority, cpu) in residents {
            trial = trial.with(node, &pod(name, *priority, *cpu, ""));
        }
        let budgets = guarded.iter().map(|(app, allowed)| {
            stored(&format!(
                "{{spec: {{selector: {{matchLabels: {{app: {app}}}}}}}, status: {{disruptionsAllowed: {allowed}}}}}"
            ))
        });
        let (budgets, template): (Vec<_>, _) = (budgets.collect(), template(newcomer));
        let (placed, impasse) = ranking::place(&template, &trial.surroundings, 1, &mut trial.cluster);
        assert_eq!(placed, [""; 0]);
        let fetch = |_: &str| budgets.clone();
        let (contested, budgets) = (impasse.unwrap().contested, &mut Budgets::new(&fetch));
        match preempt(&template, &trial.surroundings, &contested, count, &mut trial.cluster, budgets) {
            Ok(preemptions) => {
                let victims = |it: &Preemption| Vec::from_iter(it.victims.iter().map(|pod| pod.name())).join(" ");
                Vec::from_iter(preemptions.iter().map(|it| format!("{}: {}", it.node, victims(it)))).join(", ")
            }
            Err(futility) => futility.message.trim_start_matches("0/2 nodes are available: ").into(),
        }
    }

    #[test]
    fn the_fewest_and_least_important_pods_make_way() {
        let cases: &[(&[_], u32, &str)] = &[
            (&[("a", "p", 1, 2), ("a", "q", 5, 2), ("b", "r", 9, 4)], 2, "a: p"),
            (&[("a", "p", 1, 1), ("a", "q", 5, 3), ("b", "r", 9, 4)], 3, "a: q"),
            (&[("a", "p", 1, 2), ("a", "pp", 1, 2), ("b", "r", 9, 4)], 2, "a: pp"),
            (&[("a", "p", 5, 4), ("b", "q", 2, 2), ("b", "r", 1, 2)], 4, "b: q r"),
            (&[("a", "p", 2, 2), ("a", "q", -9, 2), ("b", "r", 2, 4)], 4, "b: r"),
            (&[("a", "p", 1, 4), ("b", "qq", 1, 4)], 4, "b: qq"),
            (
                &[("a", "p", 9, 3), ("a", "q", 1, 1), ("b", "r", 9, 4)],
                2,
                "1 Insufficient cpu, 1 No preemption victims found for incoming pod.",
            ),
            (&[("a", "p", 1, 4)], 5, "2 Preemption is not helpful for scheduling."),
        ];
        for (residents, cpu, expected) in cases {
            assert_eq!(outcome(residents, &pod("urgent", 9, *cpu, ""), 1, &[]), *expected, "{residents:?}");
        }
    }

    #[test]
    fn a_budget_is_broken_only_if_nothing_else_will_do() {
        let (residents, newcomer) =
            ([("a", "p", 1, 2), ("a", "q", 2, 2), ("b", "pp", 1, 2), ("b", "r", 3, 2)], pod("urgent", 9, 2, ""));
        assert_eq!(outcome(&residents, &newcomer, 2, &[]), "b: pp, a: p");
        assert_eq!(outcome(&residents, &newcomer, 1, &[("p", 0)]), "a: q");
        assert_eq!(outcome(&residents, &newcomer, 2, &[("p", 1)]), "b: pp, a: q");
        assert_eq!(outcome(&residents, &newcomer, 1, &[("p", 0), ("q", 0), ("r", 0)]), "b: pp");
        assert_eq!(outcome(&residents, &newcomer, 9, &[]), "b: pp, a: p, a: q p, b: r pp");
    }

    #[test]
    fn a_pod_makes_way_for_a_rule_too_but_not_one_that_is_needed() {
        let rule = "topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: p}}";
        let (avoiding, seeking) = (
            format!("affinity: {{podAntiAffinity: {{REQUIRED: [{{{rule}}}]}}}}"),
            format!("affinity: {{podAffinity: {{REQUIRED: [{{{rule}}}]}}}}"),
        );
        let spread = format!("topologySpreadConstraints: [{{{rule}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}}]");
        let residents = [("a", "p", 2, 1), ("a", "q", 1, 1), ("b", "r", 9, 4)];
        assert_eq!(outcome(&residents, &pod("urgent", 9, 1, &avoiding), 2, &[]), "a: p, a: p");
        assert_eq!(outcome(&residents, &pod("peer", 9, 1, &spread), 2, &[]), "a: p");
        assert!(
            outcome(&residents, &pod("urgent", 9, 3, &seeking), 1, &[])
                .contains("1 node(s) didn't match pod affinity rules")
        );
    }
}
