//! The catalog by group and version, in the order of upstream's preference. Clients rely on it: of two resources with
//! one name, kubectl takes the first.

use std::cmp::Reverse;

use coracle_kinds::maturity;
use coracle_registry::{Catalog, Served};

use crate::aggregation::Remote;

pub(crate) struct Group<'a> {
    /// Empty for the core group.
    pub(crate) name: &'a str,
    /// The preferred one comes first.
    pub(crate) versions: Vec<GroupVersion<'a>>,
}

pub(crate) struct GroupVersion<'a> {
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    pub(crate) api_version: &'a str,
    /// In the order of their plurals.
    pub(crate) kinds: Vec<&'a Served>,
    /// Set if another server has this version. Its kinds are then not known here.
    pub(crate) remote: Option<&'a Remote>,
    /// Those that simulation answers for, in place of kinds.
    pub(crate) metrics: &'a [super::metrics::Resource],
}

impl Group<'_> {
    pub(crate) fn path(&self) -> String {
        if self.name.is_empty() { "/api".to_owned() } else { format!("/apis/{}", self.name) }
    }
}

impl GroupVersion<'_> {
    pub(crate) fn is_built_in(&self) -> bool {
        self.kinds.iter().any(|served| !served.is_custom())
    }

    pub(crate) fn path(&self) -> String {
        format!("{}/{}", if self.group.is_empty() { "/api" } else { "/apis" }, self.api_version)
    }
}

pub(crate) fn groups(catalog: &Catalog) -> Vec<Group<'_>> {
    let mut kinds: Vec<&Served> = catalog.all().map(|served| &**served).collect();
    kinds.sort_by_cached_key(|&served| {
        let (group, version) = (served.group(), served.version());
        (Reverse(priority(group)), group, Reverse(maturity(version)), version, served.plural())
    });
    let groups = kinds.chunk_by(|a, b| a.group() == b.group()).map(|kinds| {
        let versions = kinds.chunk_by(|a, b| a.version() == b.version()).map(|kinds| GroupVersion {
            group: kinds[0].group(),
            version: kinds[0].version(),
            api_version: kinds[0].type_.meta().api_version,
            kinds: kinds.to_vec(),
            remote: None,
            metrics: &[],
        });
        Group { name: kinds[0].group(), versions: versions.collect() }
    });
    groups.collect()
}

/// The `groupPriorityMinimum` of the group's APIService.
pub(super) fn priority(group: &str) -> u16 {
    match group {
        "" | "apiregistration.k8s.io" => 18000,
        "apps" => 17800,
        "events.k8s.io" => 17750,
        "authentication.k8s.io" => 17700,
        "authorization.k8s.io" => 17600,
        "autoscaling" => 17500,
        "batch" => 17400,
        "certificates.k8s.io" => 17300,
        "networking.k8s.io" => 17200,
        "policy" => 17100,
        "rbac.authorization.k8s.io" => 17000,
        "storage.k8s.io" => 16800,
        "admissionregistration.k8s.io" | "apiextensions.k8s.io" => 16700,
        "scheduling.k8s.io" => 16600,
        "coordination.k8s.io" => 16500,
        "node.k8s.io" => 16300,
        "discovery.k8s.io" | "resource.k8s.io" => 16200,
        "flowcontrol.apiserver.k8s.io" => 16100,
        super::metrics::GROUP => 100,
        _ => 1000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::catalog;

    #[test]
    fn groups_are_in_upstreams_order_and_hold_every_kind_once() {
        let (catalog, want) = (catalog(), ["", "apps", "rbac.authorization.k8s.io", "coordination.k8s.io"]);
        let groups = groups(&catalog);
        assert!(groups.iter().map(|group| group.name).filter(|name| want.contains(name)).eq(want));
        let versions = || groups.iter().flat_map(|group| &group.versions);
        assert!(versions().all(|version| version.kinds.is_sorted_by_key(|served| served.plural())));
        assert_eq!(versions().map(|version| version.kinds.len()).sum::<usize>(), catalog.all().count());
    }

    #[test]
    fn every_built_in_group_ranks_above_custom_ones() {
        for served in coracle_kinds::built_in() {
            assert!(priority(served.group()) > priority("example.com"), "{}", served.group());
        }
    }
}
