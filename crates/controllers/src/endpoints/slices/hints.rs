//! Hints, which tell each zone's proxies, or each node's, which endpoints to prefer.

use std::collections::BTreeMap;

use coracle_api::Shape;
use coracle_api::core::v1::{Node, Service, shape};
use coracle_api::discovery::v1::EndpointDraft;
use coracle_control::Notice;
use coracle_object::Text;
use coracle_registry::{Stored, Summary};

/// A zone's endpoints may each have this much more than an even share of the traffic.
const OVERLOAD: f64 = 0.2;
const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// For each IP family, whether its endpoints could be balanced, or why not.
pub(super) type Verdicts = BTreeMap<Text, Result<(), &'static str>>;

/// It overrides `spec.trafficDistribution`.
pub(super) fn asks_for_balance(service: Service<'_>) -> bool {
    let keys = ["service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode"];
    matches!(keys.iter().find_map(|key| service.metadata().annotations().text(key)), Some("Auto" | "auto"))
}

/// Every traffic distribution prefers an endpoint's own zone, and one its own node too.
pub(super) fn prefer_close(service: Service<'_>, endpoint: &mut EndpointDraft) {
    let Some(distribution) = *service.spec().traffic_distribution() else { return };
    if let Some(zone) = endpoint.view().zone().map(Text::new) {
        hint(endpoint, &zone);
    }
    if let Some(node) = endpoint.view().node_name().filter(|_| distribution == "PreferSameNode").map(Text::new) {
        endpoint.hints().edit().for_nodes().append().name().set(node);
    }
}

fn hint(endpoint: &mut EndpointDraft, zone: &str) {
    endpoint.hints().edit().for_zones().append().name().set(zone);
}

/// The millicores of a node that is ready. Traffic is taken to come from each zone in proportion to them.
pub(super) struct Weight(Option<i64>);

impl Summary for Weight {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        let cpu = node.status().allocatable().get("cpu").map_or(0, |cpu| cpu.millis());
        Self(node.status().conditions().is_true("Ready").then_some(cpu))
    }
}

impl Weight {
    /// With its zone. `None` for a node that sends no traffic.
    pub(super) fn of_node(node: &Stored<shape::Node>) -> Option<(Text, i64)> {
        let is_worker = CONTROL_PLANE.iter().all(|key| node.label(key).is_none());
        Some((super::zone_of(node), node.summary::<Self>().0.filter(|_| is_worker)?))
    }
}

/// Each zone's share of the traffic. There are none if that cannot be told.
pub(super) struct Zones(BTreeMap<Text, f64>);

impl Zones {
    pub(super) fn of(nodes: &[Stored<shape::Node>]) -> Self {
        let mut shares: BTreeMap<Text, f64> = BTreeMap::new();
        for (zone, cpu) in nodes.iter().filter_map(Weight::of_node) {
            if zone.is_empty() || cpu <= 0 {
                return Self(BTreeMap::new());
            }
            *shares.entry(zone).or_default() += cpu as f64;
        }
        let total: f64 = shares.values().sum();
        shares.values_mut().for_each(|share| *share /= total);
        Self(shares)
    }

    /// Hints each endpoint for its own zone, but for those that a zone with too many lends to one with too few.
    pub(super) fn balance(&self, ready: Vec<&mut EndpointDraft>) -> Result<(), &'static str> {
        let count = ready.len() as f64;
        let fewest = |share: f64| (share * count * (1.0 + OVERLOAD).recip()).ceil();
        if self.0.len() < 2 {
            return Err("there must be ready nodes in two zones, and each must state its zone and its CPU");
        } else if ready.len() < self.0.len() || self.0.values().copied().map(fewest).sum::<f64>() > count {
            return Err("there are too few ready endpoints to give each zone its share");
        }
        let mut by_zone: BTreeMap<Text, Vec<_>> = BTreeMap::new();
        for endpoint in ready {
            let zone = endpoint.view().zone().map(Text::new).ok_or("an endpoint is in no zone")?;
            by_zone.entry(zone).or_default().push(endpoint);
        }

