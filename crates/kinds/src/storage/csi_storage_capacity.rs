use coracle_api::storage::v1::{CSIStorageCapacity, shape};
use coracle_object::names;

use crate::shared::label_selector::validate_label_selector;
use crate::shared::metadata::validate_metadata;
use crate::shared::node_selector::warn_node_label;
use crate::{Problems, Resource, Strategy, Warnings};

pub(super) struct CsiStorageCapacities;

impl Strategy for CsiStorageCapacities {
    type Shape = shape::CSIStorageCapacity;

    const RESOURCE: Resource = Resource { requires_version: true, ..Resource::namespaced("csistoragecapacities") };

    fn validate(&self, room: CSIStorageCapacity<'_>, problems: &mut Problems) {
        validate_metadata(room.metadata(), names::dns_subdomain, problems);
        validate_label_selector(room.node_topology().or_blank(), problems);
        problems.always(room.storage_class_name()).check(names::dns_subdomain);
        problems.optional(room.capacity()).non_negative();
    }

    fn validate_update(&self, room: CSIStorageCapacity<'_>, old: CSIStorageCapacity<'_>, problems: &mut Problems) {
        self.validate(room, problems);
        problems.immutable(room.node_topology(), old.node_topology());
        problems.immutable(room.storage_class_name(), old.storage_class_name());
    }

    fn warn(&self, room: CSIStorageCapacity<'_>, _: Option<CSIStorageCapacity<'_>>, warnings: &mut Warnings) {
        let nodes = room.node_topology().or_blank();
        for expression in nodes.match_expressions().iter() {
            warn_node_label(&expression.key(), expression.key(), warnings);
        }
        nodes.match_labels().iter().for_each(|(label, value)| warn_node_label(label, value, warnings));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn only_its_sizes_can_change() {
        let trial = Trial::of(CsiStorageCapacities);
        let invalid = "{capacity: -1, nodeTopology: {matchLabels: {a: '!'}}}";
        trial.judges(&[(
            invalid,
            &["Invalid capacity", "Invalid nodeTopology.matchLabels", "Invalid storageClassName"],
        )]);
        trial.judges_updates(
            "storageClassName: b",
            &[
                ("{storageClassName: b, capacity: 1Gi, maximumVolumeSize: -1}", &[]),
                ("{storageClassName: c, nodeTopology: {}}", &["Invalid nodeTopology", "Invalid storageClassName"]),
            ],
        );
    }

    #[test]
    fn retired_node_labels_are_warned_of() {
        let text = "nodeTopology: {matchLabels: {beta.kubernetes.io/os: a}, \
                    matchExpressions: [{key: beta.kubernetes.io/arch, operator: Exists}]}";
        assert_eq!(Trial::of(CsiStorageCapacities).create(text).warnings.len(), 2);
    }
}
