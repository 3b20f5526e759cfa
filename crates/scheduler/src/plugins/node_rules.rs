//! Upstream's NodeUnschedulable, NodeName, TaintToleration and NodeAffinity, as filters.

use coracle_policy::placement::Placement;

use super::Plugin;
use crate::cluster::Node;
use crate::refusal::Refusal;

pub(super) struct NodeRules<'a>(pub(super) &'a Placement);

impl<'a> Plugin<'a> for NodeRules<'a> {
    fn filter(&self, node: Node<'_>, refusals: &mut Vec<Refusal<'a>>) {
        refusals.extend(self.0.misfit(&node.offer.site).map(Refusal::Misfit));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    #[test]
    fn each_node_is_counted_under_its_first_reason() {
        let trial = Trial::on(&[
            "a: {spec: {unschedulable: true, taints: [{key: k, effect: NoSchedule}]}}",
            "b: {spec: {taints: [{key: k, effect: NoExecute}]}}",
            "c: {}",
            "d: {}",
        ]);
        trial.check(&[
            ("spec: {nodeSelector: {kubernetes.io/hostname: b}, tolerations: [{key: k}]}", "b"),
            (
                "spec: {nodeSelector: {disk: ssd}}",
                "0/4 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable, \
                 2 node(s) didn't match Pod's node affinity/selector.",
            ),
        ]);
    }
}
