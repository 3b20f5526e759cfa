//! Which pods would have to leave one node.

use std::cmp::Reverse;

use coracle_api::core::v1::{self, shape::Pod};
use coracle_registry::{Stored, Summary};
use jiff::Timestamp;

use super::Budgets;
use crate::cluster::{Cluster, Load, Node, NodeId};
use crate::plugins::{self, Plugins, Shift};
use crate::pod::{Footprint, Peer, Template};
use crate::refusal::Refusal;

pub(crate) struct Tenure {
    /// The end of time, if it has yet to start.
    started: Timestamp,
    /// Whether it has been told that it is preempted.
    pub(crate) is_preempted: bool,
}

impl Tenure {
    pub(crate) const REASON: &str = "PreemptionByScheduler";
}

impl Summary for Tenure {
    type Shape = Pod;

    fn of(pod: v1::Pod<'_>) -> Self {
        let disruption = pod.status().conditions().of_type("DisruptionTarget");
        Self {
            started: pod.status().start_time().unwrap_or(Timestamp::MAX),
            is_preempted: disruption.is_some_and(|it| it.status() == "True" && it.reason() == Self::REASON),
        }
    }
}

/// What clearing a node would cost. The least is best, and each field counts only if those before it tie.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Harm {
    pub(super) breaches: usize,
    highest_priority: i32,
    /// Each counted from the lowest there is, so that one more victim is always worse.
    priorities: i64,
    victims: usize,
    started: Reverse<Timestamp>,
}

pub(super) fn lower_than(
    priority: i32,
    node: NodeId,
    cluster: &Cluster,
) -> impl Iterator<Item = (&Stored<Pod>, &Footprint)> {
    let residents = cluster.nodes.residents(node).map(|pod| (pod, pod.summary::<Footprint>()));
    residents.filter(move |(_, footprint)| footprint.priority < priority)
}

struct Candidate<'c> {
    pod: &'c Stored<Pod>,
    peer: Peer,
    footprint: &'c Footprint,
}

impl Candidate<'_> {
    /// The most important first.
    fn rank(&self) -> (Reverse<i32>, Timestamp, u64) {
        (Reverse(self.footprint.priority), self.pod.summary::<Tenure>().started, self.pod.revision())
    }
}

/// Asks the filters what they would say without some pods.
pub(super) struct Trial<'a> {
    template: &'a Template,
    pub(super) plugins: Plugins<'a>,
    /// Why the last node could not be cleared.
    pub(super) refusals: Vec<Refusal<'a>>,
    /// Whether any could not be for the pods around it.
    pub(super) met_neighbours: bool,
}

impl<'a> Trial<'a> {
    pub(super) fn new(template: &'a Template, plugins: Plugins<'a>) -> Self {
        Self { template, plugins, refusals: Vec::new(), met_neighbours: false }
    }

    /// Takes away every pod of lower priority, and then gives back as many as can stay: first those that a budget
    /// protects, and among equals the most important. The victims are in order of importance.
    pub(super) fn clear(
        &mut self,
        id: NodeId,
        cluster: &Cluster,
        budgets: &mut Budgets<'_>,
    ) -> Option<(Harm, Vec<Stored<Pod>>)> {
        let node = cluster.nodes.get(id)?;
        let lower = lower_than(self.template.footprint.priority, id, cluster);
        let mut lower: Vec<_> =
            lower.map(|(pod, footprint)| Candidate { pod, peer: Peer::of_header(pod), footprint }).collect();
        let mut load = node.load.clone();
        lower.iter().for_each(|each| self.shift(each, -1, id, &mut load, cluster));
        if !plugins::fits(&self.plugins, Node { load: &load, ..node }, &mut self.refusals) {
            self.met_neighbours |= plugins::refusal_in_context(&self.plugins, node).is_some();
            lower.iter().for_each(|each| self.shift(each, 1, id, &mut load, cluster));
            return None;
        }
        lower.sort_by_cached_key(Candidate::rank);
        let mut order: Vec<_> =
            budgets.would_breach(lower.iter().map(|each| each.pod)).into_iter().zip(&lower).collect();
        order.sort_by_key(|(is_protected, _)| !is_protected);
        order.retain(|(_, each)| {
            self.shift(each, 1, id, &mut load, cluster);
            let must_go = !plugins::fits(&self.plugins, Node { load: &load, ..node }, &mut self.refusals);
            if must_go {
                self.shift(each, -1, id, &mut load, cluster);
            }
            must_go
        });
        order.iter().for_each(|(_, each)| self.shift(each, 1, id, &mut load, cluster));

        order.sort_by_key(|(_, each)| each.rank());
        let (Reverse(highest_priority), started, _) = order.first()?.1.rank();
        let harm = Harm {
            breaches: order.iter().filter(|(is_protected, _)| *is_protected).count(),
            highest_priority,
            priorities: order.iter().map(|(_, each)| i64::from(each.footprint.priority) - i64::from(i32::MIN)).sum(),
            victims: order.len(),
            started: Reverse(started),
        };
        Some((harm, order.into_iter().map(|(_, each)| each.pod.clone()).collect()))
    }

    fn shift(
        &mut self,
        Candidate { peer, footprint, .. }: &Candidate<'_>,
        pods: i32,
        node: NodeId,
        load: &mut Load,
        cluster: &Cluster,
    ) {
        load.add(footprint, pods);
        let shift = Shift { node, peer, footprint, pods: pods.into(), cluster };
        self.plugins.iter_mut().for_each(|plugin| plugin.suppose(&shift));
    }
}
