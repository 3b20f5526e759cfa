//! Whether a pod may go on a node, whatever else is there.

mod node_selector;
mod taints;

use coracle_api::core::v1::{Node, PodSpec};
use coracle_object::{Map, Text, Value};
pub use node_selector::{NodeSelector, NodeTerm};
pub use taints::{Effect, Taint, Tolerations};

/// What a pod can choose a node by.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub name: Text,
    pub labels: Map,
    pub taints: Vec<Taint>,
    pub is_unschedulable: bool,
}

impl Site {
    pub fn of(node: Node<'_>) -> Self {
        Self {
            name: node.metadata().name().get().into(),
            labels: node.metadata().labels().as_map().clone(),
            taints: node.spec().taints().iter().filter_map(Taint::of).collect(),
            is_unschedulable: *node.spec().unschedulable(),
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).and_then(Value::as_str)
    }
}

/// Which nodes a pod is willing to go on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    node_name: Text,
    labels: Vec<(Text, Text)>,
    pub affinity: Option<NodeSelector>,
    pub tolerations: Tolerations,
}

/// Why a pod may not go on a node, in the order in which that is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Misfit {
    Unschedulable,
    OtherName,
    Tainted,
    NotSelected,
}

impl Placement {
    pub fn of(spec: PodSpec<'_>) -> Self {
        let affinity = spec.affinity().or_blank().node_affinity().or_blank();
        Self {
            node_name: spec.node_name().get().into(),
            labels: spec.node_selector().iter().map(|(key, value)| (key.into(), value.get().into())).collect(),
            affinity: affinity.required_during_scheduling_ignored_during_execution().map(NodeSelector::of),
            tolerations: Tolerations::of(spec),
        }
    }

    /// `None` if a new pod may go there.
    pub fn misfit(&self, site: &Site) -> Option<Misfit> {
        if site.is_unschedulable && !self.tolerations.tolerate(&Taint::new(Taint::UNSCHEDULABLE, Effect::NoSchedule)) {
            Some(Misfit::Unschedulable)
        } else if !self.names(site) {
            Some(Misfit::OtherName)
        } else if !self.tolerates(site) {
            Some(Misfit::Tainted)
        } else {
            (!self.selects(site)).then_some(Misfit::NotSelected)
        }
    }

    /// Whether a pod that is already there still belongs there, as a DaemonSet asks.
    pub fn may_stay(&self, site: &Site) -> bool {
        self.names(site) && self.selects(site) && self.tolerations.unmet(site, Effect::NoExecute) == 0
    }

    /// Whether the node passes both `nodeSelector` and the required node affinity.
    pub fn selects(&self, site: &Site) -> bool {
        self.labels.iter().all(|(key, value)| site.label(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|selector| selector.matches(site))
    }

    /// Whether every taint that keeps new pods off the node is tolerated.
    pub fn tolerates(&self, site: &Site) -> bool {
        site.taints.iter().all(|taint| taint.effect == Effect::PreferNoSchedule || self.tolerations.tolerate(taint))
    }

    fn names(&self, site: &Site) -> bool {
        self.node_name.is_empty() || self.node_name == site.name
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::{NodeDraft, PodSpecDraft};

    use super::*;

    #[test]
    fn a_pod_may_stay_where_a_new_one_may_not_go() {
        use Misfit::*;
        let cordon = "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]";
        for (pod, node, misfit, may_stay) in [
            ("{}", "{}", None, true),
            ("{nodeName: a, nodeSelector: {disk: ssd}}", "{}", None, true),
            ("nodeName: b", "{}", Some(OtherName), false),
            ("nodeSelector: {disk: ssd, gpu: ''}", "{}", Some(NotSelected), false),
            (
                "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}}",
                "{}",
                Some(NotSelected),
                false,
            ),
            ("{}", "unschedulable: true", Some(Unschedulable), true),
            (cordon, "unschedulable: true", None, true),
            ("{}", "taints: [{key: k, effect: PreferNoSchedule}]", None, true),
            ("{}", "taints: [{key: k, effect: NoSchedule}]", Some(Tainted), true),
            ("{}", "taints: [{key: k, effect: NoExecute}]", Some(Tainted), false),
        ] {
            let node = format!("metadata: {{name: a, labels: {{disk: ssd}}}}\nspec:\n  {node}");
            let site = Site::of(NodeDraft::from_yaml(&node).unwrap().view());
            let placement = Placement::of(PodSpecDraft::from_yaml(pod).unwrap().view());
            assert_eq!((placement.misfit(&site), placement.may_stay(&site)), (misfit, may_stay), "{pod} on {node}");
        }
    }
}
