//! Which pod addresses are in use. It is all read off the pods, so a restart loses nothing.

use std::net::IpAddr;

use coracle_control::Name;
use foldhash::{HashMap, HashSet};

use crate::host::PodRange;

/// The most addresses of one range that are given out, however large it is.
const MOST_PER_RANGE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Addresses {
    /// How many live pods have each. It spans all nodes, because users can give two of them ranges that overlap.
    holders: HashMap<IpAddr, u32>,
    /// Where the search in each range goes on, so that a freed address is the last to be used again.
    cursors: HashMap<PodRange, usize>,
    starved: HashMap<PodRange, HashSet<Name>>,
}

impl Addresses {
    pub(super) fn hold(&mut self, address: IpAddr) {
        *self.holders.entry(address).or_default() += 1;
    }

    /// Gives the pods that were waiting for such an address.
    pub(super) fn release(&mut self, address: IpAddr) -> impl Iterator<Item = Name> {
        if let Some(others @ 1..) = self.holders.remove(&address).map(|holders| holders - 1) {
            self.holders.insert(address, others);
        }
        self.starved.extract_if(move |range, _| range.0.contains(&address)).flat_map(|(_, pods)| pods)
    }

    pub(super) fn is_contested(&self, address: IpAddr) -> bool {
        self.holders.get(&address).is_some_and(|holders| *holders > 1)
    }

    /// Holds a free address. If there is none, `pod` comes back from [`Addresses::release`] when there may be.
    pub(super) fn take(&mut self, range: PodRange, pod: &Name) -> Option<IpAddr> {
        let cursor = self.cursors.entry(range).or_default();
        let numbered =
            |indexes: std::ops::Range<usize>| indexes.map_while(|index| Some((index, range.pod_address(index)?)));
        let mut in_turn = numbered(*cursor..MOST_PER_RANGE).chain(numbered(0..*cursor));
        let Some((index, address)) = in_turn.find(|(_, address)| !self.holders.contains_key(address)) else {
            self.starved.entry(range).or_default().insert(pod.clone());
            return None;
        };
        *cursor = index + 1;
        self.hold(address);
        Some(address)
    }

    pub(super) fn forget(&mut self, range: PodRange) {
        self.cursors.remove(&range);
        self.starved.remove(&range);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_used_in_turn_until_it_is_full() {
        let (mut addresses, pod) = (Addresses::default(), Name::new("a", "b"));
        addresses.hold("10.0.0.3".parse().unwrap());
        let mut take = |range: &str| {
            addresses.take(PodRange(range.parse().unwrap()), &pod).map_or(String::new(), |address| address.to_string())
        };
        let ranges =
            ["10.0.0.0/29", "10.0.0.0/29", "10.0.0.0/24", "10.0.0.0/29", "10.0.0.0/29", "10.0.1.0/32", "fd00::/8"];
        assert_eq!(ranges.map(&mut take), ["10.0.0.2", "10.0.0.4", "10.0.0.5", "10.0.0.6", "", "", "fd00::2"]);
        assert_eq!(Vec::from_iter(addresses.release("10.0.0.3".parse().unwrap())), std::slice::from_ref(&pod));
        assert_eq!(addresses.take(PodRange("10.0.0.0/29".parse().unwrap()), &pod), "10.0.0.3".parse().ok());
    }
}
