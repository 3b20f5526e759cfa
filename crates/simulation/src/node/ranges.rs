//! The pod ranges that simulated nodes are given.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use coracle_api::core::v1::shape::Node;
use coracle_registry::Stored;
use ipnet::{IpNet, Ipv4Net};

use crate::host::{Host, PodRange};

/// It is cut into /24s, and keeps clear of Services and of 10.244.0.0/16, which real nodes often use.
const POOL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 128, 0, 0), 10);

/// The /24s of the pool that overlap no node's range, each as the top 24 bits of its addresses.
pub(crate) struct FreeRanges(BTreeSet<u32>);

fn blocks(range: Ipv4Net) -> std::ops::RangeInclusive<u32> {
    range.network().to_bits() >> 8..=range.broadcast().to_bits() >> 8
}

impl FreeRanges {
    pub(crate) fn among(nodes: &[Stored<Node>]) -> Self {
        // The first is left out, so that `node-1` has 10.128.1.0/24.
        let mut free = Self(blocks(POOL).skip(1).collect());
        nodes.iter().filter_map(|node| node.summary::<Host>().range).for_each(|range| free.exclude(range));
        free
    }

    pub(super) fn exclude(&mut self, range: PodRange) {
        if let IpNet::V4(range) = range.0 {
            self.0.extract_if(blocks(range), |_| true).for_each(drop);
        }
    }

    pub(crate) fn take(&mut self) -> Option<PodRange> {
        Some(PodRange(IpNet::new_assert(Ipv4Addr::from_bits(self.0.pop_first()? << 8).into(), 24)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_that_overlaps_any_other_is_passed_over() {
        let mut free = FreeRanges::among(&[]);
        for taken in ["10.128.1.128/25", "10.128.4.0/22", "10.244.0.0/24", "fd00::/64"] {
            free.exclude(PodRange(taken.parse().unwrap()));
        }
        assert_eq!(
            [(); 3].map(|()| free.take().unwrap().0.to_string()),
            ["10.128.2.0/24", "10.128.3.0/24", "10.128.8.0/24"]
        );
        free.exclude(PodRange("0.0.0.0/0".parse().unwrap()));
        assert_eq!(free.take(), None);
    }
}
