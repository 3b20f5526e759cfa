use coracle_api::Shape;
use coracle_api::core::v1::{Service, shape};
use coracle_api::discovery::v1::{EndpointDraft, EndpointSliceDraft};
use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_control::{Notice, Plan, owner_reference};
use coracle_object::Text;
use coracle_store::Header;

use super::hints::{self, Verdicts, Zones};
use super::{FAILED, MANAGER};
use crate::endpoints::backend::{Backend, reference_to};
use crate::endpoints::ledger;
use crate::endpoints::packing::{self, Groups, Packer};
use crate::endpoints::services::Selected;

const CAPACITY: usize = 100;

/// `zone_of` gives `None` for a node that does not exist. `zones` are given if endpoints are to be balanced among them.
pub(super) fn plan(
    selected: &Selected,
    existing: Vec<EndpointSliceDraft>,
    zone_of: impl Fn(&str) -> Option<Text>,
    zones: Option<&Zones>,
) -> (Plan, Verdicts) {
    let (service, mut notices) = (selected.service.view(), Vec::new());
    let mut backends = Vec::new();
    for (pod, backend) in selected.pods.iter().filter_map(|pod| Some((pod, Backend::behind(pod)?))) {
        match zone_of(pod.node()).or_else(|| service.spec().publish_not_ready_addresses().then(Text::default)) {
            Some(zone) => backends.push((backend, endpoint(service, pod, backend, &zone))),
            None if notices.is_empty() => {
                let message = format!("The pod {} is left out, since there is no node {:?}", pod.name(), pod.node());
                notices.push(Notice::warning(shape::Service::TYPE, &selected.stored, FAILED, message));
            }
            None => {}
        }
    }

    let (mut groups, mut verdicts) = (Groups::new(), Verdicts::new());
    for family in service.spec().ip_families().texts().map(Text::new) {
        let addressed = backends.iter().filter_map(|(backend, endpoint)| {
            let (address, mut endpoint) = (backend.address(&family)?, endpoint.clone());
            endpoint.addresses().set([address]);
            Some((backend.ports(service), endpoint))
        });
        let (ports, mut endpoints): (Vec<_>, Vec<_>) = addressed.unzip();
        let ready = endpoints.iter_mut().filter(|endpoint| endpoint.view().conditions().ready() == Some(true));
        match zones {
            Some(zones) => verdicts.extend([(family.clone(), zones.balance(ready.collect()))]),
            None => ready.for_each(|endpoint| hints::prefer_close(service, endpoint)),
        }
        // An empty slice tells a proxy that there are no endpoints, rather than that none are known yet.
        groups.extend(endpoints.is_empty().then(|| ((family.clone(), Vec::new()), Vec::new())));
        for (ports, endpoint) in ports.into_iter().zip(endpoints) {
            groups.entry((family.clone(), ports)).or_default().push(endpoint);
        }
    }

    let (owned, strays): (Vec<_>, Vec<_>) = existing.into_iter().partition(|slice| {
        slice.view().metadata().owner_references().iter().any(|owner| owner.uid() == selected.stored.uid())
    });
    let dress = |slice: &mut ObjectMetaDraft| {
        selected.label(slice);
        ledger::label(slice, MANAGER, selected.stored.name());
        slice.owner_references().or([owner_reference::<shape::Service>(service.metadata())]);
    };
    let packer = Packer { owner: &selected.stored, capacity: CAPACITY, dress: &dress, stamp: &|it| selected.stamp(it) };
    let actions = packer.pack(groups, owned).into_iter().chain(strays.iter().map(packing::delete)).collect();
    (Plan { actions, notices, again_at: None }, verdicts)
}

/// All but its address and its hints.
fn endpoint(service: Service<'_>, pod: &Header, backend: &Backend, zone: &str) -> EndpointDraft {
    let (mut endpoint, is_going) = (EndpointDraft::new(), pod.is_being_deleted());
    let conditions = endpoint.conditions();
    conditions.ready().set(*service.spec().publish_not_ready_addresses() || (backend.is_ready && !is_going));
    conditions.serving().set(backend.is_ready);
    conditions.terminating().set(is_going);
    endpoint.hostname().set(backend.hostname(service));
    endpoint.node_name().set(Some(pod.node()).filter(|node| !node.is_empty()));
    endpoint.zone().set(Some(zone).filter(|zone| !zone.is_empty()));
    endpoint.target_ref().set(reference_to(pod));
    endpoint
}

