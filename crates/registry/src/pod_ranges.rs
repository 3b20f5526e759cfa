//! The addresses of pods: one pool for each IP family, cut into equal ranges, of which each node has one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use coracle_api::core::v1::{Node, shape};
use coracle_object::address;
use ipnet::IpNet;
use rangemap::RangeSet;

use crate::{Registry, Summary};

/// A pool has at most two to the power of this many ranges.
const MOST_INDEX_BITS: u8 = 24;

#[derive(Clone, Debug)]
pub struct PodPools(Vec<Pool>);

#[derive(Clone, Copy, Debug)]
struct Pool {
    addresses: IpNet,
    node_prefix: u8,
}

/// It keeps clear of Services and of 10.244.0.0/16, which real nodes often use.
impl Default for PodPools {
    fn default() -> Self {
        Self(vec![Pool { addresses: IpNet::new_assert([10, 128, 0, 0].into(), 10), node_prefix: 24 }])
    }
}

impl PodPools {
    /// `list` is such as `10.128.0.0/10,fd00:10:128::/48`, and the prefixes are those of one node's ranges.
    pub fn parse(list: &str, ipv4_prefix: u8, ipv6_prefix: u8) -> Result<Self, String> {
        let pool = |text: &str| {
            let addresses = text.parse().ok().filter(|pool: &IpNet| pool.addr().to_canonical() == pool.addr());
            let addresses = addresses.ok_or_else(|| format!("{text:?} is not a pod range such as 10.128.0.0/10"))?;
            let node_prefix = if addresses.addr().is_ipv4() { ipv4_prefix } else { ipv6_prefix };
            match node_prefix.checked_sub(addresses.prefix_len()).filter(|_| node_prefix <= addresses.max_prefix_len())
            {
                Some(..=MOST_INDEX_BITS) => Ok(Pool { addresses: addresses.trunc(), node_prefix }),
                Some(_) => Err(format!("{text} has more than 2^{MOST_INDEX_BITS} ranges of /{node_prefix} for nodes")),
                None => Err(format!("{text} cannot be cut into ranges of /{node_prefix} for nodes")),
            }
        };
        let pools = list.split(',').map(str::trim).map(pool).collect::<Result<Vec<_>, _>>()?;
        match pools[..] {
            [_] => Ok(Self(pools)),
            [one, other] if one.addresses.addr().is_ipv4() != other.addresses.addr().is_ipv4() => Ok(Self(pools)),
            _ => Err(format!("{list:?} is neither one pod range nor one of each IP family")),
        }
    }
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Pool {
    fn host_bits(self) -> u32 {
        (self.addresses.max_prefix_len() - self.node_prefix).into()
    }

    fn index_of(self, address: IpAddr) -> u32 {
        (bits(address) - bits(self.addresses.network())).unbounded_shr(self.host_bits()) as u32
    }

    /// The indexes of the ranges that share an address with `other`.
    fn overlap(self, other: IpNet) -> Option<std::ops::Range<u32>> {
        let shared = if other.contains(&self.addresses) { self.addresses } else { other };
        let indexes = || self.index_of(shared.network())..self.index_of(shared.broadcast()) + 1;
        self.addresses.contains(&shared).then(indexes)
    }

    fn range(self, index: u32) -> IpNet {
        let first = bits(self.addresses.network()) + u128::from(index).unbounded_shl(self.host_bits());
        let first = match self.addresses {
            IpNet::V4(_) => Ipv4Addr::from_bits(first as u32).into(),
            IpNet::V6(_) => Ipv6Addr::from_bits(first).into(),
        };
        IpNet::new_assert(first, self.node_prefix)
    }
}

/// The ranges that a node has.
pub struct PodRanges(pub Vec<IpNet>);

impl Summary for PodRanges {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        Self(node.spec().pod_cidrs().texts().filter_map(address::cidr).collect())
    }
}

/// The indexes, in each pool, of the ranges that are no one's.
pub struct FreeRanges(Vec<(Pool, RangeSet<u32>)>);

impl FreeRanges {
    fn all_of(pools: &PodPools) -> Self {
        Self(pools.0.iter().map(|pool| (*pool, pool.overlap(pool.addresses).into_iter().collect())).collect())
    }

    pub fn exclude(&mut self, taken: &[IpNet]) {
        for (pool, free) in &mut self.0 {
            taken.iter().filter_map(|range| pool.overlap(*range)).for_each(|indexes| free.remove(indexes));
        }
    }

    /// One range from each pool, or none at all. A pool's first goes last, so that `node-1` has 10.128.1.0/24.
    pub fn take(&mut self) -> Option<PodRanges> {
        let next = |(pool, free): &(Pool, RangeSet<u32>)| {
            let later = free.iter().cloned().flatten().find(|index| *index > 0);
            Some(pool.range(later.or(free.contains(&0).then_some(0))?))
        };
        let ranges = self.0.iter().map(next).collect::<Option<Vec<_>>>()?;
        self.exclude(&ranges);
        Some(PodRanges(ranges))
    }
}

impl Registry {
    /// Those that overlap neither a node's range nor the ranges that the cluster's Services started with.
    pub fn free_pod_ranges(&self) -> FreeRanges {
        let mut free = FreeRanges::all_of(&self.settings.pod_pools);
        free.exclude(&self.settings.service_ranges);
        self.objects::<shape::Node>().all().iter().for_each(|node| free.exclude(&node.summary::<PodRanges>().0));
        free
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn left(pools: &str, taken: &[&str]) -> Vec<String> {
        let mut free = FreeRanges::all_of(&PodPools::parse(pools, 24, 64).unwrap());
        free.exclude(&Vec::from_iter(taken.iter().map(|range| range.parse().unwrap())));
        std::iter::from_fn(|| free.take()).map(|ranges| ranges.0.iter().join(",")).collect()
    }

    #[test]
    fn a_range_that_overlaps_any_other_is_passed_over() {
        let taken = ["10.0.1.128/25", "10.0.4.9/22", "10.244.0.0/24", "::/0"];
        assert_eq!(left("10.0.0.0/21", &taken), ["10.0.2.0/24", "10.0.3.0/24", "10.0.0.0/24"]);
        assert_eq!(left("10.0.0.0/21", &["0.0.0.0/0"]), [""; 0]);
        assert_eq!(
            left("fd00::/62, 10.0.0.0/23", &["fd00:0:0:1::/80"]),
            ["fd00:0:0:2::/64,10.0.1.0/24", "fd00:0:0:3::/64,10.0.0.0/24"]
        );
    }

    #[test]
    fn pools_are_one_or_one_of_each_family_and_can_be_cut() {
        for (list, prefix, cause) in [
            ("10.0.0.0", 24, "not a pod range"),
            ("10.0.0.0/25", 24, "cannot be cut"),
            ("10.0.0.0/8", 33, "cannot be cut"),
            ("fd00::/8", 24, "more than 2^24"),
            ("10.0.0.0/8,11.0.0.0/8", 24, "neither"),
        ] {
            assert!(PodPools::parse(list, prefix, 64).unwrap_err().contains(cause), "{list}");
        }
    }
}
