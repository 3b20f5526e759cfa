//! What a kubelet does for its pods.

mod addresses;
mod admission;
mod config;
mod container;
mod containers;
mod resize;
mod scene;
mod status;
mod waiting;

use std::net::IpAddr;
use std::sync::Arc;

use addresses::Addresses;
use admission::Share;
use config::Config;
use coracle_api::Shape;
use coracle_api::core::v1::shape::{Namespace, Node, Pod};
use coracle_api::core::v1::{self, Container};
use coracle_control::Type;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, PodRanges, Registry, Stored};
use coracle_store::{Change, CollectionId, Revision};
use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use resize::Room;
use scene::Scene;
use waiting::Waiting;

use crate::host::{Host, PodRange};
use crate::script::{Cues, NamespaceScript, Rules, Script};

/// Starts, ends and removes the pods of simulated nodes.
pub struct Pods {
    pods: Objects<Pod>,
    nodes: Objects<Node>,
    namespaces: Objects<Namespace>,
    config: Config,
    rules: Arc<Rules>,
    addresses: Addresses,
    waiting: Waiting,
    /// Secrets and ConfigMaps are followed only once some pod has had to wait for one.
    follows_config: bool,
    /// The pod of each node whose resize is being written. The others are judged once that shows.
    resizing: HashMap<Text, (Name, Vec<Name>)>,
    /// Changes to pods up to here were in the store when it started, and must not be counted again.
    started_at: Revision,
    /// The addresses that this round's plans hold until their writes are done.
    promised: HashMap<Name, IpAddr>,
    /// The pods that this round's plans admit, until their writes are done.
    admitting: HashSet<Name>,
    observed: Revision,
    /// Its own writes that need no second look, and are yet to be observed.
    written: HashSet<Revision>,
}

impl Pods {
    pub fn new(registry: &Arc<Registry>) -> Self {
        let (rules, addresses, waiting, resizing, promised, admitting, written) = Default::default();
        Self {
            pods: registry.objects(),
            nodes: registry.objects(),
            namespaces: registry.objects(),
            config: Config::new(registry),
            rules,
            addresses,
            waiting,
            follows_config: false,
            resizing,
            started_at: 0,
            observed: 0,
            promised,
            admitting,
            written,
        }
    }

    #[must_use]
    pub fn with_rules(self, rules: Arc<Rules>) -> Self {
        Self { rules, ..self }
    }

    fn range_of(&self, pod: &Stored<Pod>) -> Option<PodRange> {
        self.nodes.get("", pod.node())?.summary::<Host>().running()
    }

    /// The address that the pod has, or a new one if it has none of its own.
    fn address_for(&mut self, pod: &Stored<Pod>, name: &Name, node: &Stored<Node>, range: PodRange) -> Option<IpAddr> {
        if pod.selectable("spec.hostNetwork").is_some_and(|is_set| is_set == "true") {
            return Some(range.node_address());
        }
        // A pod that is on its way out needs no new address.
        let own = held_address(pod).filter(|address| pod.is_being_deleted() || !self.addresses.is_contested(*address));
        if own.is_some() || pod.is_being_deleted() {
            return own;
        }
        let mut ranges = [range].into_iter().chain(node.summary::<Host>().may_overflow.then_some(PodRange::OVERFLOW));
        let address = ranges.find_map(|range| self.addresses.take(range, name))?;
        self.promised.insert(name.clone(), address);
        Some(address)
    }

    fn observe_pod(&mut self, old: Option<Stored<Pod>>, new: Option<Stored<Pod>>, queue: &mut Queue<Name>) {
        let (was, is) = (old.as_ref().and_then(held_address), new.as_ref().and_then(held_address));
        if was != is {
            is.into_iter().for_each(|address| self.addresses.hold(address));
            was.into_iter().for_each(|address| queue.extend(self.addresses.release(address)));
        }
        if let Some(old) = &old {
            // It may have made room for a resize.
            queue.extend(
                self.waiting
                    .on(self.nodes.collection(), "", old.node())
                    .filter(|pod| pod.name != old.name() || pod.namespace != old.namespace()),
            );
            if new.as_ref().is_none_or(has_ended) {
                self.waiting.forget(&Name::of(old));
            }
        }
        if let Some(pod) = new.filter(|pod| !self.written.remove(&pod.revision()) && self.range_of(pod).is_some()) {
            queue.add(Name::of(&pod));
        }
    }

