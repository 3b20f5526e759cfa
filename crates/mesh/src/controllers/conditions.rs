//! Says on each policy whether ztunnel enforces it as it was written.

use std::sync::Arc;

use coracle_api::AnyObject;
use coracle_api::core::v1::ServiceStatusDraft;
use coracle_api::meta::v1::ConditionDraft;
use coracle_control::{Controller, Identity, Name, Plan, Queue};
use coracle_registry::Registry;
use coracle_store::{Change, CollectionId, Object};
use itertools::Itertools;
use jiff::Timestamp;

use super::{decode, identity, names, write_status};
use crate::kinds::{AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS, read_stored};
use crate::names::DRY_RUN;
use crate::policy::{Peer, Peers};
use crate::review;

pub(super) struct Conditions {
    registry: Arc<Registry>,
    authorizations: CollectionId,
    authentications: CollectionId,
    peers: Peers,
}

impl Conditions {
    pub(super) fn new(registry: &Arc<Registry>) -> Self {
        let [authorizations, authentications] =
            [AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS].map(|name| registry.store().collection(name));
        Self { registry: registry.clone(), authorizations, authentications, peers: Peers::default() }
    }

    /// Says whether that changed which of its namespace's policies is the default.
    fn record_peer(&mut self, name: &Name, object: Option<&Object>) -> bool {
        let before = self.peers.default_of(&name.namespace).cloned();
        let policy = object.and_then(|object| read_stored(&self.registry.catalog(), object).ok());
        self.peers.set(name, policy.as_ref().map(Peer::of));
        self.peers.default_of(&name.namespace) != before.as_ref()
    }

    fn queue_all(&self, collection: CollectionId, namespace: Option<&str>, queue: &mut Queue<(CollectionId, Name)>) {
        queue.extend(names(&self.registry, collection, namespace).into_iter().map(|name| (collection, name)));
    }

    fn superseder(&self, name: &Name) -> Option<&Name> {
        let is_default = self.peers.get(name)?.is_default();
        self.peers.default_of(&name.namespace).filter(|oldest| is_default && *oldest != name)
    }
}

impl Controller for Conditions {
    type Key = (CollectionId, Name);

    fn identity(&self) -> Identity {
        identity("mesh-policy-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.authorizations, self.authentications]
    }

    fn start(&mut self, queue: &mut Queue<Self::Key>) {
        self.peers = Peers::default();
        for object in self.registry.store().snapshot(self.authentications).iter(None) {
            self.record_peer(&Name::of(object), Some(object));
        }
        self.follows().into_iter().for_each(|collection| self.queue_all(collection, None, queue));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Self::Key>) {
        let Some(object) = change.sides().next() else { return };
        let (collection, name) = (object.collection(), Name::of(object));
        if collection == self.authentications && self.record_peer(&name, change.new.as_deref()) {
            self.queue_all(collection, Some(&name.namespace), queue);
        }
        queue.add((collection, name));
    }

    fn plan(&mut self, (collection, name): &Self::Key, now: Timestamp) -> Plan {
        let Some(policy) = decode(&self.registry, *collection, name) else { return Plan::default() };
        let flaws = review::flaws(&self.registry.store().name_of(*collection), &policy).all().join("; ");
        let is_dry_run = *collection == self.authorizations
            && AnyObject::of(&policy).metadata().annotations().text(DRY_RUN) == Some("true");
        let (status, reason, message) = match self.superseder(name).filter(|_| *collection == self.authentications) {
            Some(Name { name, .. }) => ("False", "Superseded", format!("{name} is older, and also has no selector")),
            None if flaws.is_empty() && is_dry_run => ("False", "DryRun", "ztunnel only logs what it would do".into()),
            None if flaws.is_empty() => ("True", "Accepted", "ztunnel is sent all of it".into()),
            None => ("False", "UnsupportedValue", flaws),
        };
        let condition = ConditionDraft::build(|condition| {
            condition.type_().set("ZtunnelAccepted");
            condition.status().set(status);
            condition.reason().set(reason);
            condition.message().set(message);
            condition.observed_generation().set(AnyObject::of(&policy).metadata().generation());
        });
        // A Service's status has conditions of the same shape.
        let report = |status: &mut _| ServiceStatusDraft::over(status).conditions().report(condition, now);
        write_status(&self.registry, *collection, &policy, report).into_iter().collect()
    }
}
