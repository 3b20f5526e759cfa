//! Keeps the backlog and the picture of the cluster in step with the store, and turns decisions into writes.
//!
//! Between rounds the picture holds exactly what has been observed. A plan counts in the pods that it binds, so that it
//! gives no room twice, and they are counted out again when it has finished. The binds that succeeded are then observed
//! before the next plan is made, and those that failed leave nothing behind.
//!
//! A plan that waits for a webhook keeps its lane, and placing goes on in another. Each of its pods is then counted out
//! when its bind is observed or when the plan has finished, whichever comes first.
//!
//! A pod whose claims must first be bound or allocated stays counted in, as one of the `holds`, until its bind is observed.

mod holds;
mod nominations;
mod round;
mod writes;

use std::sync::Arc;

use coracle_api::core::v1::shape::{Namespace, Node, Pod};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_policy::User;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Object, Revision};
use foldhash::HashMap;
pub(crate) use holds::Step;
use jiff::Timestamp;

use self::holds::Holds;
use self::nominations::{Eviction, Nominees};
use self::round::Attempt;
use crate::backlog::{Backlog, template_of};
use crate::cluster::{Cluster, Offer};
use crate::devices::Inventory;
use crate::news::{News, Tidings};
use crate::pod::{Applicant, Footprint, Peer};
use crate::storage::Storage;

/// After a failed write a pod waits a second, and twice as long after each further one, up to this.
const LONGEST_PAUSE_SECONDS: i64 = 10;

pub struct Scheduler {
    registry: Arc<Registry>,
    pods: Objects<Pod>,
    nodes: Objects<Node>,
    namespaces: CollectionId,
    storage: Storage,
    inventory: Inventory,
    /// Changes to pods up to here were in the store when it started, and must not be counted again.
    started_at: Revision,
    cluster: Cluster,
    backlog: Backlog,
    news: Option<News>,
    /// The actions of each lane's plan, while it is under way.
    lanes: HashMap<usize, Vec<Attempt>>,
    /// By uid, the lane and the place in it of each bind of a plan that waits for a webhook.
    detoured: HashMap<Text, (usize, usize)>,
    /// The last pause of each waiting pod whose writes have failed, in seconds.
    pauses: HashMap<Name, i64>,
    holds: Holds,
    nominees: Nominees,
    /// By victim.
    evictions: HashMap<Name, Eviction>,
    /// What plans have found to do, since they have no queue to put it in.
    unqueued: Vec<Work>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Place {
        lane: usize,
    },
    /// A pod's pause is over.
    Readmit(Name),
    /// The next step for the claims of a pod that has been given a node.
    Prepare(Name),
    Evict(Name),
    /// The room that was kept for a pod has gone to a more urgent one.
    Unnominate(Name),
}

