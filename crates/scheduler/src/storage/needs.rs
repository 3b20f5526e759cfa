//! What the claims of one template ask of a node.

use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::v1::{self, shape::CSIStorageCapacity, shape::StorageClass};
use coracle_control::Name;
use coracle_object::selector::LabelSelector;
use coracle_object::{Quantity, Text};
use coracle_policy::placement::Site;
use coracle_registry::{Stored, Summary};
use coracle_volumes::{Claim, Mount, Volume};
use foldhash::HashSet;

use super::limits::Limits;
use super::nearby::Nearby;
use super::{Storage, VolumeChoice};
use crate::cluster::Node;
use crate::news::Subject;
use crate::pod::Template;
use crate::refusal::Refusal;
use crate::surroundings::Obstacle;

/// Each label that ties a volume to a place, and the one that a node may have in its stead.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

pub(crate) struct VolumeNeeds<'a> {
    /// The volumes of the claims that are bound, each `None` if it does not exist.
    bound: Vec<Option<Stored<PersistentVolume>>>,
    /// The smallest first, so that none takes the volume that a larger one needs.
    delayed: Vec<Delayed>,
    pub(crate) for_one_pod: Vec<Name>,
    limits: Option<Limits<'a>>,
}

/// A claim that has waited for its first pod.
struct Delayed {
    claim: Stored<PersistentVolumeClaim>,
    class: Stored<StorageClass>,
    /// The smallest first.
    volumes: Nearby<Stored<PersistentVolume>>,
    /// Whether that is one volume which is set aside for it.
    is_promised: bool,
    /// The places that have room to make it one, if its driver tells of that.
    room: Option<Nearby<Stored<CSIStorageCapacity>>>,
}

pub(super) struct Capacity {
    pub(super) class: Text,
    largest: Option<Quantity>,
    nodes: Option<LabelSelector>,
}

impl Summary for Capacity {
    type Shape = CSIStorageCapacity;

    fn of(capacity: v1::CSIStorageCapacity<'_>) -> Self {
        Self {
            class: capacity.storage_class_name().get().into(),
            largest: capacity.maximum_volume_size().or(*capacity.capacity()),
            nodes: capacity.node_topology().and_then(|nodes| nodes.parse().ok()),
        }
    }
}

impl<'a> VolumeNeeds<'a> {
    pub(crate) fn of(
        template: &Template,
        storage: &'a Storage,
        read: &mut Vec<Subject>,
    ) -> Result<Option<Self>, Obstacle> {
        let mounts = template.footprint.mounts();
        if mounts.is_empty() {
            return Ok(None);
        }
        read.extend(mounts.iter().map(|mount| Subject::Claim(mount.claim.clone())));
        let fetch = |mount: &Mount| usable(mount, storage.claims.get(&mount.claim.namespace, &mount.claim.name));
        let mut claims: Vec<_> = mounts.iter().map(fetch).collect::<Result<_, _>>().map_err(Obstacle::Volumes)?;
        claims.sort_by_cached_key(|claim| (claim.summary::<Claim>().size, Name::of(claim)));
        claims.dedup_by_key(|claim| claim.revision());

        let (bound, delayed, for_one_pod) = Default::default();
        let mut needs = Self { bound, delayed, for_one_pod, limits: Limits::of(mounts, storage) };
        for stored in claims {
            let claim: &Claim = stored.summary();
            needs.for_one_pod.extend(claim.modes.is_for_one_pod().then(|| Name::of(&stored)));
            if claim.is_bound() {
                read.push(Subject::Volume(claim.volume.clone()));
                needs.bound.push(storage.volumes.get("", &claim.volume));
            } else {
                needs.delayed.push(Delayed::of(stored, storage, read)?);
            }
        }
        Ok(Some(needs))
    }

    pub(crate) fn has_choices(&self) -> bool {
        !self.delayed.is_empty()
    }

    pub(crate) fn exceed_limit(&self, node: Node<'_>) -> bool {
        self.limits.as_ref().is_some_and(|limits| limits.are_exceeded(node))
    }

    pub(crate) fn bound_refusal(&self, site: &Site) -> Option<Refusal<'static>> {
        self.bound.iter().find_map(|volume| match volume {
            Some(volume) => (!reaches(site, volume)).then_some(Refusal::VolumeOutOfReach),
            None => Some(Refusal::VolumeMissing),
        })
    }

    /// A node with no such label at all is taken to be in a cluster of one zone.
    pub(crate) fn are_in_zone(&self, site: &Site) -> bool {
        let allows = |volume: &Stored<PersistentVolume>, (key, newer): (&str, &str)| {
            let own = || site.label(key).or(site.label(newer));
            volume.label(key).is_none_or(|zones| zones.split("__").any(|zone| zone.is_empty() || Some(zone) == own()))
        };
        self.bound.iter().flatten().all(|volume| ZONE_LABELS.into_iter().all(|label| allows(volume, label)))
            || ZONE_LABELS.iter().all(|(key, _)| site.label(key).is_none())
    }

    /// What each delayed claim would get on this node.
    pub(crate) fn choose(&self, site: &Site) -> Result<Vec<VolumeChoice>, Refusal<'static>> {
        let (mut chosen, mut choices) = (HashSet::default(), Vec::new());
        for delayed in &self.delayed {
            let is_free = |volume: &Stored<PersistentVolume>| !chosen.contains(volume.name()) && reaches(site, volume);
            let volume = delayed.volumes.first(site, is_free).map(|volume| volume.name());
            if volume.is_none() {
                delayed.can_be_provisioned(site)?;
            }
            chosen.extend(volume);
            choices.push(VolumeChoice { claim: Name::of(&delayed.claim), volume: volume.map(Text::new) });
        }
        Ok(choices)
    }
}

