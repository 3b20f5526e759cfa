//! Keeps the backlog and the picture of the cluster in step with the store, and turns decisions into writes.
//!
//! Between rounds the picture holds exactly what has been observed. A plan counts in the pods that it binds, so that it
//! gives no room twice, and they are counted out again when it has finished. The binds that succeeded are then observed
//! before the next plan is made, and those that failed leave nothing behind.
//!
//! A plan that waits for a webhook keeps its lane, and placing goes on in another. Each of its pods is then counted out
//! when its bind is observed or when the plan has finished, whichever comes first.

use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::{Reason, Text};
use coracle_policy::User;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Object, Revision};
use foldhash::HashMap;
use jiff::Timestamp;

use crate::backlog::{Backlog, template_of};
use crate::cluster::{Cluster, Offer};
use crate::news::News;
use crate::pod::{Applicant, Footprint, Peer};
use crate::ranking;
use crate::surroundings::Surroundings;

/// How many pods one round binds or turns down. A more urgent pod that comes meanwhile waits for no more than these.
const ROUND: usize = 256;
/// After a failed write a pod waits a second, and twice as long after each further one, up to this.
const LONGEST_PAUSE_SECONDS: i64 = 10;

pub struct Scheduler {
    registry: Arc<Registry>,
    pods: Objects<Pod>,
    nodes: Objects<Node>,
    namespaces: CollectionId,
    claims: CollectionId,
    volumes: CollectionId,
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
}

struct Attempt {
    pod: Stored<Pod>,
    /// Where it is counted in, if this is a bind.
    node: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Place {
        lane: usize,
    },
    /// A pod's pause is over.
    Readmit(Name),
}

