//! Works out how many of its pods each PodDisruptionBudget can spare. Evictions spend that, and this gives it back.

mod owners;
mod plan;
mod stale_marks;

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::shape::Pod;
use coracle_api::policy::v1::shape::PodDisruptionBudget as Budget;
use coracle_control::{Controller, Identity, Name, Notice, Plan, Queue};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;
pub use stale_marks::stale_disruption_marks;

use self::owners::Owners;
use crate::pods;
use crate::selections::Selections;

pub fn disruption_budgets(registry: &Arc<Registry>) -> impl Controller + use<> {
    let (selections, owners) = (Selections::new(registry), Owners::new(registry));
    Budgets { budgets: registry.objects(), selections, owners, departed: HashMap::default(), warnings: Vec::new() }
}

struct Budgets {
    budgets: Objects<Budget>,
    selections: Selections,
    owners: Owners,
    /// The evicted pods that each budget's status lists, and that have been seen to go. By the time of a plan, another
    /// may have taken the name.
    departed: HashMap<Name, BTreeSet<Text>>,
    /// For the next plan to record.
    warnings: Vec<Notice>,
}

fn identity() -> Identity {
    Identity { component: "controllermanager", ..Identity::controller("disruption-controller") }
}

/// A blank selector covers every pod, and an absent one covers none.
fn selector(budget: &Stored<Budget>) -> Option<LabelSelector> {
    budget.view().spec().selector().get()?.parse().ok()
}

fn awaits(budget: &Stored<Budget>, pod: &str) -> bool {
    budget.view().status().disrupted_pods().contains_key(pod)
}

impl Budgets {
    fn observe_pod(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let standing = |pod: &Stored<Pod>| {
            (pod.is_being_deleted(), pods::summary(pod).is_ready(), pod.controller().map(|owner| Text::new(owner.uid)))
        };
        let holders = self.selections.observe(change, standing);
        let Some(pod) = change.sides().last().filter(|_| !holders.is_empty()) else { return };
        let was_staying = change.old.as_ref().is_some_and(|old| !old.is_being_deleted());
        if change.new.is_some() && !pod.is_being_deleted() {
            if let Some((one, other)) = self.selections.holders_of(pod).next_tuple() {
                let message = format!("It cannot be evicted, since both {} and {} cover it", one.name, other.name);
                self.warnings.push(Notice::warning(Pod::TYPE, pod, "MultiplePodDisruptionBudgets", message));
            }
        } else if was_staying {
            let budgets = holders.iter().filter_map(|name| self.budgets.get(&name.namespace, &name.name));
            for budget in budgets.filter(|budget| awaits(budget, pod.name())) {
                self.departed.entry(Name::of(&budget)).or_default().insert(pod.name().into());
            }
        }
        queue.extend(holders);
    }
}

impl Controller for Budgets {
    type Key = Name;

    fn identity(&self) -> Identity {
        identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        let pods = self.selections.collection().into_iter();
        pods.chain(self.owners.collections()).chain([self.budgets.collection()]).unique().collect()
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.selections.clear();
        for budget in self.budgets.all() {
            self.selections.set(&Name::of(&budget), selector(&budget));
            queue.add(Name::of(&budget));
        }
        queue.extend(self.owners.askers());
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        let budgets = change.sides().filter(|object| object.collection() == self.budgets.collection());
        queue.extend(budgets.map(|budget| Name::of(budget)));
        self.owners.observe(change, queue);
        self.observe_pod(change, queue);
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let (budget, mut departed) = (self.budgets.get(&name.namespace, &name.name), self.departed.remove(name));
        self.selections.set(name, budget.as_ref().and_then(selector));
        self.owners.forget(name);
        let Some(budget) = budget else { return Plan::default() };
        departed.iter_mut().for_each(|pods| pods.retain(|pod| awaits(&budget, pod)));
        let departed = departed.unwrap_or_default();

        let pods = self.selections.selected_by(name);
        let mut plan = plan::plan(&budget, &pods, &departed, |pod| self.owners.scale_behind(pod, name), now);
        plan.notices.append(&mut self.warnings);
        self.departed.extend((!departed.is_empty()).then(|| (name.clone(), departed)));
        plan
    }
}
