use coracle_api::core::v1::{Container, PodTemplate, PodTemplateDraft, shape};
use coracle_object::names;

use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::{default_pod_template, prepare_pod_template, validate_pod_template, warn_pod_template};
use crate::table::{self, Column};
use crate::{Context, Problems, Resource, Strategy, Warnings};

pub(super) struct PodTemplates;

impl Strategy for PodTemplates {
    type Shape = shape::PodTemplate;

    const RESOURCE: Resource = Resource { returns_deleted: true, ..Resource::namespaced("podtemplates") };

    fn default(&self, object: &mut PodTemplateDraft) {
        default_pod_template(object.template());
    }

    fn prepare_create(&self, object: &mut PodTemplateDraft, _: &Context<'_>) {
        object.metadata().generation().set(1);
        prepare_pod_template(object.template(), None);
    }

    fn prepare_update(&self, object: &mut PodTemplateDraft, old: PodTemplate<'_>, _: &Context<'_>) {
        prepare_pod_template(object.template(), Some(old.template()));
        next_generation_if(object.view().template() != old.template(), object.metadata());
    }

    fn validate(&self, object: PodTemplate<'_>, problems: &mut Problems) {
        validate_metadata(object.metadata(), names::dns_subdomain, problems);
        validate_pod_template(object.template(), None, problems);
    }

    fn validate_update(&self, object: PodTemplate<'_>, old: PodTemplate<'_>, problems: &mut Problems) {
        validate_finalizers(object.metadata(), problems);
        validate_pod_template(object.template(), Some(old.template()), problems);
    }

    fn warn(&self, object: PodTemplate<'_>, old: Option<PodTemplate<'_>>, warnings: &mut Warnings) {
        if old.is_none_or(|old| old.metadata().generation() != object.metadata().generation()) {
            warn_pod_template(object.template(), old.map(PodTemplate::template), warnings);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![
            Column::name(),
            Column::text("Containers", "The names of its containers.", |object| {
                table::joined(object.template().spec().containers().iter().map(Container::name))
            }),
            Column::text("Images", "The images of its containers.", |object| {
                table::joined(object.template().spec().containers().iter().map(Container::image))
            }),
            Column::text("Pod Labels", "The labels that its pods get.", |object| {
                table::labels(object.template().metadata().labels().as_map())
            }),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    const PLAIN: &str = "template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: b}]}}";

    #[test]
    fn a_template_differs_from_a_pod_in_a_few_rules() {
        Trial::of(PodTemplates).judges(&[
            ("template: {spec: {hostNetwork: true, containers: [{name: a, image: ' ', ports: [{containerPort: 80}]}]}}", &[]),
            (
                "template: {metadata: {labels: {a: '!'}, annotations: {'!': a}}}",
                &["Invalid template.annotations", "Invalid template.labels", "Required template.spec.containers"],
            ),
            (
                "template: {spec: {containers: [{name: a, image: b}], ephemeralContainers: [{name: c, image: d}]}}",
                &["Forbidden template.spec.ephemeralContainers"],
            ),
        ]);
    }

    #[test]
    fn only_a_changed_template_is_a_new_generation_and_is_warned_of() {
        let odd = "template: {spec: {terminationGracePeriodSeconds: -1, containers: [{name: a, image: b}]}}";
        let outcome = |old| Trial::of(PodTemplates).update(&format!("{{metadata: {{generation: 4}}, {old}}}"), odd);
        assert_eq!((outcome(odd).at("metadata.generation").as_str(), outcome(odd).warnings.len()), ("4", 0));
        assert_eq!((outcome(PLAIN).at("metadata.generation").as_str(), outcome(PLAIN).warnings.len()), ("5", 1));
    }

    #[test]
    fn its_row_shows_what_its_pods_would_be() {
        assert_eq!(Trial::of(PodTemplates).row(PLAIN), "a | a | b | app=web");
    }
}
