//! The decision: which nodes take the next pods of a template.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use coracle_object::Text;
use foldhash::HashMap;

use crate::cluster::{Cluster, Node, NodeId};
use crate::plugins::{self, Finalist, Plugins};
use crate::pod::Template;
use crate::refusal::{self, Refusal, Verdict};
use crate::surroundings::Surroundings;

/// Why the room ran out.
#[derive(Debug, PartialEq)]
pub(crate) struct Impasse {
    pub(crate) verdict: Verdict,
    /// The nodes that might do with fewer pods on them.
    pub(crate) contested: Vec<NodeId>,
}

/// Chooses nodes for `count` pods, and counts each into `cluster` before choosing the next.
pub(crate) fn place(
    template: &Template,
    surroundings: &Surroundings<'_>,
    count: usize,
    cluster: &mut Cluster,
) -> (Vec<Text>, Option<Impasse>) {
    let mut ranking = Ranking::new(template, plugins::all(template, surroundings, cluster));
    // A pod that has had room made for it takes that, however the other nodes would score.
    let nominated = template.nomination.as_ref().and_then(|nomination| cluster.nodes.named(&nomination.node));
    match nominated.filter(|node| plugins::fits(&ranking.plugins, *node, &mut ranking.refusals)) {
        Some(node) => ranking.enter(node),
        None => candidates(template, cluster).for_each(|node| ranking.enter(node)),
    }
    ranking.place(count, cluster)
}

/// A node's score, and then what breaks a tie: the fewer pods the better, and last its place in the list.
type Standing = (i64, Reverse<i32>, Reverse<NodeId>);

fn standing(node: Node<'_>, score: i64) -> Standing {
    (score, Reverse(node.load.pods), Reverse(node.id))
}

/// The nodes that have room, in cohorts. Those of one cohort differ only in their own score, so only its best can win.
/// Making a ranking visits every node, but each pod then costs one visit to each cohort, of which there are few.
struct Ranking<'a> {
    template: &'a Template,
    plugins: Plugins<'a>,
    /// By the traits that they share.
    cohorts: HashMap<Box<[i64]>, BinaryHeap<Standing>>,
    traits: Vec<i64>,
    refusals: Vec<Refusal<'a>>,
}

impl<'a> Ranking<'a> {
    fn new(template: &'a Template, plugins: Plugins<'a>) -> Self {
        let (cohorts, traits, refusals) = Default::default();
        Self { template, plugins, cohorts, traits, refusals }
    }

    fn place(mut self, count: usize, cluster: &mut Cluster) -> (Vec<Text>, Option<Impasse>) {
        let mut chosen = Vec::new();
        while chosen.len() < count {
            let Some(winner) = self.winner(cluster) else { return (chosen, Some(self.explain(cluster))) };
            self.withdraw(winner);
            let name = chosen.push_mut(winner.offer.site.name.clone());
            cluster.add_pod(name, &self.template.peer, &self.template.footprint);
            if let Some(node) = cluster.nodes.named(name) {
                self.plugins.iter_mut().for_each(|plugin| plugin.placed(node));
                self.enter(node);
            }
        }
        (chosen, None)
    }

    fn enter(&mut self, node: Node<'_>) {
        if !plugins::passes(&self.plugins, node, &mut self.refusals) {
            return;
        }
        let standing = standing(node, self.plugins.iter().map(|plugin| plugin.score(node)).sum());
        self.read_traits(node);
        match self.cohorts.get_mut(&self.traits[..]) {
            Some(cohort) => cohort.push(standing),
            None => drop(self.cohorts.insert(self.traits[..].into(), [standing].into())),
        }
    }

    /// Takes out a node that is the best of its cohort.
    fn withdraw(&mut self, node: Node<'_>) {
        self.read_traits(node);
        if self.cohorts.get_mut(&self.traits[..]).is_some_and(|cohort| cohort.pop().is_some() && cohort.is_empty()) {
            self.cohorts.remove(&self.traits[..]);
        }
    }

    fn read_traits(&mut self, node: Node<'_>) {
        self.traits.clear();
        self.plugins.iter().for_each(|plugin| plugin.traits(node, &mut self.traits));
    }

    fn winner<'c>(&self, cluster: &'c Cluster) -> Option<Node<'c>> {
        let finalist = |cohort: &BinaryHeap<Standing>| {
            let &(score, _, Reverse(id)) = cohort.peek()?;
            let node =
                cluster.nodes.get(id).filter(|node| plugins::refusal_in_context(&self.plugins, *node).is_none())?;
            Some(Finalist { node, cohort_size: cohort.len(), score })
        };
        let mut finalists: Vec<_> = self.cohorts.values().filter_map(finalist).collect();
        self.plugins.iter().for_each(|plugin| plugin.compare(&mut finalists));
        finalists.into_iter().max_by_key(|finalist| standing(finalist.node, finalist.score)).map(|best| best.node)
    }

    fn explain(mut self, cluster: &Cluster) -> Impasse {
        let (mut counts, mut unnamed, mut contested) = (HashMap::default(), cluster.nodes.count(), Vec::new());
        for node in candidates(self.template, cluster) {
            unnamed -= 1;
            plugins::fits(&self.plugins, node, &mut self.refusals);
            self.refusals.iter().for_each(|refusal| *counts.entry(*refusal).or_default() += 1);
            let (requests, allocatable) = (&self.template.footprint.requests, &node.offer.allocatable);
            let yields = self.refusals.iter().all(|refusal| refusal.yields_to_preemption(requests, allocatable));
            contested.extend(yields.then_some(node.id));
        }
        counts.insert(Refusal::NotNamed, unnamed);
        let verdict = Verdict::unschedulable(refusal::counted(cluster.nodes.count(), &counts));
        Impasse { verdict: Verdict { rests_on_neighbours: !self.cohorts.is_empty(), ..verdict }, contested }
    }
}