    /// `None` while another pod of the node is being resized.
    fn room_for(&mut self, stored: &Stored<Pod>, pod: v1::Pod<'_>, node: &Stored<Node>) -> Option<Room> {
        if !resize::is_growing(pod) {
            return Some(Room::Enough);
        } else if let Some((_, others)) = self.resizing.get_mut(stored.node()) {
            others.push(Name::of(stored));
            return None;
        }
        let (node, all) = (node.decode(), self.pods.on_node(stored.node()));
        let neighbours = all.iter().filter(|other| other.uid() != stored.uid() && !has_ended(other));
        let room = resize::room(pod, node.view(), neighbours.map(Stored::decode));
        self.resizing.extend((room == Room::Enough).then(|| (stored.node().into(), (Name::of(stored), Vec::new()))));
        Some(room)
    }

    /// What to do in place of starting a pod that no scheduler has placed.
    fn turn_away(&self, stored: &Stored<Pod>, pod: v1::Pod<'_>, node: &Stored<Node>, now: Timestamp) -> Option<Plan> {
        let (node, all) = (node.decode(), self.pods.on_node(stored.node()));
        let is_there =
            |other: &&Stored<Pod>| other.summary::<Share>().is_admitted || self.admitting.contains(&Name::of(other));
        let others = all.iter().filter(|other| !has_ended(other)).filter(is_there).map(Stored::summary::<Share>);
        let refusal = admission::refusal(pod, node.view(), &Vec::from_iter(others))?;
        Some(admission::refuse(stored, pod.to_draft(), &refusal, now))
    }

    fn run(&mut self, stored: &Stored<Pod>, name: &Name, node: &Stored<Node>, range: PodRange, now: Timestamp) -> Plan {
        let mut pod = stored.decode();
        let old = pod.clone();
        let (old, spec, is_leaving) = (old.view(), old.view().spec(), stored.is_being_deleted());
        if !is_leaving && !admission::is_admitted(old) {
            if let Some(plan) = self.turn_away(stored, old, node, now) {
                return plan;
            }
            self.admitting.insert(name.clone());
        }
        let Some(room) = self.room_for(stored, old, node) else { return Plan::default() };
        let images = spec.all_containers().map(|container| *container.image());
        let cues = Cues::gather(stored, Script::of_pod(old.metadata(), spec), images, &self.namespaces, &self.rules);
        let must_mount =
            old.status().pod_ip().is_empty() && cues.of_pod(|cues| cues.ignores_missing_config) != Some(true);
        let unmounted = must_mount.then(|| self.config.lack_in_volumes(&name.namespace, spec)).flatten();
        let address = unmounted.is_none().then(|| self.address_for(stored, name, node, range)).flatten();

        let lack_in_environment =
            &|container: Container<'_>| self.config.lack_in_environment(&name.namespace, container);
        let fraction = SignedDuration::from_nanos(now.subsec_nanosecond().into());
        let (host, ranges) = (range.node_address(), node.summary::<PodRanges>().0.as_slice());
        let scene = Scene { now: now - fraction, host, ranges, address, cues: &cues, room, lack_in_environment };
        let mut findings = status::report(&mut pod, &scene);
        findings.troubles.extend(cues.flaws().map(|flaw| ("InvalidSimulationAnnotation", flaw.clone())));
        if address.is_none() && !is_leaving {
            let starved = || ("FailedCreatePodSandBox", "Its node has no address to spare".into());
            findings
                .troubles
                .push(unmounted.as_ref().map_or_else(starved, |lack| ("FailedMount", lack.message.clone())));
        }

        let mut awaited = Vec::from_iter(findings.lacks.into_iter().chain(unmounted).map(|lack| lack.object));
        self.follows_config |= !awaited.is_empty();
        awaited.extend((room != Room::Enough).then(|| (self.nodes.collection(), Name::new("", stored.node()))));
        let news = self.waiting.note(name, awaited, findings.troubles).into_iter();
        Plan {
            actions: Vec::from_iter((pod.view().status() != old.status()).then(|| Action::update_status(pod))),
            notices: news.map(|(reason, message)| Notice::warning(Pod::TYPE, stored, reason, message)).collect(),
            // A status keeps only whole seconds. Without the rest, a wait of a second could be over at once.
            again_at: findings.next_change.and_then(|time| time.checked_add(fraction).ok()),
        }
    }
}

