//! Keeps a VolumeAttachment for each CSI volume that a node's pods need, and tells the node which are ready.

mod plan;

use std::collections::BTreeMap;

use coracle_api::core::v1::shape::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::v1::shape::{CSIDriver, VolumeAttachment};
use coracle_control::{Action, Controller, Identity, Links, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use coracle_volumes::{Claim, Mount, Volume, mounts};
use foldhash::HashMap;
use jiff::Timestamp;

use self::plan::{Attachment, Host, Memory, Need, Situation};
use super::consumers::Consumers;

pub fn volume_attachment(registry: &Registry) -> impl Controller + use<> {
    let (on_node, of_volume, making, memories) = Default::default();
    Attacher {
        nodes: registry.objects(),
        claims: registry.objects(),
        volumes: registry.objects(),
        drivers: registry.objects(),
        attachments: registry.objects(),
        consumers: Consumers::new(registry),
        on_node,
        of_volume,
        making,
        memories,
    }
}

struct Attacher {
    nodes: Objects<Node>,
    claims: Objects<PersistentVolumeClaim>,
    volumes: Objects<PersistentVolume>,
    drivers: Objects<CSIDriver>,
    attachments: Objects<VolumeAttachment>,
    consumers: Consumers,
    /// The attachments of each node.
    on_node: Links<Text, Text>,
    /// The nodes that each volume is attached to, or is being attached to by a plan that is under way.
    of_volume: Links<Text, Text>,
    /// The volumes that each node's plan is attaching.
    making: HashMap<Text, Vec<Text>>,
    memories: HashMap<Text, Memory>,
}

impl Attacher {
    fn observe_attachment(&mut self, sides: [Option<&Stored<VolumeAttachment>>; 2], queue: &mut Queue<Text>) {
        let Some(stored) = sides[1].or(sides[0]).filter(|stored| plan::is_ours(stored)) else { return };
        let Attachment { node, volume, .. } = stored.summary();
        self.consumers.rouse();
        queue.add(node.clone());
        if sides[1].is_some() {
            self.on_node.insert(node.clone(), stored.name().into());
            self.of_volume.insert(volume.clone(), node.clone());
        } else {
            self.on_node.remove(node, &stored.name().into());
            self.release(volume, node, queue);
        }
    }

    /// Lets another node have a volume that only one can.
    fn release(&mut self, volume: &Text, node: &Text, queue: &mut Queue<Text>) {
        self.of_volume.remove(volume, node);
        let Some(stored) = self.volumes.get("", volume) else { return };
        if let Volume { claim: Some(claim), modes, .. } = stored.summary()
            && !modes.allows_many_nodes()
        {
            queue.extend(self.nodes_using(claim).filter(|other| other != node));
        }
    }

    fn nodes_using<'a>(&'a self, claim: &'a Name) -> impl Iterator<Item = Text> {
        self.consumers.of(claim).filter(|pod| !pod.node().is_empty()).map(|pod| pod.node().into())
    }

    fn queue_every_consumer(&self, queue: &mut Queue<Text>) {
        self.claims.all().iter().for_each(|claim| queue.extend(self.nodes_using(&Name::of(claim))));
    }

    /// The volume behind a mount, if it is one that must be attached.
    fn attachable(&self, mount: &Mount) -> Option<Stored<PersistentVolume>> {
        let stored = self.claims.get(&mount.claim.namespace, &mount.claim.name).filter(|claim| mount.accepts(claim))?;
        let claim = Some(stored.summary::<Claim>()).filter(|claim| claim.phase == "Bound")?;
        let volume = self.volumes.get("", &claim.volume)?;
        let Volume { csi: Some((driver, _)), claim_uid, .. } = volume.summary() else { return None };
        let is_required =
            self.drivers.get("", driver).is_none_or(|it| it.view().spec().attach_required() != Some(false));
        (is_required && claim_uid == stored.uid()).then_some(volume)
    }

    fn needs(&self, node: &Text) -> Vec<Need> {
        let mut needs = BTreeMap::new();
        for pod in self.consumers.pods.on_node(node).iter().filter(|pod| !mounts(pod).is_empty() && may_run(pod)) {
            for volume in mounts(pod).iter().filter_map(|mount| self.attachable(mount)) {
                let name = Text::new(volume.name());
                let is_elsewhere = self.of_volume.of(&name).any(|other| other != node);
                needs.entry(name).or_insert(Need { volume, pods: Vec::new(), is_elsewhere }).pods.push(pod.clone());
            }
        }
        needs.into_values().collect()
    }
}

