//! The room that is kept for pods that have preempted others, and the removal of their victims.

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Name, Notice, Plan};
use coracle_object::Text;
use coracle_registry::Stored;
use foldhash::HashMap;
use jiff::Timestamp;

use super::{Scheduler, Work};
use crate::backlog::template_of;
use crate::cluster::Cluster;
use crate::pod::{Peer, Template};
use crate::preemption::{Preemption, Tenure};

/// By uid.
#[derive(Default)]
pub(super) struct Nominees(HashMap<Text, Nominee>);

struct Nominee {
    name: Name,
    node: Text,
    peer: Peer,
    template: Arc<Template>,
}

pub(super) struct Eviction {
    victim_uid: Text,
    preemptor: Stored<Pod>,
}

impl Eviction {
    pub(super) fn is_of(&self, pod: &Stored<Pod>) -> bool {
        self.victim_uid == pod.uid()
    }
}

impl Nominees {
    pub(super) fn insert(&mut self, pod: &Stored<Pod>, node: &Text) {
        let Some(template) = template_of(pod).cloned() else { return };
        let nominee = Nominee { name: Name::of(pod), node: node.clone(), peer: template.peer.as_nominee(), template };
        self.0.insert(pod.uid().into(), nominee);
    }

    /// Returns the node where it had room kept.
    pub(super) fn remove(&mut self, pod: &Stored<Pod>) -> Option<Text> {
        self.0.remove(pod.uid()).map(|nominee| nominee.node)
    }

    /// Runs `decide` with the room taken that is kept from the pods of `template`: that of its equals and betters.
    pub(super) fn counted_in<T>(
        &self,
        template: &Template,
        cluster: &mut Cluster,
        decide: impl FnOnce(&mut Cluster) -> T,
    ) -> T {
        let own = template.nomination.as_ref().map(|nomination| &nomination.pod_uid);
        let ahead = self
            .0
            .iter()
            .filter(|(uid, it)| Some(*uid) != own && it.template.footprint.priority >= template.footprint.priority);
        ahead.clone().for_each(|(_, it)| cluster.add_pod(&it.node, &it.peer, &it.template.footprint));
        let decided = decide(cluster);
        ahead.for_each(|(_, it)| cluster.remove_pod(&it.node, &it.peer, &it.template.footprint));
        decided
    }
}

impl Scheduler {
    /// Once `preemptor` says that it is nominated.
    pub(super) fn make_way(&mut self, preemptor: &Stored<Pod>, Preemption { node, victims }: Preemption) {
        for victim in victims.iter().filter(|victim| !victim.is_being_deleted()) {
            let eviction = Eviction { victim_uid: victim.uid().into(), preemptor: preemptor.clone() };
            self.evictions.entry(Name::of(victim)).or_insert(eviction);
            self.unqueued.push(Work::Evict(Name::of(victim)));
        }
        let priority = template_of(preemptor).map(|template| template.footprint.priority);
        let outranked =
            self.nominees.0.values().filter(|it| it.node == node && Some(it.template.footprint.priority) < priority);
        self.unqueued.extend(outranked.map(|nominee| Work::Unnominate(nominee.name.clone())));
    }

    /// A victim is first told why it goes, and deleted in the next plan.
    pub(super) fn evict(&mut self, name: &Name, now: Timestamp) -> Plan {
        let Some(eviction) = self.evictions.get(name) else { return Plan::default() };
        let Eviction { preemptor, .. } = eviction;
        let current = self.pods.get(preemptor.namespace(), preemptor.name());
        let is_waiting = current.is_some_and(|pod| pod.uid() == preemptor.uid() && template_of(&pod).is_some());
        let victim =
            self.pods.get(&name.namespace, &name.name).filter(|pod| eviction.is_of(pod) && !pod.is_being_deleted());
        let mut plan = Plan::default();
        match victim {
            Some(victim) if is_waiting && victim.summary::<Tenure>().is_preempted => {
                let message = format!("Preempted by pod {} on node {}", preemptor.uid(), victim.node());
                let notice =
                    Notice { action: Some("Preempting"), ..Notice::normal(Pod::TYPE, &victim, "Preempted", message) };
                plan.announce(Action::delete::<Pod>(&victim), notice);
            }
            Some(victim) if is_waiting => {
                let (mut told, why) = (victim.decode(), "default-scheduler: making room for a pod of higher priority");
                told.set_condition("DisruptionTarget", true, Tenure::REASON, why, now);
                plan.actions.push(Action::update_status(told));
            }
            spared => {
                self.evictions.remove(name);
                // Another pod may have been counting on its going.
                spared.iter().for_each(|victim| self.report(|news| news.node_eased(victim.node())));
            }
        }
        plan
    }

    pub(super) fn unnominate(&self, name: &Name) -> Plan {
        let pod = self.pods.get(&name.namespace, &name.name);
        Plan::from_iter(pod.filter(|pod| template_of(pod).is_some_and(|it| it.nomination.is_some())).map(|pod| {
            let mut pod = pod.decode();
            pod.status().nominated_node_name().clear();
            Action::update_status(pod)
        }))
    }
}
