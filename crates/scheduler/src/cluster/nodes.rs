use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::core::v1::{self, shape::Pod};
use coracle_object::Text;
use coracle_policy::placement::Site;
use coracle_registry::Stored;
use coracle_store::Revision;
use foldhash::HashMap;

use super::Topology;
use crate::pod::{Disks, Footprint, HostPort};
use crate::resources::Amounts;

/// How many topology keys keep their numbering between uses.
const TOPOLOGIES: usize = 64;

/// A node's place in [`Nodes`]. It passes to another node once this one and its pods are gone.
pub(crate) type NodeId = u32;

/// What a node has to offer.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) site: Site,
    pub(crate) allocatable: Amounts,
    pub(crate) pods: i64,
    /// The size of each image that it has, under each of its names.
    pub(crate) images: HashMap<Text, i64>,
}

impl Offer {
    pub(crate) fn of(node: v1::Node<'_>) -> Self {
        let allocatable = node.status().allocatable();
        let images = node.status().images().iter();
        let images = images.flat_map(|image| image.names().texts().map(move |name| (name.into(), *image.size_bytes())));
        Self {
            site: Site::of(node),
            allocatable: allocatable.iter().map(|(name, amount)| (name, *amount)).collect(),
            pods: allocatable.get("pods").map_or(0, |pods| pods.units()),
            images: images.collect(),
        }
    }

    /// All that decides whether a pod fits.
    fn terms(&self) -> (&Site, &Amounts, i64) {
        (&self.site, &self.allocatable, self.pods)
    }
}

/// The sum of the footprints of a node's pods.
#[derive(Clone, Default)]
pub(crate) struct Load {
    pub(crate) pods: i32,
    pub(crate) requests: Amounts,
    pub(crate) likely_use: [i128; 2],
    /// By number.
    pub(crate) ports: BTreeMap<i32, Vec<HostPort>>,
    /// Of each pod that has any.
    pub(crate) disks: Vec<Arc<Disks>>,
}

impl Load {
    pub(crate) fn add(&mut self, footprint: &Footprint, times: i32) {
        self.pods += times;
        self.requests.add(&footprint.requests, times.into());
        for (total, amount) in self.likely_use.iter_mut().zip(footprint.likely_use) {
            *total += i128::from(amount) * i128::from(times);
        }
        if let Some(disks) = &footprint.disks {
            match self.disks.iter().position(|held| times < 0 && held == disks) {
                Some(at) => drop(self.disks.swap_remove(at)),
                None => self.disks.push(disks.clone()),
            }
        }
        for port in &footprint.ports {
            let holders = self.ports.entry(port.number()).or_default();
            match holders.iter().position(|held| held == port).filter(|_| times < 0) {
                Some(at) => drop(holders.swap_remove(at)),
                None => holders.push(port.clone()),
            }
            if holders.is_empty() {
                self.ports.remove(&port.number());
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) id: NodeId,
    pub(crate) offer: &'a Offer,
    pub(crate) load: &'a Load,
}

#[derive(Default)]
pub(crate) struct Nodes {
    /// There is no offer where pods are bound to a node that does not exist.
    slots: Vec<(Option<Offer>, Load)>,
    /// The pods that are bound to each, by revision. A load also counts those that are only on their way.
    residents: Vec<HashMap<Revision, Stored<Pod>>>,
    /// How many nodes have each image.
    images: HashMap<Text, usize>,
    ids: HashMap<Text, NodeId>,
    vacant: Vec<NodeId>,
    count: usize,
    topologies: RefCell<HashMap<Text, Arc<Topology>>>,
}

impl Nodes {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<Node<'_>> {
        let (offer, load) = self.slots.get(id as usize)?;
        Some(Node { id, offer: offer.as_ref()?, load })
    }

    pub(crate) fn named(&self, name: &str) -> Option<Node<'_>> {
        self.get(*self.ids.get(name)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Node<'_>> {
        (0..self.slots.len() as NodeId).filter_map(|id| self.get(id))
    }

    /// Adds, changes or removes a node, and says whether that made any difference.
    pub(crate) fn set(&mut self, name: &str, offer: Option<Offer>) -> bool {
        let id = self.occupy(name);
        let old = std::mem::replace(&mut self.slots[id as usize].0, offer);
        let new = &self.slots[id as usize].0;
        self.count = self.count + usize::from(new.is_some()) - usize::from(old.is_some());
        if old.as_ref().map(|offer| &offer.site.labels) != new.as_ref().map(|offer| &offer.site.labels) {
            self.topologies.get_mut().clear();
        }
        for image in new.iter().flat_map(|offer| offer.images.keys()) {
            *self.images.entry(image.clone()).or_default() += 1;
        }
        for image in old.iter().flat_map(|offer| offer.images.keys()) {
            let left = self.images.remove(image).filter(|nodes| *nodes > 1);
            self.images.extend(left.map(|nodes| (image.clone(), nodes - 1)));
        }
        let differs = old.as_ref().map(Offer::terms) != new.as_ref().map(Offer::terms);
        self.vacate_if_unused(name, id);
        differs
    }

    pub(super) fn load(&mut self, name: &str, footprint: &Footprint, times: i32) -> NodeId {
        let id = self.occupy(name);
        self.slots[id as usize].1.add(footprint, times);
        self.vacate_if_unused(name, id);
        id
    }

    pub(crate) fn having_image(&self, image: &str) -> usize {
        self.images.get(image).copied().unwrap_or(0)
    }

    pub(crate) fn residents(&self, id: NodeId) -> impl Iterator<Item = &Stored<Pod>> {
        self.residents.get(id as usize).into_iter().flat_map(HashMap::values)
    }

    /// Lists a revision of a pod that is in its node's load, or takes it off the list.
    pub(crate) fn register(&mut self, pod: &Stored<Pod>, is_present: bool) {
        let Some(residents) = self.ids.get(pod.node()).map(|id| &mut self.residents[*id as usize]) else { return };
        match is_present {
            true => residents.insert(pod.revision(), pod.clone()),
            false => residents.remove(&pod.revision()),
        };
    }

    pub(crate) fn topology(&self, key: &Text) -> Arc<Topology> {
        let mut topologies = self.topologies.borrow_mut();
        if topologies.len() > TOPOLOGIES {
            topologies.clear();
        }
        let values = self.slots.iter().map(|(offer, _)| offer.as_ref()?.site.label(key));
        topologies.entry(key.clone()).or_insert_with(|| Arc::new(Topology::of(values))).clone()
    }

    fn occupy(&mut self, name: &str) -> NodeId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.slots.push(Default::default());
                self.residents.push(HashMap::default());
                self.slots.len() as NodeId - 1
            });
            self.ids.insert(name.into(), id);
            id
        })
    }

    fn vacate_if_unused(&mut self, name: &str, id: NodeId) {
        if let (None, Load { pods: 0, .. }) = self.slots[id as usize] {
            self.ids.remove(name);
            self.vacant.push(id);
        }
    }
}
