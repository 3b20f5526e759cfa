//! Gives addresses to the hosts of ServiceEntries that state none, so that ztunnel can tell which one was dialled.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use coracle_control::{Controller, Identity, Name, Plan, Queue};
use coracle_object::{Map, Text, Value, map};
use coracle_registry::Registry;
use coracle_store::{Change, CollectionId};
use foldhash::HashMap;
use itertools::Itertools;
use jiff::Timestamp;

use super::{decode, identity, names, write_status};
use crate::kinds::networking::ServiceEntry;
use crate::kinds::{SERVICE_ENTRIES, read};

/// A host's number is the last 16 bits of both its addresses.
const IPV4: [u8; 2] = [240, 240];
const IPV6: Ipv6Addr = Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 0);
const NUMBERS: u16 = u16::MAX - 1;

pub(super) struct HostAddresses {
    registry: Arc<Registry>,
    entries: CollectionId,
    holders: HashMap<u16, Name>,
    held: HashMap<Name, Vec<u16>>,
    /// Numbers go round, so that one that a client has cached is not soon given to another host.
    last: u16,
}

fn numbers(entry: &ServiceEntry) -> impl Iterator<Item = (&Text, u16)> {
    entry.status.addresses.iter().filter_map(|given| {
        let [first, second, high, low] = given.value.parse::<Ipv4Addr>().ok()?.octets();
        ([first, second] == IPV4).then(|| (&given.host, u16::from_be_bytes([high, low])))
    })
}

fn addresses((host, number): (&Text, u16)) -> [Map; 2] {
    let [high, low] = number.to_be_bytes();
    let ipv6 = Ipv6Addr::from_bits(IPV6.to_bits() + u128::from(number));
    [Ipv4Addr::new(IPV4[0], IPV4[1], high, low).to_string(), ipv6.to_string()]
        .map(|value| map! { "host": host.clone(), "value": value })
}

impl HostAddresses {
    pub(super) fn new(registry: &Arc<Registry>) -> Self {
        let entries = registry.store().collection(SERVICE_ENTRIES);
        Self { registry: registry.clone(), entries, holders: HashMap::default(), held: HashMap::default(), last: 0 }
    }

    fn read(&self, name: &Name) -> Option<(Map, ServiceEntry)> {
        let object = decode(&self.registry, self.entries, name)?;
        read(&object).ok().map(|entry| (object, entry))
    }

    /// Says whether it was free.
    fn take(&mut self, number: u16, name: &Name) -> bool {
        let is_free = !self.holders.contains_key(&number);
        if is_free {
            self.holders.insert(number, name.clone());
            self.held.entry(name.clone()).or_default().push(number);
        }
        is_free
    }

    fn take_next(&mut self, name: &Name) -> Option<u16> {
        for _ in 0..NUMBERS {
            self.last = self.last % NUMBERS + 1;
            if self.take(self.last, name) {
                return Some(self.last);
            }
        }
        tracing::warn!(?name, "the mesh has no address left for a ServiceEntry's host");
        None
    }
}

impl Controller for HostAddresses {
    type Key = Name;

    fn identity(&self) -> Identity {
        identity("mesh-address-controller")
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.entries]
    }

    fn start(&mut self, queue: &mut Queue<Name>) {
        (self.holders, self.held) = Default::default();
        for name in names(&self.registry, self.entries, None) {
            for (_, number) in self.read(&name).iter().flat_map(|(_, entry)| numbers(entry)) {
                self.take(number, &name);
            }
            queue.add(name);
        }
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Name>) {
        queue.extend(change.sides().next().map(|entry| Name::of(entry)));
    }

    fn plan(&mut self, name: &Name, _: Timestamp) -> Plan {
        for number in self.held.remove(name).into_iter().flatten() {
            self.holders.remove(&number);
        }
        let Some((object, entry)) = self.read(name) else { return Plan::default() };
        let mut given: HashMap<&Text, u16> = numbers(&entry).collect();
        let hosts = entry.hosts_to_number().unique().collect_vec();
        given.retain(|host, number| hosts.contains(host) && self.take(*number, name));
        let numbered =
            hosts.iter().filter_map(|host| Some((*host, given.get(host).copied().or_else(|| self.take_next(name))?)));
        let addresses: Vec<Value> = numbered.flat_map(addresses).map(Value::from).collect();
        if addresses.is_empty() && entry.status.addresses.is_empty() {
            return Plan::default();
        }
        let write = |status: &mut Map| status.insert("addresses", addresses);
        write_status(&self.registry, self.entries, &object, write).into_iter().collect()
    }
}
