//! Sums up nodes and pods as they are read. The JSON of these types is a promise.

use std::collections::{BTreeMap, HashSet};

use coracle_api::core::v1::{Node, Pod};
use coracle_clock::Clock;
use coracle_object::{Map, Quantity, Text, ToText, Value, text};
use coracle_policy::resources::{Totals, effective_limits, effective_requests, totals_of};
use serde::Serialize;

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub(super) cluster: Cluster,
    pub(super) pending: Vec<Pending>,
}

/// All of a report that does not grow with the number of pods.
#[derive(Serialize)]
pub(super) struct Cluster {
    pub(super) server: Text,
    time: Value,
    pub(super) pods: Counts,
    pub(super) resources: BTreeMap<Text, Total>,
    pub(super) zones: Vec<Zone>,
    pub(super) nodes: Vec<Host>,
}

/// Each pod is counted in one of these.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Counts {
    pub(super) placed: usize,
    pub(super) unscheduled: usize,
    pub(super) on_missing_nodes: usize,
    pub(super) finished: usize,
}

/// CPU is in thousandths, and all else in units.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Load {
    pub(super) capacity: i64,
    pub(super) allocatable: i64,
    pub(super) requested: i64,
    pub(super) limits: i64,
}

pub(super) type Loads = BTreeMap<Text, Load>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Total {
    #[serde(flatten)]
    pub(super) load: Load,
    /// The most that is free on any one node that is ready and not cordoned.
    pub(super) largest_free: i64,
    /// What the pods that have no node ask for.
    pub(super) unscheduled: i64,
}

#[derive(Default, Serialize)]
pub(super) struct Zone {
    pub(super) name: Text,
    pub(super) nodes: usize,
    pub(super) resources: Loads,
}

#[derive(Serialize)]
pub(super) struct Host {
    pub(super) name: Text,
    pub(super) zone: Text,
    pub(super) ready: bool,
    pub(super) cordoned: bool,
    taints: Vec<Text>,
    pub(super) resources: Loads,
}

#[derive(Serialize)]
pub(super) struct Pending {
    pub(super) namespace: Text,
    pub(super) name: Text,
    pub(super) node: Text,
    created: Value,
    pub(super) reason: Text,
    pub(super) message: Text,
    pub(super) requests: Value,
}

#[derive(Default)]
pub(super) struct Tally {
    nodes: BTreeMap<Text, Host>,
    pods: Counts,
    resources: BTreeMap<Text, Total>,
    pending: Vec<Pending>,
    /// Pods that wait alike share one copy of why.
    messages: HashSet<Text>,
}

impl Tally {
    pub(super) fn add_node(&mut self, node: Node<'_>) {
        let (metadata, spec, status) = (node.metadata(), node.spec(), node.status());
        let taints = spec.taints().iter().map(|taint| match *taint.value() {
            "" => text!("{}:{}", taint.key(), taint.effect()),
            value => text!("{}={value}:{}", taint.key(), taint.effect()),
        });
        let mut host = Host {
            name: metadata.name().to_smolstr(),
            zone: ZONE_LABELS.iter().find_map(|key| metadata.labels().text(key)).unwrap_or_default().into(),
            ready: status.conditions().is_true("Ready"),
            cordoned: *spec.unschedulable(),
            taints: taints.collect(),
            resources: Loads::new(),
        };
        add(&mut host.resources, amounts(totals_of(status.capacity())), |load| &mut load.capacity);
        add(&mut host.resources, amounts(totals_of(status.allocatable())), |load| &mut load.allocatable);
        self.nodes.insert(host.name.clone(), host);
    }

    /// Every node must have been added first.
    pub(super) fn add_pod(&mut self, pod: Pod<'_>) {
        if pod.status().is_finished() {
            self.pods.finished += 1;
            return;
        }
        let (node, requests) = (*pod.spec().node_name(), Vec::from_iter(amounts(effective_requests(pod))));
        let demand = requests.iter().copied().chain([("pods", 1)]);
        if let Some(host) = self.nodes.get_mut(node) {
            self.pods.placed += 1;
            add(&mut host.resources, demand, |load| &mut load.requested);
            add(&mut host.resources, amounts(effective_limits(pod)), |load| &mut load.limits);
        } else if node.is_empty() {
            self.pods.unscheduled += 1;
            add(&mut self.resources, demand, |total| &mut total.unscheduled);
        } else {
            self.pods.on_missing_nodes += 1;
        }
        if node.is_empty() || pod.status().phase() == "Pending" {
            let ((reason, message), metadata) = (super::pending::explain(pod), pod.metadata());
            let message = self.messages.get(&message).cloned().unwrap_or(message);
            self.messages.insert(message.clone());
            self.pending.push(Pending {
                namespace: metadata.namespace().to_smolstr(),
                name: metadata.name().to_smolstr(),
                node: node.into(),
                created: (*metadata.creation_timestamp()).into(),
                reason,
                message,
                requests: Map::from_iter(requests).into(),
            });
        }
    }

    pub(super) fn finish(self, server: &str) -> Report {
        let Self { nodes, pods, mut resources, mut pending, .. } = self;
        let mut zones = BTreeMap::<&Text, Zone>::new();
        for host in nodes.values() {
            let zone = zones.entry(&host.zone).or_insert_with(|| Zone { name: host.zone.clone(), ..Zone::default() });
            zone.nodes += 1;
            for (name, load) in &host.resources {
                zone.resources.entry(name.clone()).or_default().include(load);
                let total = resources.entry(name.clone()).or_default();
                total.load.include(load);
                if host.ready && !host.cordoned {
                    total.largest_free = total.largest_free.max(load.allocatable - load.requested);
                }
            }
        }
        pending.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        let (zones, time) = (zones.into_values().collect(), Clock::running().now().into());
        let nodes = nodes.into_values().collect();
        Report { cluster: Cluster { server: server.into(), time, pods, resources, zones, nodes }, pending }
    }
}

impl Load {
    fn include(&mut self, other: &Self) {
        self.capacity = self.capacity.saturating_add(other.capacity);
        self.allocatable = self.allocatable.saturating_add(other.allocatable);
        self.requested = self.requested.saturating_add(other.requested);
        self.limits = self.limits.saturating_add(other.limits);
    }
}

/// Rounded as the scheduler rounds them, and without those that are zero.
fn amounts(totals: Totals<'_>) -> impl Iterator<Item = (&str, i64)> {
    let positive = totals.into_iter().filter(|(_, quantity)| *quantity > Quantity::ZERO);
    positive.map(|(name, quantity)| (name, if name == "cpu" { quantity.millis() } else { quantity.units() }))
}

fn add<'a, T: Default>(
    sums: &mut BTreeMap<Text, T>,
    amounts: impl Iterator<Item = (&'a str, i64)>,
    part: fn(&mut T) -> &mut i64,
) {
    for (name, amount) in amounts {
        let sum = part(sums.entry(name.into()).or_default());
        *sum = sum.saturating_add(amount);
    }
}