/// Whether any of its containers runs, or is yet to.
fn may_run(pod: &Stored<Pod>) -> bool {
    let has_stopped = || {
        let pod = pod.decode();
        pod.view()
            .status()
            .all_containers()
            .all(|it| it.state().waiting().is_some() || it.state().terminated().is_some())
    };
    let has_ended = matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"));
    !(has_ended || pod.is_being_deleted() && has_stopped())
}

impl Controller for Attacher {
    /// A node's name.
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity::controller("attachdetach-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        let others = [self.volumes.collection(), self.drivers.collection(), self.attachments.collection()];
        let nodes = (!self.consumers.is_dormant()).then(|| self.nodes.collection());
        self.consumers.collections().chain(others).chain(nodes).collect()
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        (self.on_node, self.of_volume) = Default::default();
        self.consumers.start();
        self.attachments.all().iter().for_each(|each| self.observe_attachment([None, Some(each)], queue));
        self.queue_every_consumer(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let Some(object) = change.sides().last() else { return };
        if let Some(sides) = self.consumers.observe(change) {
            let [was, is] = sides.map(|pod| pod.is_some_and(|pod| !pod.node().is_empty() && may_run(&pod)));
            queue.extend((was != is).then(|| object.node().into()));
        } else if let Some(sides) = self.nodes.sides(change) {
            let [was, is] = sides.each_ref().map(|node| node.as_ref().map(|node| node.summary::<Host>()));
            queue.extend((was != is).then(|| object.name().into()));
        } else if let Some([old, new]) = self.attachments.sides(change) {
            self.observe_attachment([old.as_ref(), new.as_ref()], queue);
        } else if let Some(sides) = self.volumes.sides(change) {
            for claim in sides.iter().flatten().filter_map(|volume| volume.summary::<Volume>().claim.as_ref()) {
                queue.extend(self.nodes_using(claim));
            }
        } else if object.collection() == self.claims.collection() {
            queue.extend(self.nodes_using(&Name::of(object)));
        } else if object.collection() == self.drivers.collection() {
            self.queue_every_consumer(queue);
        }
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let node = self.nodes.get("", name);
        if self.consumers.is_behind() || node.as_ref().is_some_and(|node| !node.summary::<Host>().is_managed) {
            self.memories.remove(name);
            return Plan::default();
        }
        let attachments = self.on_node.of(name).filter_map(|attachment| self.attachments.get("", attachment));
        let with_volume = |stored: Stored<VolumeAttachment>| {
            let volume = self.volumes.get("", &stored.summary::<Attachment>().volume);
            (stored, volume)
        };
        let needs = if node.is_some() { self.needs(name) } else { Vec::new() };
        let situation = Situation { node, needs, attachments: attachments.map(with_volume).collect() };
        let mut memory = self.memories.remove(name).unwrap_or_default();
        let (plan, attaching) = plan::plan(&situation, &mut memory, now);
        self.memories.extend((memory != Memory::default()).then(|| (name.clone(), memory)));
        attaching.iter().for_each(|volume| self.of_volume.insert(volume.clone(), name.clone()));
        self.making.insert(name.clone(), attaching);
        plan
    }

    fn finished(&mut self, node: &Text, outcomes: &[(Action, Outcome)], _: &mut Queue<Text>) -> Vec<Notice> {
        let creates = outcomes.iter().filter(|(action, _)| matches!(action, Action::Create { .. }));
        for (volume, (_, outcome)) in self.making.remove(node).unwrap_or_default().iter().zip(creates) {
            // No other node is woken, or two whose creates are refused would wake each other without a pause.
            if outcome.is_err() {
                self.of_volume.remove(volume, node);
            }
        }
        Vec::new()
    }
}