pub(super) fn reaches(site: &Site, volume: &Stored<PersistentVolume>) -> bool {
    volume.summary::<Volume>().reach.as_ref().is_none_or(|nodes| nodes.matches(site))
}

/// The claim, or what stands in the way, in the words that people know from upstream.
fn usable(
    mount: &Mount,
    claim: Option<Stored<PersistentVolumeClaim>>,
) -> Result<Stored<PersistentVolumeClaim>, String> {
    let named = || format!("persistentvolumeclaim {:?}", mount.claim.name);
    let Some(stored) = claim else {
        return Err(match mount.owner {
            Some(_) => format!("waiting for ephemeral volume controller to create the {}", named()),
            None => format!("{} not found", named()),
        });
    };
    let claim: &Claim = stored.summary();
    if claim.phase == "Lost" {
        Err(format!("{} bound to non-existent persistentvolume {:?}", named(), claim.volume))
    } else if stored.is_being_deleted() {
        Err(format!("{} is being deleted", named()))
    } else if !mount.accepts(&stored) {
        Err(format!("{} was not created for this pod", named()))
    } else {
        Ok(stored)
    }
}

impl Delayed {
    fn of(stored: Stored<PersistentVolumeClaim>, storage: &Storage, read: &mut Vec<Subject>) -> Result<Self, Obstacle> {
        let claim: &Claim = stored.summary();
        read.push(Subject::StorageClass(claim.class.clone()));
        if storage.busy_claims.contains(&Name::of(&stored)) {
            return Err(Obstacle::UnderWay);
        }
        let waits = |class: &Stored<StorageClass>| class.view().volume_binding_mode() == Some("WaitForFirstConsumer");
        let Some(class) = storage.classes.get("", &claim.class).filter(|it| waits(it) && claim.volume.is_empty())
        else {
            return Err(Obstacle::Volumes("pod has unbound immediate PersistentVolumeClaims".into()));
        };
        let promised = storage.stock.set_aside_for(&stored);
        let mut volumes: Vec<_> = match promised {
            Some(volume) => vec![volume.clone()],
            None if claim.selected_node.is_some() => Vec::new(),
            None => {
                storage.stock.free_for(claim).filter(|it| !storage.earmarked.contains(it.name())).cloned().collect()
            }
        };
        volumes.sort_by_key(|volume| volume.summary::<Volume>().size);
        let volumes = Nearby::new(volumes, |volume| {
            volume.summary::<Volume>().pin.as_ref().map(|(key, values)| (key.as_str(), &values[..]))
        });

        let provisioner = *class.view().provisioner();
        read.push(Subject::StorageDriver(provisioner.into()));
        let driver = storage.drivers.get("", provisioner);
        let room = driver.filter(|driver| driver.view().spec().storage_capacity() == Some(true)).map(|_| {
            let is_enough = |capacity: &Capacity| capacity.class == claim.class && capacity.largest >= Some(claim.size);
            let enough = storage.capacities.all().into_iter().filter(|capacity| is_enough(capacity.summary()));
            Nearby::new(enough.collect(), |capacity| {
                let mut requirements = capacity.summary::<Capacity>().nodes.as_ref()?.requirements().iter();
                requirements.find_map(|requirement| Some((requirement.key(), requirement.allowed_values()?)))
            })
        });
        Ok(Self { is_promised: promised.is_some(), claim: stored, class, volumes, room })
    }

    fn can_be_provisioned(&self, site: &Site) -> Result<(), Refusal<'static>> {
        let (class, topologies) = (self.class.view(), self.class.view().allowed_topologies());
        let is_allowed = topologies.is_empty()
            || topologies.iter().map(|topology| topology.match_label_expressions()).any(|labels| {
                !labels.is_empty()
                    && labels.iter().all(|it| site.label(&it.key()).is_some_and(|own| it.values().contains(own)))
            });
        let is_elsewhere = self.claim.summary::<Claim>().selected_node.as_ref().is_some_and(|node| *node != site.name);
        if self.is_promised || is_elsewhere || !is_allowed || class.provisioner() == "kubernetes.io/no-provisioner" {
            return Err(Refusal::NoVolumeToBind);
        }
        let serves = |capacity: &Stored<CSIStorageCapacity>| {
            capacity.summary::<Capacity>().nodes.as_ref().is_some_and(|nodes| nodes.matches_map(&site.labels))
        };
        match &self.room {
            Some(room) if room.first(site, serves).is_none() => Err(Refusal::NoStorageLeft),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_claim_must_be_whole_and_the_pods_to_use() {
        let owned = "ownerReferences: [{uid: u, controller: true}]";
        for (owner, metadata, phase, expected) in [
            (None, "", "Bound", ""),
            (None, "", "Lost", r#"persistentvolumeclaim "c" bound to non-existent persistentvolume "v""#),
            (
                None,
                "deletionTimestamp: '2024-01-01T00:00:00Z'",
                "Bound",
                r#"persistentvolumeclaim "c" is being deleted"#,
            ),
            (Some("u"), owned, "Bound", ""),
            (Some("w"), owned, "Bound", r#"persistentvolumeclaim "c" was not created for this pod"#),
        ] {
            let claim = format!("{{metadata: {{{metadata}}}, spec: {{volumeName: v}}, status: {{phase: {phase}}}}}");
            let mount = Mount { claim: Name::new("", "c"), owner: owner.map(Into::into) };
            assert_eq!(usable(&mount, Some(stored(&claim))).err().unwrap_or_default(), expected);
        }
    }
}
