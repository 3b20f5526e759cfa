//! Pairs claims with volumes, asks provisioners for new ones, and reclaims those whose claims have gone.
//!
//! A binding is four writes, a plan apart: the volume names the claim, the claim names the volume, and then each says
//! Bound. Any of them can be resumed from what the two objects hold.

mod claim_plan;
mod reclaim;
mod volume_plan;

use std::cmp::Reverse;

use coracle_api::core::v1::shape::{PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::v1::shape::StorageClass;
use coracle_control::{Action, Controller, Identity, Links, Name, Notice, Outcome, Plan, Queue};
use coracle_kinds::is_default_storage_class;
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use coracle_volumes::{Claim, Stock, Volume};
use foldhash::HashMap;
use jiff::Timestamp;

use self::claim_plan::Prospects;
use self::reclaim::Recycling;
use super::consumers::{Consumers, claims_of};

pub fn volume_binder(registry: &Registry) -> impl Controller + use<> {
    let (stock, naming, seeking, offers, taken) = Default::default();
    let (claims, volumes, classes) = (registry.objects(), registry.objects(), registry.objects());
    Binder { claims, volumes, classes, consumers: Consumers::new(registry), stock, naming, seeking, offers, taken }
}

struct Binder {
    claims: Objects<PersistentVolumeClaim>,
    volumes: Objects<PersistentVolume>,
    classes: Objects<StorageClass>,
    consumers: Consumers,
    stock: Stock,
    /// The claims that name each volume.
    naming: Links<Text, Name>,
    /// By storage class, the claims that would take any free volume that suits them, and have found none.
    seeking: Links<Text, Name>,
    /// The volume for which each claim was woken. One volume wakes one claim, and the next if that takes another.
    offers: HashMap<Name, Text>,
    /// The volume that each claim's plan is taking. It is out of stock meanwhile, so that no other plan chooses it.
    taken: HashMap<Name, Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Work {
    Claim(Name),
    Volume(Text),
}

impl Binder {
    fn observe_claim(&mut self, [old, new]: [Option<&Stored<PersistentVolumeClaim>>; 2], queue: &mut Queue<Work>) {
        let Some(name) = new.or(old).map(|claim| Name::of(claim)) else { return };
        let [old, new] = [old, new].map(|claim| claim.map(|claim| claim.summary::<Claim>()));
        let [was, is] = [old, new].map(|claim| claim.map(|claim| claim.volume.clone()).filter(|it| !it.is_empty()));
        self.naming.relink(&name, was, is);
        old.iter().for_each(|old| self.seeking.remove(&old.class, &name));
        self.queue_volumes_of(&name, queue);
        queue.add(Work::Claim(name));
    }

    fn queue_volumes_of(&self, claim: &Name, queue: &mut Queue<Work>) {
        queue.extend(self.stock.naming(claim).map(|volume| Work::Volume(volume.name().into())));
    }

    fn observe_volume(&mut self, [old, new]: [Option<&Stored<PersistentVolume>>; 2], queue: &mut Queue<Work>) {
        let Some(name) = new.or(old).map(|volume| Text::new(volume.name())) else { return };
        // First, so that a new volume is Available before a claim takes it.
        queue.add(Work::Volume(name.clone()));
        let named = [old, new].into_iter().flatten().filter_map(|volume| volume.summary::<Volume>().claim.as_ref());
        queue.extend(named.chain(self.naming.of(&name)).cloned().map(Work::Claim));
        self.restock(&name, new, queue);
        // Its recycler must be followed, though no claim is left.
        if new.is_some_and(|volume| !volume.summary::<Volume>().claim_uid.is_empty()) {
            self.consumers.rouse();
        }
    }

    fn restock(&mut self, name: &Text, volume: Option<&Stored<PersistentVolume>>, queue: &mut Queue<Work>) {
        self.stock.set(name, volume);
        let Some(volume) = volume.filter(|volume| Stock::is_free(volume)) else { return };
        let class = &volume.summary::<Volume>().class;
        let is_suited = |claim: &&Name| {
            self.claims.get(&claim.namespace, &claim.name).is_some_and(|claim| Stock::suits(volume, claim.summary()))
        };
        let suited = self.seeking.of(class).find(is_suited).cloned();
        if let Some(claim) = suited {
            self.seeking.remove(class, &claim);
            self.offers.insert(claim.clone(), name.clone());
            queue.add(Work::Claim(claim));
        }
    }

    fn observe_class(&self, name: &str, queue: &mut Queue<Work>) {
        let is_affected = |claim: &Claim| !claim.is_bind_complete && (claim.class.is_empty() || claim.class == name);
        let claims = self.claims.all().into_iter().filter(|claim| is_affected(claim.summary()));
        queue.extend(claims.map(|claim| Work::Claim(Name::of(&claim))));
    }

    /// The newest of them, as admission chooses.
    fn default_class(&self) -> Option<Stored<StorageClass>> {
        let defaults = self.classes.all().into_iter().filter(|class| is_default_storage_class(class.view()));
        defaults.min_by_key(|class| Reverse(*class.view().metadata().creation_timestamp()))
    }

    fn plan_claim(&mut self, name: &Name) -> Plan {
        let Some(stored) = self.claims.get(&name.namespace, &name.name) else { return Plan::default() };
        let claim: &Claim = stored.summary();
        self.seeking.remove(&claim.class, name);
        if claim.is_bind_complete || !claim.volume.is_empty() {
            let volume = self.volumes.get("", &claim.volume);
            return claim_plan::with_named_volume(&stored, volume.as_ref());
        }
        let class = self.classes.get("", &claim.class);
        let is_delayed = class.as_ref().is_some_and(claim_plan::waits_for_consumer);
        let free = || self.stock.free_for(claim).next().filter(|_| !is_delayed);
        if let Some(volume) = self.stock.set_aside_for(&stored).or_else(free).cloned() {
            if Stock::is_free(&volume) {
                self.stock.set(volume.name(), None);
                self.taken.insert(name.clone(), volume.name().into());
            }
            return claim_plan::bind(&stored, &volume);
        }
        if !is_delayed {
            self.seeking.insert(claim.class.clone(), name.clone());
        }
        let prospects = Prospects {
            class: class.or_else(|| claim.class.is_empty().then(|| self.default_class())?),
            waiting_pod: self.consumers.of(name).find(|pod| pod.node().is_empty()).map(|pod| pod.name().into()),
        };
        claim_plan::without_volume(&stored, &prospects)
    }

    fn plan_volume(&self, name: &str) -> Plan {
        let Some(volume) = self.volumes.get("", name) else { return Plan::default() };
        let named = volume.summary::<Volume>().claim.as_ref();
        let claim = named.and_then(|claim| self.claims.get(&claim.namespace, &claim.name));
        let recycling = || Recycling {
            pod: self.consumers.pods.get(reclaim::NAMESPACE, &reclaim::recycler_name(name)),
            is_mounted: claim.is_none()
                && named.is_some_and(|claim| self.consumers.of(claim).any(|it| is_running(&it))),
        };
        volume_plan::plan(&volume, claim.as_ref(), recycling)
    }
}

fn is_running(pod: &Stored<Pod>) -> bool {
    !pod.node().is_empty() && !pod.decode().view().status().is_finished()
}

impl Controller for Binder {
    type Key = Work;

    fn identity(&self) -> Identity {
        Identity { component: "persistentvolume-controller", ..Identity::controller("persistent-volume-binder") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        self.consumers.collections().chain([self.volumes.collection(), self.classes.collection()]).collect()
    }

    fn start(&mut self, queue: &mut Queue<Work>) {
        (self.stock, self.naming, self.seeking, self.offers) = Default::default();
        self.consumers.start();
        self.volumes.all().iter().for_each(|volume| self.observe_volume([None, Some(volume)], queue));
        self.claims.all().iter().for_each(|claim| self.observe_claim([None, Some(claim)], queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Work>) {
        let Some(object) = change.sides().next() else { return };
        if let Some(sides) = self.consumers.observe(change) {
            for claim in claims_of(&sides) {
                self.queue_volumes_of(claim, queue);
                queue.extend(change.old.is_none().then(|| Work::Claim(claim.clone())));
            }
        } else if let Some([old, new]) = self.claims.sides(change) {
            self.observe_claim([old.as_ref(), new.as_ref()], queue);
        } else if let Some([old, new]) = self.volumes.sides(change) {
            self.observe_volume([old.as_ref(), new.as_ref()], queue);
        } else if object.collection() == self.classes.collection() {
            self.observe_class(object.name(), queue);
        } else {
            queue.extend(reclaim::recycled_by(object).map(|volume| Work::Volume(volume.into())));
        }
    }

    fn plan(&mut self, work: &Work, _: Timestamp) -> Plan {
        match work {
            _ if self.consumers.is_behind() => Plan::default(),
            Work::Claim(name) => self.plan_claim(name),
            Work::Volume(name) => self.plan_volume(name),
        }
    }

    fn finished(&mut self, work: &Work, _: &[(Action, Outcome)], queue: &mut Queue<Work>) -> Vec<Notice> {
        if let Work::Claim(claim) = work {
            let (taken, offered) = (self.taken.remove(claim), self.offers.remove(claim));
            for name in offered.filter(|offered| Some(offered) != taken.as_ref()).iter().chain(&taken) {
                self.restock(name, self.volumes.get("", name).as_ref(), queue);
            }
        }
        Vec::new()
    }
}