#[cfg(test)]
mod tests {
    use coracle_api::discovery::v1::{Endpoint, EndpointSlice, shape::EndpointSlice as Slice};
    use coracle_control::Action;
    use itertools::Itertools;

    use super::*;
    use crate::endpoints::testing::{GOING, READY, pod, selected};
    use crate::testing::{steps, written};

    fn planned(selected: &Selected, existing: Vec<EndpointSliceDraft>) -> Plan {
        plan(selected, existing, |node| (node != "n9").then(|| "z".into()), None).0
    }

    /// An endpoint is its address, then the first letter of each condition that holds, then its hints.
    fn outline(action: &Action) -> String {
        let Action::Create { object, .. } = action else { panic!("{action:?}") };
        let endpoint = |endpoint: Endpoint<'_>| {
            let (state, hints) = (endpoint.conditions(), endpoint.hints().or_blank());
            let marks = [("r", state.ready()), ("s", state.serving()), ("t", state.terminating())];
            let marks = marks.iter().filter(|(_, holds)| holds.unwrap()).map(|(mark, _)| *mark).join("");
            let hints =
                hints.for_zones().iter().map(|it| it.name()).chain(hints.for_nodes().iter().map(|it| it.name()));
            format!(
                " {}{marks}{}",
                endpoint.addresses().texts().join(""),
                hints.map(|name| format!(">{name}")).join("")
            )
        };
        let slice = EndpointSlice::of(object);
        let ports = slice.ports().iter().map(|port| port.port().unwrap()).collect_vec();
        format!("{}{ports:?}{}", slice.address_type(), slice.endpoints().iter().map(endpoint).join(""))
    }

    #[test]
    fn a_pod_is_an_endpoint_in_each_family_until_it_has_gone() {
        let named = "containers: [{ports: [{name: web, containerPort: 81}]}]";
        let pods = [pod(1, "", named, READY), pod(2, "", "", ""), pod(3, GOING, "", READY), pod(9, "", "", READY)];
        for (spec, want) in [
            ("ports: [{port: 80}]", "IPv4[80] 10.0.0.1rs 10.0.0.2 10.0.0.3st"),
            ("publishNotReadyAddresses: true", "IPv4[] 10.0.0.1rs 10.0.0.2r 10.0.0.3rst 10.0.0.9rs"),
            ("ports: [{port: 80, targetPort: web}]", "IPv4[] 10.0.0.2 10.0.0.3st; IPv4[81] 10.0.0.1rs"),
            ("trafficDistribution: PreferClose", "IPv4[] 10.0.0.1rs>z 10.0.0.2 10.0.0.3st"),
            ("trafficDistribution: PreferSameNode", "IPv4[] 10.0.0.1rs>z>n1 10.0.0.2 10.0.0.3st"),
        ] {
            let plan = planned(&selected("", &format!("ipFamilies: [IPv4], {spec}"), &pods), Vec::new());
            assert_eq!(plan.actions.iter().map(outline).join("; "), want);
            assert_eq!(plan.notices.len(), usize::from(!want.contains("10.0.0.9")));
        }
        let both = "ipFamilies: [IPv6, IPv4], ports: [{port: 80}]";
        for (pods, want) in [(&pods[..1], "IPv4[80] 10.0.0.1rs; IPv6[80] fd00::1rs"), (&[], "IPv4[]; IPv6[]")] {
            assert_eq!(planned(&selected("", both, pods), Vec::new()).actions.iter().map(outline).join("; "), want);
        }
    }

    #[test]
    fn a_slice_follows_its_own_service_only() {
        let service = |metadata| selected(metadata, "ipFamilies: [IPv4]", &[pod(1, "", "", READY)]);
        let mut slice = written::<Slice>(&planned(&service(""), Vec::new())).unwrap().to_draft();
        slice.metadata().name().set("s");
        let mut stray = slice.clone();
        stray.metadata().owner_references().clear();
        for (metadata, existing, want) in [
            ("", &slice, &[][..]),
            ("labels: {a: b}", &slice, &["update EndpointSlice web-s"]),
            ("", &stray, &["create EndpointSlice web-", "delete EndpointSlice s"]),
            (GOING, &stray, &["delete EndpointSlice s"]),
        ] {
            assert_eq!(steps(&planned(&service(metadata), vec![existing.clone()])), want);
        }
    }
}
