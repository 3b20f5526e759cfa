//! What a kubelet does for its pods.

mod addresses;
mod containers;
mod status;

use std::net::IpAddr;
use std::sync::Arc;

use addresses::Addresses;
use coracle_api::Shape;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_control::Type;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Revision};
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::host::{Host, PodRange};

/// Starts, ends and removes the pods of simulated nodes.
pub struct Pods {
    pods: Objects<Pod>,
    nodes: Objects<Node>,
    addresses: Addresses,
    /// Changes to pods up to here were in the store when it started, and must not be counted again.
    started_at: Revision,
    /// The addresses that this round's plans hold until their writes are done.
    promised: HashMap<Name, IpAddr>,
    observed: Revision,
    /// Its own writes that need no second look, and are yet to be observed.
    written: HashSet<Revision>,
}

impl Pods {
    pub fn new(registry: &Arc<Registry>) -> Self {
        let (addresses, promised, written) = Default::default();
        Self {
            pods: registry.objects(),
            nodes: registry.objects(),
            addresses,
            started_at: 0,
            observed: 0,
            promised,
            written,
        }
    }

    fn range_of(&self, pod: &Stored<Pod>) -> Option<PodRange> {
        self.nodes.get("", pod.node())?.summary::<Host>().running()
    }

    /// The address that the pod has, or a new one if it has none of its own.
    fn address_for(&mut self, pod: &Stored<Pod>, name: &Name, range: PodRange) -> Option<IpAddr> {
        if pod.selectable("spec.hostNetwork").is_some_and(|is_set| is_set == "true") {
            return Some(range.node_address());
        }
        // A pod that is on its way out needs no new address.
        let own = held_address(pod).filter(|address| pod.is_being_deleted() || !self.addresses.is_contested(*address));
        if own.is_some() || pod.is_being_deleted() {
            return own;
        }
        let address = self.addresses.take(range, name)?;
        self.promised.insert(name.clone(), address);
        Some(address)
    }

    fn observe_pod(&mut self, old: Option<Stored<Pod>>, new: Option<Stored<Pod>>, queue: &mut Queue<Name>) {
        let (was, is) = (old.as_ref().and_then(held_address), new.as_ref().and_then(held_address));
        if was != is {
            is.into_iter().for_each(|address| self.addresses.hold(address));
            was.into_iter().for_each(|address| queue.extend(self.addresses.release(address)));
        }
        if let Some(pod) = new.filter(|pod| !self.written.remove(&pod.revision()) && self.range_of(pod).is_some()) {
            queue.add(Name::of(&pod));
        }
    }
}

impl Controller for Pods {
    type Key = Name;

    fn identity(&self) -> Identity {
        crate::identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.pods.collection(), self.nodes.collection()]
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
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let Some(stored) = self.pods.get(&name.namespace, &name.name) else { return Plan::default() };
        let Some(range) = self.range_of(&stored) else { return Plan::default() };
        if has_ended(&stored) {
            return remove(&stored).into_iter().collect();
        }
        let address = self.address_for(&stored, name, range);
        run(&stored, range.node_address(), address, now)
    }

    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], queue: &mut Queue<Name>) -> Vec<Notice> {
        // If the write went through, the pod is seen to hold the address before the next plan is made.
        if let Some(address) = self.promised.remove(name) {
            queue.extend(self.addresses.release(address));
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

fn run(stored: &Stored<Pod>, host: IpAddr, address: Option<IpAddr>, now: Timestamp) -> Plan {
    let old = stored.decode();
    let mut pod = old.clone();
    status::report(&mut pod, host, address, now);
    let mut plan = Plan {
        again_at: status::deadline(pod.view()).filter(|_| !pod.view().status().is_finished()),
        ..Plan::default()
    };
    if pod.view().status() != old.view().status() {
        plan.actions.push(Action::update_status(pod));
        let starved =
            || Notice::warning(Pod::TYPE, stored, "FailedCreatePodSandBox", "Its node has no address to spare");
        plan.notices.extend((address.is_none() && !stored.is_being_deleted()).then(starved));
    }
    plan
}

/// Cuts short the grace period of a pod that has nothing left to stop.
fn remove(pod: &Stored<Pod>) -> Option<Action> {
    let has_grace = pod.is_being_deleted() && pod.decode().view().metadata().deletion_grace_period_seconds() != Some(0);
    has_grace.then(|| {
        Action::delete_with(Type::of::<Pod>(), Name::of(pod), pod.uid(), |options| {
            options.grace_period_seconds().set(0)
        })
    })
}
