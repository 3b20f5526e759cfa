use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Items;
use coracle_api::core::v1::{TopologySelectorLabelRequirement, TopologySelectorTerm};
use coracle_api::storage::v1::{StorageClass, StorageClassDraft, shape};
use coracle_object::names;

use super::provisioning::{FIXED, validate_parameters, validate_provisioner};
use crate::shared::metadata::validate_metadata;
use crate::shared::node_selector::warn_node_label;
use crate::table::Column;
use crate::{Problems, Resource, Strategy, Warnings};

/// Whether claims that name no class get this one.
pub fn is_default_storage_class(class: StorageClass<'_>) -> bool {
    let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
    marks.iter().any(|mark| class.metadata().annotations().text(mark) == Some("true"))
}

pub(super) struct StorageClasses;

impl Strategy for StorageClasses {
    type Shape = shape::StorageClass;

    const RESOURCE: Resource =
        Resource { short_names: &["sc"], returns_deleted: true, ..Resource::cluster_wide("storageclasses") };

    fn default(&self, class: &mut StorageClassDraft) {
        class.reclaim_policy().or("Delete");
        class.volume_binding_mode().or("Immediate");
    }

    fn validate(&self, class: StorageClass<'_>, problems: &mut Problems) {
        validate_metadata(class.metadata(), names::dns_subdomain, problems);
        validate_provisioner(class.provisioner(), problems);
        validate_parameters(class.parameters(), problems);
        if class.reclaim_policy() != Some("") {
            problems.optional(class.reclaim_policy()).one_of(&["Delete", "Retain"]);
        }
        problems.require(class.volume_binding_mode()).one_of(&["Immediate", "WaitForFirstConsumer"]);
        validate_topologies(class.allowed_topologies(), problems);
    }

    fn validate_update(&self, class: StorageClass<'_>, old: StorageClass<'_>, problems: &mut Problems) {
        self.validate(class, problems);
        let fixed = [
            (class.parameters().place(), class.parameters() == old.parameters()),
            (class.provisioner().place(), class.provisioner() == old.provisioner()),
            (class.reclaim_policy().place(), class.reclaim_policy() == old.reclaim_policy()),
        ];
        for (place, _) in fixed.into_iter().filter(|(_, is_kept)| !is_kept) {
            problems.forbidden(place, FIXED);
        }
        problems.immutable(class.volume_binding_mode(), old.volume_binding_mode());
    }

    fn warn(&self, class: StorageClass<'_>, _: Option<StorageClass<'_>>, warnings: &mut Warnings) {
        for requirement in class.allowed_topologies().iter().flat_map(|term| term.match_label_expressions().iter()) {
            warn_node_label(&requirement.key(), requirement.key(), warnings);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let name = |class: StorageClass<'_>| {
            format!("{}{}", class.metadata().name(), if is_default_storage_class(class) { " (default)" } else { "" })
        };
        let provisioner = |class: StorageClass<'_>| class.provisioner().to_string();
        let policy = |class: StorageClass<'_>| class.reclaim_policy().unwrap_or_default().to_owned();
        let mode = |class: StorageClass<'_>| class.volume_binding_mode().unwrap_or_default().to_owned();
        let expands = |class: StorageClass<'_>| class.allow_volume_expansion() == Some(true);
        vec![
            Column::text("Name", "Its name, and whether it is the default.", name).of_names(),
            Column::text("Provisioner", "What makes its volumes.", provisioner),
            Column::text("ReclaimPolicy", "What becomes of a volume when its claim is deleted.", policy),
            Column::text("VolumeBindingMode", "Whether a claim waits for a pod.", mode),
            Column::boolean("AllowVolumeExpansion", "Whether its volumes can grow.", expands).declared_as("string"),
            Column::age(),
        ]
    }
}

