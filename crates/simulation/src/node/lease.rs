use std::sync::Arc;

use coracle_api::coordination::v1::{LeaseDraft, shape::Lease};
use coracle_api::core::v1::shape::Node;
use coracle_api::meta::v1::OwnerReferenceDraft;
use coracle_api::{NODE_LEASE_NAMESPACE, Shape};
use coracle_clock::Clock;
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Header};
use jiff::Timestamp;

use crate::host::Host;

const RENEWAL_SECONDS: i64 = 10;
const DURATION_SECONDS: i32 = 40;

/// Renews the Leases of all simulated nodes together, so that they share a sync.
pub struct Leases {
    nodes: Objects<Node>,
    leases: Objects<Lease>,
    clock: Clock,
    /// `None` while there is no simulated node.
    next_renewal: Option<Timestamp>,
    /// These do not wait for it.
    newcomers: Vec<Stored<Node>>,
    /// Its one key. A new one leaves behind a plan that waits for a webhook, so that the other Leases do not lapse.
    turn: u64,
}

impl Leases {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self {
            nodes: registry.objects(),
            leases: registry.objects(),
            clock: registry.clock().clone(),
            next_renewal: None,
            newcomers: Vec::new(),
            turn: 0,
        }
    }
}

fn is_up(node: &Stored<Node>) -> bool {
    node.summary::<Host>().is_up
}

impl Controller for Leases {
    type Key = u64;

    fn identity(&self) -> Identity {
        crate::identity()
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.nodes.collection()]
    }

    fn start(&mut self, queue: &mut Queue<u64>) {
        self.next_renewal = None;
        queue.add(self.turn);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<u64>) {
        if let Some([None, Some(node)]) = self.nodes.sides(change).map(|sides| sides.map(|side| side.filter(is_up))) {
            self.newcomers.push(node);
            queue.add(self.turn);
        }
    }

    /// A renewal that fails is left to the next one, for which a Lease has time to spare.
    fn plan(&mut self, turn: &u64, now: Timestamp) -> Plan {
        if *turn != self.turn {
            return Plan::default();
        }
        let mut nodes = std::mem::take(&mut self.newcomers);
        if self.next_renewal.is_none_or(|due| due <= now) {
            nodes = self.nodes.all().into_iter().filter(is_up).collect();
            // Of the renewals in a jump of the clock only the last would count, and node lifecycle awaits no others.
            let next = Some(coracle_clock::after(now, RENEWAL_SECONDS)).max(self.clock.destination());
            self.next_renewal = next.filter(|_| !nodes.is_empty());
        }
        let lease =
            |node: &Stored<Node>| self.leases.get(NODE_LEASE_NAMESPACE, node.name()).map(|lease| lease.decode());
        Plan { again_at: self.next_renewal, ..nodes.iter().map(|node| renew(node, lease(node), now)).collect() }
    }

    fn detoured(&mut self, _: &u64, queue: &mut Queue<u64>) {
        self.turn += 1;
        queue.add(self.turn);
    }
}

fn renew(node: &Header, lease: Option<LeaseDraft>, now: Timestamp) -> Action {
    let write = if lease.is_some() { Action::update } else { Action::create };
    let mut lease = lease.unwrap_or_default();
    lease.metadata().namespace().set(NODE_LEASE_NAMESPACE);
    lease.metadata().name().set(node.name());
    lease.metadata().owner_references().set([OwnerReferenceDraft::build(|owner| {
        owner.api_version().set(Node::TYPE.api_version);
        owner.kind().set(Node::TYPE.kind);
        owner.name().set(node.name());
        owner.uid().set(node.uid());
    })]);
    lease.spec().holder_identity().set(node.name());
    lease.spec().lease_duration_seconds().set(DURATION_SECONDS);
    lease.spec().renew_time().set(now);
    write(lease)
}
