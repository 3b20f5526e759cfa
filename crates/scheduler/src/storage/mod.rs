//! Where a pod's volumes let it go, and which to give to the claims that have waited for it.

mod binding;
mod limits;
mod nearby;
mod needs;

pub(crate) use binding::VolumeChoice;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::v1::shape::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use coracle_control::{Links, Name};
use coracle_object::Text;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use coracle_volumes::{Stock, Volume};
use foldhash::HashSet;
pub(crate) use needs::VolumeNeeds;

use self::limits::Attachment;
use self::needs::Capacity;
use crate::news::{Subject, Tidings};

pub(crate) struct Storage {
    claims: Objects<PersistentVolumeClaim>,
    volumes: Objects<PersistentVolume>,
    classes: Objects<StorageClass>,
    drivers: Objects<CSIDriver>,
    nodes: Objects<CSINode>,
    capacities: Objects<CSIStorageCapacity>,
    attachments: Objects<VolumeAttachment>,
    stock: Stock,
    /// By node, the name of each attachment and of its volume.
    attached: Links<Text, (Text, Text)>,
    /// The claims that are being bound for a pod, and the volumes chosen for them.
    busy_claims: HashSet<Name>,
    earmarked: HashSet<Text>,
}

impl Storage {
    pub(crate) fn new(registry: &Registry) -> Self {
        let (stock, attached, busy_claims, earmarked) = Default::default();
        Self {
            claims: registry.objects(),
            volumes: registry.objects(),
            classes: registry.objects(),
            drivers: registry.objects(),
            nodes: registry.objects(),
            capacities: registry.objects(),
            attachments: registry.objects(),
            stock,
            attached,
            busy_claims,
            earmarked,
        }
    }

    pub(crate) fn collections(&self) -> [CollectionId; 7] {
        [
            self.claims.collection(),
            self.volumes.collection(),
            self.classes.collection(),
            self.drivers.collection(),
            self.nodes.collection(),
            self.capacities.collection(),
            self.attachments.collection(),
        ]
    }

    pub(crate) fn start(&mut self) {
        self.volumes.all().iter().for_each(|volume| self.stock.set(volume.name(), Some(volume)));
        for stored in self.attachments.all() {
            let Attachment { node, volume } = stored.summary();
            self.attached.insert(node.clone(), (stored.name().into(), volume.clone()));
        }
    }

    pub(crate) fn observe(&mut self, change: &Change, tidings: &mut Tidings) {
        let Some(object) = change.sides().last() else { return };
        let (name, collection) = (Text::new(object.name()), object.collection());
        if let Some([_, new]) = self.volumes.sides(change) {
            self.stock.set(&name, new.as_ref());
            tidings.subjects.push(Subject::Volume(name));
            if let Some(stored) = &new {
                let Volume { claim, class, .. } = stored.summary();
                tidings.subjects.extend(claim.clone().map(Subject::Claim));
                tidings.subjects.extend(Stock::is_free(stored).then(|| Subject::StorageClass(class.clone())));
            }
        } else if let Some(stored) = self.attachments.cast(object) {
            let Attachment { node, volume } = stored.summary();
            if change.new.is_some() {
                return self.attached.insert(node.clone(), (name, volume.clone()));
            }
            self.attached.remove(node, &(name, volume.clone()));
            tidings.nodes.push(node.clone());
        } else if let Some([_, Some(capacity)]) = self.capacities.sides(change) {
            tidings.subjects.push(Subject::StorageClass(capacity.summary::<Capacity>().class.clone()));
        } else if collection == self.claims.collection() {
            tidings.subjects.push(Subject::Claim(Name::of(object)));
        } else if collection == self.classes.collection() {
            tidings.subjects.push(Subject::StorageClass(name));
        } else if collection == self.drivers.collection() {
            tidings.subjects.push(Subject::StorageDriver(name));
        } else if collection == self.nodes.collection() {
            tidings.nodes.push(name);
        }
    }

    /// Keeps other pods from choosing for the same claim, or choosing the same volume.
    pub(crate) fn earmark(&mut self, choice: &VolumeChoice) {
        self.busy_claims.insert(choice.claim.clone());
        self.earmarked.extend(choice.volume.clone());
    }

    pub(crate) fn release(&mut self, choice: &VolumeChoice, tidings: &mut Tidings) {
        self.busy_claims.remove(&choice.claim);
        tidings.subjects.push(Subject::Claim(choice.claim.clone()));
        let volume = choice.volume.as_ref().filter(|name| self.earmarked.remove(*name));
        let unused = volume.and_then(|name| self.volumes.get("", name)).filter(Stock::is_free);
        tidings.subjects.extend(unused.map(|volume| Subject::StorageClass(volume.summary::<Volume>().class.clone())));
    }
}
