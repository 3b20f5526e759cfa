use coracle_api::apps::v1::{ControllerRevision, shape};
use coracle_object::names;

use crate::shared::metadata::validate_metadata;
use crate::table::Column;
use crate::{Problems, Resource, Strategy};

pub(super) struct ControllerRevisions;

impl Strategy for ControllerRevisions {
    type Shape = shape::ControllerRevision;

    const RESOURCE: Resource = Resource::namespaced("controllerrevisions");

    fn validate(&self, revision: ControllerRevision<'_>, problems: &mut Problems) {
        validate_any_write(revision, problems);
        if revision.data().parsed().as_map().is_none() {
            problems.required(revision.data().place(), "must be a JSON object");
        }
    }

    fn validate_update(&self, revision: ControllerRevision<'_>, old: ControllerRevision<'_>, problems: &mut Problems) {
        validate_any_write(revision, problems);
        if revision.data() != old.data() {
            problems.invalid(revision.data().place(), "field is immutable");
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let number = |revision: ControllerRevision<'_>| *revision.revision();
        vec![
            Column::name(),
            Column::text("Controller", "Whose history it is part of.", controller),
            Column::integer("Revision", "Its place in that history.", number).declared_as("string"),
            Column::age(),
        ]
    }
}

fn validate_any_write(revision: ControllerRevision<'_>, problems: &mut Problems) {
    validate_metadata(revision.metadata(), names::dns_subdomain, problems);
    problems.always(revision.revision()).non_negative();
}

/// `daemonset.apps/agent`
fn controller(revision: ControllerRevision<'_>) -> String {
    let Some(owner) = revision.metadata().controller() else { return "<none>".to_owned() };
    let kind = match owner.api_version().split_once('/') {
        None | Some(("", _)) => owner.kind().to_string(),
        Some((group, _)) => format!("{}.{group}", owner.kind()),
    };
    format!("{}/{}", kind.to_lowercase(), owner.name())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn its_data_is_an_object_that_never_changes() {
        let trial = Trial::of(ControllerRevisions);
        trial.judges(&[
            ("data: {}", &[]),
            ("data: [1]", &["Required data"]),
            ("revision: -1", &["Invalid revision", "Required data"]),
        ]);
        trial.judges_updates("data: {a: 1}", &[("{data: {a: 1}, revision: 2}", &[]), ("", &["Invalid data"])]);
    }

    #[test]
    fn its_row_names_its_controller() {
        let owned = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, controller: true}]}";
        assert_eq!(Trial::of(ControllerRevisions).row(owned), "a | daemonset.apps/d | 0 | <unknown>");
        assert_eq!(Trial::of(ControllerRevisions).row("revision: 2"), "a | <none> | 2 | <unknown>");
    }
}
