use coracle_api::Shape;
use coracle_api::core::v1::{self, Node, NodeDraft, TaintDraft, shape::Pod};
use coracle_control::{Action, Notice, Plan};
use coracle_policy::placement::{Effect, Taint};
use coracle_registry::Stored;
use itertools::Itertools;
use jiff::Timestamp;

/// The type and status of a condition, and the `NoSchedule` taint that they bring.
const CONDITION_TAINTS: [(&str, &str, &str); 6] = [
    ("Ready", "False", Taint::NOT_READY),
    ("Ready", "Unknown", Taint::UNREACHABLE),
    ("MemoryPressure", "True", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "True", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "True", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable"),
];

/// The conditions that only a kubelet can vouch for.
const REPORTED: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

/// Each label, and its older name, which follows it.
const RENAMED_LABELS: [(&str, &str); 2] =
    [("kubernetes.io/os", "beta.kubernetes.io/os"), ("kubernetes.io/arch", "beta.kubernetes.io/arch")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Readiness {
    Unreported,
    Ready,
    NotReady,
    Unknown,
}

impl Readiness {
    pub(super) fn of(node: Node<'_>) -> Self {
        match node.status().conditions().of_type("Ready").map(|ready| *ready.status()) {
            Some("True") => Self::Ready,
            Some("False") => Self::NotReady,
            Some("Unknown") => Self::Unknown,
            _ => Self::Unreported,
        }
    }
}

/// Whether a node that is not ready may get the `NoExecute` taint that empties it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Evictions {
    Allowed,
    /// Until its zone's next turn, if there is to be one.
    HeldUntil(Option<Timestamp>),
    /// No node is ready, so those that have the taint lose it too.
    CalledOff,
}

/// `deadline` is when the node will have been silent for too long. Also says whether the plan uses its zone's turn.
pub(super) fn for_node(old: NodeDraft, deadline: Timestamp, evictions: Evictions, now: Timestamp) -> (Plan, bool) {
    let (mut node, readiness) = (old.clone(), Readiness::of(old.view()));
    if readiness != Readiness::Unknown && deadline <= now {
        lose_contact(&mut node, now);
        return (Plan::from_iter([Action::update_status(node)]), false);
    }

    let is_being_emptied =
        old.view().spec().taints().iter().any(|taint| is_ours(taint) && taint.effect() == Effect::NoExecute.name());
    let evicting = match readiness {
        Readiness::NotReady => Some(Taint::NOT_READY),
        Readiness::Unknown => Some(Taint::UNREACHABLE),
        Readiness::Ready | Readiness::Unreported => None,
    };
    let (evicting, turn) = match evictions {
        Evictions::CalledOff => (None, None),
        Evictions::HeldUntil(turn) if !is_being_emptied => (None, evicting.and(turn)),
        _ => (evicting, None),
    };
    let wanted =
        repelling(old.view()).map(|key| (key, Effect::NoSchedule)).chain(evicting.map(|key| (key, Effect::NoExecute)));
    set_taints(&mut node, wanted.collect(), now);
    for (label, older) in RENAMED_LABELS {
        old.view()
            .metadata()
            .labels()
            .text(label)
            .into_iter()
            .for_each(|value| node.metadata().labels().insert(older, value));
    }

    let again_at = turn.into_iter().chain((readiness != Readiness::Unknown).then_some(deadline)).min();
    (
        Plan { again_at, ..Plan::from_iter((node != old).then(|| Action::update(node))) },
        evicting.is_some() && !is_being_emptied,
    )
}

/// The reasons and messages are upstream's, since people search for them.
fn lose_contact(node: &mut NodeDraft, now: Timestamp) {
    let created = *node.view().metadata().creation_timestamp();
    for type_ in REPORTED {
        let condition = node.status().condition(type_);
        let (reason, message) = match *condition.view().status() {
            "Unknown" => continue,
            "" => ("NodeStatusNeverUpdated", "Kubelet never posted node status."),
            _ => ("NodeStatusUnknown", "Kubelet stopped posting node status."),
        };
        condition.status().set("Unknown");
        condition.reason().set(reason);
        condition.message().set(message);
        condition.last_heartbeat_time().or(created);
        condition.last_transition_time().set(now);
    }
}

fn repelling(node: Node<'_>) -> impl Iterator<Item = &'static str> {
    let by_condition = node.status().conditions().iter().filter_map(|condition| {
        let held = (*condition.type_(), *condition.status());
        CONDITION_TAINTS.into_iter().find_map(|(type_, status, key)| ((type_, status) == held).then_some(key))
    });
    by_condition.unique().chain(node.spec().unschedulable().then_some(Taint::UNSCHEDULABLE))
}

fn is_ours(taint: v1::Taint<'_>) -> bool {
    Taint::of(taint).is_some_and(|Taint { key, effect, .. }| match effect {
        Effect::NoSchedule => key == Taint::UNSCHEDULABLE || CONDITION_TAINTS.iter().any(|(.., ours)| key == *ours),
        Effect::NoExecute => key == Taint::NOT_READY || key == Taint::UNREACHABLE,
        Effect::PreferNoSchedule => false,
    })
}

fn set_taints(node: &mut NodeDraft, mut wanted: Vec<(&str, Effect)>, now: Timestamp) {
    node.spec().taints().retain(|taint| {
        let position = wanted.iter().position(|(key, effect)| taint.key() == *key && taint.effect() == effect.name());
        position.map(|at| wanted.remove(at)).is_some() || !is_ours(taint)
    });
    for (key, effect) in wanted {
        node.spec().taints().push(TaintDraft::build(|taint| {
            taint.key().set(key);
            taint.effect().set(effect.name());
            taint.time_added().set(now);
        }));
    }
}

pub(super) fn mark_not_ready(stored: &Stored<Pod>, now: Timestamp, plan: &mut Plan) {
    let mut pod = stored.decode();
    if pod.view().status().conditions().of_type("Ready").is_some_and(|ready| ready.status() != "False") {
        pod.set_condition("Ready", false, "", "", now);
        plan.announce(
            Action::update_status(pod),
            Notice::warning(Pod::TYPE, stored, "NodeNotReady", "Node is not ready"),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::constant(second, 0)
    }

    fn written(plan: &Plan) -> Option<NodeDraft> {
        let [Action::Update { object, .. }] = &plan.actions[..] else { return None };
        Some(NodeDraft::from_map(object.clone()))
    }

    #[test]
    fn taints_follow_conditions_as_far_as_the_zone_allows() {
        use Evictions::*;
        let held = HeldUntil(Some(at(20)));
        for (ready, before, evictions, after, again_at, takes_turn) in [
            (
                "True",
                "not-ready:NoSchedule own:NoSchedule unreachable:NoExecute",
                Allowed,
                "own:NoSchedule",
                Some(50),
                false,
            ),
            (
                "True",
                "disk-pressure:NoSchedule not-ready:PreferNoSchedule",
                held,
                "not-ready:PreferNoSchedule",
                Some(50),
                false,
            ),
            ("False", "", Allowed, "not-ready:NoSchedule not-ready:NoExecute", Some(50), true),
            ("False", "", held, "not-ready:NoSchedule", Some(20), false),
            ("Unknown", "not-ready:NoExecute", held, "unreachable:NoSchedule unreachable:NoExecute", None, false),
            ("Unknown", "unreachable:NoExecute", CalledOff, "unreachable:NoSchedule", None, false),
        ] {
            let taint = |(key, effect)| format!("{{key: node.kubernetes.io/{key}, effect: {effect}}}");
            let taints =
                Vec::from_iter(before.split(' ').filter_map(|taint| taint.split_once(':')).map(taint)).join(", ");
            let node = format!(
                "{{spec: {{taints: [{taints}]}}, status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}}}"
            );
            let (plan, took_turn) = for_node(NodeDraft::from_yaml(&node).unwrap(), at(50), evictions, at(10));
            let node = written(&plan).unwrap();
            let taints = node.view().spec().taints().iter().map(|taint| format!("{}:{}", taint.key(), taint.effect()));
            let taints = Vec::from_iter(taints).join(" ").replace("node.kubernetes.io/", "");
            assert_eq!(
                (&*taints, plan.again_at, took_turn),
                (after, again_at.map(at), takes_turn),
                "{ready} with {before}"
            );
            assert_eq!(for_node(node, at(50), evictions, at(11)).0.actions, []);
        }
    }

    #[test]
    fn pressure_and_a_cordon_repel_pods() {
        let node = "
            metadata: {labels: {kubernetes.io/os: linux}}
            spec: {unschedulable: true}
            status: {conditions: [{type: MemoryPressure, status: 'True'}, {type: DiskPressure, status: Unknown}]}";
        let node =
            written(&for_node(NodeDraft::from_yaml(node).unwrap(), at(50), Evictions::Allowed, at(10)).0).unwrap();
        let keys = Vec::from_iter(node.view().spec().taints().iter().map(|taint| *taint.key()));
        assert_eq!(keys, ["node.kubernetes.io/memory-pressure", Taint::UNSCHEDULABLE]);
        assert_eq!(node.view().metadata().labels().text("beta.kubernetes.io/os"), Some("linux"));
    }

    #[test]
    fn silence_makes_what_a_kubelet_reports_unknown() {
        let node = "status: {conditions: [{type: NetworkUnavailable, status: 'False'}, {type: Ready, status: 'True'}]}";
        let node =
            written(&for_node(NodeDraft::from_yaml(node).unwrap(), at(50), Evictions::Allowed, at(50)).0).unwrap();
        let conditions =
            Vec::from_iter(node.view().status().conditions().iter().map(|one| (*one.status(), *one.reason())));
        let never = ("Unknown", "NodeStatusNeverUpdated");
        assert_eq!(conditions, [("False", ""), ("Unknown", "NodeStatusUnknown"), never, never, never]);
    }
}
