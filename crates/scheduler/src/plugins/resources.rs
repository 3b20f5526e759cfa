//! Upstream's NodeResourcesFit, with its least-allocated score, and NodeResourcesBalancedAllocation.

use super::{FULL_MARKS, Plugin};
use crate::cluster::Node;
use crate::pod::Footprint;
use crate::refusal::Refusal;

pub(super) struct Resources<'a>(pub(super) &'a Footprint);

impl<'a> Plugin<'a> for Resources<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        if i64::from(node.load.pods) >= node.offer.pods {
            refusals.push(Refusal::TooManyPods);
        }
        let (wanted, taken, allocatable) = (&self.0.requests, &node.load.requests, &node.offer.allocatable);
        let mut check = |name, wanted: i128, free: i128| {
            if wanted > free.max(0) {
                refusals.push(Refusal::Insufficient(name));
            }
        };
        check("cpu", wanted.cpu, allocatable.cpu - taken.cpu);
        check("memory", wanted.memory, allocatable.memory - taken.memory);
        for (name, amount) in &wanted.others {
            check(name, *amount, allocatable.other(name) - taken.other(name));
        }
    }

    fn score(&self, node: Node<'_>) -> i64 {
        self.emptiness(node) + self.balance(node)
    }
}

impl Resources<'_> {
    /// The mean share of CPU and memory that would be left.
    fn emptiness(&self, node: Node<'_>) -> i64 {
        let used = [0, 1].map(|at| node.load.likely_use[at] + i128::from(self.0.likely_use[at]));
        match against_allocatable(node, used, |used, all| (all - used) * FULL_MARKS as f64 / all) {
            [Some(cpu), Some(memory)] => (cpu as i64 + memory as i64) / 2,
            [cpu, memory] => cpu.or(memory).map_or(0, |only| only as i64),
        }
    }

    /// How near to each other the shares of CPU and memory in use would be.
    fn balance(&self, node: Node<'_>) -> i64 {
        let (wanted, taken) = (&self.0.requests, &node.load.requests);
        if (wanted.cpu, wanted.memory) == (0, 0) {
            return 0;
        }
        match against_allocatable(node, [taken.cpu + wanted.cpu, taken.memory + wanted.memory], |used, all| used / all)
        {
            [Some(cpu), Some(memory)] => ((1.0 - (cpu - memory).abs() / 2.0) * FULL_MARKS as f64) as i64,
            _ => FULL_MARKS,
        }
    }
}

/// Measures the use of CPU and of memory, each unless the node has none. Use beyond all counts as all.
fn against_allocatable(node: Node<'_>, used: [i128; 2], measure: impl Fn(f64, f64) -> f64) -> [Option<f64>; 2] {
    let allocatable = &node.offer.allocatable;
    // A single amount fits 64 bits, from which a conversion is one instruction.
    [(used[0], allocatable.cpu), (used[1], allocatable.memory)]
        .map(|(used, all)| (all > 0).then(|| measure(used.min(all) as i64 as f64, all as i64 as f64)))
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    fn asking(requests: &str) -> String {
        format!("spec: {{containers: [{{resources: {{requests: {{{requests}}}}}}}]}}")
    }

    #[test]
    fn every_resource_that_falls_short_is_named() {
        let trial = Trial::on(&[
            "a: {status: {allocatable: {cpu: 2, memory: 1Gi, pods: 9, example.com/gpu: 2}}}",
            "b: {status: {allocatable: {cpu: 2, memory: 1Gi, pods: 1}}}",
        ]);
        trial.with("a", &asking("cpu: 1, memory: 2Gi, example.com/gpu: 1")).with("b", "{}").check(&[
            (&asking("cpu: 1, example.com/gpu: 1"), "a"),
            (&asking("cpu: 1001m"), "0/2 nodes are available: 1 Insufficient cpu, 1 Too many pods."),
            (
                &asking("memory: 1, example.com/gpu: 2"),
                "0/2 nodes are available: 1 Insufficient memory, 1 Too many pods, 2 Insufficient example.com/gpu.",
            ),
        ]);
    }

    #[test]
    fn the_emptier_and_better_balanced_node_wins() {
        let nodes = || Trial::on(&["a: {}", "b: {}"]);
        nodes().with("a", &asking("cpu: 2, memory: 4Gi")).with("b", "{}").with("b", "{}").check(&[("{}", "b")]);
        nodes()
            .with("a", &asking("cpu: 2, memory: 0"))
            .with("b", &asking("cpu: 0, memory: 4Gi"))
            .check(&[(&asking("cpu: 1, memory: 0"), "b"), (&asking("cpu: 0, memory: 2Gi"), "a")]);
    }

    #[test]
    fn vast_requests_neither_overflow_nor_fit() {
        let vast = asking("cpu: 9E, memory: 9E");
        let trial = Trial::on(&["a: {}"]).with("a", &vast).with("a", &vast);
        trial.check(&[("{}", "a"), (&asking("cpu: 1m"), "0/1 nodes are available: 1 Insufficient cpu.")]);
    }
}
