use coracle_api::discovery::v1::{Endpoint, EndpointHints, EndpointPort, EndpointSlice, EndpointSliceDraft, shape};
use coracle_api::{At, Items, Read};
use coracle_object::names;

use crate::shared::domain::fully_qualified_domain;
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::shared::network::{PROTOCOLS, endpoint_ip, legacy_ip, strict_ip, warn_ip};
use crate::table::{Column, abridged, or_unset};
use crate::{Context, Problems, Resource, Strategy, Warnings};

const MAX_ENDPOINTS: usize = 1000;
const MAX_ADDRESSES: usize = 100;
const MAX_PORTS: usize = 20_000;
const MAX_HINTS: usize = 8;

/// They spell addresses well, and write often.
const CONTROLLERS: [&str; 2] = ["endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io"];

pub(super) struct EndpointSlices;

impl Strategy for EndpointSlices {
    type Shape = shape::EndpointSlice;

    const RESOURCE: Resource = Resource::namespaced("endpointslices");

    fn default(&self, slice: &mut EndpointSliceDraft) {
        for port in slice.ports().iter_mut() {
            port.name().or("");
            port.protocol().or("TCP");
        }
    }

    fn prepare_create(&self, slice: &mut EndpointSliceDraft, _: &Context<'_>) {
        slice.metadata().generation().set(1);
        drop_topology(slice);
    }

    fn prepare_update(&self, slice: &mut EndpointSliceDraft, old: EndpointSlice<'_>, _: &Context<'_>) {
        // Labels count, because one of them says which Service this belongs to.
        let new = slice.view();
        let is_changed = new.endpoints() != old.endpoints()
            || new.ports() != old.ports()
            || new.metadata().labels() != old.metadata().labels();
        next_generation_if(is_changed, slice.metadata());
        drop_topology(slice);
    }

    fn validate(&self, slice: EndpointSlice<'_>, problems: &mut Problems) {
        validate_all_but_endpoints(slice, problems);
        validate_endpoints(slice, problems);
    }

    fn validate_update(&self, slice: EndpointSlice<'_>, old: EndpointSlice<'_>, problems: &mut Problems) {
        validate_all_but_endpoints(slice, problems);
        if slice.endpoints() != old.endpoints() {
            validate_endpoints(slice, problems);
        }
        problems.immutable(slice.address_type(), old.address_type());
    }

