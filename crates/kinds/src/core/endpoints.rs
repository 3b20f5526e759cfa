use coracle_api::core::v1::{EndpointAddress, EndpointSubset, Endpoints, EndpointsDraft, shape};
use coracle_object::names;

use crate::shared::metadata::validate_metadata;
use crate::shared::network::{PROTOCOLS, endpoint_ip, port_number, warn_ip};
use crate::table::{Column, abridged};
use crate::{Problems, Resource, Strategy, Warnings};

pub(super) struct EndpointLists;

impl Strategy for EndpointLists {
    type Shape = shape::Endpoints;

    const RESOURCE: Resource = Resource {
        short_names: &["ep"],
        creates_on_update: true,
        deprecation: Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"),
        ..Resource::namespaced("endpoints")
    };

    fn default(&self, endpoints: &mut EndpointsDraft) {
        for port in endpoints.subsets().iter_mut().flat_map(|subset| subset.ports().iter_mut()) {
            port.protocol().or("TCP");
        }
    }

    fn validate(&self, endpoints: Endpoints<'_>, problems: &mut Problems) {
        validate_metadata(endpoints.metadata(), names::dns_subdomain, problems);
        problems.optional(endpoints.subsets()).each(validate_subset);
    }

    fn warn(&self, endpoints: Endpoints<'_>, _: Option<Endpoints<'_>>, warnings: &mut Warnings) {
        // The controller spells addresses well, and writes often.
        if endpoints.metadata().labels().text("endpoints.kubernetes.io/managed-by") != Some("endpoint-controller") {
            endpoints.subsets().iter().flat_map(every_address).for_each(|address| warn_ip(address.ip(), warnings));
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![Column::name(), Column::text("Endpoints", "The first few that are ready.", summary), Column::age()]
    }
}

fn every_address(subset: EndpointSubset<'_>) -> impl Iterator<Item = EndpointAddress<'_>> {
    subset.addresses().iter().chain(subset.not_ready_addresses().iter())
}

fn validate_subset(subset: EndpointSubset<'_>, problems: &mut Problems) {
    if every_address(subset).next().is_none() {
        problems.required(subset, "must have `addresses` or `notReadyAddresses`");
    }
    for address in every_address(subset) {
        problems.always(address.ip()).check(endpoint_ip);
        problems.optional(address.hostname()).check(names::dns_label);
        problems.optional(address.node_name()).check(names::dns_subdomain);
    }
    for port in subset.ports().iter() {
        if subset.ports().len() > 1 {
            problems.require(port.name());
        }
        problems.optional(port.name()).check(names::dns_label);
        problems.always(port.port()).check(port_number);
        problems.require(port.protocol()).one_of(&PROTOCOLS);
        problems.optional(port.app_protocol()).check(names::qualified_name);
    }
}

/// `10.0.0.1:80,10.0.0.2:80,10.0.0.3:80 + 2 more...`
fn summary(endpoints: Endpoints<'_>) -> String {
    let subsets = endpoints.subsets();
    if subsets.is_empty() {
        return "<none>".to_owned();
    }
    let count: usize = subsets.iter().map(|subset| subset.addresses().len() * subset.ports().len().max(1)).sum();
    abridged(subsets.iter().flat_map(ready_targets), count)
}

fn ready_targets(subset: EndpointSubset<'_>) -> impl Iterator<Item = String> {
    (0..subset.ports().len().max(1)).flat_map(move |index| {
        subset.addresses().iter().map(move |address| match (address.ip(), subset.ports().get(index)) {
            (ip, None) => ip.to_string(),
            (ip, Some(port)) if ip.contains(':') => format!("[{ip}]:{}", port.port()),
            (ip, Some(port)) => format!("{ip}:{}", port.port()),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn a_subset_has_reachable_addresses_and_named_ports() {
        Trial::of(EndpointLists).judges(&[
            ("subsets: [{notReadyAddresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]", &[]),
            ("subsets: [{}]", &["Required subsets[0]"]),
            (
                "subsets: [{addresses: [{ip: 127.0.0.1, hostname: a.b, nodeName: ''}]}]",
                &[
                    "Invalid subsets[0].addresses[0].hostname",
                    "Invalid subsets[0].addresses[0].ip",
                    "Invalid subsets[0].addresses[0].nodeName",
                ],
            ),
            (
                "subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}, {name: a, protocol: X}]}]",
                &[
                    "Invalid subsets[0].ports[1].port",
                    "NotSupported subsets[0].ports[1].protocol",
                    "Required subsets[0].ports[0].name",
                ],
            ),
        ]);
    }

    #[test]
    fn odd_spellings_are_warned_of_unless_the_controller_wrote_them() {
        let odd = "subsets: [{addresses: [{ip: 10.0.0.01}]}]";
        let managed =
            format!("{odd}\nmetadata: {{labels: {{endpoints.kubernetes.io/managed-by: endpoint-controller}}}}");
        assert_eq!([odd, &managed].map(|text| Trial::of(EndpointLists).create(text).warnings.len()), [1, 0]);
    }

    #[test]
    fn its_row_shows_the_first_three_that_are_ready() {
        for (subsets, want) in [
            ("", "<none>"),
            ("{notReadyAddresses: [{ip: a}]}", ""),
            ("{addresses: [{ip: a}, {ip: b}]}", "a,b"),
            ("{addresses: [{ip: a}, {ip: '::b'}], ports: [{port: 1}, {port: 2}]}", "a:1,[::b]:1,a:2 + 1 more..."),
        ] {
            assert_eq!(
                Trial::of(EndpointLists).row(&format!("subsets: [{subsets}]")),
                format!("a | {want} | <unknown>")
            );
        }
    }
}
