use coracle_api::resource::v1::{ResourceClaimTemplate, ResourceClaimTemplateDraft, shape};
use coracle_object::names;

use super::claim_spec::{default_spec, drop_gated, validate_spec};
use crate::shared::metadata::{validate_metadata, validate_template_metadata};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct ResourceClaimTemplates;

impl Strategy for ResourceClaimTemplates {
    type Shape = shape::ResourceClaimTemplate;

    const RESOURCE: Resource = Resource { returns_deleted: true, ..Resource::namespaced("resourceclaimtemplates") };

    fn default(&self, template: &mut ResourceClaimTemplateDraft) {
        default_spec(template.spec().spec());
    }

    fn prepare_create(&self, template: &mut ResourceClaimTemplateDraft, _: &Context<'_>) {
        drop_gated(template.spec().spec());
    }

    fn prepare_update(&self, template: &mut ResourceClaimTemplateDraft, _: ResourceClaimTemplate<'_>, _: &Context<'_>) {
        drop_gated(template.spec().spec());
    }

    fn validate(&self, template: ResourceClaimTemplate<'_>, problems: &mut Problems) {
        validate_metadata(template.metadata(), names::dns_subdomain, problems);
        validate_template_metadata(template.spec().metadata(), problems);
        validate_spec(template.spec().spec(), problems);
    }

    fn validate_update(
        &self,
        template: ResourceClaimTemplate<'_>,
        old: ResourceClaimTemplate<'_>,
        problems: &mut Problems,
    ) {
        self.validate(template, problems);
        problems.immutable(template.spec(), old.spec());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![Column::name(), Column::age()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn it_is_a_fixed_claim_with_labels_and_annotations() {
        let (trial, labelled) = (Trial::of(ResourceClaimTemplates), "spec: {metadata: {labels: {a: b}}}");
        trial.judges(&[
            (labelled, &[]),
            ("spec: {metadata: {name: a}}", &["Forbidden spec.metadata.name"]),
            ("spec: {spec: {devices: {config: [{}]}}}", &["Required spec.spec.devices.config[0].opaque"]),
        ]);
        trial.judges_updates(labelled, &[(labelled, &[]), ("", &["Invalid spec"])]);
    }
}
