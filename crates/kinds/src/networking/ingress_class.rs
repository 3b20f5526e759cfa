use coracle_api::networking::v1::{IngressClass, IngressClassDraft, IngressClassParametersReference, shape};
use coracle_object::names;

use super::reference::validate_reference;
use crate::shared::domain::domain_prefixed_path;
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct IngressClasses;

impl Strategy for IngressClasses {
    type Shape = shape::IngressClass;

    const RESOURCE: Resource = Resource::cluster_wide("ingressclasses");

    fn default(&self, class: &mut IngressClassDraft) {
        class.spec().parameters().if_set(|parameters| parameters.scope().or("Cluster"));
    }

    fn prepare_create(&self, class: &mut IngressClassDraft, _: &Context<'_>) {
        class.metadata().generation().set(1);
    }

    fn prepare_update(&self, class: &mut IngressClassDraft, old: IngressClass<'_>, _: &Context<'_>) {
        next_generation_if(class.view().spec() != old.spec(), class.metadata());
    }

    fn validate(&self, class: IngressClass<'_>, problems: &mut Problems) {
        validate_metadata(class.metadata(), names::dns_subdomain, problems);
        problems.require(class.spec().controller()).max_bytes(250).check(domain_prefixed_path);
        if let Some(parameters) = *class.spec().parameters() {
            validate_parameters(parameters, problems);
        }
    }

    fn validate_update(&self, class: IngressClass<'_>, old: IngressClass<'_>, problems: &mut Problems) {
        self.validate(class, problems);
        problems.immutable(class.spec().controller(), old.spec().controller());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let controller = |class: IngressClass<'_>| class.spec().controller().to_string();
        vec![
            Column::name(),
            Column::text("Controller", "What serves the ingresses of this class.", controller),
            Column::text("Parameters", "The object that configures it.", parameters),
            Column::age(),
        ]
    }
}

fn validate_parameters(parameters: IngressClassParametersReference<'_>, problems: &mut Problems) {
    validate_reference(parameters.cast(), problems);
    match *parameters.scope() {
        Some("Cluster") => problems.forbid(parameters.namespace(), "means nothing when `scope` is 'Cluster'"),
        Some("Namespace") => drop(problems.require(parameters.namespace()).check(names::dns_label)),
        _ => problems.unsupported(parameters.scope(), &["Cluster", "Namespace"]),
    }
}

/// `Kind.example.com/name`
fn parameters(class: IngressClass<'_>) -> String {
    let Some(parameters) = *class.spec().parameters() else { return "<none>".to_owned() };
    let group = parameters.api_group().map(|group| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}", parameters.kind(), parameters.name())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn configured(parameters: &str) -> String {
        format!("spec: {{controller: a.b/c, parameters: {{kind: K, name: m, {parameters}}}}}")
    }

    #[test]
    fn its_parameters_have_a_namespace_only_if_their_scope_says_so() {
        Trial::of(IngressClasses).judges(&[
            (&configured(""), &[]),
            (&configured("scope: Namespace, namespace: b"), &[]),
            (&configured("scope: Namespace"), &["Required spec.parameters.namespace"]),
            (&configured("namespace: b"), &["Forbidden spec.parameters.namespace"]),
            (
                &configured("scope: '', apiGroup: ''"),
                &["Invalid spec.parameters.apiGroup", "NotSupported spec.parameters.scope"],
            ),
            ("", &["Required spec.controller"]),
            (
                &format!("spec: {{controller: {}}}", "a".repeat(251)),
                &["Invalid spec.controller", "TooLong spec.controller"],
            ),
        ]);
    }

    #[test]
    fn its_controller_is_fixed() {
        let (trial, old) = (Trial::of(IngressClasses), "spec: {controller: a.b/c}");
        trial.judges_updates(
            old,
            &[(&configured(""), &[]), ("spec: {controller: a.b/d}", &["Invalid spec.controller"])],
        );
        assert_eq!(trial.row(old), "a | a.b/c | <none> | <unknown>");
        assert_eq!(trial.row(&configured("apiGroup: g")), "a | a.b/c | K.g/m | <unknown>");
    }
}
