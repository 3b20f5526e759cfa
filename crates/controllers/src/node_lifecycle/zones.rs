//! How fast nodes may be emptied. When many fail at once the fault is more likely in the network than in them, and
//! evicting their pods would do harm.

use coracle_object::Text;
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::Vitals;
use super::plan::{Evictions, Readiness};

#[derive(Default)]
pub(super) struct Zones {
    zones: HashMap<Text, Zone>,
    whole: Health,
    unready: HashSet<Text>,
}

#[derive(Default)]
struct Zone {
    nodes: i32,
    health: Health,
    last_eviction: Option<Timestamp>,
}

#[derive(Clone, Copy, Default)]
struct Health {
    ready: i32,
    unready: i32,
}

impl Health {
    fn is_down(self) -> bool {
        self.ready == 0 && self.unready > 0
    }

    /// The seconds from emptying one node of a zone to the next, or `None` if none is to be emptied.
    fn pace(self) -> Option<i64> {
        let size = self.ready + self.unready;
        let is_in_trouble = self.ready > 0 && self.unready > 2 && self.unready * 100 >= size * 55;
        if is_in_trouble { (size > 50).then_some(100) } else { Some(10) }
    }
}

impl Zones {
    /// Takes in a change to a node, and gives the nodes for which the rules are now others.
    pub(super) fn update(
        &mut self,
        node: &str,
        old: Option<&Vitals>,
        new: Option<&Vitals>,
    ) -> impl Iterator<Item = &Text> {
        let rules = |zones: &Self| (zones.whole.is_down(), [old, new].map(|vitals| zones.pace(&vitals?.zone)));
        let before = rules(self);
        new.into_iter().for_each(|vitals| self.count(vitals, 1));
        old.into_iter().for_each(|vitals| self.count(vitals, -1));
        match new {
            Some(vitals) if vitals.readiness != Readiness::Ready => self.unready.insert(node.into()),
            _ => self.unready.remove(node),
        };
        (rules(self) != before).then_some(&self.unready).into_iter().flatten()
    }

    pub(super) fn evictions(&self, zone: &str, now: Timestamp) -> Evictions {
        let last = self.zones.get(zone).and_then(|zone| zone.last_eviction);
        match self.pace(zone).map(|pace| last.map_or(now, |last| coracle_clock::after(last, pace))) {
            _ if self.whole.is_down() => Evictions::CalledOff,
            Some(turn) if turn <= now => Evictions::Allowed,
            turn => Evictions::HeldUntil(turn),
        }
    }

    pub(super) fn began_eviction(&mut self, zone: &str, now: Timestamp) {
        self.zones.get_mut(zone).into_iter().for_each(|zone| zone.last_eviction = Some(now));
    }

    fn pace(&self, zone: &str) -> Option<i64> {
        self.zones.get(zone).map_or(Health::default(), |zone| zone.health).pace()
    }

    fn count(&mut self, vitals: &Vitals, change: i32) {
        let zone = self.zones.entry(vitals.zone.clone()).or_default();
        zone.nodes += change;
        for health in [&mut zone.health, &mut self.whole].into_iter().filter(|_| vitals.is_counted) {
            *if vitals.readiness == Readiness::Ready { &mut health.ready } else { &mut health.unready } += change;
        }
        if zone.nodes == 0 {
            self.zones.remove(&vitals.zone);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evictions_slow_or_stop_when_most_of_a_zone_is_unready() {
        for (ready, unready, pace) in
            [(1, 2, Some(10)), (3, 3, Some(10)), (2, 3, None), (20, 31, Some(100)), (0, 9, Some(10))]
        {
            assert_eq!(Health { ready, unready }.pace(), pace, "{unready} beside {ready}");
        }
    }
}
