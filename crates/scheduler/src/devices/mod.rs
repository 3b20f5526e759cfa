//! Where a pod's ResourceClaims let it go, and which devices to give to those that have none.

mod allocation;
mod demand;
mod needs;
mod reservation;
mod search;
mod slice;

use coracle_api::resource::v1::{self, shape::DeviceClass, shape::ResourceClaim, shape::ResourceSlice};
use coracle_control::{Links, Name};
use coracle_object::Text;
use coracle_policy::placement::{NodeSelector, Site};
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId, Header};
use foldhash::{HashMap, HashSet};
pub(crate) use needs::DeviceNeeds;
pub(crate) use reservation::DeviceChoice;

use self::slice::{Slice, device_id};
use crate::news::{Subject, Tidings};

/// How many pods can share a claim.
const MOST_CONSUMERS: usize = 256;

pub(crate) struct Inventory {
    claims: Objects<ResourceClaim>,
    classes: Objects<DeviceClass>,
    published: Objects<ResourceSlice>,
    slices: HashMap<Text, Stored<ResourceSlice>>,
    /// The slices of each node. Those that are no one node's are under the empty name.
    by_node: Links<Text, Text>,
    /// The claims that have each device.
    taken: Links<Text, Name>,
    /// The devices that have been chosen for a claim and may not have been written into it yet.
    earmarked: HashSet<Text>,
    /// The name and uid of each pod that is about to reserve a claim.
    reserving: Links<Name, (Text, Text)>,
}

/// What a claim has been given.
struct Grant {
    is_allocated: bool,
    /// But for those with admin access, which others may still have.
    devices: Vec<Text>,
    /// `None` if every node can reach them.
    reach: Option<NodeSelector>,
    /// Their uids.
    consumers: Vec<Text>,
}

impl Summary for Grant {
    type Shape = ResourceClaim;

    fn of(claim: v1::ResourceClaim<'_>) -> Self {
        let allocation = claim.status().allocation();
        Self {
            is_allocated: allocation.is_some(),
            devices: exclusive_devices(allocation.or_blank()).collect(),
            reach: allocation.or_blank().node_selector().map(NodeSelector::of),
            consumers: claim.status().reserved_for().iter().map(|consumer| consumer.uid().get().into()).collect(),
        }
    }
}

impl Grant {
    fn reaches(&self, site: &Site) -> bool {
        self.reach.as_ref().is_none_or(|nodes| nodes.matches(site))
    }
}

fn exclusive_devices(allocation: v1::AllocationResult<'_>) -> impl Iterator<Item = Text> {
    let results = allocation.devices().results().iter().filter(|result| result.admin_access() != Some(true));
    results.map(|result| device_id(&result.driver(), &result.pool(), &result.device()))
}

/// Tells that devices within this reach may have come free.
fn tell_of_freed(reach: Option<&NodeSelector>, tidings: &mut Tidings) {
    match reach.and_then(NodeSelector::named_nodes) {
        Some(nodes) => tidings.nodes.extend(nodes.into_iter().map(Text::new)),
        None => tidings.subjects.push(Subject::SharedDevices),
    }
}

impl Inventory {
    pub(crate) fn new(registry: &Registry) -> Self {
        let (claims, classes, published) = (registry.objects(), registry.objects(), registry.objects());
        let (slices, by_node, taken, earmarked, reserving) = Default::default();
        Self { claims, classes, published, slices, by_node, taken, earmarked, reserving }
    }

    pub(crate) fn collections(&self) -> [CollectionId; 3] {
        [self.claims.collection(), self.classes.collection(), self.published.collection()]
    }

    pub(crate) fn start(&mut self) {
        self.published.all().into_iter().for_each(|slice| self.set_slice(&slice.name().into(), Some(slice)));
        for claim in self.claims.all() {
            self.taken.relink(&Name::of(&claim), [], claim.summary::<Grant>().devices.clone());
        }
    }

    pub(crate) fn observe(&mut self, change: &Change, tidings: &mut Tidings) {
        let Some(object) = change.sides().last() else { return };
        if let Some(sides) = self.claims.sides(change) {
            let [old, new] = sides.each_ref().map(|claim| claim.as_ref().map(|claim| claim.summary::<Grant>()));
            let [had, has] = [old, new].map(|grant| grant.map_or(&[][..], |grant| &grant.devices));
            self.taken.relink(&Name::of(object), had.iter().cloned(), has.iter().cloned());
            if let Some(old) = old.filter(|_| !had.is_empty() && had != has) {
                tell_of_freed(old.reach.as_ref(), tidings);
                // A claim that is tied to a node may still have held a device that others can reach.
                tidings.subjects.extend(self.by_node.contains(&Text::default()).then_some(Subject::SharedDevices));
            }
            tidings.subjects.push(Subject::DeviceClaim(Name::of(object)));
        } else if let Some([_, new]) = self.published.sides(change) {
            match self.published.cast(object).map(|slice| slice.summary::<Slice>().node.clone()) {
                Some(node) if !node.is_empty() => tidings.nodes.push(node),
                _ => tidings.subjects.push(Subject::SharedDevices),
            }
            self.set_slice(&object.name().into(), new);
        } else if object.collection() == self.classes.collection() {
            tidings.subjects.push(Subject::DeviceClass(object.name().into()));
        }
    }

    fn set_slice(&mut self, name: &Text, new: Option<Stored<ResourceSlice>>) {
        let node = |slice: &Stored<ResourceSlice>| slice.summary::<Slice>().node.clone();
        self.by_node.relink(name, self.slices.remove(name).as_ref().map(node), new.as_ref().map(node));
        self.slices.extend(new.map(|slice| (name.clone(), slice)));
    }

    fn slices_for(&self, site: &Site) -> Vec<&Stored<ResourceSlice>> {
        let names = self.by_node.of(&site.name).chain(self.by_node.of(&Text::default()));
        let is_within_reach = |slice: &Slice| slice.reach.as_ref().is_none_or(|nodes| nodes.matches(site));
        names.filter_map(|name| self.slices.get(name)).filter(|slice| is_within_reach(slice.summary())).collect()
    }

    fn is_free(&self, device: &Text) -> bool {
        !self.taken.contains(device) && !self.earmarked.contains(device)
    }

    /// Keeps other claims from the chosen devices, and other pods from the pod's place among the claim's consumers.
    pub(crate) fn earmark(&mut self, choice: &DeviceChoice, pod: &Header) {
        self.reserving.insert(choice.claim.clone(), (pod.name().into(), pod.uid().into()));
        self.earmarked.extend(choice.allocation.iter().flat_map(|allocation| exclusive_devices(allocation.view())));
    }

    pub(crate) fn release(&mut self, choice: &DeviceChoice, pod: &Header, tidings: &mut Tidings) {
        self.reserving.remove(&choice.claim, &(pod.name().into(), pod.uid().into()));
        tidings.subjects.push(Subject::DeviceClaim(choice.claim.clone()));
        for device in choice.allocation.iter().flat_map(|allocation| exclusive_devices(allocation.view())) {
            self.earmarked.remove(&device);
            tidings.subjects.extend(self.is_free(&device).then_some(Subject::SharedDevices));
        }
    }
}
