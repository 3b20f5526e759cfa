use std::collections::HashMap;

use coracle_api::storage::v1::{CSINode, CSINodeDriver, shape};
use coracle_object::names;

use crate::shared::metadata::validate_metadata;
use crate::shared::volume_sources::validate_csi_driver_name;
use crate::table::Column;
use crate::{Problems, Resource, Strategy};

pub(super) struct CsiNodes;

impl Strategy for CsiNodes {
    type Shape = shape::CSINode;

    const RESOURCE: Resource =
        Resource { requires_version: true, returns_deleted: true, ..Resource::cluster_wide("csinodes") };

    fn validate(&self, node: CSINode<'_>, problems: &mut Problems) {
        validate_metadata(node.metadata(), names::dns_subdomain, problems);
        let drivers = node.spec().drivers();
        problems.unique(drivers.iter().map(CSINodeDriver::name));
        problems.optional(drivers).each(validate_driver);
    }

    /// A driver may come and go, but not change.
    fn validate_update(&self, node: CSINode<'_>, old: CSINode<'_>, problems: &mut Problems) {
        self.validate(node, problems);
        let drivers = node.spec().drivers();
        let known: HashMap<_, _> = old.spec().drivers().iter().map(|driver| (*driver.name(), driver)).collect();
        for driver in drivers.iter() {
            if let Some(old) = known.get(*driver.name()) {
                // Upstream leaves the index out of this path.
                problems.immutable(driver.at(drivers.place()), *old);
            }
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let count = |node: CSINode<'_>| node.spec().drivers().len() as i64;
        vec![Column::name(), Column::integer("Drivers", "How many drivers the node has.", count), Column::age()]
    }
}

fn validate_driver(driver: CSINodeDriver<'_>, problems: &mut Problems) {
    validate_csi_driver_name(driver.name(), problems);
    problems.require(driver.node_id()).check(|id| names::at_most(id, 256));
    problems.optional(driver.allocatable().or_blank().count()).non_negative();
    // Upstream reports a key at its driver.
    let keys = driver.topology_keys().iter().map(|key| key.at(driver.place()));
    problems.unique(keys.clone());
    for key in keys {
        problems.require(key);
        problems.always(key).check(names::qualified_name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn node(drivers: &str) -> String {
        format!("spec: {{drivers: [{drivers}]}}")
    }

    #[test]
    fn each_driver_is_listed_once_with_its_own_name_for_the_node() {
        Trial::of(CsiNodes).judges(&[
            (&node("{name: A.b, nodeID: x, topologyKeys: [a.b/c], allocatable: {count: 0}}"), &[]),
            (
                &node("{name: a, nodeID: x}, {name: a}"),
                &["Duplicate spec.drivers[1].name", "Required spec.drivers[1].nodeID"],
            ),
            (&node(&format!("{{name: a, nodeID: {}}}", "x".repeat(257))), &["Invalid spec.drivers[0].nodeID"]),
            (&node("{name: a, nodeID: x, allocatable: {count: -1}}"), &["Invalid spec.drivers[0].allocatable.count"]),
            (
                &node("{name: a, nodeID: x, topologyKeys: [a, a, '']}"),
                &["Duplicate spec.drivers[0]", "Invalid spec.drivers[0]", "Required spec.drivers[0]"],
            ),
        ]);
    }

    #[test]
    fn a_driver_may_come_and_go_but_not_change() {
        let (trial, old) = (Trial::of(CsiNodes), node("{name: a, nodeID: x}"));
        trial.judges_updates(
            &old,
            &[
                (&node("{name: b, nodeID: z}"), &[]),
                (&node("{name: a, nodeID: x, allocatable: {count: 1}}"), &["Invalid spec.drivers"]),
            ],
        );
        assert_eq!(trial.row(&old), "a | 1 | <unknown>");
    }
}
