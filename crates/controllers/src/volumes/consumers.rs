//! Which pods mount each claim.

use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_control::{Links, Name};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use coracle_volumes::{Mount, mounts};

/// It lies dormant until the cluster has a claim, so that until then a pod's write costs its controller nothing.
pub(super) struct Consumers {
    pub(super) pods: Objects<Pod>,
    claims: Objects<PersistentVolumeClaim>,
    state: State,
    by_claim: Links<Name, Text>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Dormant,
    /// A claim has come, and the runner has yet to start the controller over.
    Roused,
    Awake,
}

impl Consumers {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { pods: registry.objects(), claims: registry.objects(), state: State::Dormant, by_claim: Links::default() }
    }

    /// Those of claims and pods, as far as they are needed yet.
    pub(super) fn collections(&self) -> impl Iterator<Item = CollectionId> + use<> {
        [self.claims.collection()].into_iter().chain((!self.is_dormant()).then(|| self.pods.collection()))
    }

    pub(super) fn is_dormant(&self) -> bool {
        self.state == State::Dormant
    }

    /// Whether the controller is about to start over, and must decide nothing until then.
    pub(super) fn is_behind(&self) -> bool {
        self.state == State::Roused
    }

    pub(super) fn start(&mut self) {
        self.by_claim = Links::default();
        if !self.is_dormant() {
            self.state = State::Awake;
            self.pods.all().iter().for_each(|pod| self.link(None, Some(pod)));
        } else if !self.claims.all().is_empty() {
            self.rouse();
        }
    }

    pub(super) fn rouse(&mut self) {
        if self.is_dormant() {
            self.state = State::Roused;
        }
    }

    /// Returns both sides of a change to a pod that mounts a claim.
    pub(super) fn observe(&mut self, change: &Change) -> Option<[Option<Stored<Pod>>; 2]> {
        if self.is_dormant() && self.claims.sides(change).is_some() {
            self.rouse();
        }
        let [old, new] = self.pods.sides(change)?;
        if mounts(new.as_ref().or(old.as_ref())?).is_empty() {
            return None;
        }
        // A pod's volumes never change.
        if old.is_none() || new.is_none() {
            self.link(old.as_ref(), new.as_ref());
        }
        Some([old, new])
    }

    fn link(&mut self, old: Option<&Stored<Pod>>, new: Option<&Stored<Pod>>) {
        let Some(pod) = old.or(new) else { return };
        let [was, is] = [old, new].map(|pod| pod.into_iter().flat_map(mounts).map(|mount| mount.claim.clone()));
        self.by_claim.relink(&pod.name().into(), was, is);
    }

    pub(super) fn of<'a>(&'a self, claim: &'a Name) -> impl Iterator<Item = Stored<Pod>> {
        self.by_claim.of(claim).filter_map(|pod| self.pods.get(&claim.namespace, pod))
    }
}

/// The claims of the pod that changed.
pub(super) fn claims_of(sides: &[Option<Stored<Pod>>; 2]) -> impl Iterator<Item = &Name> {
    sides.iter().flatten().last().into_iter().flat_map(mounts).map(|Mount { claim, .. }| claim)
}
