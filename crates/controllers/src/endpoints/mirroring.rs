//! Slices for a Service that has no selector, made from the Endpoints that someone else keeps for it.

use coracle_api::Shape;
use coracle_api::core::v1::{EndpointAddress, shape};
use coracle_api::discovery::v1::{EndpointDraft, EndpointSliceDraft};
use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_control::{Action, Controller, Identity, Name, Notice, Outcome, Plan, Queue, owner_reference};
use coracle_kinds::service::family_of;
use coracle_object::{ToText, address};
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId};
use itertools::Itertools;
use jiff::Timestamp;

use super::TRIGGER_TIME;
use super::ledger::{self, Ledger};
use super::packing::{self, Groups, Packer};
use super::subsets::{Subset, repack};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP: &str = "endpointslice.kubernetes.io/skip-mirror";
/// Marks Endpoints that are only a lock for an election.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";
const UNMIRRORED: [&str; 2] = [TRIGGER_TIME, "kubectl.kubernetes.io/last-applied-configuration"];
/// The most addresses of one subset that are mirrored.
const CAPACITY: usize = 1000;

pub fn endpoint_slice_mirroring(registry: &Registry) -> impl Controller + use<> {
    Mirrors { services: registry.objects(), lists: registry.objects(), ledger: Ledger::new(registry, MANAGER) }
}

struct Mirrors {
    services: Objects<shape::Service>,
    lists: Objects<shape::Endpoints>,
    ledger: Ledger,
}

impl Controller for Mirrors {
    type Key = Name;

    fn identity(&self) -> Identity {
        let account = Identity::controller("endpointslicemirroring-controller");
        Identity { component: "endpoint-slice-mirroring-controller", ..account }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.services.collection(), self.lists.collection(), self.ledger.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        self.ledger.start(queue);
        queue.extend(self.lists.all().iter().map(|list| Name::of(list)));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        self.ledger.observe(change, queue);
        let others = change.sides().filter(|object| object.collection() != self.ledger.collection());
        queue.extend(others.map(|object| Name::of(object)));
    }

    fn plan(&mut self, name: &Name, _: Timestamp) -> Plan {
        let service = self.services.get(&name.namespace, &name.name);
        let service = service.filter(|service| service.decode().view().spec().selector().is_empty());
        plan(service.and_then(|_| self.lists.get(&name.namespace, &name.name)), self.ledger.slices_of(name))
    }

    fn finished(&mut self, name: &Name, outcomes: &[(Action, Outcome)], _: &mut Queue<Name>) -> Vec<Notice> {
        self.ledger.finished(name, outcomes);
        Vec::new()
    }
}

fn plan(source: Option<Stored<shape::Endpoints>>, existing: Vec<EndpointSliceDraft>) -> Plan {
    let source = source.filter(|stored| stored.label(SKIP) != Some("true")).map(|stored| (stored.decode(), stored));
    let Some((list, stored)) = source.filter(|(list, _)| !list.view().metadata().annotations().contains_key(LEADER))
    else {
        return existing.iter().map(packing::delete).collect();
    };

    let (list, mut groups, mut left_out) = (list.view(), Groups::new(), 0);
    for Subset { ports, mut addresses } in repack(&list.subsets().iter().map(Subset::of).collect_vec()) {
        addresses.sort_by_key(|(_, is_ready)| !is_ready);
        left_out += addresses.len().saturating_sub(CAPACITY);
        let endpoints = addresses.iter().take(CAPACITY).filter_map(|(each, is_ready)| mirror(each.view(), *is_ready));
        for (family, endpoints) in endpoints.into_group_map() {
            groups.insert((family.into(), ports.clone()), endpoints);
        }
    }
    let dress = |slice: &mut ObjectMetaDraft| {
        slice.labels().set(list.metadata().labels());
        ledger::label(slice, MANAGER, stored.name());
        slice.annotations().set(list.metadata().annotations());
        slice.annotations().retain(|key| !UNMIRRORED.contains(&key));
        slice.owner_references().set([owner_reference::<shape::Endpoints>(list.metadata())]);
    };
    let packer = Packer { owner: &stored, capacity: CAPACITY, dress: &dress, stamp: &|_| {} };
    let mut plan = Plan::from_iter(packer.pack(groups, existing));
    if left_out > 0 {
        let message = format!("Slices mirror {CAPACITY} addresses of a subset at most, which leaves out {left_out}");
        plan.notices.push(Notice::warning(shape::Endpoints::TYPE, &stored, "TooManyAddressesToMirror", message));
    }
    plan
}

