//! What sets a daemon's pod apart: it is meant for one node, and stays there through the node's troubles.

use coracle_api::apps::v1::{DaemonSet, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_api::core::v1::{self, NodeSelectorDraft, PodDraft, TolerationDraft};
use coracle_control::Action;
use coracle_object::Text;
use coracle_policy::placement::Taint;
use coracle_registry::{Stored, Summary};

use crate::history::REVISION_LABEL;
use crate::pods;

pub(super) const GENERATION_LABEL: &str = "pod-template-generation";
const GENERATION_ANNOTATION: &str = "deprecated.daemonset.template.generation";

const NODE_NAME_FIELD: &str = "metadata.name";

const TOLERATED: [(&str, &str); 6] = [
    (Taint::NOT_READY, "NoExecute"),
    (Taint::UNREACHABLE, "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    (Taint::UNSCHEDULABLE, "NoSchedule"),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", "NoSchedule");

/// The set's pod, before it is meant for any node.
pub(super) fn model(set: DaemonSet<'_>, hash: &str) -> PodDraft {
    let mut pod = pods::pod_from::<shape::DaemonSet>(set.spec().template(), set.metadata());
    pod.metadata().labels().insert(REVISION_LABEL, hash);
    let generation = set.metadata().annotations().text(GENERATION_ANNOTATION);
    pod.metadata().labels().extend(generation.map(|generation| (GENERATION_LABEL, generation)));
    let on_host_network = pod.view().spec().host_network().then_some(TOLERATED_ON_HOST_NETWORK);
    for (key, effect) in TOLERATED.into_iter().chain(on_host_network) {
        let is_alike = |it: v1::Toleration<'_>| it.key() == key && it.effect() == effect && it.operator() == "Exists";
        let alike = pod.view().spec().tolerations().iter().position(is_alike);
        *pod.spec().tolerations().at_or_appended(alike) = TolerationDraft::build(|toleration| {
            toleration.key().set(key);
            toleration.operator().set("Exists");
            toleration.effect().set(effect);
        });
    }
    pod
}

/// The node, which has passed the required affinity, is named in its place. The scheduler does the rest.
pub(super) fn create_on(model: &PodDraft, node: &str) -> Action {
    let (mut pod, mut selector) = (model.clone(), NodeSelectorDraft::new());
    let field = selector.node_selector_terms().append().match_fields().append();
    field.key().set(NODE_NAME_FIELD);
    field.operator().set("In");
    field.values().set([node]);
    pod.spec()
        .affinity()
        .edit()
        .node_affinity()
        .edit()
        .required_during_scheduling_ignored_during_execution()
        .set(selector);
    Action::create(pod)
}

/// The node that a pod's affinity names.
struct Destination(Text);

impl Summary for Destination {
    type Shape = Pod;

    fn of(pod: v1::Pod<'_>) -> Self {
        let affinity = pod.spec().affinity().or_blank().node_affinity().or_blank();
        let terms = affinity.required_during_scheduling_ignored_during_execution().or_blank().node_selector_terms();
        let mut fields = terms.iter().flat_map(|term| term.match_fields().iter());
        let field = fields.find(|field| field.key() == NODE_NAME_FIELD && field.operator() == "In");
        Self(field.and_then(|field| field.values().texts().next()).unwrap_or_default().into())
    }
}

/// The node that the pod is on or is meant for. It is empty if there is none.
pub(super) fn node_of(pod: &Stored<Pod>) -> Text {
    if pod.node().is_empty() { pod.summary::<Destination>().0.clone() } else { pod.node().into() }
}
