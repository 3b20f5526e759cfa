//! Addresses that share ports.

use std::collections::BTreeMap;

use coracle_api::core::v1::{EndpointAddress, EndpointAddressDraft, EndpointSubset, EndpointSubsetDraft, shape};
use coracle_api::{Shape, View, discovery};
use coracle_object::Text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port {
    pub(super) name: Text,
    pub(super) number: i32,
    pub(super) protocol: Text,
    pub(super) app_protocol: Option<Text>,
}

impl Port {
    /// A port of a Service, of Endpoints or of a slice, which all have these fields.
    pub(super) fn of<S: Shape>(port: View<'_, S>) -> Self {
        let port = port.cast::<shape::EndpointPort>();
        Self {
            name: Text::new(*port.name()),
            number: *port.port(),
            protocol: Text::new(*port.protocol()),
            app_protocol: port.app_protocol().map(Text::new),
        }
    }

    pub(super) fn for_slice(&self) -> discovery::v1::EndpointPortDraft {
        discovery::v1::EndpointPortDraft::build(|port| {
            port.name().set(&self.name);
            port.port().set(self.number);
            port.protocol().set(&self.protocol);
            port.app_protocol().set(self.app_protocol.as_ref());
        })
    }
}

#[derive(Default)]
pub(super) struct Subset {
    pub(super) ports: Vec<Port>,
    /// Each with whether it is ready.
    pub(super) addresses: Vec<(EndpointAddressDraft, bool)>,
}

impl Subset {
    pub(super) fn of(subset: EndpointSubset<'_>) -> Self {
        let ready = subset.addresses().iter().map(|address| (address.to_draft(), true));
        let unready = subset.not_ready_addresses().iter().map(|address| (address.to_draft(), false));
        Self { ports: subset.ports().iter().map(Port::of).collect(), addresses: ready.chain(unready).collect() }
    }

    pub(super) fn into_draft(self) -> EndpointSubsetDraft {
        let mut subset = EndpointSubsetDraft::new();
        for (address, is_ready) in self.addresses {
            if is_ready { subset.addresses() } else { subset.not_ready_addresses() }.push(address);
        }
        for port in &self.ports {
            let written = subset.ports().append();
            written.name().set(&port.name);
            written.port().set(port.number);
            written.protocol().set(&port.protocol);
            written.app_protocol().set(port.app_protocol.as_ref());
        }
        subset
    }
}

fn identity(address: EndpointAddress<'_>) -> (&str, &str) {
    (*address.ip(), *address.target_ref().or_blank().uid())
}

/// The one form of these subsets: each port comes once, together with all that have just the same addresses.
/// An address that is listed both ways is not ready.
pub(super) fn repack(subsets: &[Subset]) -> Vec<Subset> {
    let mut sources: BTreeMap<Option<&Port>, Vec<usize>> = BTreeMap::new();
    for (index, subset) in subsets.iter().enumerate() {
        for port in subset.ports.iter().map(Some).chain(subset.ports.is_empty().then_some(None)) {
            sources.entry(port).or_default().push(index);
        }
    }
    // Ports from the same subsets have the same addresses, which need then be merged only once.
    let mut alike: BTreeMap<Vec<usize>, Vec<&Port>> = BTreeMap::new();
    sources.into_iter().for_each(|(port, indexes)| alike.entry(indexes).or_default().extend(port));

    let mut packed: BTreeMap<Vec<_>, Subset> = BTreeMap::new();
    for (indexes, ports) in alike {
        let mut merged = BTreeMap::new();
        for (address, is_ready) in indexes.iter().flat_map(|index| &subsets[*index].addresses) {
            merged.entry(identity(address.view())).or_insert((address, true)).1 &= is_ready;
        }
        let subset = packed.entry(merged.iter().map(|(who, (_, is_ready))| (*who, *is_ready)).collect()).or_default();
        subset.addresses = merged.into_values().map(|(address, is_ready)| (address.clone(), is_ready)).collect();
        subset.ports.extend(ports.into_iter().cloned());
    }
    let mut packed = Vec::from_iter(packed.into_values());
    packed.iter_mut().for_each(|subset| subset.ports.sort());
    packed.sort_by(|one, other| one.ports.cmp(&other.ports));
    packed
}
