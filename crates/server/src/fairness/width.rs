//! How many seats a request takes: one, or for a list about one for each 100 kB of objects.

use coracle_policy::rbac::Target;
use coracle_registry::{Registry, Verb};

use crate::query::Query;
use crate::route::Route;

const BYTES_IN_A_SEAT: usize = 100_000;

pub(super) fn estimate(registry: &Registry, route: &Route<'_>, query: &Query<'_>) -> usize {
    listed_bytes(registry, route, query).map_or(1, |bytes| bytes.div_ceil(BYTES_IN_A_SEAT).max(1))
}

fn listed_bytes(registry: &Registry, route: &Route<'_>, query: &Query<'_>) -> Option<usize> {
    let Route::Resource(resource) = route else { return None };
    let is_list = resource.verb == Some(Verb::List) || route.is_watch() && query.flag("sendInitialEvents")?;
    if !is_list || matches!(route.access().target, Target::Resource(target) if !target.name.is_empty()) {
        return None;
    }
    let collection = registry.catalog().by_resource(resource.group, resource.version, resource.resource)?.collection;
    let (census, limit) = (registry.store().census(collection), query.text("limit").parse().ok());
    let count = limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX).min(census.objects());
    Some(census.bytes().checked_div(census.objects())? * count)
}