    fn warn(&self, slice: EndpointSlice<'_>, old: Option<EndpointSlice<'_>>, warnings: &mut Warnings) {
        if old.is_none() && slice.address_type() == "FQDN" {
            warnings.about(slice.address_type(), "FQDN endpoints are deprecated");
        }
        let manager = slice.metadata().labels().text("endpointslice.kubernetes.io/managed-by");
        if !manager.is_some_and(|manager| CONTROLLERS.contains(&manager)) {
            addresses(slice).for_each(|address| warn_ip(address, warnings));
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let address_type = |slice: EndpointSlice<'_>| slice.address_type().to_string();
        let ports = |slice: EndpointSlice<'_>| summary(slice.ports().iter().map(number_or_name), slice.ports().len());
        let endpoints = |slice: EndpointSlice<'_>| summary(addresses(slice), addresses(slice).count());
        vec![
            Column::name(),
            Column::text("AddressType", "The sort of address that it holds.", address_type),
            Column::text("Ports", "The first few ports.", ports),
            Column::text("Endpoints", "The first few addresses.", endpoints),
            Column::age(),
        ]
    }
}

/// Only `v1beta1`, which is no longer served, could write it.
fn drop_topology(slice: &mut EndpointSliceDraft) {
    if slice.view().endpoints().iter().any(|endpoint| !endpoint.deprecated_topology().is_empty()) {
        slice.endpoints().iter_mut().for_each(|endpoint| endpoint.deprecated_topology().clear());
    }
}

fn addresses(slice: EndpointSlice<'_>) -> impl Iterator<Item = At<'_, &str>> {
    slice.endpoints().iter().flat_map(|endpoint| endpoint.addresses().iter())
}

/// Whether the list is short enough for its items to be judged.
fn fits<'a, T: Read<'a>>(list: Items<'a, T>, most: usize, problems: &mut Problems) -> bool {
    problems.always(list).max_items(most);
    list.len() <= most
}

fn validate_all_but_endpoints(slice: EndpointSlice<'_>, problems: &mut Problems) {
    validate_metadata(slice.metadata(), names::dns_subdomain, problems);
    problems.require(slice.address_type()).one_of(&["FQDN", "IPv4", "IPv6"]);
    if !fits(slice.ports(), MAX_PORTS, problems) {
        return;
    }
    problems.unique(slice.ports().iter().map(EndpointPort::name));
    for port in slice.ports().iter() {
        if port.name() != Some("") {
            problems.optional(port.name()).check(names::dns_label);
        }
        problems.require(port.protocol()).one_of(&PROTOCOLS);
        problems.optional(port.app_protocol()).check(names::qualified_name);
    }
}

fn validate_endpoints(slice: EndpointSlice<'_>, problems: &mut Problems) {
    if !fits(slice.endpoints(), MAX_ENDPOINTS, problems) {
        return;
    }
    for endpoint in slice.endpoints().iter() {
        validate_addresses(endpoint, &slice.address_type(), problems);
        problems.optional(endpoint.node_name()).check(names::dns_subdomain);
        problems.optional(endpoint.hostname()).check(names::dns_label);
        if let Some(hints) = *endpoint.hints() {
            validate_hints(hints, problems);
        }
    }
}

fn validate_addresses(endpoint: Endpoint<'_>, address_type: &str, problems: &mut Problems) {
    let addresses = endpoint.addresses();
    problems.require(addresses).max_items(MAX_ADDRESSES);
    for address in addresses.iter() {
        let is_of_type = match address_type {
            "IPv4" => legacy_ip(&address).map(|address| address.is_ipv4()),
            "IPv6" => strict_ip(&address).map(|address| address.is_ipv6()),
            "FQDN" => {
                problems.require(address).check(fully_qualified_domain);
                continue;
            }
            _ => return,
        };
        if is_of_type == Ok(false) {
            // Upstream leaves the index out of this path.
            problems.invalid(address.at(addresses.place()), format_args!("must be an {address_type} address"));
        }
        problems.always(address).check(|text| is_of_type.and_then(|_| endpoint_ip(text)));
    }
}

fn validate_hints(hints: EndpointHints<'_>, problems: &mut Problems) {
    if !fits(hints.for_zones(), MAX_HINTS, problems) {
        return;
    }
    problems.unique(hints.for_zones().iter().map(|zone| zone.name()));
    for zone in hints.for_zones().iter() {
        problems.always(zone.name()).check(names::label_value);
    }
    if !fits(hints.for_nodes(), MAX_HINTS, problems) {
        return;
    }
    problems.unique(hints.for_nodes().iter().map(|node| node.name()));
    for node in hints.for_nodes().iter() {
        problems.always(node.name()).check(names::dns_subdomain);
    }
}

fn number_or_name(port: EndpointPort<'_>) -> String {
    port.port().map_or_else(|| port.name().unwrap_or("*").to_owned(), |number| number.to_string())
}

fn summary<T: ToString>(items: impl Iterator<Item = T>, count: usize) -> String {
    or_unset(Some(abridged(items, count).as_str()).filter(|summary| !summary.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn slice(address_type: &str, endpoint: &str) -> String {
        format!("addressType: {address_type}\nendpoints: [{{{endpoint}}}]\n")
    }

    fn judge(address_type: &str, endpoint: &str) -> String {
        Trial::of(EndpointSlices).create(&slice(address_type, endpoint)).problems.join(",").replace("endpoints[0].", "")
    }

    #[test]
    fn addresses_are_reachable_and_of_its_type() {
        for (address_type, addresses, problems) in [
            ("IPv4", "10.0.0.01, '::ffff:10.0.0.2'", ""),
            ("IPv4", "", "Required addresses"),
            ("IPv4", &"10.0.0.1,".repeat(101), "TooMany addresses"),
            ("IPv4", "'::1'", "Invalid addresses,Invalid addresses[0]"),
            ("IPv6", "'fd00::1'", ""),
            ("IPv6", "'FD00::1'", "Invalid addresses[0]"),
            ("IPv6", "10.0.0.1", "Invalid addresses"),
            ("FQDN", "a.b, a, ''", "Invalid addresses[1],Required addresses[2]"),
            ("IP", "a", "NotSupported addressType"),
        ] {
            assert_eq!(judge(address_type, &format!("addresses: [{addresses}]")), problems, "for {addresses}");
        }
    }

    #[test]
    fn hints_are_few_and_distinct() {
        for (fields, problems) in [
            ("hostname: a.b, nodeName: ''", "Invalid hostname,Invalid nodeName"),
            ("hints: {forZones: [{name: a}, {name: a}]}", "Duplicate hints.forZones[1].name"),
            ("hints: {forZones: [{name: A}], forNodes: [{name: A}]}", "Invalid hints.forNodes[0].name"),
            (&format!("hints: {{forZones: [{}], forNodes: [{{}}]}}", "{},".repeat(9)), "TooMany hints.forZones"),
        ] {
            assert_eq!(judge("IPv4", &format!("addresses: [10.0.0.1], {fields}")), problems);
        }
    }

    #[test]
    fn ports_have_distinct_names_and_any_number() {
        Trial::of(EndpointSlices).judges(&[
            ("{addressType: IPv4, ports: [{port: -1}, {name: a}]}", &[]),
            ("{addressType: IPv4, ports: [{}, {}]}", &["Duplicate ports[1].name"]),
            (
                "{addressType: IPv4, ports: [{name: A, protocol: '', appProtocol: ''}]}",
                &["Invalid ports[0].appProtocol", "Invalid ports[0].name", "NotSupported ports[0].protocol"],
            ),
        ]);
    }

    #[test]
    fn labels_are_a_generation_and_its_type_is_fixed() {
        let (trial, old) = (Trial::of(EndpointSlices), slice("IPv4", "addresses: [10.0.0.1]"));
        trial.judges_updates(&old, &[(&old.replace("v4", "v6"), &["Invalid addressType"])]);
        let generation =
            |map| trial.update(&old, &format!("{old}metadata: {{{map}: {{a: b}}}}")).at("metadata.generation");
        assert_eq!([generation("labels"), generation("annotations")], ["1", "null"]);
        let created = trial.create(&slice("IPv4", "deprecatedTopology: {a: b}"));
        assert_eq!(created.at("endpoints.0.deprecatedTopology"), "null");
    }

    #[test]
    fn names_and_odd_spellings_are_warned_of() {
        let odd = slice("IPv4", "addresses: [10.0.0.01]");
        let managed =
            format!("{odd}metadata: {{labels: {{endpointslice.kubernetes.io/managed-by: {}}}}}", CONTROLLERS[0]);
        let warnings =
            [&odd, &managed, "addressType: FQDN"].map(|text| Trial::of(EndpointSlices).create(text).warnings.len());
        assert_eq!(warnings, [1, 0, 1]);
    }

    #[test]
    fn its_row_shows_three_of_each() {
        let text = slice("IPv4", "addresses: [a, b, c, d]") + "ports: [{port: 80}, {name: all}]";
        assert_eq!(Trial::of(EndpointSlices).row(&text), "a | IPv4 | 80,all | a,b,c + 1 more... | <unknown>");
        assert_eq!(Trial::of(EndpointSlices).row(""), "a |  | <unset> | <unset> | <unknown>");
    }
}
