//! Keeps one pod running on each node that suits it.

mod fleet;
mod plan;
mod pod;
mod post;

use coracle_api::apps::v1::shape::ControllerRevision;
use coracle_api::apps::v1::{DaemonSet, shape};
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_policy::placement::Site;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;

use self::fleet::Fleet;
use self::post::Rules;
use crate::claims::{Claim, Claimant, Claims, claim, controller_of, is_controlled_by};
use crate::history::{self, Historian, History, REVISION_LABEL};
use crate::pace::Paces;
use crate::pods;

impl Claimant for shape::DaemonSet {
    fn selector(set: DaemonSet<'_>) -> Option<LabelSelector> {
        set.spec().selector().get()?.parse().ok()
    }
}

impl Historian for shape::DaemonSet {
    const HASH_LABEL: &str = REVISION_LABEL;
}

pub fn daemon_sets(registry: &Registry) -> impl Controller + use<> {
    let (pods, revisions, (sites, fleets, paces)) = (Claims::new(registry), Claims::new(registry), Default::default());
    DaemonSets { pods, revisions, nodes: registry.objects(), sites, fleets, paces }
}

struct DaemonSets {
    pods: Claims<shape::DaemonSet, Pod>,
    revisions: Claims<shape::DaemonSet, ControllerRevision>,
    nodes: Objects<Node>,
    sites: HashMap<Text, Site>,
    fleets: HashMap<Name, Fleet>,
    paces: Paces,
}

impl DaemonSets {
    /// Most writes to a node are to its status, and change nothing here.
    fn observe_node(&mut self, name: &str, node: Option<&Stored<Node>>, queue: &mut Queue<Name>) {
        let site = node.map(|node| Site::of(node.decode().view()));
        if self.sites.get(name) == site.as_ref() {
            return;
        }
        match site {
            Some(site) => self.sites.insert(name.into(), site),
            None => self.sites.remove(name),
        };
        for (set, fleet) in &mut self.fleets {
            fleet.disturb(name);
            queue.add(set.clone());
        }
    }

    fn prune(&self, set: &Stored<shape::DaemonSet>, history: &History, limit: Option<i32>) -> Vec<Action> {
        let unused = history.earlier.iter().filter(|revision| {
            let is_of_it = |pod: &Stored<Pod>| pod.label(REVISION_LABEL) == revision.label(REVISION_LABEL);
            !self.pods.dependents.owns_any(set.uid(), is_of_it)
        });
        history::prune(unused, history.earlier.len(), limit)
    }
}

impl Controller for DaemonSets {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity { component: "daemonset-controller", ..Identity::controller("daemon-set-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        [self.pods.collections(), vec![self.revisions.dependents.collection(), self.nodes.collection()]].concat()
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.pods.owners.collection())
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        (self.sites, self.fleets, self.paces) = Default::default();
        self.nodes.all().iter().for_each(|node| self.observe_node(node.name(), Some(node), queue));
        self.pods.start(queue);
        self.revisions.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        if let Some([old, new]) = self.nodes.sides(change)
            && let Some(either) = new.as_ref().or(old.as_ref())
        {
            return self.observe_node(either.name(), new.as_ref(), queue);
        }
        let standing = |pod: &Stored<Pod>| (pods::summary(pod).phase, pods::summary(pod).readiness, pod::node_of(pod));
        self.pods.observe(change, queue, |old, new| standing(old) != standing(new));
        self.revisions.observe(change, queue, |_, _| true);
        for side in change.sides() {
            if let Some(fleet) = controller_of::<shape::DaemonSet>(side).and_then(|set| self.fleets.get_mut(&set))
                && let Some(pod) = self.pods.dependents.cast(side)
            {
                fleet.enter(&pod);
            }
        }
    }

    fn plan(&mut self, key: &Name, now: Timestamp) -> Plan {
        let Some(stored) = self.pods.owners.get(&key.namespace, &key.name).filter(|set| !set.is_being_deleted()) else {
            self.paces.forget(key);
            self.fleets.remove(key);
            return Plan::default();
        };
        let decoded = stored.decode();
        let set = decoded.view();
        let is_name_taken = |name: &str| self.revisions.dependents.get(&key.namespace, name).is_some();
        let history = match History::of(set, self.revisions.candidates(&stored), is_name_taken) {
            Ok(history) => history,
            Err(writes) => return Plan::from_iter(writes),
        };
        let pruning = self.prune(&stored, &history, *set.spec().revision_history_limit());
        let rules = Rules::new(set, history.latest.label(REVISION_LABEL).unwrap_or(history.latest.name()));

        let fleet = self.fleets.entry(key.clone()).or_default();
        if !fleet.is_for(&rules) {
            *fleet = Fleet::new(&rules, self.sites.keys(), &self.pods.controlled_by(&stored));
        }
        let find =
            |name: &str| self.pods.dependents.get(&key.namespace, name).filter(|it| is_controlled_by(it, &stored));
        let candidates = [fleet.restless_pods(find), self.pods.strays_for(&stored)].concat();
        let pods = match claim(set, candidates) {
            Claim::Settled(pods) => pods,
            Claim::Pending(changes) => return Plan::from_iter(changes),
        };
        let duties = fleet.review(&rules, &self.sites, pods, now);

        let pace = self.paces.of(key, set.metadata(), fleet.totals().desired, now);
        let mut plan = plan::plan(&stored, &rules, fleet, duties, &pace);
        plan.actions.extend(pruning);
        pace.resumed(plan, now)
    }

    fn finished(&mut self, key: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        self.paces.finished(key, &self.pods.owners, outcomes, queue)
    }
}