impl Controller for Pods {
    type Key = Name;

    fn identity(&self) -> Identity {
        crate::identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        let mut followed = vec![self.pods.collection(), self.nodes.collection(), self.namespaces.collection()];
        followed.extend(self.config.collections().into_iter().filter(|_| self.follows_config));
        followed
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        let (started_at, pods) = self.pods.snapshot();
        (self.started_at, self.addresses, self.written) = (started_at, Addresses::default(), HashSet::default());
        pods.into_iter().for_each(|pod| self.observe_pod(None, Some(pod), queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        self.observed = change.revision;
        if let Some([old, new]) = self.pods.sides(change).filter(|_| change.revision > self.started_at) {
            self.observe_pod(old, new, queue);
        } else if let Some(sides) = self.nodes.sides(change) {
            let [was, is] = sides.each_ref().map(|node| node.as_ref()?.summary::<Host>().running());
            if was != is {
                was.filter(|_| is.is_none()).into_iter().for_each(|range| self.addresses.forget(range));
                let pods = sides[1].iter().flat_map(|node| self.pods.on_node(node.name()));
                queue.extend(pods.map(|pod| Name::of(&pod)));
            }
        } else if let Some([Some(old), Some(new)]) = self.namespaces.sides(change)
            && old.summary::<NamespaceScript>() != new.summary::<NamespaceScript>()
        {
            queue.extend(self.pods.in_namespace(new.name()).iter().map(|pod| Name::of(pod)));
        }
        if let Some(object) = &change.new {
            queue.extend(self.waiting.on(object.collection(), object.namespace(), object.name()));
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let Some(stored) = self.pods.get(&name.namespace, &name.name) else { return Plan::default() };
        let Some(node) = self.nodes.get("", stored.node()) else { return Plan::default() };
        let Some(range) = node.summary::<Host>().running() else { return Plan::default() };
        if has_ended(&stored) {
            return remove(&stored).into_iter().collect();
        }
        self.run(&stored, name, &node, range, now)
    }

    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        self.admitting.remove(name);
        // If the write went through, the pod is seen to hold the address before the next plan is made.
        if let Some(address) = self.promised.remove(name) {
            queue.extend(self.addresses.release(address));
        }
        queue.extend(self.resizing.extract_if(|_, (pod, _)| pod == name).flat_map(|(_, (_, others))| others));
        if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
            // Its Events went with the write.
            self.waiting.forget(name);
        }
        if let [(Action::Update { .. }, Ok(Some(pod)))] = outcomes
            && !pod.is_being_deleted()
            && pod.revision() > self.observed
        {
            self.written.insert(pod.revision());
        }
        Vec::new()
    }
}

fn has_ended(pod: &Stored<Pod>) -> bool {
    matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"))
}

/// A pod that has ended still shows its address, but has given it up.
fn held_address(pod: &Stored<Pod>) -> Option<IpAddr> {
    pod.selectable("status.podIP")?.parse().ok().filter(|_| !has_ended(pod))
}

/// Cuts short the grace period of a pod that has nothing left to stop.
fn remove(pod: &Stored<Pod>) -> Option<Action> {
    (pod.is_being_deleted() && !pod.waits_only_for_finalizers()).then(|| {
        Action::delete_with(Type::of::<Pod>(), Name::of(pod), pod.uid(), |options| {
            options.grace_period_seconds().set(0)
        })
    })
}
