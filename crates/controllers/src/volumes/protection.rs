//! Keeps a finalizer on claims, volumes and attributes classes, and lifts it from one that is deleted and out of use.

use std::sync::Arc;

use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::v1::shape::VolumeAttributesClass;
use coracle_api::{AnyObjectDraft, Shape, core::v1, finalizers};
use coracle_control::{Action, Controller, Identity, Links, Name, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId, Object};
use coracle_volumes::{Volume, mounts};
use jiff::Timestamp;

use super::consumers::{Consumers, claims_of};

pub fn claim_protection(registry: &Registry) -> impl Controller + use<> {
    Protection { objects: registry.objects(), uses: Consumers::new(registry) }
}

pub fn volume_protection(registry: &Registry) -> impl Controller + use<> {
    Protection { objects: registry.objects(), uses: Binding(registry.objects()) }
}

pub fn attributes_class_protection(registry: &Registry) -> impl Controller + use<> {
    let uses = ClassUses {
        classes: registry.objects(),
        claims: registry.objects(),
        volumes: registry.objects(),
        users: Links::default(),
    };
    Protection { objects: registry.objects(), uses }
}

/// What keeps an object of one kind in use.
trait Uses: Send + 'static {
    type Shape: Shape;
    const ACCOUNT: &str;
    const FINALIZER: &str;

    fn follows(&self) -> Vec<CollectionId>;

    fn start(&mut self) {}

    /// Names the objects that the change may have freed.
    fn observe(&mut self, _: &Change) -> Vec<Name> {
        Vec::new()
    }

    fn is_in_use(&self, object: &Stored<Self::Shape>) -> bool;
}

struct Protection<U: Uses> {
    objects: Objects<U::Shape>,
    uses: U,
}

impl<U: Uses> Protection<U> {
    /// Whether it is either going with the finalizer or staying without it.
    fn needs_care(object: &Stored<U::Shape>) -> bool {
        object.is_being_deleted() == object.served().finalizers(object).iter().any(|each| each == U::FINALIZER)
    }
}

impl<U: Uses> Controller for Protection<U> {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller(U::ACCOUNT)
    }

    fn follows(&self) -> Vec<CollectionId> {
        self.uses.follows()
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.uses.start();
        queue.extend(self.objects.all().iter().filter(|each| Self::needs_care(each)).map(|each| Name::of(each)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        queue.extend(self.uses.observe(change));
        let changed = change.new.as_ref().and_then(|new| self.objects.cast(new));
        queue.extend(changed.filter(Self::needs_care).map(|object| Name::of(&object)));
    }

    fn plan(&mut self, name: &Name, _: Timestamp) -> Plan {
        let Some(stored) = self.objects.get(&name.namespace, &name.name).filter(Self::needs_care) else {
            return Plan::default();
        };
        if stored.is_being_deleted() && self.uses.is_in_use(&stored) {
            return Plan::default();
        }
        let mut object = stored.decode();
        let finalizers = AnyObjectDraft::over(object.as_map_mut()).metadata().finalizers();
        if stored.is_being_deleted() {
            finalizers.retain(|each| each != U::FINALIZER);
        } else {
            finalizers.push(U::FINALIZER);
        }
        Plan::from_iter([Action::update(object)])
    }
}

impl Uses for Consumers {
    type Shape = PersistentVolumeClaim;
    const ACCOUNT: &str = "pvc-protection-controller";
    const FINALIZER: &str = finalizers::CLAIM_PROTECTION;

    fn follows(&self) -> Vec<CollectionId> {
        self.collections().collect()
    }

    fn start(&mut self) {
        Consumers::start(self);
    }

    fn observe(&mut self, change: &Change) -> Vec<Name> {
        let is_leaving = |[_, new]: &[Option<Stored<Pod>>; 2]| new.as_ref().is_none_or(|pod| pod.is_being_deleted());
        Consumers::observe(self, change).filter(is_leaving).iter().flat_map(claims_of).cloned().collect()
    }

    fn is_in_use(&self, claim: &Stored<PersistentVolumeClaim>) -> bool {
        self.is_behind() || self.of(&Name::of(claim)).any(|pod| holds(&pod, claim))
    }
}

/// A pod without a node does not count, since the scheduler will give it none now. A finished one does.
fn holds(pod: &Stored<Pod>, claim: &Stored<PersistentVolumeClaim>) -> bool {
    // Such a pod may itself be waiting for its claim to go, as in a foreground deletion.
    let has_shut_down =
        || pod.is_being_deleted() && pod.decode().view().metadata().deletion_grace_period_seconds() == Some(0);
    let mut mounts = mounts(pod).iter().filter(|mount| mount.claim.name == claim.name() && mount.accepts(claim));
    !pod.node().is_empty() && mounts.any(|mount| mount.owner.is_none() || !has_shut_down())
}

struct Binding(Objects<PersistentVolume>);

impl Uses for Binding {
    type Shape = PersistentVolume;
    const ACCOUNT: &str = "pv-protection-controller";
    const FINALIZER: &str = finalizers::VOLUME_PROTECTION;

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.0.collection()]
    }

    fn is_in_use(&self, volume: &Stored<PersistentVolume>) -> bool {
        volume.summary::<Volume>().phase == "Bound"
    }
}

