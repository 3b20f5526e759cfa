use std::sync::Arc;

use coracle_api::core::v1::{Pod, PodResourceClaim, TopologySpreadConstraint, shape};
use coracle_object::selector::LabelSelector;
use coracle_object::{Text, text};
use coracle_policy::placement::{NodeTerm, Placement};
use coracle_registry::Summary;
use jiff::Timestamp;

use super::peer::selector;
use super::{Footprint, Peer};

/// A pod that has no node yet.
pub(crate) struct Applicant {
    /// `None` if it is not this scheduler's to place, or not yet.
    pub(crate) template: Option<Arc<Template>>,
    pub(crate) created: Option<Timestamp>,
    /// What its status says of why it does not fit.
    pub(crate) told: Option<Text>,
}

/// All that bears on where a pod goes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Template {
    pub(crate) peer: Peer,
    pub(crate) footprint: Footprint,
    pub(crate) placement: Placement,
    pub(crate) preferred_nodes: Vec<(NodeTerm, i64)>,
    pub(crate) spread: Vec<Spread>,
    pub(crate) device_claims: Vec<DeviceClaim>,
    /// One for each container, with its tag.
    pub(crate) images: Vec<Text>,
    pub(crate) may_preempt: bool,
    pub(crate) nomination: Option<Nomination>,
    /// The API version, kind and name of its controller, whose pods are spread by default.
    pub(crate) controller: Option<[Text; 3]>,
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub(crate) is_required: bool,
    pub(crate) topology_key: Text,
    pub(crate) selector: Option<LabelSelector>,
    pub(crate) max_skew: i64,
    pub(crate) min_domains: i64,
    pub(crate) honours_affinity: bool,
    pub(crate) honours_taints: bool,
}

/// A ResourceClaim that a pod needs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeviceClaim {
    /// `None` until it has been made from its template.
    pub(crate) name: Option<Text>,
    /// The pod's uid, if the claim is from a template and so must be the pod's own.
    pub(crate) owner: Option<Text>,
}

/// The node where room is kept for one pod, which makes that pod a template of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nomination {
    pub(crate) node: Text,
    pub(crate) pod_uid: Text,
}

impl Summary for Applicant {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let is_ours = pod.spec().scheduler_name() == "default-scheduler" && pod.spec().scheduling_gates().is_empty();
        let is_wanted = !pod.metadata().is_being_deleted() && !pod.status().is_finished();
        let told = pod.status().conditions().of_type("PodScheduled").filter(|told| told.status() == "False");
        Self {
            template: (is_ours && is_wanted).then(|| Arc::new(Template::of(pod))),
            created: *pod.metadata().creation_timestamp(),
            told: told.map(|told| told.message().get().into()),
        }
    }
}

impl Template {
    pub(crate) fn of(pod: Pod<'_>) -> Self {
        let (spec, controller) = (pod.spec(), pod.metadata().controller());
        let node_affinity = spec.affinity().or_blank().node_affinity().or_blank();
        let preferred_nodes = node_affinity
            .preferred_during_scheduling_ignored_during_execution()
            .iter()
            .filter_map(|term| Some((NodeTerm::of(term.preference())?, i64::from(*term.weight()))));
        let containers = spec.init_containers().iter().chain(spec.containers().iter());
        let nominated = Some(*pod.status().nominated_node_name()).filter(|node| !node.is_empty());
        Self {
            peer: Peer::of(pod.metadata()),
            footprint: Footprint::of(pod),
            placement: Placement::of(spec),
            preferred_nodes: preferred_nodes.collect(),
            spread: spec.topology_spread_constraints().iter().map(Spread::of).collect(),
            device_claims: spec.resource_claims().iter().filter_map(|claim| DeviceClaim::of(claim, pod)).collect(),
            images: containers.map(|container| tagged(&container.image())).collect(),
            may_preempt: spec.preemption_policy() != Some("Never"),
            nomination: nominated
                .map(|node| Nomination { node: node.into(), pod_uid: pod.metadata().uid().get().into() }),
            controller: controller.map(|owner| [*owner.api_version(), *owner.kind(), *owner.name()].map(Text::new)),
        }
    }
}

impl Spread {
    fn of(constraint: TopologySpreadConstraint<'_>) -> Self {
        Self {
            is_required: constraint.when_unsatisfiable() == "DoNotSchedule",
            topology_key: constraint.topology_key().get().into(),
            selector: selector(*constraint.label_selector()),
            max_skew: constraint.max_skew().get().into(),
            min_domains: constraint.min_domains().unwrap_or(1).into(),
            honours_affinity: constraint.node_affinity_policy() != Some("Ignore"),
            honours_taints: constraint.node_taints_policy() == Some("Honor"),
        }
    }
}

impl DeviceClaim {
    /// `None` if the pod's status says that this entry needs no claim after all.
    fn of(wanted: PodResourceClaim<'_>, pod: Pod<'_>) -> Option<Self> {
        if let Some(name) = *wanted.resource_claim_name() {
            return Some(Self { name: Some(name.into()), owner: None });
        }
        let name = match pod.status().resource_claim_statuses().iter().find(|made| made.name() == *wanted.name()) {
            Some(made) => Some(made.resource_claim_name().get()?.into()),
            None => None,
        };
        Some(Self { name, owner: Some(pod.metadata().uid().get().into()) })
    }
}

fn tagged(image: &str) -> Text {
    // A colon before the last slash belongs to a registry's port.
    if image.rfind(':') > image.rfind('/') { image.into() } else { text!("{image}:latest") }
}