impl Scheduler {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self {
            registry: registry.clone(),
            pods: registry.objects(),
            nodes: registry.objects(),
            namespaces: registry.objects::<Namespace>().collection(),
            claims: registry.objects::<PersistentVolumeClaim>().collection(),
            volumes: registry.objects::<PersistentVolume>().collection(),
            started_at: 0,
            cluster: Cluster::default(),
            backlog: Backlog::default(),
            news: None,
            lanes: HashMap::default(),
            detoured: HashMap::default(),
            pauses: HashMap::default(),
        }
    }

    /// Keeps a piece of news for the next round, if there is a pod that it could wake.
    fn report(&mut self, add: impl FnOnce(&mut News)) {
        if self.backlog.has_resting() {
            add(self.news.get_or_insert_default());
        }
    }

    fn observe_applicant(&mut self, old: Option<&Stored<Pod>>, new: Option<&Stored<Pod>>) {
        let (was, is) = (old.and_then(template_of), new.and_then(template_of));
        if let (Some(old), Some(was)) = (old, was)
            && Some(was) != is
        {
            self.backlog.remove(old);
            self.pauses.remove(&Name::of(old));
            if let Some((lane, index)) = self.detoured.remove(old.uid())
                && let Some(node) = self.lanes.get_mut(&lane).and_then(|lane| lane.get_mut(index)?.node.take())
            {
                self.count_out(old, &node, new.is_some_and(|new| new.node() == node));
            }
            // Only a binding gives a pod a node, and it changes nothing else. Knowing that spares a decoding.
            if let Some(bound) = new.filter(|new| !new.node().is_empty()) {
                bound.memo(|| was.footprint.clone());
            }
        }
        new.filter(|new| !self.detoured.contains_key(new.uid())).into_iter().for_each(|new| self.backlog.insert(new));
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
        if was == is {
            return;
        }
        if let Some((node, peer, footprint)) = was {
            self.cluster.remove_pod(node, &peer, footprint);
            self.report(|news| news.pod_departed(node, peer, footprint));
        }
        if let Some((node, peer, footprint)) = is {
            self.cluster.add_pod(node, &peer, footprint);
            self.report(|news| news.pod_arrived(peer));
        }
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

    fn place(&mut self, lane: usize, now: Timestamp) -> Plan {
        if let Some(news) = self.news.take() {
            self.backlog.wake(|template, verdict| news.could_help(template, verdict, &self.cluster));
        }
        let (mut plan, mut attempts) = (Plan::default(), Vec::new());
        // A try that writes nothing still uses up some of the round, which must not run on without end.
        for _ in 0..ROUND {
            let room = ROUND - plan.actions.len();
            let Some(mut group) = (room > 0).then(|| self.backlog.take_next()).flatten() else { break };
            let surroundings = Surroundings::of(&group.template, &self.registry);
            let (nodes, verdict) =
                ranking::place(&group.template, &surroundings, group.size().min(room), &mut self.cluster);
            for (node, pod) in nodes.into_iter().zip(std::iter::from_fn(|| group.take_oldest())) {
                bind(&pod, &node, &mut plan);
                attempts.push(Attempt { pod, node: Some(node) });
            }
            group.judge(verdict);
            while plan.actions.len() < ROUND
                && let Some((pod, why)) = group.next_untold()
            {
                turn_down(pod, why, now, &mut plan);
                attempts.push(Attempt { pod: pod.clone(), node: None });
            }
            self.backlog.put_back(group);
        }
        self.lanes.insert(lane, attempts);
        plan
    }

    /// Sets a pod aside for a while, so that it holds up no other.
    fn pause(&mut self, pod: &Stored<Pod>, queue: &mut Queue<Work>) {
        self.backlog.remove(pod);
        let seconds = self.pauses.entry(Name::of(pod)).or_default();
        *seconds = (*seconds * 2).clamp(1, LONGEST_PAUSE_SECONDS);
        queue.add_at(Work::Readmit(Name::of(pod)), coracle_clock::after(self.registry.clock().now(), *seconds));
    }

    fn queue_if_needed(&self, queue: &mut Queue<Work>) {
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
        vec![self.pods.collection(), self.nodes.collection(), self.namespaces, self.claims, self.volumes]
    }

    fn start(&mut self, queue: &mut Queue<Work>) {
        let (started_at, mut pods) = self.pods.snapshot();
        *self = Self { started_at, ..Self::new(&self.registry) };
        for namespace in self.registry.objects::<Namespace>().all() {
            self.observe_namespace(namespace.name(), Some(namespace.object()));
        }
        for node in self.nodes.all() {
            self.observe_node(node.name(), Some(node.clone()));
        }
        pods.iter().for_each(|pod| self.observe_resident(None, Some(pod)));
        pods.retain(|pod| pod.node().is_empty());
        pods.sort_by_key(|pod| pod.summary::<Applicant>().created);
        pods.iter().for_each(|pod| self.backlog.insert(pod));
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
            self.observe_node(object.name(), new);
        } else if object.collection() == self.namespaces {
            self.observe_namespace(object.name(), change.new.as_ref());
        } else if object.collection() == self.claims {
            self.report(|news| news.claim_changed(Name::of(object)));
        } else {
            self.report(News::volume_changed);
        }
        self.queue_if_needed(queue);
    }

    fn plan(&mut self, work: &Work, now: Timestamp) -> Plan {
        match work {
            Work::Place { lane } => self.place(*lane, now),
            Work::Readmit(_) => Plan::default(),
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
            Work::Readmit(name) => {
                let pod = self.pods.get(&name.namespace, &name.name);
                pod.iter()
                    .filter(|pod| !self.detoured.contains_key(pod.uid()))
                    .for_each(|pod| self.backlog.insert(pod));
            }
            Work::Place { lane } => {
                let attempts = self.lanes.remove(lane).unwrap_or_default();
                for (Attempt { pod, node }, (_, outcome)) in attempts.into_iter().zip(outcomes) {
                    if let Some(node) = node {
                        self.detoured.remove(pod.uid());
                        self.count_out(&pod, &node, outcome.is_ok());
                        let refusal = outcome.as_ref().err().filter(|status| status.reason != Reason::NotFound);
                        notices.extend(refusal.map(|status| failure(&pod, format!("Binding rejected: {status}"))));
                    }
                    if outcome.is_err() {
                        self.pause(&pod, queue);
                    }
                }
            }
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

fn bind(pod: &Stored<Pod>, node: &Text, plan: &mut Plan) {
    let message = format!("Successfully assigned {}/{} to {node}", pod.namespace(), pod.name());
    let notice = Notice { action: Some("Binding"), ..Notice::normal(Pod::TYPE, pod, "Scheduled", message) };
    plan.announce(Action::Bind { pod: Name::of(pod), uid: pod.uid().into(), node: node.clone() }, notice);
}

fn turn_down(pod: &Stored<Pod>, why: &str, now: Timestamp, plan: &mut Plan) {
    let mut told = pod.decode();
    told.set_condition("PodScheduled", false, "Unschedulable", why, now);
    plan.announce(Action::update_status(told), failure(pod, why));
}

fn failure(pod: &Object, why: impl Into<String>) -> Notice {
    Notice { action: Some("Scheduling"), ..Notice::warning(Pod::TYPE, pod, "FailedScheduling", why) }
}
