//! Where a Service or an Ingress can be reached from outside.

use std::collections::BTreeSet;

use coracle_api::core::v1::LoadBalancerStatus;
use coracle_object::names::{self, Flaw};

use super::network::legacy_ip;

/// The address of each point, or else its name.
pub(crate) fn ingress_points(status: LoadBalancerStatus<'_>) -> BTreeSet<&str> {
    let points = status.ingress().iter();
    points.filter_map(|point| [*point.ip(), *point.hostname()].into_iter().find(|text| !text.is_empty())).collect()
}

pub(crate) fn not_an_address(host: &str) -> Result<(), Flaw> {
    names::ensure(legacy_ip(host).is_err(), "must be a name, not an address")
}
