//! What differs from one cluster to another.

use std::net::IpAddr;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use ipnet::{IpAdd, IpNet};

use crate::outward::Isolated;
use crate::{
    AdmissionPlugins, Authorities, Authorizer, Capacity, MeshPort, Outward, PodPools, ServiceAddresses, Simulator,
    Tokens,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub service_ranges: ServiceRanges,
    pub pod_pools: PodPools,
    /// The port that the `kubernetes` Service leads to.
    pub api_port: u16,
    pub admission_plugins: AdmissionPlugins,
    pub capacity: Capacity,
    pub tokens: Arc<Tokens>,
    /// In the order that they are asked.
    pub authorizers: Vec<Authorizer>,
    /// What is published for aggregated servers, if the registry is served at all.
    pub authorities: Option<Authorities>,
    pub outward: Arc<dyn Outward>,
    pub service_addresses: ServiceAddresses,
    /// Whether a webhook or APIService that only simulated pods stand behind is passed over, or fails.
    pub skips_simulated_services: bool,
    /// Set if no write will be kept, so that webhooks are told of each as a dry run.
    pub is_rehearsal: bool,
    pub has_controllers: bool,
    pub has_scheduler: bool,
    pub simulator: Option<Arc<dyn Simulator>>,
    pub mesh: Option<Arc<dyn MeshPort>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            service_ranges: ServiceRanges::default(),
            pod_pools: PodPools::default(),
            api_port: 6443,
            admission_plugins: AdmissionPlugins::default(),
            capacity: Capacity::default(),
            tokens: Arc::default(),
            authorizers: vec![Authorizer::Node, Authorizer::Roles],
            authorities: None,
            outward: Arc::new(Isolated),
            service_addresses: ServiceAddresses::default(),
            skips_simulated_services: true,
            is_rehearsal: false,
            has_controllers: false,
            has_scheduler: false,
            simulator: None,
            mesh: None,
        }
    }
}

/// Where a new cluster's Services get their addresses: one range, or one of each family with the default one first.
#[derive(Clone, Debug)]
pub struct ServiceRanges(Vec<IpNet>);

impl ServiceRanges {
    /// The first address of each range. That of the first is the `kubernetes` Service's.
    pub fn api_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.iter().map(|range| match range.network() {
            IpAddr::V4(network) => network.saturating_add(1).into(),
            IpAddr::V6(network) => network.saturating_add(1).into(),
        })
    }
}

impl Default for ServiceRanges {
    fn default() -> Self {
        Self(vec![IpNet::new_assert([10, 96, 0, 0].into(), 16)])
    }
}

impl Deref for ServiceRanges {
    type Target = [IpNet];

    fn deref(&self) -> &[IpNet] {
        &self.0
    }
}

/// `10.96.0.0/16,fd00:10:96::/112`
impl FromStr for ServiceRanges {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let ranges = list.split(',').map(|range| parse_range(range.trim())).collect::<Result<Vec<_>, _>>()?;
        match ranges[..] {
            [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => Ok(Self(ranges)),
            _ => Err(format!("{list:?} is neither one service range nor one of each IP family")),
        }
    }
}

fn parse_range(text: &str) -> Result<IpNet, String> {
    let range = text.parse().ok().filter(|range: &IpNet| range.addr().to_canonical() == range.addr());
    let range =
        range.ok_or_else(|| format!("{text:?} is not a service range such as 10.96.0.0/16 or fd00:10:96::/112"))?;
    match range.max_prefix_len() - range.prefix_len() {
        ..3 => Err(format!("the service range {text} has fewer than 8 addresses")),
        65.. => Err(format!("the service range {text} is wider than /64")),
        _ => Ok(range.trunc()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn service_ranges_are_one_or_one_of_each_family() {
        let ranges: ServiceRanges = "fd00::/64, 10.0.0.9/29".parse().unwrap();
        assert_eq!(format!("{:?}", Vec::from_iter(ranges.api_addresses())), "[fd00::1, 10.0.0.9]");
        assert_eq!(ranges[1].to_string(), "10.0.0.8/29");
        for list in ["", "10.0.0.0", "10.0.0.0/30", "fd00::/63", "10.0.0.0/8,11.0.0.0/8", "::ffff:10.0.0.0/104"] {
            assert!(list.parse::<ServiceRanges>().is_err(), "{list}");
        }
    }
}
