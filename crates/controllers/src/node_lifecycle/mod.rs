//! Notices nodes that fall silent, and keeps their taints in step with their conditions.

mod plan;
mod zones;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::coordination::v1::{self as coordination, shape::Lease};
use coracle_api::core::v1;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_api::{NODE_LEASE_NAMESPACE, SILENCED_NODE_ANNOTATION, SIMULATED_NODE_ANNOTATION, Shape};
use coracle_clock::Clock;
use coracle_control::{Action, Controller, Identity, Notice, Outcome, Plan, Queue};
use coracle_object::{Text, text};
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;
use plan::Readiness;
use zones::Zones;

/// How long a node that has never reported has to do so.
const STARTUP_GRACE: Duration = Duration::from_secs(60);
/// A timer that is later than this means that the machine was asleep, and nobody could have been heard meanwhile.
const OVERSLEPT_SECONDS: i64 = 10;

pub fn node_lifecycle(registry: &Arc<Registry>, grace_period: Duration) -> impl Controller + use<> {
    NodeLifecycle {
        nodes: registry.objects(),
        leases: registry.objects(),
        pods: registry.objects(),
        clock: registry.clock().clone(),
        grace_period,
        records: HashMap::default(),
        zones: Zones::default(),
        notices: Vec::new(),
    }
}

struct NodeLifecycle {
    nodes: Objects<Node>,
    leases: Objects<Lease>,
    pods: Objects<Pod>,
    clock: Clock,
    grace_period: Duration,
    records: HashMap<Text, Record>,
    zones: Zones,
    notices: Vec<Notice>,
}

struct Record {
    vitals: Vitals,
    /// By our own clock, since a node's may be wrong.
    last_heard: Timestamp,
    /// It is done once for each outage, so as not to fight a kubelet that knows better.
    are_pods_marked: bool,
}

#[derive(Clone, PartialEq)]
struct Vitals {
    readiness: Readiness,
    heartbeat: Option<Timestamp>,
    zone: Text,
    /// Whether its health counts towards its zone's.
    is_counted: bool,
    /// Whether it is simulated and not silenced, and so is known to be well while the clock jumps.
    is_vouched_for: bool,
}

impl Summary for Vitals {
    type Shape = Node;

    fn of(node: v1::Node<'_>) -> Self {
        let labels = node.metadata().labels();
        let is_set = |annotation| node.metadata().annotations().text(annotation) == Some("true");
        let [region, zone] = ["topology.kubernetes.io/region", "topology.kubernetes.io/zone"]
            .map(|key| labels.text(key).unwrap_or_default());
        Self {
            readiness: Readiness::of(node),
            heartbeat: node.status().conditions().of_type("Ready").and_then(|ready| *ready.last_heartbeat_time()),
            zone: text!("{region}/{zone}"),
            is_counted: !labels.contains_key("node.kubernetes.io/exclude-disruption"),
            is_vouched_for: is_set(SIMULATED_NODE_ANNOTATION) && !is_set(SILENCED_NODE_ANNOTATION),
        }
    }
}

struct Renewal(Option<Timestamp>);

impl Summary for Renewal {
    type Shape = Lease;

    fn of(lease: coordination::Lease<'_>) -> Self {
        Self(*lease.spec().renew_time())
    }
}

impl NodeLifecycle {
    /// Takes in what a node now says of itself, or that it is gone. Gives what it said before.
    fn track(&mut self, name: &str, node: Option<&Stored<Node>>, queue: &mut Queue<Text>) -> Option<Vitals> {
        let (old, new) = (self.records.remove(name), node.map(|node| node.summary::<Vitals>()));
        let was = old.as_ref().map(|old| old.vitals.clone());
        if let Some(vitals) = new.cloned() {
            // Unknown is what we write ourselves, and no sign of life.
            let is_unheard = |old: &&Record| {
                old.vitals.heartbeat == vitals.heartbeat
                    && [old.vitals.readiness, Readiness::Unknown].contains(&vitals.readiness)
            };
            let last_heard = old.as_ref().filter(is_unheard).map_or_else(|| self.clock.now(), |old| old.last_heard);
            let are_pods_marked = old.is_some_and(|old| old.are_pods_marked) && vitals.readiness == Readiness::Unknown;
            self.records.insert(name.into(), Record { vitals, last_heard, are_pods_marked });
        }
        queue.add(name.into());
        queue.extend(self.zones.update(name, was.as_ref(), new).cloned());
        was
    }

