//! The EndpointSlices of each Service that has a selector.

mod hints;
mod plan;

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Node, Service};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use jiff::Timestamp;

use self::hints::{Verdicts, Weight, Zones};
use super::ledger::{Ledger, refusal};
use super::services::{Services, Survey};

const MANAGER: &str = "endpointslice-controller.k8s.io";
const FAILED: &str = "FailedToUpdateEndpointSlices";

pub fn endpoint_slices(registry: &Registry) -> impl Controller + use<> {
    let (services, ledger) = (Services::new(registry), Ledger::new(registry, MANAGER));
    Slices { services, ledger, nodes: registry.objects(), zones: None, balanced: HashMap::default() }
}

struct Slices {
    services: Services,
    ledger: Ledger,
    nodes: Objects<Node>,
    /// Worked out when a Service asks for its endpoints to be balanced among them.
    zones: Option<Zones>,
    /// The Services that ask for that, and what each was last told.
    balanced: HashMap<Name, Verdicts>,
}

/// Empty if it has none.
fn zone_of(node: &Stored<Node>) -> Text {
    node.label("topology.kubernetes.io/zone").unwrap_or_default().into()
}

impl Slices {
    fn observe_node(&mut self, old: Option<Stored<Node>>, new: Option<Stored<Node>>, queue: &mut Queue<Name>) {
        if let Some(node) = new.as_ref().filter(|new| old.as_ref().map(zone_of) != Some(zone_of(new))) {
            let selections = &self.services.selections;
            selections.pods.on_node(node.name()).iter().for_each(|pod| queue.extend(selections.holders_of(pod)));
        }
        if self.zones.is_some() && old.as_ref().and_then(Weight::of_node) != new.as_ref().and_then(Weight::of_node) {
            self.zones = None;
            queue.extend(self.balanced.keys().cloned());
        }
    }
}

impl Controller for Slices {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity { component: "endpoint-slice-controller", ..Identity::controller("endpointslice-controller") }
    }

    fn follows(&self) -> Vec<CollectionId> {
        let nodes = self.services.selections.collection().map(|_| self.nodes.collection());
        self.services.collections().chain(nodes).chain([self.ledger.collection()]).collect()
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.zones = None;
        self.services.start(queue);
        self.ledger.start(queue);
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        self.services.observe(change, queue);
        self.ledger.observe(change, queue);
        if let Some([old, new]) = self.nodes.sides(change) {
            self.observe_node(old, new, queue);
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let selected = match self.services.survey(name, now) {
            Survey::Due(selected) => selected,
            Survey::Passed(plan) => return plan,
            // Its slices are left to the garbage collector.
            Survey::Gone => {
                self.balanced.remove(name);
                return Plan::default();
            }
        };
        let zones = hints::asks_for_balance(selected.service.view())
            .then(|| &*self.zones.get_or_insert_with(|| Zones::of(&self.nodes.all())));
        let zone_of = |node: &str| self.nodes.get("", node).as_ref().map(zone_of);
        let (mut plan, verdicts) = plan::plan(&selected, self.ledger.slices_of(name), zone_of, zones);

        plan.notices.extend(hints::news(&selected.stored, &self.balanced.remove(name).unwrap_or_default(), &verdicts));
        self.balanced.extend((!verdicts.is_empty()).then(|| (name.clone(), verdicts)));
        plan
    }

    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], _: &mut Queue<Name>) -> Vec<Notice> {
        self.ledger.finished(name, outcomes);
        let notice = refusal(outcomes).and_then(|(_, status)| {
            let service = self.services.objects.get(&name.namespace, &name.name)?;
            Some(Notice::warning(
                Service::TYPE,
                &service,
                FAILED,
                format!("A slice cannot be written: {}", status.message),
            ))
        });
        notice.into_iter().collect()
    }
}
