//! Moves a Deployment's pods from one template to the next, by making and sizing a ReplicaSet for each.

mod plan;
mod revision;
mod sets;
mod sizing;
mod status;

use std::cell::Cell;

use coracle_api::Shape;
use coracle_api::apps::v1::{Deployment, ReplicaSet, shape};
use coracle_api::core::v1::shape::Pod;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Reason;
use coracle_object::selector::LabelSelector;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Header};
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use self::plan::Surroundings;
use self::status::Creation;
use crate::claims::{Claimant, Claims, controller_of, is_controlled_by};
use crate::pods::{self, Phase};

impl Claimant for shape::Deployment {
    fn selector(deployment: Deployment<'_>) -> Option<LabelSelector> {
        deployment.spec().selector().get()?.parse().ok()
    }
}

pub fn deployments(registry: &Registry) -> impl Controller + use<> {
    let (creations, draining) = Default::default();
    Deployments { claims: Claims::new(registry), pods: registry.objects(), creations, draining }
}

struct Deployments {
    claims: Claims<shape::Deployment, shape::ReplicaSet>,
    pods: Objects<Pod>,
    /// Attempts to make a set, until a status has told of them.
    creations: HashMap<Name, Creation>,
    /// Those that wait for old pods to stop. No other needs to hear of pods.
    draining: HashSet<Name>,
}

fn may_be_running(pod: &Stored<Pod>) -> bool {
    pods::summary(pod).phase != Phase::Finished
}

impl Deployments {
    /// The Deployment that may have been waiting for this change to a pod.
    fn drained_by(&self, change: &Change) -> Option<Name> {
        let [old, new] = self.pods.sides(change)?;
        let old = old?;
        let set = controller_of::<shape::ReplicaSet>(&old)?;
        let set = self.claims.dependents.get(&set.namespace, &set.name)?;
        let deployment = controller_of::<shape::Deployment>(&set).filter(|name| self.draining.contains(name))?;
        new.is_none_or(|new| !may_be_running(&new) || !is_controlled_by(&new, &set)).then_some(deployment)
    }
}

impl Controller for Deployments {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller("deployment-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        [self.claims.collections(), vec![self.pods.collection()]].concat()
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.claims.owners.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        (self.creations, self.draining) = Default::default();
        self.claims.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        self.claims.observe(change, queue, |_, _| true);
        if !self.draining.is_empty() {
            queue.extend(self.drained_by(change));
        }
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        self.draining.remove(key);
        let Some(deployment) = self.claims.owners.get(&key.namespace, &key.name) else { return Plan::default() };
        let is_draining = Cell::new(false);
        let surroundings = Surroundings {
            is_name_taken: &|name| self.claims.dependents.get(&key.namespace, name).is_some(),
            has_running_pods: &|set: &Header| {
                let has_any = self.pods.owns_any(set.uid(), |pod| is_controlled_by(pod, set) && may_be_running(pod));
                is_draining.set(is_draining.get() || has_any);
                has_any
            },
            creation: self.creations.get(key),
        };
        let plan = plan::plan(&deployment, self.claims.candidates(&deployment), &surroundings, now);
        self.draining.extend(is_draining.get().then(|| key.clone()));
        plan
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        let created = outcomes.iter().find_map(|(action, outcome)| match action {
            Action::Create { object, .. } => Some((*ReplicaSet::of(object).metadata().name(), outcome)),
            _ => None,
        });
        match created {
            Some((name, Ok(_))) => drop(self.creations.insert(key.clone(), Creation::Made(name.into()))),
            Some((_, Err(status))) if status.reason == Reason::AlreadyExists => {}
            Some((_, Err(status))) if status.has_cause("NamespaceTerminating") => {}
            Some((name, Err(status))) => {
                let message = format!("cannot create replica set {name:?}: {}", status.message);
                let before = self.creations.insert(key.clone(), Creation::Refused(message.clone()));
                if !matches!(before, Some(Creation::Refused(_))) {
                    // Its status should say so now, and not after the pause.
                    queue.add(key.clone());
                }
                let deployment = self.claims.owners.get(&key.namespace, &key.name);
                let warn =
                    |about: Stored<_>| Notice::warning(shape::Deployment::TYPE, &about, status::REFUSED, message);
                return deployment.map(warn).into_iter().collect();
            }
            None => {
                let is_status = |action: &Action| matches!(action, Action::Update { subresource: "status", .. });
                if outcomes.is_empty() || outcomes.iter().any(|(action, outcome)| is_status(action) && outcome.is_ok())
                {
                    self.creations.remove(key);
                }
            }
        }
        Vec::new()
    }
}