        let surplus = |(zone, share): (&Text, &f64)| {
            (zone.clone(), by_zone.get(zone).map_or(0, Vec::len) as f64 - (share * count).max(fewest(*share)))
        };
        let mut surpluses = Vec::from_iter(self.0.iter().map(surplus));
        loop {
            surpluses.sort_by(|(_, one), (_, other)| one.total_cmp(other));
            let [(taker, lack), .., (giver, excess)] = &mut surpluses[..] else { break };
            // A loan must bring both zones nearer their shares, and one of them by a whole endpoint.
            if excess.min(-*lack) < 0.5 || excess.max(-*lack) < 1.0 {
                break;
            }
            by_zone.get_mut(giver).and_then(Vec::pop).into_iter().for_each(|endpoint| hint(endpoint, taker));
            (*lack, *excess) = (*lack + 1.0, *excess - 1.0);
        }
        for (zone, endpoints) in by_zone {
            endpoints.into_iter().for_each(|endpoint| hint(endpoint, &zone));
        }
        Ok(())
    }
}

/// What has changed since the Service was last told.
pub(super) fn news(service: &Stored<shape::Service>, before: &Verdicts, now: &Verdicts) -> Vec<Notice> {
    let withdrawn = before.iter().filter(|(family, verdict)| verdict.is_ok() && !now.contains_key(*family));
    let withdrawn = withdrawn.map(|(family, _)| (family, &Err("the Service no longer asks for them")));
    let changed = now.iter().filter(|(family, verdict)| before.get(*family) != Some(verdict));
    let notices = changed.chain(withdrawn).map(|(family, verdict)| match verdict {
        Ok(()) => {
            let message = format!("Its {family} endpoints have hints that balance them among zones");
            Notice::normal(shape::Service::TYPE, service, "TopologyAwareHintsEnabled", message)
        }
        Err(why) => {
            let message = format!("Its {family} endpoints are not balanced among zones by hints: {why}");
            Notice::warning(shape::Service::TYPE, service, "TopologyAwareHintsDisabled", message)
        }
    });
    notices.collect()
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;

    fn node(zone: char) -> Stored<shape::Node> {
        let (label, is_ready) = match zone {
            '-' => ("none: ''".into(), "True"),
            '!' => ("none: ''".into(), "False"),
            '*' => (format!("{}: ''", CONTROL_PLANE[0]), "True"),
            zone => (format!("topology.kubernetes.io/zone: {zone}"), "True"),
        };
        let status = format!("allocatable: {{cpu: 1}}, conditions: [{{type: Ready, status: '{is_ready}'}}]");
        stored(&format!("metadata: {{labels: {{{label}}}}}\nstatus: {{{status}}}"))
    }

    #[test]
    fn zones_get_endpoints_in_proportion_to_their_cpu() {
        for (nodes, zones, want) in [
            ("abc", "abc", Ok("abc")),
            ("ab!*", "aaaa", Ok("aabb")),
            ("aab", "abbbbb", Ok("abbaaa")),
            ("ab", "aaaabbb", Ok("aaaabbb")),
            ("abc", "aabc", Err("too few")),
            ("abc", "ab", Err("too few")),
            ("ab", "a-", Err("in no zone")),
            ("aa", "aa", Err("two zones")),
            ("ab-", "ab", Err("two zones")),
        ] {
            let endpoint =
                |zone: char| EndpointDraft::build(|it| it.zone().set((zone != '-').then(|| zone.to_string())));
            let mut endpoints = zones.chars().map(endpoint).collect_vec();
            let verdict = Zones::of(&nodes.chars().map(node).collect_vec()).balance(endpoints.iter_mut().collect());
            let hints = endpoints.iter().flat_map(|each| each.view().hints().or_blank().for_zones().iter());
            let hints = hints.map(|zone| zone.name()).join("");
            assert_eq!(hints, want.unwrap_or_default(), "{nodes} {zones}");
            assert!(verdict.err().unwrap_or_default().contains(want.err().unwrap_or_default()), "{verdict:?}");
        }
    }
}