/// Each pod of a DaemonSet names its node, and so is a template of its own. It must not cost a visit to every node.
fn candidates<'c>(template: &'c Template, cluster: &'c Cluster) -> impl Iterator<Item = Node<'c>> {
    let named = template.placement.affinity.as_ref().and_then(|selector| selector.named_nodes());
    let all = named.is_none().then(|| cluster.nodes.iter());
    named.into_iter().flatten().filter_map(|name| cluster.nodes.named(name)).chain(all.into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugins::Plugin;
    use crate::testing::{Trial, template};

    #[test]
    fn pods_placed_together_see_one_another() {
        assert_eq!(
            Trial::on(&["a: {}", "b: {}"]).place("spec: {containers: [{resources: {requests: {cpu: 2}}}]}", 5),
            "a b a b 0/2 nodes are available: 2 Insufficient cpu."
        );
        assert_eq!(Trial::on(&[]).place("{}", 1), "no nodes available to schedule pods");
    }

    #[test]
    fn a_pod_that_names_its_node_looks_at_no_other() {
        let terms = "{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [b]}]}]}";
        let pod = format!("spec: {{affinity: {{nodeAffinity: {{REQUIRED: {terms}}}}}}}");
        assert_eq!(
            Trial::on(&["a: {}", "b: {status: {allocatable: {pods: 1}}}", "c: {}"]).place(&pod, 2),
            "b 0/3 nodes are available: 1 Too many pods, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]."
        );
    }

    /// Makes each node a cohort of its own.
    struct Apart;

    impl Plugin<'_> for Apart {
        fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
            traits.push(node.id.into());
        }
    }

    fn random_node(random: &mut fastrand::Rng, number: usize) -> String {
        let labels = ["zone", "topology.kubernetes.io/zone", "rack"].map(|key| match random.u8(..8) {
            0 => format!("no-{key}: v"),
            _ => format!("{key}: v{}", random.u8(..if key == "rack" { 9 } else { 3 })),
        });
        let taint = ["NoSchedule", "PreferNoSchedule"]
            .get(random.usize(..9))
            .map(|effect| format!("{{key: k, effect: {effect}}}"));
        let (labels, taint, cpu) = (labels.join(", "), taint.unwrap_or_default(), random.u8(1..9));
        format!(
            "n{number}: {{metadata: {{labels: {{{labels}}}}}, spec: {{taints: [{taint}]}}, \
             status: {{allocatable: {{cpu: {cpu}, memory: 8Gi, pods: 12}}}}}}"
        )
    }

    fn random_pod(random: &mut fastrand::Rng) -> String {
        let mut rules = [(); 6].map(|()| {
            let key = ["zone", "rack", "kubernetes.io/hostname"][random.usize(..3)];
            format!("topologyKey: {key}, labelSelector: {{matchLabels: {{app: a{}}}}}", random.u8(..2))
        });
        let shapes = [
            "{@}",
            "{weight: 7, podAffinityTerm: {@}}",
            "{@}",
            "{weight: 3, podAffinityTerm: {@}}",
            "{@, maxSkew: 2, whenUnsatisfiable: DoNotSchedule},",
            "{@, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}",
        ];
        for (rule, shape) in rules.iter_mut().zip(shapes) {
            *rule = if random.u8(..4) == 0 { shape.replace('@', rule) } else { String::new() };
        }
        let ([seeks, likes, avoids, dislikes, must, may], app, cpu) = (rules, random.u8(..2), random.u16(..900));
        let zone = "{weight: 5, preference: {matchExpressions: [{key: zone, operator: In, values: [v0]}]}}";
        let zone = if random.u8(..4) == 0 { zone } else { "" };
        format!(
            "{{metadata: {{labels: {{app: a{app}}}}}, spec: {{containers: [{{resources: {{requests: {{cpu: {cpu}m}}}}}}], \
             topologySpreadConstraints: [{must} {may}], affinity: {{nodeAffinity: {{PREFERRED: [{zone}]}}, \
             podAffinity: {{REQUIRED: [{seeks}], PREFERRED: [{likes}]}}, \
             podAntiAffinity: {{REQUIRED: [{avoids}], PREFERRED: [{dislikes}]}}}}}}}}"
        )
    }

    #[test]
    fn shared_work_chooses_as_weighing_every_node_anew_for_each_pod_does() {
        let mut placed = 0;
        for seed in 0..40 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let nodes: Vec<_> = (0..12).map(|number| random_node(random, number)).collect();
            let [mut quick, mut slow] =
                [(); 2].map(|()| Trial::on(&Vec::from_iter(nodes.iter().map(String::as_str))).with_kin("app=a0"));
            for _ in 0..6 {
                let (template, count) = (template(&random_pod(random)), random.usize(1..12));
                let mut expected = (Vec::new(), None);
                while expected.0.len() < count && expected.1.is_none() {
                    let mut plugins = plugins::all(&template, &slow.surroundings, &slow.cluster);
                    plugins.push(Box::new(Apart));
                    let mut ranking = Ranking::new(&template, plugins);
                    slow.cluster.nodes.iter().for_each(|node| ranking.enter(node));
                    let (node, verdict) = ranking.place(1, &mut slow.cluster);
                    expected = ([expected.0, node].concat(), verdict);
                }
                placed += expected.0.len();
                assert_eq!(place(&template, &quick.surroundings, count, &mut quick.cluster), expected, "seed {seed}");
            }
            assert!(
                quick
                    .cluster
                    .nodes
                    .iter()
                    .all(|node| node.load.requests.cpu <= node.offer.allocatable.cpu && node.load.pods <= 12)
            );
        }
        assert!(placed > 400);
    }
}
