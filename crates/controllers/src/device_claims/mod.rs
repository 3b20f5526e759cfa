//! Makes the ResourceClaims that pods ask for by template, and frees the devices of those that no pod needs any more.

mod claim_plan;
mod pod_plan;

use coracle_api::core::v1::shape::Pod;
use coracle_api::resource::v1::shape::{ResourceClaim, ResourceClaimTemplate};
use coracle_control::{Action, Controller, Identity, Links, Name, Notice, Outcome, Plan, Queue, has_field};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashSet;
use jiff::Timestamp;

use self::claim_plan::Holders;
use self::pod_plan::Wants;

/// `spec.resourceClaims`
const RESOURCE_CLAIMS: &[&[u32]] = &[&[2], &[39]];

pub fn device_claims(registry: &Registry) -> impl Controller + use<> {
    let (pods, claims, templates) = (registry.objects(), registry.objects(), registry.objects());
    let (wanting, holding, freed) = Default::default();
    DeviceClaims { pods, claims, templates, wanting, holding, freed }
}

struct DeviceClaims {
    pods: Objects<Pod>,
    claims: Objects<ResourceClaim>,
    templates: Objects<ResourceClaimTemplate>,
    /// The pods that refer to a claim or a template of each name.
    wanting: Links<Name, Text>,
    /// The claims that each pod owns or has reserved.
    holding: Links<Name, Text>,
    /// The claims that were deallocated by their last plan, and so are to lose their finalizer in the next.
    freed: HashSet<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Work {
    Pod(Name),
    Claim(Name),
}

impl DeviceClaims {
    fn observe_pod(&mut self, sides: [Option<&Stored<Pod>>; 2], queue: &mut Queue<Work>) {
        let Some(pod) = sides[1].or(sides[0]) else { return };
        let wants_any = has_field(pod, RESOURCE_CLAIMS);
        if !wants_any && self.holding.is_empty() {
            return;
        }
        let (name, namespace) = (Name::of(pod), pod.namespace());
        if sides[1].is_none_or(|pod| self.holding.contains(&name) && claim_plan::is_done(pod)) {
            queue.extend(self.holding.of(&name).map(|claim| Work::Claim(Name::new(namespace, claim))));
        }
        if wants_any {
            let [old, new] = sides.map(|pod| pod.into_iter().flat_map(|pod| pod.summary::<Wants>().0.iter().cloned()));
            self.wanting.relink(&name.name, old, new);
            queue.add(Work::Pod(name));
        }
    }

    fn observe_claim(&mut self, sides: [Option<&Stored<ResourceClaim>>; 2], queue: &mut Queue<Work>) {
        let Some(name) = sides[1].or(sides[0]).map(|claim| Name::of(claim)) else { return };
        let [old, new] = sides.map(|claim| claim.map(|claim| claim.summary::<Holders>()));
        let [was, is] = [old, new].map(|holders| holders.into_iter().flat_map(|holders| holders.pods.iter().cloned()));
        self.holding.relink(&name.name, was, is);
        // A pod that came with its node is not seen by the scheduler, and so is reserved for here.
        if new.is_some_and(|new| new.has_room && old.is_none_or(|old| !old.has_room)) {
            self.queue_wanting(&name, queue);
        }
        let owner = sides[1].and_then(|claim| claim.controller()).filter(|_| old.is_none());
        queue.extend(owner.map(|owner| Work::Pod(Name::new(&name.namespace, owner.name))));
        queue.add(Work::Claim(name));
    }

    fn queue_wanting(&self, wanted: &Name, queue: &mut Queue<Work>) {
        queue.extend(self.wanting.of(wanted).map(|pod| Work::Pod(Name::new(&wanted.namespace, pod))));
    }
}

impl Controller for DeviceClaims {
    type Key = Work;

    fn identity(&self) -> Identity {
        Identity { component: "resource_claim", ..Identity::controller("resource-claim-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.pods.collection(), self.claims.collection(), self.templates.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Work>) {
        (self.wanting, self.holding) = Default::default();
        self.pods.all().iter().for_each(|pod| self.observe_pod([None, Some(pod)], queue));
        self.claims.all().iter().for_each(|claim| self.observe_claim([None, Some(claim)], queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Work>) {
        if let Some([old, new]) = self.pods.sides(change) {
            self.observe_pod([old.as_ref(), new.as_ref()], queue);
        } else if let Some([old, new]) = self.claims.sides(change) {
            self.observe_claim([old.as_ref(), new.as_ref()], queue);
        } else if let (None, Some(template)) = (&change.old, &change.new) {
            self.queue_wanting(&Name::of(template), queue);
        }
    }

    fn plan(&mut self, work: &Work, _: Timestamp) -> Plan {
        match work {
            Work::Pod(Name { namespace, name }) => {
                let Some(pod) = self.pods.get(namespace, name) else { return Plan::default() };
                let (claim, template) =
                    (|name: &str| self.claims.get(namespace, name), |name: &str| self.templates.get(namespace, name));
                pod_plan::plan(&pod, &self.claims.owned_by(pod.uid()), claim, template)
            }
            Work::Claim(key) => {
                let was_freed = self.freed.remove(key);
                let Some(claim) = self.claims.get(&key.namespace, &key.name) else { return Plan::default() };
                let (plan, is_freeing) = claim_plan::plan(&claim, was_freed, |pod| self.pods.get(&key.namespace, pod));
                self.freed.extend(is_freeing.then(|| key.clone()));
                plan
            }
        }
    }

    fn finished(&mut self, work: &Work, outcomes: &[(Action, Outcome)], _: &mut Queue<Work>) -> Vec<Notice> {
        let Work::Pod(name) = work else { return Vec::new() };
        let creates = outcomes.iter().filter(|(action, _)| matches!(action, Action::Create { .. }));
        let notice = |status| Some(pod_plan::failure(&self.pods.get(&name.namespace, &name.name)?, status));
        creates.filter_map(|(_, outcome)| outcome.as_ref().err()).filter_map(notice).collect()
    }
}