/// With its IP family.
fn mirror(source: EndpointAddress<'_>, is_ready: bool) -> Option<(&'static str, EndpointDraft)> {
    let (ip, mut endpoint) = (address::ip(&source.ip())?, EndpointDraft::new());
    endpoint.addresses().set([ip.to_smolstr()]);
    endpoint.conditions().ready().set(is_ready);
    endpoint.hostname().set(Some(*source.hostname()).filter(|hostname| !hostname.is_empty()));
    endpoint.node_name().set(source.node_name());
    endpoint.target_ref().set(source.target_ref());
    Some((family_of(ip), endpoint))
}

#[cfg(test)]
mod tests {
    use coracle_api::discovery::v1::{EndpointSlice, shape::EndpointSlice as Slice};
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{steps, written};

    fn list(metadata: &str, subsets: &str) -> Option<Stored<shape::Endpoints>> {
        Some(stored(&format!("metadata: {{name: db, {metadata}}}\nsubsets: [{subsets}]")))
    }

    #[test]
    fn each_family_and_set_of_ports_has_a_slice() {
        let subsets = "{addresses: [{ip: 10.0.0.2}, {ip: 'FD00::1'}, {ip: 10.0.0.1}], ports: [{name: a, port: 1}]},\
                       {notReadyAddresses: [{ip: 10.0.0.1}], ports: [{name: a, port: 1}, {name: b, port: 2}]}";
        let outline = |action: &Action| {
            let Action::Create { object, .. } = action else { panic!("{action:?}") };
            let slice = EndpointSlice::of(object);
            let mut endpoints =
                slice.endpoints().iter().map(|each| format!("{:?}{:?}", each.addresses(), each.conditions().ready()));
            format!(
                "{} {} {}",
                slice.address_type(),
                slice.ports().first().unwrap().name().unwrap(),
                endpoints.join(" ")
            )
        };
        assert_eq!(
            plan(list("", subsets), Vec::new()).actions.iter().map(outline).collect_vec(),
            [
                r#"IPv4 a ["10.0.0.2"]Some(true) ["10.0.0.1"]Some(false)"#,
                r#"IPv4 b ["10.0.0.1"]Some(false)"#,
                r#"IPv6 a ["fd00::1"]Some(true)"#,
            ]
        );
    }

    #[test]
    fn a_mirror_follows_its_source_or_goes() {
        let one = "{addresses: [{ip: 10.0.0.1}]}";
        let mut slice = written::<Slice>(&plan(list("", one), Vec::new())).unwrap().to_draft();
        slice.metadata().name().set("s");
        slice.metadata().generate_name().clear();
        for (source, want) in [
            (list("", one), ""),
            (list(&format!("annotations: {{{TRIGGER_TIME}: now}}"), one), ""),
            (list("annotations: {a: b}", one), "update EndpointSlice s"),
            (list("uid: another", one), "update EndpointSlice s"),
            (list("", "{addresses: [{ip: 10.0.0.1}], ports: [{port: 1}]}"), "update EndpointSlice s"),
            (list("", ""), "delete EndpointSlice s"),
            (list(&format!("labels: {{{SKIP}: 'true'}}"), one), "delete EndpointSlice s"),
            (list(&format!("annotations: {{{LEADER}: me}}"), one), "delete EndpointSlice s"),
            (None, "delete EndpointSlice s"),
        ] {
            assert_eq!(steps(&plan(source, vec![slice.clone()])).join(""), want);
        }
    }

    #[test]
    fn addresses_past_the_limit_are_left_out_with_a_warning() {
        let addresses = (0..1002).map(|number| format!("{{ip: 10.0.{}.{}}}", number / 256, number % 256)).join(",");
        let plan = plan(list("", &format!("{{addresses: [{addresses}]}}")), Vec::new());
        assert_eq!((plan.actions.len(), written::<Slice>(&plan).unwrap().endpoints().len()), (1, 1000));
        assert!(plan.notices[0].message.ends_with("leaves out 2"));
    }
}
