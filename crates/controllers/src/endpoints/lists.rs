//! The Endpoints of each Service that has a selector.

use std::collections::BTreeMap;

use coracle_api::Shape;
use coracle_api::core::v1::{EndpointAddressDraft, EndpointsDraft, shape};
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue};
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

use super::backend::{Backend, reference_to};
use super::ledger::refusal;
use super::services::{Selected, Services, Survey};
use super::subsets::{Subset, repack};

const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
const MANAGER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const CAPACITY: usize = 1000;

pub fn endpoints(registry: &Registry) -> impl Controller + use<> {
    Lists { services: Services::new(registry), lists: registry.objects() }
}

struct Lists {
    services: Services,
    lists: Objects<shape::Endpoints>,
}

impl Controller for Lists {
    type Key = Name;

    fn identity(&self) -> Identity {
        Identity::controller(MANAGER)
    }

    fn follows(&self) -> Vec<CollectionId> {
        self.services.collections().chain([self.lists.collection()]).collect()
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.services.start(queue);
        let lists = self.lists.all();
        queue.extend(lists.iter().filter(|list| list.label(MANAGED_BY) == Some(MANAGER)).map(|list| Name::of(list)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        // As upstream has it, an edit to Endpoints stands until the Service or one of its pods changes.
        match self.lists.sides(change) {
            Some([Some(gone), None]) => {
                queue.extend(self.services.objects.get(gone.namespace(), gone.name()).map(|_| Name::of(&gone)));
            }
            Some(_) => {}
            None => self.services.observe(change, queue),
        }
    }

    fn plan(&mut self, name: &Name, now: Timestamp) -> Plan {
        let existing = self.lists.get(&name.namespace, &name.name);
        match self.services.survey(name, now) {
            Survey::Gone => existing.iter().map(|list| Action::delete::<shape::Endpoints>(list)).collect(),
            Survey::Passed(plan) => plan,
            Survey::Due(selected) => plan(&selected, existing.map(|list| list.decode())),
        }
    }

    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], _: &mut Queue<Name>) -> Vec<Notice> {
        let notice = refusal(outcomes).and_then(|(action, status)| {
            let service = self.services.objects.get(&name.namespace, &name.name)?;
            let (reason, list) = match action {
                Action::Create { .. } => ("FailedToCreateEndpoint", None),
                _ => ("FailedToUpdateEndpoint", self.lists.get(&name.namespace, &name.name)),
            };
            let message = format!("The Endpoints cannot be written: {}", status.message);
            let mut notice = Notice::warning(shape::Endpoints::TYPE, &service, reason, message);
            notice.regarding.uid().set(list.as_ref().map(|list| list.uid()));
            notice.regarding.resource_version().clear();
            Some(notice)
        });
        notice.into_iter().collect()
    }
}

fn plan(selected: &Selected, existing: Option<EndpointsDraft>) -> Plan {
    let (mut list, mut subsets) = (existing.clone().unwrap_or_default(), repack(&subsets(selected)));
    let metadata = list.metadata();
    metadata.namespace().set(selected.stored.namespace());
    metadata.name().set(selected.stored.name());
    selected.label(metadata);
    metadata.labels().insert(MANAGED_BY, MANAGER);
    if truncate(&mut subsets, CAPACITY) {
        metadata.annotations().insert(OVER_CAPACITY, "truncated");
    } else {
        metadata.annotations().remove(OVER_CAPACITY);
    }
    list.subsets().set(Vec::from_iter(subsets.into_iter().map(Subset::into_draft)));
    if existing.as_ref() == Some(&list) {
        return Plan::default();
    }
    selected.stamp(list.metadata());
    Plan::from_iter([if existing.is_some() { Action::update(list) } else { Action::create(list) }])
}

fn subsets(selected: &Selected) -> Vec<Subset> {
    let service = selected.service.view();
    let family = service.spec().ip_families().texts().next().unwrap_or("IPv4");
    let publishes_all = *service.spec().publish_not_ready_addresses();
    let mut by_ports: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in selected.pods.iter().filter(|pod| publishes_all || !pod.is_being_deleted()) {
        let Some(backend) = Backend::behind(pod) else { continue };
        let ports = backend.ports(service);
        let is_reachable = !ports.is_empty() || service.spec().ports().is_empty();
        let Some(ip) = backend.address(family).filter(|_| is_reachable) else { continue };
        let address = EndpointAddressDraft::build(|address| {
            address.ip().set(ip);
            address.hostname().set(backend.hostname(service));
            address.node_name().set(Some(pod.node()).filter(|node| !node.is_empty()));
            address.target_ref().set(reference_to(pod));
        });
        by_ports.entry(ports).or_default().push((address, publishes_all || backend.is_ready));
    }
    by_ports.into_iter().map(|(ports, addresses)| Subset { ports, addresses }).collect()
}

