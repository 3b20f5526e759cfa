use coracle_api::core::v1::{PodTemplateSpec, ReplicationController, ReplicationControllerDraft, shape};
use coracle_merge::Scope;
use coracle_object::{Problem, ProblemKind, ToText, names};

use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::pod::{default_pod_template, prepare_pod_template, validate_pod_template};
use crate::shared::workload::{self, Workload};
use crate::strategy::Selectable;
use crate::table::{Column, labels};
use crate::{Context, Dependents, Problems, Resource, Scaled, Strategy, Subresources, Update, Warnings};

/// Begins an annotation that names a field which was lost in making this of a ReplicaSet.
const NON_CONVERTIBLE: &str = "non-convertible.kubernetes.io";

type Controller<'a> = ReplicationController<'a>;

pub(super) struct ReplicationControllers;

impl Workload for shape::ReplicationController {
    fn pod_template(controller: Controller<'_>) -> PodTemplateSpec<'_> {
        controller.spec().template().or_blank()
    }
}

impl Strategy for ReplicationControllers {
    type Shape = shape::ReplicationController;

    const RESOURCE: Resource = Resource {
        short_names: &["rc"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        dependents: Dependents::Orphaned,
        ..Resource::namespaced("replicationcontrollers")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] =
        &[("status.replicas", |controller| controller.status().replicas().to_smolstr())];

    fn default(&self, controller: &mut ReplicationControllerDraft) {
        controller.spec().replicas().or(1);
        let Some(template) = controller.spec().template().existing() else { return };
        default_pod_template(template);
        let pods = template.view().metadata().to_draft();
        controller.spec().selector().or(pods.view().labels());
        controller.metadata().labels().or(pods.view().labels());
    }

    fn prepare_create(&self, controller: &mut ReplicationControllerDraft, _: &Context<'_>) {
        controller.status().reset();
        controller.metadata().generation().set(1);
        if let Some(template) = controller.spec().template().existing() {
            prepare_pod_template(template, None);
        }
    }

    fn prepare_update(&self, controller: &mut ReplicationControllerDraft, old: Controller<'_>, _: &Context<'_>) {
        controller.status().assign(old.status());
        if let Some(template) = controller.spec().template().existing() {
            prepare_pod_template(template, *old.spec().template());
        }
        next_generation_if(controller.view().spec() != old.spec(), controller.metadata());
    }

    fn validate(&self, controller: Controller<'_>, problems: &mut Problems) {
        validate_any_write(controller, None, problems);
    }

    fn validate_update(&self, controller: Controller<'_>, old: Controller<'_>, problems: &mut Problems) {
        validate_any_write(controller, *old.spec().template(), problems);
        validate_lost_fields(controller, old, problems);
    }

    fn warn(&self, controller: Controller<'_>, old: Option<Controller<'_>>, warnings: &mut Warnings) {
        match old {
            // Upstream has the two the wrong way round, and so warns of the template that is being replaced.
            Some(old) => workload::warn_new_generation(old, Some(controller), warnings),
            None => {
                workload::warn_pod_names(controller.metadata(), warnings);
                workload::warn_new_generation(controller, None, warnings);
            }
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        workload::replica_columns(selector)
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.scale(|controller| Scaled {
            wanted: wanted(controller),
            running: *controller.status().replicas(),
            selector: selector(controller),
        });
        subresources.update("status", Status);
    }
}

struct Status;

impl Update<shape::ReplicationController> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, controller: &mut ReplicationControllerDraft, old: Controller<'_>, _: &Context<'_>) {
        controller.spec().assign(old.spec());
    }

    fn validate(&self, controller: Controller<'_>, _: Controller<'_>, problems: &mut Problems) {
        validate_finalizers(controller.metadata(), problems);
        let status = controller.status();
        workload::validate_replica_counts(status, &[status.fully_labeled_replicas()], problems);
    }
}

fn validate_any_write(controller: Controller<'_>, old_template: Option<PodTemplateSpec<'_>>, problems: &mut Problems) {
    validate_metadata(controller.metadata(), names::dns_subdomain, problems);
    let spec = controller.spec();
    problems.always(spec.min_ready_seconds()).non_negative();
    problems.require(spec.selector());
    problems.require(spec.replicas()).non_negative();
    let Some(template) = *spec.template() else { return problems.required(spec.template(), "") };
    let labels = template.metadata().labels();
    if spec.selector().iter().any(|(key, value)| labels.text(key) != Some(*value)) {
        workload::report_unselected(template, problems);
    }
    validate_pod_template(template, old_template, problems);
    workload::validate_runs_forever(template, problems);
}

fn validate_lost_fields(controller: Controller<'_>, old: Controller<'_>, problems: &mut Problems) {
    for (key, value) in old.metadata().annotations().iter().filter(|(key, _)| key.starts_with(NON_CONVERTIBLE)) {
        match key.split_once('/') {
            Some((_, field)) if field.contains("selector") => {
                problems.immutable(controller.spec().selector(), old.spec().selector());
            }
            Some((_, field)) => {
                let problem = Problem::invalid(field, value, "no such field can be non-convertible");
                problems.push(Problem { kind: ProblemKind::NotFound, ..problem });
            }
            None => {}
        }
    }
}

fn wanted(controller: Controller<'_>) -> i32 {
    controller.spec().replicas().unwrap_or_default()
}

fn selector(controller: Controller<'_>) -> String {
    labels(controller.spec().selector().as_map())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn controller(fields: &str) -> String {
        let template = "{metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: c, image: i}]}}";
        format!("spec: {{template: {template}, {fields}}}\n")
    }

    #[test]
    fn its_selector_and_labels_default_to_those_of_its_pods() {
        let (trial, text) = (Trial::of(ReplicationControllers), controller("") + "status: {replicas: 2}");
        assert_eq!(trial.create(&text).at("metadata.labels"), r#"{"a":"b","c":"d"}"#);
        assert_eq!(trial.row(&text), "a | 1 | 2 | 0 | <unknown> | c | i | a=b,c=d");
        assert_eq!(trial.scaled(&text), (1, 2, "a=b,c=d".into()));
        assert_eq!(trial.selected(&text), "status.replicas=2");
    }

    #[test]
    fn it_needs_a_template_that_it_selects() {
        let trial = Trial::of(ReplicationControllers);
        trial.judges(&[
            ("", &["Required spec.selector", "Required spec.template"]),
            (&controller("selector: {a: x}"), &["Invalid spec.template.metadata.labels"]),
            (&controller("replicas: -1"), &["Invalid spec.replicas"]),
        ]);
        trial.judges_statuses("", &[("status: {readyReplicas: 1}", &["Invalid status.readyReplicas"])]);
    }

    #[test]
    fn its_selector_may_change_unless_it_is_marked_as_lost() {
        let lost = |field| controller("") + &format!("metadata: {{annotations: {{{NON_CONVERTIBLE}/{field}: x}}}}");
        let update =
            |old: &str| Trial::of(ReplicationControllers).update(old, &controller("selector: {a: b}")).problems;
        assert_eq!(update(&controller("")), [""; 0]);
        assert_eq!(update(&lost("spec.selector")), ["Invalid spec.selector"]);
        assert_eq!(update(&lost("spec.other")), ["NotFound spec.other"]);
    }
}
