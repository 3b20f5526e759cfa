//! What becomes of the next pods of a template.

use coracle_api::core::v1::shape::Pod;
use coracle_control::Action;
use coracle_object::{Text, text};
use coracle_registry::Stored;

use crate::cluster::Cluster;
use crate::devices::DeviceChoice;
use crate::pod::{Footprint, Template};
use crate::preemption::{self, Budgets, Preemption, Tenure};
use crate::ranking::{self, Impasse};
use crate::refusal::{self, Refusal, Verdict};
use crate::storage::{VolumeChoice, VolumeNeeds};
use crate::surroundings::{Obstacle, Surroundings};

/// For the oldest pods, in order. Any that it does not mention are worth another try, unless there is a verdict.
#[derive(Default)]
pub(crate) struct Decision {
    /// Each is counted into the cluster.
    pub(crate) seats: Vec<Seat>,
    /// For the pods after those, with what they are told meanwhile.
    pub(crate) preemptions: Vec<(Preemption, Verdict)>,
    /// Frees a claim that stands in their way.
    pub(crate) deallocation: Option<Action>,
    pub(crate) verdict: Option<Verdict>,
}

/// A node for a pod, and what must be done for the pod's claims before it can be bound there.
pub(crate) struct Seat {
    pub(crate) node: Text,
    pub(crate) volumes: Vec<VolumeChoice>,
    pub(crate) devices: Vec<DeviceChoice>,
}

pub(crate) struct Question<'a> {
    pub(crate) template: &'a Template,
    pub(crate) surroundings: &'a Surroundings<'a>,
    pub(crate) count: usize,
    pub(crate) oldest_uid: &'a str,
    /// Whether a pod has been chosen as a victim, and has yet to be deleted.
    pub(crate) is_victim: &'a dyn Fn(&Stored<Pod>) -> bool,
}

impl Question<'_> {
    pub(crate) fn decide(&self, cluster: &mut Cluster, budgets: &mut Budgets<'_>) -> Decision {
        let mut decision = match self.obstacle(cluster) {
            Some(verdict) => Decision { verdict: Some(verdict), ..Decision::default() },
            None => self.place(cluster, budgets),
        };
        decision.verdict.iter_mut().for_each(|verdict| verdict.subjects.clone_from(&self.surroundings.subjects));
        decision
    }

    fn obstacle(&self, cluster: &Cluster) -> Option<Verdict> {
        let (nodes, devices) = (cluster.nodes.count(), self.surroundings.devices.as_ref());
        let is_full = devices.is_some_and(|devices| devices.have_no_room_for(self.oldest_uid));
        let full = is_full.then(|| Obstacle::Devices("resourceclaim in use".into()));
        let verdict = match self.surroundings.obstacle.as_ref().or(full.as_ref())? {
            Obstacle::UnderWay => return Some(Verdict { is_outright: true, ..Verdict::default() }),
            Obstacle::Devices(why) if nodes > 0 => {
                let futile = refusal::counted(nodes, &[(Refusal::PreemptionIsFutile, nodes)].into_iter().collect());
                let message = refusal::unavailable(nodes, why);
                Verdict::unschedulable(text!("{message} no new claims to deallocate, preemption: {futile}"))
            }
            Obstacle::Volumes(why) | Obstacle::Devices(why) => Verdict::unschedulable(refusal::unavailable(nodes, why)),
        };
        Some(Verdict { is_outright: nodes > 0, ..verdict })
    }

    fn place(&self, cluster: &mut Cluster, budgets: &mut Budgets<'_>) -> Decision {
        let (template, Surroundings { volumes, devices, .. }) = (self.template, self.surroundings);
        let count = self.count.min(self.surroundings.most_pods());
        let (nodes, impasse) = ranking::place(template, self.surroundings, count, cluster);
        if let Some(error) = devices.as_ref().and_then(|devices| devices.error()) {
            nodes.iter().for_each(|node| cluster.remove_pod(node, &template.peer, &template.footprint));
            let verdict = Verdict { reason: Some("SchedulerError"), ..Verdict::unschedulable(error.into()) };
            return Decision { verdict: Some(Verdict { rests_on_error: true, ..verdict }), ..Decision::default() };
        }
        let seat = |node: Text| {
            let choose = |volumes: &VolumeNeeds<'_>| volumes.choose(&cluster.nodes.named(&node)?.offer.site).ok();
            let devices = devices.as_ref().map(|devices| devices.choose(&node)).unwrap_or_default();
            Seat { volumes: volumes.as_ref().and_then(choose).unwrap_or_default(), devices, node }
        };
        let seats: Vec<_> = nodes.into_iter().map(seat).collect();
        // Those that were just seated are about to reserve their claims, which must not be freed under them.
        let impasse = impasse.filter(|_| devices.is_none() || seats.is_empty());
        let rest = impasse.map(|impasse| self.make_room(impasse, count - seats.len(), cluster, budgets));
        Decision { seats, ..rest.unwrap_or_default() }
    }

    fn make_room(&self, impasse: Impasse, count: usize, cluster: &mut Cluster, budgets: &mut Budgets<'_>) -> Decision {
        let (Impasse { verdict, contested }, devices) = (impasse, self.surroundings.devices.as_ref());
        let rest = |verdict| Decision { verdict: Some(verdict), ..Decision::default() };
        let and = |more: &str| Verdict { message: text!("{} {more}", verdict.message), ..verdict.clone() };
        if cluster.nodes.count() == 0 {
            return rest(verdict);
        }
        let deallocation = devices.and_then(|devices| devices.deallocation(self.oldest_uid));
        if deallocation.is_some() {
            return Decision { deallocation, ..rest(and("deallocation of ResourceClaim completed")) };
        }
        let claims = if devices.is_some() { "still not schedulable" } else { "no new claims to deallocate" };
        if !self.template.may_preempt {
            return rest(and(&format!("{claims}, preemption: not eligible due to preemptionPolicy=Never.")));
        }
        let nominated = self.template.nomination.as_ref().and_then(|nomination| cluster.nodes.named(&nomination.node));
        let nominated = nominated.filter(|node| contested.contains(&node.id));
        if nominated.is_some_and(|node| cluster.nodes.residents(node.id).any(|pod| self.is_making_way(pod))) {
            return rest(Verdict { reason: None, ..verdict });
        }
        match preemption::preempt(self.template, self.surroundings, &contested, count, cluster, budgets) {
            Ok(preemptions) => Decision {
                preemptions: preemptions.into_iter().map(|preemption| (preemption, verdict.clone())).collect(),
                ..Decision::default()
            },
            Err(futility) => rest(Verdict {
                rests_on_neighbours: verdict.rests_on_neighbours || futility.rests_on_neighbours,
                ..and(&format!("{claims}, preemption: {}", futility.message))
            }),
        }
    }

    fn is_making_way(&self, pod: &Stored<Pod>) -> bool {
        pod.summary::<Footprint>().priority < self.template.footprint.priority
            && ((self.is_victim)(pod) || pod.is_being_deleted() && pod.summary::<Tenure>().is_preempted)
    }
}