fn validate_topologies<'a>(terms: Items<'a, TopologySelectorTerm<'a>>, problems: &mut Problems) {
    // Upstream takes even the first empty term for a repeat.
    let mut seen = BTreeSet::from([BTreeMap::new()]);
    for requirements in terms.iter().map(TopologySelectorTerm::match_label_expressions) {
        problems.unique(requirements.iter().map(TopologySelectorLabelRequirement::key));
        let mut meaning = BTreeMap::new();
        for requirement in requirements.iter() {
            problems.always(requirement.key()).check(names::qualified_name);
            problems.require(requirement.values()).then(|values, problems| problems.unique(values.iter()));
            meaning.insert(*requirement.key(), requirement.values().texts().collect::<BTreeSet<_>>());
        }
        if !seen.insert(meaning) {
            problems.duplicate(requirements);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn within(terms: &[&str]) -> String {
        let terms = terms.iter().map(|requirements| format!("{{matchLabelExpressions: [{requirements}]}}"));
        format!("{{provisioner: p, allowedTopologies: [{}]}}", crate::table::joined(terms))
    }

    #[test]
    fn it_names_a_provisioner_and_limits_its_parameters() {
        let many = crate::table::joined((0..513).map(|number| format!(" k{number}: v")));
        Trial::of(StorageClasses).judges(&[
            ("{provisioner: Example.com/A, reclaimPolicy: '', parameters: {a: b}}", &[]),
            ("{parameters: {'': b}}", &["Invalid parameters", "Required provisioner"]),
            ("{provisioner: a/b/c, reclaimPolicy: Recycle}", &["Invalid provisioner", "NotSupported reclaimPolicy"]),
            ("{provisioner: p, volumeBindingMode: ''}", &["NotSupported volumeBindingMode"]),
            (&format!("{{provisioner: p, parameters: {{{many}}}}}"), &["TooLong parameters"]),
            (&format!("{{provisioner: p, parameters: {{a: {}}}}}", "x".repeat(256 << 10)), &["TooLong parameters"]),
        ]);
    }

    #[test]
    fn no_topology_is_given_twice() {
        let first = |rest| format!("allowedTopologies[0].matchLabelExpressions{rest}");
        Trial::of(StorageClasses).judges(&[
            (&within(&["{key: a, values: [b]}", "{key: a, values: [b, c]}"]), &[]),
            (
                &within(&["{key: a, values: [c, b]}", "{key: a, values: [b, c]}"]),
                &["Duplicate allowedTopologies[1].matchLabelExpressions"],
            ),
            (&within(&[""]), &[&format!("Duplicate {}", first(""))]),
            (&within(&["{key: a, values: [b, b]}"]), &[&format!("Duplicate {}", first("[0].values[1]"))]),
            (&within(&["{key: '!', values: [b]}"]), &[&format!("Invalid {}", first("[0].key"))]),
            (
                &within(&["{key: a, values: [b]}, {key: a}"]),
                &[&format!("Duplicate {}", first("[1].key")), &format!("Required {}", first("[1].values"))],
            ),
        ]);
        let retired = within(&["{key: beta.kubernetes.io/os, values: [b]}"]);
        assert_eq!(Trial::of(StorageClasses).create(&retired).warnings.len(), 1);
    }

    #[test]
    fn how_its_volumes_are_made_is_fixed() {
        Trial::of(StorageClasses).judges_updates(
            "provisioner: p",
            &[
                ("{provisioner: p, allowVolumeExpansion: true, mountOptions: [ro]}", &[]),
                ("{provisioner: q, reclaimPolicy: Retain}", &["Forbidden provisioner", "Forbidden reclaimPolicy"]),
                ("{provisioner: p, parameters: {a: b}}", &["Forbidden parameters"]),
                ("{provisioner: p, volumeBindingMode: WaitForFirstConsumer}", &["Invalid volumeBindingMode"]),
            ],
        );
    }

    #[test]
    fn its_row_marks_the_default() {
        let text = "{provisioner: p, metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}";
        assert_eq!(Trial::of(StorageClasses).row(text), "a (default) | p | Delete | Immediate | false | <unknown>");
    }
}
