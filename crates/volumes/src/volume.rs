use coracle_api::Shape;
use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::core::v1::{self, PersistentVolumeDraft};
use coracle_control::Name;
use coracle_object::{Quantity, Text, ToText};
use coracle_policy::placement::NodeSelector;
use coracle_registry::{Stored, Summary};

use crate::Claim;
use crate::annotations::BOUND_BY_CONTROLLER;

/// A set of access modes. Smaller sets sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccessModes {
    count: u32,
    bits: u8,
}

impl AccessModes {
    const NAMES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

    pub fn includes(self, other: Self) -> bool {
        other.bits & !self.bits == 0
    }

    pub fn allows_many_nodes(self) -> bool {
        self.bits & Self::from_iter(["ReadOnlyMany", "ReadWriteMany"]).bits != 0
    }

    pub fn is_for_one_pod(self) -> bool {
        self.includes(Self::from_iter(["ReadWriteOncePod"]))
    }
}

impl<'a> FromIterator<&'a str> for AccessModes {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        let places = names.into_iter().filter_map(|name| Self::NAMES.iter().position(|known| *known == name));
        let bits = places.fold(0_u8, |bits, place| bits | 1 << place);
        Self { count: bits.count_ones(), bits }
    }
}

/// A PersistentVolume. Each name is empty if it has none.
pub struct Volume {
    pub class: Text,
    pub attributes_class: Text,
    pub size: Quantity,
    pub modes: AccessModes,
    pub is_block: bool,
    /// The claim that it is bound to, or set aside for.
    pub claim: Option<Name>,
    /// Empty while it is only set aside.
    pub claim_uid: Text,
    pub phase: Text,
    /// `None` if every node can reach it.
    pub reach: Option<NodeSelector>,
    /// A label of which those nodes must have one of these values, for finding it from a node.
    pub pin: Option<(Text, Vec<Text>)>,
    /// Its CSI driver, and that driver's handle for it.
    pub csi: Option<(Text, Text)>,
}

impl Summary for Volume {
    type Shape = PersistentVolume;

    fn of(volume: v1::PersistentVolume<'_>) -> Self {
        let spec = volume.spec();
        let class = volume.metadata().annotations().text(v1::PersistentVolumeClaim::CLASS_ANNOTATION);
        Self {
            class: class.unwrap_or(*spec.storage_class_name()).into(),
            attributes_class: spec.volume_attributes_class_name().unwrap_or_default().into(),
            size: spec.capacity().get("storage").map_or(Quantity::ZERO, |size| *size),
            modes: spec.access_modes().texts().collect(),
            is_block: spec.volume_mode() == Some("Block"),
            claim: spec.claim_ref().map(|claim| Name::new(&claim.namespace(), &claim.name())),
            claim_uid: spec.claim_ref().or_blank().uid().get().into(),
            phase: volume.status().phase().get().into(),
            reach: spec.node_affinity().or_blank().required().map(NodeSelector::of),
            pin: pin(spec.node_affinity().or_blank().required().or_blank()),
            csi: spec.csi().map(|csi| (csi.driver().get().into(), csi.volume_handle().get().into())),
        }
    }
}

/// The hostname if there is a choice, since that picks out the fewest.
fn pin(nodes: v1::NodeSelector<'_>) -> Option<(Text, Vec<Text>)> {
    let terms = nodes.node_selector_terms();
    let listing = terms.first().filter(|_| terms.len() == 1)?.match_expressions().iter();
    let label = listing.filter(|it| it.operator() == "In").min_by_key(|it| it.key() != "kubernetes.io/hostname")?;
    Some((label.key().get().into(), label.values().texts().map(Text::new).collect()))
}

impl Volume {
    /// Whether it names this claim, and not an earlier one of the same name.
    pub fn is_for(&self, claim: &Stored<PersistentVolumeClaim>) -> bool {
        self.claim.as_ref() == Some(&Name::of(claim)) && (self.claim_uid.is_empty() || self.claim_uid == claim.uid())
    }

    /// Why it cannot serve the claim. Its storage class and labels matter only to a claim that it is not set aside for.
    pub fn shortfall(&self, claim: &Claim) -> Option<&'static str> {
        let faults = [
            (self.size < claim.size, "requested PV is too small"),
            (self.attributes_class != claim.attributes_class, "volumeAttributesClassName does not match"),
            (self.is_block != claim.is_block, "incompatible volumeMode"),
            (!self.modes.includes(claim.modes), "incompatible accessMode"),
        ];
        faults.into_iter().find_map(|(is_found, fault)| is_found.then_some(fault))
    }
}

/// The volume with a reference to the claim, which is the first step of every binding.
pub fn promise(volume: &Stored<PersistentVolume>, claim: &Stored<PersistentVolumeClaim>) -> PersistentVolumeDraft {
    let mut promised = volume.decode();
    if !volume.summary::<Volume>().is_for(claim) {
        promised.metadata().annotations().insert(BOUND_BY_CONTROLLER, "yes");
    }
    promised.spec().claim_ref().set(reference_to(claim));
    promised
}

pub fn reference_to(claim: &Stored<PersistentVolumeClaim>) -> v1::ObjectReferenceDraft {
    v1::ObjectReferenceDraft::build(|reference| {
        reference.api_version().set(PersistentVolumeClaim::TYPE.api_version);
        reference.kind().set(PersistentVolumeClaim::TYPE.kind);
        reference.namespace().set(claim.namespace());
        reference.name().set(claim.name());
        reference.uid().set(claim.uid());
        reference.resource_version().set(claim.revision().to_smolstr());
    })
}