impl Scheduler {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self {
            registry: registry.clone(),
            pods: registry.objects(),
            nodes: registry.objects(),
            namespaces: registry.objects::<Namespace>().collection(),
            storage: Storage::new(registry),
            inventory: Inventory::new(registry),
            started_at: 0,
            cluster: Cluster::default(),
            backlog: Backlog::default(),
            news: None,
            lanes: HashMap::default(),
            detoured: HashMap::default(),
            pauses: HashMap::default(),
            holds: Holds::default(),
            nominees: Nominees::default(),
            evictions: HashMap::default(),
            unqueued: Vec::new(),
        }
    }

    /// Keeps a piece of news for the next round, if there is a pod that it could wake.
    fn report(&mut self, add: impl FnOnce(&mut News)) {
        if self.backlog.has_resting() {
            add(self.news.get_or_insert_default());
        }
    }

    fn report_tidings(&mut self, Tidings { subjects, nodes }: Tidings) {
        subjects.into_iter().for_each(|subject| self.report(|news| news.changed(subject)));
        nodes.iter().for_each(|node| self.report(|news| news.node_eased(node)));
    }

    /// Puts a pod in the backlog, unless it is already on its way to a node.
    fn admit(&mut self, pod: &Stored<Pod>) {
        let Some(template) = template_of(pod) else { return };
        if !self.detoured.contains_key(pod.uid()) && !self.holds.has(pod) {
            template.nomination.iter().for_each(|nomination| self.nominees.insert(pod, &nomination.node));
            self.backlog.insert(pod);
        }
    }

    fn end_nomination(&mut self, pod: &Stored<Pod>) {
        if let Some((node, template)) = self.nominees.remove(pod).zip(template_of(pod)) {
            self.report(|news| news.pod_departed(&node, template.peer.clone(), &template.footprint));
        }
    }

    fn observe_applicant(&mut self, old: Option<&Stored<Pod>>, new: Option<&Stored<Pod>>) {
        let (was, is) = (old.and_then(template_of), new.and_then(template_of));
        if let (Some(old), Some(was)) = (old, was)
            && Some(was) != is
        {
            self.backlog.remove(old);
            self.pauses.remove(&Name::of(old));
            self.end_nomination(old);
            if self.holds.has(old) {
                self.release(&Name::of(old), new.is_some_and(|new| !new.node().is_empty()));
            }
            if let Some((lane, index)) = self.detoured.remove(old.uid())
                && let Some(node) = self.lanes.get_mut(&lane).and_then(|lane| lane.get_mut(index)?.node.take())
            {
                self.count_out(old, &node, new.is_some_and(|new| new.node() == node));
                // Only now can it be preempted.
                self.report(|news| news.node_eased(&node));
            }
            // Only a binding gives a pod a node, and it changes nothing else. Knowing that spares a decoding.
            if let Some(bound) = new.filter(|new| !new.node().is_empty()) {
                bound.memo(|| was.footprint.clone());
            }
        }
        new.into_iter().for_each(|new| self.admit(new));
    }

    fn count_out(&mut self, pod: &Stored<Pod>, node: &str, is_bound: bool) {
        let Some(template) = template_of(pod) else { return };
        self.cluster.remove_pod(node, &template.peer, &template.footprint);
        if !is_bound {
            self.report(|news| news.pod_departed(node, template.peer.clone(), &template.footprint));
        }
    }

    fn observe_resident(&mut self, old: Option<&Stored<Pod>>, new: Option<&Stored<Pod>>) {
        let (was, is) = (old.and_then(as_resident), new.and_then(as_resident));
        let (is_resident, has_moved) = (is.is_some(), was != is);
        old.into_iter().for_each(|old| self.cluster.nodes.register(old, false));
        if let Some((node, peer, footprint)) = was.filter(|_| has_moved) {
            self.cluster.remove_pod(node, &peer, footprint);
            self.report(|news| news.pod_departed(node, peer, footprint));
        }
        if let Some((node, peer, footprint)) = is.filter(|_| has_moved) {
            self.cluster.add_pod(node, &peer, footprint);
            self.report(|news| news.pod_arrived(peer));
        }
        new.filter(|_| is_resident).into_iter().for_each(|new| self.cluster.nodes.register(new, true));
    }

    fn observe_node(&mut self, name: &str, node: Option<Stored<Node>>) {
        if self.cluster.nodes.set(name, node.map(|node| Offer::of(node.decode().view()))) {
            self.report(|news| news.node_changed(name));
        }
    }

    fn observe_namespace(&mut self, name: &str, namespace: Option<&Arc<Object>>) {
        let Some(namespace) = namespace else { return drop(self.cluster.namespaces.remove(name)) };
        let old = self.cluster.namespaces.insert(name.into(), namespace.clone());
        if old.is_some_and(|old| old.labels().ne(namespace.labels())) {
            self.report(News::namespace_relabelled);
        }
    }

    /// Sets a pod aside for a while, so that it holds up no other.
    fn pause(&mut self, pod: &Stored<Pod>, queue: &mut Queue<Work>) {
        self.backlog.remove(pod);
        let seconds = self.pauses.entry(Name::of(pod)).or_default();
        *seconds = (*seconds * 2).clamp(1, LONGEST_PAUSE_SECONDS);
        queue.add_at(Work::Readmit(Name::of(pod)), coracle_clock::after(self.registry.clock().now(), *seconds));
    }

    fn queue_if_needed(&mut self, queue: &mut Queue<Work>) {
        queue.extend(self.unqueued.drain(..));
        if self.backlog.has_due() || self.news.is_some() {
            queue.extend((0..).find(|lane| !self.lanes.contains_key(lane)).map(|lane| Work::Place { lane }));
        }
    }
}

