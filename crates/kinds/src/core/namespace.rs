use coracle_api::At;
use coracle_api::core::v1::{Namespace, NamespaceDraft, shape};
use coracle_api::finalizers::NAMESPACE_CONTENT;
use coracle_merge::Scope;
use coracle_object::names;
use jiff::Timestamp;

use crate::shared::metadata::{validate_finalizer_domain, validate_finalizers, validate_metadata};
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

/// Lets a label selector pick a namespace by its name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub(super) struct Namespaces;

impl Strategy for Namespaces {
    type Shape = shape::Namespace;

    const RESOURCE: Resource = Resource {
        short_names: &["ns"],
        scope: Scope::Except(&["status"]),
        returns_deleted: true,
        deletes_collections: false,
        ..Resource::cluster_wide("namespaces")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] =
        &[("status.phase", |namespace| namespace.status().phase().get().into())];

    fn default(&self, namespace: &mut NamespaceDraft) {
        label_with_name(namespace);
        namespace.status().phase().or("Active");
    }

    fn prepare_create(&self, namespace: &mut NamespaceDraft, _: &Context<'_>) {
        namespace.status().reset();
        namespace.status().phase().set("Active");
        if !namespace.view().spec().finalizers().contains(NAMESPACE_CONTENT) {
            namespace.spec().finalizers().push(NAMESPACE_CONTENT);
        }
    }

    fn prepare_update(&self, namespace: &mut NamespaceDraft, old: Namespace<'_>, _: &Context<'_>) {
        namespace.spec().assign(old.spec());
        namespace.status().assign(old.status());
    }

    fn validate(&self, namespace: Namespace<'_>, problems: &mut Problems) {
        validate_metadata(namespace.metadata(), names::dns_label, problems);
        let finalizers = namespace.spec().finalizers();
        for finalizer in finalizers.iter() {
            // Upstream gives the index only under `finalize`.
            validate_finalizer(finalizer.at(finalizers.place()), problems);
        }
    }

    /// A generated name is not yet known when defaults are set.
    fn finish(&self, namespace: &mut NamespaceDraft) {
        label_with_name(namespace);
    }

    fn begin_deletion(&self, namespace: &mut NamespaceDraft, _: Timestamp) -> bool {
        namespace.status().phase().set("Terminating");
        true
    }

    fn is_held(&self, namespace: Namespace<'_>) -> bool {
        !namespace.spec().finalizers().is_empty()
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let phase = |namespace: Namespace<'_>| namespace.status().phase().to_string();
        vec![Column::name(), Column::text("Status", "Whether it is active or being deleted.", phase), Column::age()]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.replace_only("finalize", Finalize);
        subresources.update("status", Status);
    }
}

fn label_with_name(namespace: &mut NamespaceDraft) {
    let name = namespace.view().metadata().name().to_string();
    if !name.is_empty() {
        namespace.metadata().labels().insert(NAME_LABEL, name);
    }
}

fn validate_finalizer(finalizer: At<'_, &str>, problems: &mut Problems) {
    problems.always(finalizer).check(names::qualified_name).then(validate_finalizer_domain);
}

struct Finalize;

impl Update<shape::Namespace> for Finalize {
    const SCOPE: Scope = Scope::Except(&["status"]);

    fn prepare(&self, namespace: &mut NamespaceDraft, old: Namespace<'_>, _: &Context<'_>) {
        namespace.status().assign(old.status());
    }

    fn validate(&self, namespace: Namespace<'_>, _: Namespace<'_>, problems: &mut Problems) {
        validate_finalizers(namespace.metadata(), problems);
        problems.optional(namespace.spec().finalizers()).each(validate_finalizer);
    }
}

struct Status;

impl Update<shape::Namespace> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, namespace: &mut NamespaceDraft, old: Namespace<'_>, _: &Context<'_>) {
        namespace.spec().assign(old.spec());
    }

    fn validate(&self, namespace: Namespace<'_>, _: Namespace<'_>, problems: &mut Problems) {
        validate_finalizers(namespace.metadata(), problems);
        let (wanted, reason) =
            if namespace.metadata().is_being_deleted() { ("Terminating", "is") } else { ("Active", "is not") };
        // The capital is upstream's.
        let phase = namespace.status().phase().at(namespace.status().place().child("Phase"));
        if phase != wanted {
            problems.invalid(phase, format_args!("must be {wanted} while the namespace {reason} being deleted"));
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::View;

    use super::*;
    use crate::testing::Trial;

    #[test]
    fn a_new_one_is_active_labelled_and_held() {
        let text = "{metadata: {labels: {kubernetes.io/metadata.name: b}}, spec: {finalizers: [a.b/c]}, \
                    status: {phase: Terminating}}";
        let created = Trial::of(Namespaces).create(text);
        assert_eq!(created.at("metadata.labels"), r#"{"kubernetes.io/metadata.name":"a"}"#);
        assert_eq!(created.at("spec.finalizers"), r#"["a.b/c","kubernetes"]"#);
        assert_eq!(created.at("status"), r#"{"phase":"Active"}"#);
        assert!(Namespaces.is_held(View::of(&created.object)));
        assert_eq!(Trial::of(Namespaces).row(""), "a | Active | <unknown>");
        assert_eq!(Trial::of(Namespaces).selected(""), "status.phase=Active");
    }

    #[test]
    fn its_name_is_a_label_and_its_finalizers_have_domains() {
        Trial::of(Namespaces).judges(&[
            ("{metadata: {name: a.b}}", &["Invalid metadata.name"]),
            ("{spec: {finalizers: [mine]}}", &["Invalid spec.finalizers"]),
        ]);
    }

    #[test]
    fn only_finalize_changes_its_finalizers() {
        let (trial, old) = (Trial::of(Namespaces), "{spec: {finalizers: [kubernetes]}}");
        assert!(Namespaces.is_held(View::of(&trial.update(old, "").object)));
        assert!(Namespaces.is_held(View::of(&trial.update_subresource("status", old, "").object)));
        assert!(!Namespaces.is_held(View::of(&trial.update_subresource("finalize", old, "").object)));
        let refused = trial.update_subresource("finalize", old, "{spec: {finalizers: [a/b/c]}}");
        assert_eq!(refused.problems, ["Invalid spec.finalizers[0]"]);
    }

    #[test]
    fn its_phase_follows_its_deletion() {
        let deleted = "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}";
        Trial::of(Namespaces).judges_statuses(
            "",
            &[
                ("{status: {phase: Terminating}}", &["Invalid status.Phase"]),
                (&format!("{{{deleted}, status: {{phase: Terminating}}}}"), &[]),
                (deleted, &["Invalid status.Phase"]),
            ],
        );
    }
}
