//! Servers that share a store cannot see each other's writes under way. So, as upstream does, each claims a node port in
//! one stored bitmap before it writes the service, and clears it after the service has gone.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Shape;
use coracle_api::core::v1::{RangeAllocationDraft, shape};
use coracle_object::Status;
use coracle_object::protobuf::wire::{self, Reader};
use coracle_object::protobuf::{self, DecodeError};
use coracle_store::{Revision, Write};

use super::ledger::held_ports;
use super::ports::RANGE;
use crate::Registry;
use crate::shared::{RANGES, note};

const NAME: &str = "servicenodeports";
/// Field numbers of a `RangeAllocation`.
const SPAN: u32 = 2;
const BITS: u32 = 3;
/// A port is freed when this many checks in a row find no service with it. One could catch a write under way.
const CHECKS: u8 = 3;

/// For each port that is claimed and unused, how many checks have found it so.
pub(crate) type Suspects = BTreeMap<i32, u8>;

pub(crate) struct PortMap {
    pub(super) claimed: BTreeSet<i32>,
    /// `None` if it is not stored.
    revision: Option<Revision>,
}

fn span() -> String {
    format!("{}-{}", RANGE.start(), RANGE.end())
}

/// The bytes are one number, big end first, whose lowest bit is the first port.
fn ports_in(bytes: &[u8]) -> BTreeSet<i32> {
    let bits = bytes.iter().rev().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
    RANGE.zip(bits).filter_map(|(port, is_set)| is_set.then_some(port)).collect()
}

fn bytes_of(ports: &BTreeSet<i32>) -> Vec<u8> {
    let offsets = || ports.range(RANGE).map(|port| (port - RANGE.start()) as usize);
    let mut bytes = vec![0; offsets().next_back().map_or(0, |last| last / 8 + 1)];
    offsets().for_each(|offset| bytes[offset / 8] |= 1 << (offset % 8));
    bytes.reverse();
    bytes
}

fn in_use(registry: &Registry) -> BTreeSet<i32> {
    let services = registry.objects::<shape::Service>().all();
    let ports = services.iter().flat_map(|service| Vec::from_iter(held_ports(service.decode().view().spec())));
    ports.filter(|port| RANGE.contains(port)).collect()
}

impl PortMap {
    pub(crate) fn read(registry: &Registry) -> Result<Self, Status> {
        let collection = registry.store.collection(RANGES);
        registry.require_readable(collection, None, Some(NAME))?;
        let Some(stored) = registry.store.get(collection, "", NAME) else {
            return Ok(Self { claimed: in_use(registry), revision: None });
        };
        let damaged = |cause: DecodeError| Status::internal(format_args!("the map of node ports is damaged: {cause}"));
        let field = |number| Reader::new(stored.body()).bytes_of(number).map_err(damaged);
        match String::from_utf8_lossy(field(SPAN)?) {
            same if same == span() => Ok(Self { claimed: ports_in(field(BITS)?), revision: Some(stored.revision()) }),
            other => Err(Status::internal(format_args!("node ports are allocated from {other}, and not {}", span()))),
        }
    }

    /// False if another write came first.
    async fn save(&self, registry: &Registry) -> Result<bool, Status> {
        let mut allocation = RangeAllocationDraft::new();
        allocation.range().set(span());
        let mut message = protobuf::to_vec(&allocation.into_map(), shape::RangeAllocation::RECORD);
        wire::put_bytes(BITS, &bytes_of(&self.claimed), &mut message);
        let object = note(registry.store.collection(RANGES), NAME, &message);
        let write = match self.revision {
            Some(revision) => Write::Replace(object, revision),
            None => Write::Create(object),
        };
        Ok(registry.commit(write).await?.is_some())
    }

    /// Claims all of `ports`, or none if another has any.
    pub(super) async fn claim(registry: &Registry, ports: &[i32]) -> Result<bool, Status> {
        loop {
            let mut map = Self::read(registry)?;
            let is_free = ports.iter().all(|port| map.claimed.insert(*port));
            if !is_free || map.save(registry).await? {
                return Ok(is_free);
            }
        }
    }

    pub(super) async fn release(registry: &Registry, ports: &[i32]) -> Result<(), Status> {
        loop {
            let mut map = Self::read(registry)?;
            if ports.iter().filter(|port| map.claimed.remove(port)).count() == 0 || map.save(registry).await? {
                return Ok(());
            }
        }
    }

    /// Claims every port that a service has, and frees those that have gone unused for long.
    pub(crate) async fn repair(registry: &Registry, suspects: &mut Suspects) -> Result<(), Status> {
        let (map, mut claimed) = (Self::read(registry)?, in_use(registry));
        let unused =
            map.claimed.difference(&claimed).map(|port| (*port, suspects.get(port).map_or(1, |seen| seen + 1)));
        *suspects = unused.filter(|(_, seen)| *seen < CHECKS).collect();
        claimed.extend(suspects.keys());
        if claimed != map.claimed {
            Self { claimed, ..map }.save(registry).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_port_is_the_lowest_bit_of_the_last_byte() {
        for (ports, bytes) in [(vec![], vec![]), (vec![30000], vec![1]), (vec![30009, 30023], vec![0x80, 2, 0])] {
            let ports = BTreeSet::from_iter(ports);
            assert_eq!((bytes_of(&ports), ports_in(&bytes)), (bytes, ports));
        }
        assert_eq!(ports_in(&bytes_of(&RANGE.collect())), RANGE.collect());
    }
}