impl Controller for Scheduler {
    type Key = Work;

    fn identity(&self) -> Identity {
        let user = User::authenticated("system:kube-scheduler", []);
        Identity { component: "default-scheduler", user, manager: "kube-scheduler" }
    }

    fn follows(&self) -> Vec<CollectionId> {
        let own = [self.pods.collection(), self.nodes.collection(), self.namespaces];
        [&own[..], &self.storage.collections(), &self.inventory.collections()].concat()
    }

    fn start(&mut self, queue: &mut Queue<Work>) {
        let (started_at, mut pods) = self.pods.snapshot();
        *self = Self { started_at, ..Self::new(&self.registry) };
        self.storage.start();
        self.inventory.start();
        for namespace in self.registry.objects::<Namespace>().all() {
            self.observe_namespace(namespace.name(), Some(namespace.object()));
        }
        for node in self.nodes.all() {
            self.observe_node(node.name(), Some(node.clone()));
        }
        pods.iter().for_each(|pod| self.observe_resident(None, Some(pod)));
        pods.retain(|pod| pod.node().is_empty());
        pods.sort_by_key(|pod| pod.summary::<Applicant>().created);
        pods.iter().for_each(|pod| self.admit(pod));
        self.queue_if_needed(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Work>) {
        let Some(object) = change.sides().next() else { return };
        if let Some([old, new]) = self.pods.sides(change) {
            if change.revision > self.started_at {
                self.observe_applicant(old.as_ref(), new.as_ref());
                self.observe_resident(old.as_ref(), new.as_ref());
            }
        } else if let Some([_, new]) = self.nodes.sides(change) {
            if new.is_none() {
                self.holds.wake_on(object.name(), queue);
            }
            self.observe_node(object.name(), new);
        } else if object.collection() == self.namespaces {
            self.observe_namespace(object.name(), change.new.as_ref());
        } else {
            let mut tidings = Tidings::default();
            self.storage.observe(change, &mut tidings);
            self.inventory.observe(change, &mut tidings);
            tidings.subjects.iter().for_each(|subject| self.holds.wake(subject, queue));
            self.report_tidings(tidings);
        }
        self.queue_if_needed(queue);
    }

    fn plan(&mut self, work: &Work, now: Timestamp) -> Plan {
        match work {
            Work::Place { lane } => self.place(*lane, now),
            Work::Readmit(_) => Plan::default(),
            Work::Prepare(pod) => self.prepare(pod, now),
            Work::Evict(victim) => self.evict(victim, now),
            Work::Unnominate(pod) => self.unnominate(pod),
        }
    }

    fn detoured(&mut self, work: &Work, queue: &mut Queue<Work>) {
        if let Work::Place { lane } = *work {
            let binds = self.lanes.get(&lane).into_iter().flatten().enumerate().filter(|(_, each)| each.node.is_some());
            self.detoured.extend(binds.map(|(index, bind)| (bind.pod.uid().into(), (lane, index))));
        }
        self.queue_if_needed(queue);
    }

    fn finished(&mut self, work: &Work, outcomes: &[(Action, Outcome)], queue: &mut Queue<Work>) -> Vec<Notice> {
        let mut notices = Vec::new();
        match work {
            Work::Place { lane } => notices = self.placed(*lane, outcomes, queue),
            Work::Readmit(name) => self.pods.get(&name.namespace, &name.name).iter().for_each(|pod| self.admit(pod)),
            Work::Prepare(pod) => notices.extend(self.prepared(pod, outcomes, queue)),
            Work::Evict(_) if matches!(outcomes, [(_, Ok(_))]) => queue.add(work.clone()),
            Work::Evict(_) | Work::Unnominate(_) => {}
        }
        self.queue_if_needed(queue);
        notices
    }
}

/// Where a pod takes up room, and as what.
fn as_resident(pod: &Stored<Pod>) -> Option<(&str, Peer, &Footprint)> {
    let has_ended = || matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"));
    (!pod.node().is_empty() && !has_ended()).then(|| (pod.node(), Peer::of_header(pod), pod.summary()))
}
