//! A CSI driver whose volumes hold nothing. It writes to the API what a provisioner, a resizer and an attacher would.

mod class;
mod plan;

pub use class::{LateStorageClass, provide_storage_class};
use coracle_api::core::v1::shape::{Node, PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::v1::shape::{StorageClass, VolumeAttachment, VolumeAttributesClass};
use coracle_control::{Controller, Identity, Name, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use coracle_volumes::{Claim, Volume};
use jiff::Timestamp;

/// Its name as a provisioner, too.
const DRIVER: &str = "disk.coracle.sim";

pub struct Disks {
    claims: Objects<PersistentVolumeClaim>,
    volumes: Objects<PersistentVolume>,
    attachments: Objects<VolumeAttachment>,
    classes: Objects<StorageClass>,
    attributes_classes: Objects<VolumeAttributesClass>,
    nodes: Objects<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Claim(Name),
    Volume(Text),
    Attachment(Text),
}

impl Disks {
    pub fn new(registry: &Registry) -> Self {
        Self {
            claims: registry.objects(),
            volumes: registry.objects(),
            attachments: registry.objects(),
            classes: registry.objects(),
            attributes_classes: registry.objects(),
            nodes: registry.objects(),
        }
    }

    fn queue_claims(&self, is_wanted: impl Fn(&Claim) -> bool, queue: &mut Queue<Work>) {
        let claims = self.claims.all().into_iter().filter(|claim| is_wanted(claim.summary()));
        queue.extend(claims.map(|claim| Work::Claim(Name::of(&claim))));
    }

    fn plan_claim(&self, stored: &Stored<PersistentVolumeClaim>) -> Option<Plan> {
        let claim: &Claim = stored.summary();
        if !claim.volume.is_empty() {
            let volume = self.volumes.get("", &claim.volume).filter(is_simulated)?;
            let attributes = self.attributes_classes.get("", &claim.attributes_class);
            return Some(plan::adjust(stored, &volume, attributes.is_some_and(|it| it.view().driver_name() == DRIVER)));
        }
        let is_asked = claim.provisioner == DRIVER && self.volumes.get("", &plan::volume_name(stored)).is_none();
        let class =
            self.classes.get("", &claim.class).filter(|class| is_asked && class.view().provisioner() == DRIVER)?;
        let node = claim.selected_node.as_ref().and_then(|node| self.nodes.get("", node));
        Some(plan::provision(stored, class.view(), node.as_ref()))
    }
}

fn is_simulated(volume: &Stored<PersistentVolume>) -> bool {
    volume.summary::<Volume>().csi.as_ref().is_some_and(|(driver, _)| driver == DRIVER)
}

impl Controller for Disks {
    type Key = Work;

    fn identity(&self) -> Identity {
        Identity { component: DRIVER, manager: DRIVER, ..crate::identity() }
    }

    fn follows(&self) -> Vec<CollectionId> {
        let classes = [self.classes.collection(), self.attributes_classes.collection()];
        [self.claims.collection(), self.volumes.collection(), self.attachments.collection()]
            .into_iter()
            .chain(classes)
            .collect()
    }

    fn start(&mut self, queue: &mut Queue<Work>) {
        self.queue_claims(|_| true, queue);
        queue.extend(self.volumes.all().iter().map(|volume| Work::Volume(volume.name().into())));
        queue.extend(self.attachments.all().iter().map(|attachment| Work::Attachment(attachment.name().into())));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Work>) {
        let Some(object) = &change.new else { return };
        if let Some(volume) = self.volumes.cast(object).filter(is_simulated) {
            queue.extend(volume.summary::<Volume>().claim.clone().map(Work::Claim));
            queue.add(Work::Volume(volume.name().into()));
        } else if object.collection() == self.claims.collection() {
            queue.add(Work::Claim(Name::of(object)));
        } else if object.collection() == self.attachments.collection() {
            queue.add(Work::Attachment(object.name().into()));
        } else if object.collection() == self.classes.collection() {
            self.queue_claims(|claim| claim.class == object.name() && claim.volume.is_empty(), queue);
        } else if object.collection() == self.attributes_classes.collection() {
            self.queue_claims(|claim| claim.attributes_class == object.name(), queue);
        }
    }

    fn plan(&mut self, work: &Work, _: Timestamp) -> Plan {
        let plan = match work {
            Work::Claim(key) => self.claims.get(&key.namespace, &key.name).and_then(|claim| self.plan_claim(&claim)),
            Work::Volume(name) => self.volumes.get("", name).filter(is_simulated).map(|volume| plan::reclaim(&volume)),
            Work::Attachment(name) => self.attachments.get("", name).map(|attachment| plan::attach(&attachment)),
        };
        plan.unwrap_or_default()
    }
}