    fn observe_node(&mut self, old: Option<Stored<Node>>, new: Option<Stored<Node>>, queue: &mut Queue<Text>) {
        let Some(node) = new.as_ref().or(old.as_ref()) else { return };
        let was = self.track(node.name(), new.as_ref(), queue).map(|vitals| vitals.readiness);
        let (reason, what) = match (was, new.as_ref().map(|new| new.summary::<Vitals>().readiness)) {
            (None, Some(_)) => ("RegisteredNode", "has joined the cluster"),
            (Some(_), None) => ("RemovingNode", "has left the cluster"),
            (Some(Readiness::Ready), Some(Readiness::Unknown)) => ("NodeNotReady", "is no longer ready"),
            _ => return,
        };
        self.notices.push(Notice::normal(Node::TYPE, node, reason, format!("Node {} {what}", node.name())));
    }
}

impl Controller for NodeLifecycle {
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::controller("node-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection(), self.leases.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        (self.records, self.zones) = Default::default();
        for node in self.nodes.all() {
            self.track(node.name(), Some(&node), queue);
        }
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        if let Some([old, new]) = self.nodes.sides(change) {
            self.observe_node(old, new, queue);
        } else if let Some([old, Some(lease)]) = self.leases.sides(change)
            && lease.namespace() == NODE_LEASE_NAMESPACE
            && let Some(record) = self.records.get_mut(lease.name())
            && old.and_then(|old| old.summary::<Renewal>().0) != lease.summary::<Renewal>().0
        {
            // The node's timer is left as it is. When it fires, it finds the later time and is set again.
            record.last_heard = self.clock.now();
        }
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let Some((node, record)) = self.nodes.get("", name).zip(self.records.get_mut(name)) else {
            return Plan::default();
        };
        if *node.summary::<Vitals>() != record.vitals {
            // It has changed since it was last observed, and the record has yet to catch up.
            return Plan { again_at: Some(coracle_clock::after(now, 1)), ..Plan::default() };
        }
        let grace = if record.vitals.readiness == Readiness::Unreported { STARTUP_GRACE } else { self.grace_period };
        let deadline = |heard: Timestamp| heard.checked_add(grace).unwrap_or(Timestamp::MAX);
        if coracle_clock::after(deadline(record.last_heard), OVERSLEPT_SECONDS) < now {
            record.last_heard = now;
        }
        if let Some(arrival) = self.clock.destination().filter(|_| record.vitals.is_vouched_for) {
            record.last_heard = arrival;
        }
        let evictions = self.zones.evictions(&record.vitals.zone, now);
        let (mut plan, begins_eviction) = plan::for_node(node.decode(), deadline(record.last_heard), evictions, now);
        if begins_eviction {
            self.zones.began_eviction(&record.vitals.zone, now);
        }
        // A kubelet that says it is not ready still speaks for its pods.
        if record.vitals.readiness == Readiness::Unknown && !record.are_pods_marked {
            record.are_pods_marked = true;
            self.pods.on_node(name).iter().for_each(|pod| plan::mark_not_ready(pod, now, &mut plan));
        }
        plan
    }

    fn finished(&mut self, name: &Text, outcomes: &[(Action, Outcome)], _: &mut Queue<Text>) -> Vec<Notice> {
        if let Some(record) = self.records.get_mut(name) {
            record.are_pods_marked &= outcomes.iter().all(|(_, outcome)| outcome.is_ok());
        }
        std::mem::take(&mut self.notices)
    }
}
