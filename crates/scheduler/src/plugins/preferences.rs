//! Upstream's TaintToleration and NodeAffinity, as scores.

use coracle_policy::placement::{Effect, NodeTerm, Tolerations};

use super::{FULL_MARKS, Finalist, Plugin};
use crate::cluster::Node;
use crate::pod::Template;

pub(super) struct SoftTaints<'a>(&'a Tolerations);

impl<'a> SoftTaints<'a> {
    const WEIGHT: i64 = 3;

    pub(super) fn new(template: &'a Template) -> Self {
        Self(&template.placement.tolerations)
    }

    fn unmet(&self, node: Node<'_>) -> i64 {
        self.0.unmet(&node.offer.site, Effect::PreferNoSchedule) as i64
    }
}

impl Plugin<'_> for SoftTaints<'_> {
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        traits.push(self.unmet(node));
    }

    fn compare(&self, finalists: &mut [Finalist<'_>]) {
        add_share_of_most(finalists, -Self::WEIGHT, |node| self.unmet(node));
    }
}

pub(super) struct PreferredNodes<'a>(&'a [(NodeTerm, i64)]);

impl<'a> PreferredNodes<'a> {
    const WEIGHT: i64 = 2;

    pub(super) fn new(template: &'a Template) -> Option<Self> {
        (!template.preferred_nodes.is_empty()).then_some(Self(&template.preferred_nodes))
    }

    fn appeal(&self, node: Node<'_>) -> i64 {
        self.0.iter().filter(|(term, _)| term.matches(&node.offer.site)).map(|(_, weight)| weight).sum()
    }
}

impl Plugin<'_> for PreferredNodes<'_> {
    fn traits(&self, node: Node<'_>, traits: &mut Vec<i64>) {
        traits.push(self.appeal(node));
    }

    fn compare(&self, finalists: &mut [Finalist<'_>]) {
        add_share_of_most(finalists, Self::WEIGHT, |node| self.appeal(node));
    }
}

fn add_share_of_most(finalists: &mut [Finalist<'_>], weight: i64, measure: impl Fn(Node<'_>) -> i64) {
    if let Some(most @ 1..) = finalists.iter().map(|finalist| measure(finalist.node)).max() {
        for finalist in finalists {
            finalist.score += weight * (FULL_MARKS * measure(finalist.node) / most);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    #[test]
    fn a_soft_taint_outweighs_a_preference_which_outweighs_load() {
        let prefers = |weight, zone| {
            format!(
                "{{weight: {weight}, preference: {{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}}}"
            )
        };
        let pod = |terms: &[String], tolerations| {
            format!(
                "spec: {{affinity: {{nodeAffinity: {{PREFERRED: [{}]}}}}, tolerations: [{tolerations}]}}",
                terms.join(", ")
            )
        };
        let trial = Trial::on(&[
            "a: {metadata: {labels: {zone: east}}, spec: {taints: [{key: k, effect: PreferNoSchedule}]}}",
            "b: {metadata: {labels: {zone: west}}}",
            "c: {}",
        ]);
        trial.with("b", "spec: {containers: [{resources: {requests: {cpu: 3}}}]}").check(&[
            ("{}", "c"),
            ("spec: {nodeSelector: {zone: east}}", "a"),
            (&pod(&[prefers(1, "west")], ""), "b"),
            (&pod(&[prefers(100, "east")], ""), "c"),
            (&pod(&[prefers(9, "east"), prefers(1, "west")], "{key: k}"), "a"),
            (&pod(&[prefers(1, "east"), prefers(9, "west")], "{key: k}"), "b"),
        ]);
    }
}
