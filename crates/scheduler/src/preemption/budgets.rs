//! Which pods could go without breaking a PodDisruptionBudget.

use coracle_api::core::v1::shape::Pod;
use coracle_api::policy::v1::{self, shape::PodDisruptionBudget};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_registry::{Stored, Summary};
use foldhash::{HashMap, HashSet};

struct Budget {
    /// As upstream's scheduler has it, a blank selector protects nothing.
    selector: Option<LabelSelector>,
    allowed: i32,
    /// The pods that it has already counted.
    disrupted: HashSet<Text>,
}

impl Summary for Budget {
    type Shape = PodDisruptionBudget;

    fn of(budget: v1::PodDisruptionBudget<'_>) -> Self {
        Self {
            selector: budget.spec().selector().and_then(|it| it.parse().ok()).filter(|selector| !selector.is_empty()),
            allowed: *budget.status().disruptions_allowed(),
            disrupted: budget.status().disrupted_pods().keys().map(Text::new).collect(),
        }
    }
}

/// Gives the budgets of a namespace.
type Fetch<'a> = &'a dyn Fn(&str) -> Vec<Stored<PodDisruptionBudget>>;

/// The budgets as one round spends them, before their status can show it.
pub(crate) struct Budgets<'a> {
    fetch: Fetch<'a>,
    /// By namespace, each with how many more pods it can spare.
    left: HashMap<Text, Vec<(Stored<PodDisruptionBudget>, i32)>>,
    /// The uids of the victims so far.
    spent: HashSet<Text>,
}

impl<'a> Budgets<'a> {
    pub(crate) fn new(fetch: Fetch<'a>) -> Self {
        Self { fetch, left: HashMap::default(), spent: HashSet::default() }
    }

    /// For each pod, whether a budget would be broken if it went after those before it.
    pub(super) fn would_breach<'p>(&mut self, pods: impl Iterator<Item = &'p Stored<Pod>> + Clone) -> Vec<bool> {
        let breaches = pods.clone().map(|pod| self.charge(pod, 1)).collect();
        for pod in pods {
            self.charge(pod, -1);
        }
        breaches
    }

    pub(super) fn spend(&mut self, victim: &Stored<Pod>) {
        self.charge(victim, 1);
        self.spent.insert(victim.uid().into());
    }

    /// Says whether any budget is then overdrawn. A pod that is going anyway costs nothing.
    fn charge(&mut self, pod: &Stored<Pod>, amount: i32) -> bool {
        if pod.is_being_deleted() || self.spent.contains(pod.uid()) {
            return false;
        }
        let with_allowance = |stored: Stored<PodDisruptionBudget>| (stored.clone(), stored.summary::<Budget>().allowed);
        let fetch = || (self.fetch)(pod.namespace()).into_iter().map(with_allowance).collect();
        let mut is_overdrawn = false;
        for (stored, left) in self.left.entry(pod.namespace().into()).or_insert_with(fetch) {
            let Budget { selector, disrupted, .. } = stored.summary();
            if selector.as_ref().is_some_and(|it| it.matches(|key| pod.label(key))) && !disrupted.contains(pod.name()) {
                *left -= amount;
                is_overdrawn |= *left < 0;
            }
        }
        is_overdrawn
    }
}