/// Ready addresses have first call on the room, and each subset keeps its share. Says whether any were cut.
fn truncate(subsets: &mut Vec<Subset>, capacity: usize) -> bool {
    let (mut room, mut is_cut) = (capacity, false);
    for readiness in [true, false] {
        let count = |subset: &Subset| subset.addresses.iter().filter(|(_, is_ready)| *is_ready == readiness).count();
        let (total, shared): (usize, _) = (subsets.iter().map(count).sum(), room);
        is_cut |= total > room;
        for subset in subsets.iter_mut() {
            let kept = (count(subset) * shared.min(total)).div_ceil(total.max(1)).min(room);
            let mut places = 0..kept;
            subset.addresses.retain(|(_, is_ready)| *is_ready != readiness || places.next().is_some());
            room -= kept;
        }
    }
    subsets.retain(|subset| !subset.addresses.is_empty());
    is_cut
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::EndpointSubset;
    use itertools::Itertools;

    use super::super::testing::{GOING, READY, pod, selected};
    use super::*;
    use crate::testing::{steps, written};

    /// `80 81: ready !unready`, for each subset.
    fn outline(plan: &Plan) -> String {
        let subset = |subset: EndpointSubset<'_>| {
            let Subset { ports, addresses } = Subset::of(subset);
            let mut addresses = addresses.iter().map(|(address, is_ready)| {
                format!("{}{}{}", if *is_ready { "" } else { "!" }, address.view().hostname(), address.view().ip())
            });
            format!("{}: {}", ports.iter().map(|port| port.number).join(" "), addresses.join(" "))
        };
        written::<shape::Endpoints>(plan).unwrap().subsets().iter().map(subset).join("; ")
    }

    #[test]
    fn pods_are_listed_under_the_ports_that_they_have() {
        let sidecar = "initContainers: [{restartPolicy: Always, ports: [{name: web, containerPort: 81}]}]";
        let pods = [
            pod(1, "", "hostname: h, subdomain: web", READY),
            pod(2, "", &format!("hostname: h, {sidecar}"), ""),
            pod(3, GOING, "containers: [{ports: [{name: web, containerPort: 82, protocol: UDP}]}]", READY),
            pod(4, "", "", "phase: Succeeded"),
        ];
        for (spec, want) in [
            ("ports: [{port: 80}]", "80: h10.0.0.1 !10.0.0.2"),
            ("ports: [{port: 80}], publishNotReadyAddresses: true", "80: h10.0.0.1 10.0.0.2 10.0.0.3"),
            ("ports: [{port: 80, targetPort: web}], publishNotReadyAddresses: true", "81: 10.0.0.2"),
            ("ports: [{name: b, port: 1}, {name: a, port: 2}]", "2 1: h10.0.0.1 !10.0.0.2"),
            ("ports: [{name: a, port: 1}, {name: b, targetPort: web}]", "1: h10.0.0.1 !10.0.0.2; 81: !10.0.0.2"),
            ("clusterIP: None, ipFamilies: [IPv6, IPv4]", ": hfd00::1 !fd00::2"),
            ("ports: [{port: 80, targetPort: none}]", ""),
        ] {
            assert_eq!(outline(&plan(&selected("", spec, &pods), None)), want, "{spec}");
        }
    }

    #[test]
    fn a_list_is_written_only_if_it_differs() {
        let mut selected = selected("labels: {a: b}", "clusterIP: None", &[pod(1, "", "", READY)]);
        let made = written::<shape::Endpoints>(&plan(&selected, None)).unwrap().to_draft();
        assert_eq!(made.view().metadata().labels().keys().collect_vec(), ["a", MANAGED_BY, super::super::HEADLESS]);
        assert_eq!(made.view().metadata().annotations().text(super::super::TRIGGER_TIME), Some("2023-11-14T22:13:20Z"));
        selected.triggered = None;
        assert_eq!(plan(&selected, Some(made.clone())).actions, []);
        selected.pods.clear();
        let emptied = plan(&selected, Some(made));
        assert_eq!(steps(&emptied), ["update Endpoints web"]);
        assert!(written::<shape::Endpoints>(&emptied).unwrap().metadata().annotations().is_empty());
    }

    #[test]
    fn ready_addresses_are_the_last_to_be_cut() {
        for (capacity, want) in [(12, "RRRRRRuu RRuu"), (10, "RRRRRRu RRu"), (4, "RRR R"), (1, "R")] {
            let subset = |marks: &str| Subset {
                ports: Vec::new(),
                addresses: marks.chars().map(|mark| (EndpointAddressDraft::new(), mark == 'R')).collect(),
            };
            let mut subsets = vec![subset("RRRRRRuu"), subset("RRuu")];
            assert_eq!(truncate(&mut subsets, capacity), capacity < 12);
            let marks =
                |subset: &Subset| subset.addresses.iter().map(|(_, ready)| if *ready { 'R' } else { 'u' }).join("");
            assert_eq!(subsets.iter().map(marks).join(" "), want);
        }
    }
}