struct ClassUses {
    classes: Objects<VolumeAttributesClass>,
    claims: Objects<PersistentVolumeClaim>,
    volumes: Objects<PersistentVolume>,
    /// Claims and volumes, of which only the former have a namespace.
    users: Links<Text, Name>,
}

/// The class that a claim asks for, has, and is moving to.
struct ClaimedClasses(Vec<Text>);

impl Summary for ClaimedClasses {
    type Shape = PersistentVolumeClaim;

    fn of(claim: v1::PersistentVolumeClaim<'_>) -> Self {
        let names = [
            *claim.spec().volume_attributes_class_name(),
            *claim.status().current_volume_attributes_class_name(),
            claim.status().modify_volume_status().map(|moving| *moving.target_volume_attributes_class_name()),
        ];
        Self(names.into_iter().flatten().map(Text::new).collect())
    }
}

impl ClassUses {
    fn named_by(&self, object: &Arc<Object>) -> Vec<Text> {
        let by_claim = self.claims.cast(object).map(|claim| claim.summary::<ClaimedClasses>().0.clone());
        let by_volume = self.volumes.cast(object).map(|volume| volume.summary::<Volume>().attributes_class.clone());
        by_claim.into_iter().flatten().chain(by_volume).filter(|name| !name.is_empty()).collect()
    }
}

impl Uses for ClassUses {
    type Shape = VolumeAttributesClass;
    const ACCOUNT: &str = "volumeattributesclass-protection-controller";
    const FINALIZER: &str = finalizers::ATTRIBUTES_CLASS_PROTECTION;

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.classes.collection(), self.claims.collection(), self.volumes.collection()]
    }

    fn start(&mut self) {
        self.users = Links::default();
        let (claims, volumes) = (self.claims.all(), self.volumes.all());
        for user in claims.iter().map(Stored::object).chain(volumes.iter().map(Stored::object)) {
            self.users.relink(&Name::of(user), [], self.named_by(user));
        }
    }

    fn observe(&mut self, change: &Change) -> Vec<Name> {
        let [old, new] =
            [&change.old, &change.new].map(|side| side.as_ref().map_or(Vec::new(), |it| self.named_by(it)));
        let freed = old.iter().filter(|class| !new.contains(class)).map(|class| Name::new("", class)).collect();
        if let Some(user) = change.sides().next() {
            self.users.relink(&Name::of(user), old, new);
        }
        freed
    }

    fn is_in_use(&self, class: &Stored<VolumeAttributesClass>) -> bool {
        self.users.contains(&class.name().into())
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_claim_is_held_by_a_pod_that_has_a_node() {
        let claim = stored("metadata: {name: p-v, ownerReferences: [{uid: own, controller: true}]}");
        let (named, ephemeral) = ("persistentVolumeClaim: {claimName: p-v}", "ephemeral: {}");
        let stopped = "uid: own, deletionTimestamp: '2024-01-01T00:00:00Z', deletionGracePeriodSeconds: 0";
        for (metadata, node, volume, is_held) in [
            ("", "a", named, true),
            ("", "''", named, false),
            (stopped, "a", named, true),
            ("uid: own", "a", ephemeral, true),
            ("uid: other", "a", ephemeral, false),
            (stopped, "a", ephemeral, false),
        ] {
            let pod = format!(
                "{{metadata: {{name: p, {metadata}}}, spec: {{nodeName: {node}, volumes: [{{name: v, {volume}}}]}}}}"
            );
            assert_eq!(holds(&stored(&pod), &claim), is_held, "{pod}");
        }
    }
}
