use coracle_api::autoscaling::v2::{
    HorizontalPodAutoscaler as Autoscaler, HorizontalPodAutoscalerDraft as AutoscalerDraft, shape,
};
use coracle_merge::Scope;
use coracle_object::names;

use super::behavior::{default_behavior, drop_tolerances, validate_behavior};
use super::metrics::{cpu_target, describe_targets, validate_metric, validate_reference};
use super::v1;
use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Update};

pub(super) struct Autoscalers;

impl Strategy for Autoscalers {
    type Shape = shape::HorizontalPodAutoscaler;

    const RESOURCE: Resource = Resource {
        short_names: &["hpa"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        ..Resource::namespaced("horizontalpodautoscalers")
    };

    fn default(&self, autoscaler: &mut AutoscalerDraft) {
        autoscaler.metadata().annotations().retain(|key| !v1::is_carrier(key));
        let spec = autoscaler.spec();
        spec.min_replicas().or(1);
        spec.metrics().or([cpu_target(80)]);
        spec.behavior().existing().map(default_behavior);
    }

    fn prepare_create(&self, autoscaler: &mut AutoscalerDraft, _: &Context<'_>) {
        autoscaler.status().reset();
        autoscaler.spec().behavior().existing().map(drop_tolerances);
    }

    fn prepare_update(&self, autoscaler: &mut AutoscalerDraft, old: Autoscaler<'_>, _: &Context<'_>) {
        autoscaler.status().assign(old.status());
        autoscaler.spec().behavior().existing().map(drop_tolerances);
    }

    fn validate(&self, autoscaler: Autoscaler<'_>, problems: &mut Problems) {
        validate_metadata(autoscaler.metadata(), names::dns_subdomain, problems);
        validate_spec(autoscaler, problems);
    }

    fn validate_update(&self, autoscaler: Autoscaler<'_>, _: Autoscaler<'_>, problems: &mut Problems) {
        validate_finalizers(autoscaler.metadata(), problems);
        validate_spec(autoscaler, problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let reference = |autoscaler: Autoscaler<'_>| {
            let target = autoscaler.spec().scale_target_ref();
            format!("{}/{}", target.kind(), target.name())
        };
        let least = |autoscaler: Autoscaler<'_>| autoscaler.spec().min_replicas().unwrap_or(1).to_string();
        let most = |autoscaler: Autoscaler<'_>| autoscaler.spec().max_replicas().get().into();
        let current = |autoscaler: Autoscaler<'_>| autoscaler.status().current_replicas().get().into();
        vec![
            Column::name(),
            Column::text("Reference", "What it scales.", reference),
            Column::text("Targets", "Each metric's value, and the one aimed for.", describe_targets),
            Column::text("MinPods", "The fewest pods that it asks for.", least),
            Column::integer("MaxPods", "The most pods that it asks for.", most).declared_as("string"),
            Column::integer("Replicas", "How many pods there are.", current).declared_as("string"),
            Column::age(),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn validate_spec(autoscaler: Autoscaler<'_>, problems: &mut Problems) {
    let (spec, least) = (autoscaler.spec(), autoscaler.spec().min_replicas().unwrap_or(1));
    problems.optional(spec.min_replicas()).positive();
    problems.always(spec.max_replicas()).positive().must(|most| most >= least, "may not be less than minReplicas");
    validate_reference(spec.scale_target_ref(), spec.scale_target_ref().kind() == "ReplicationController", problems);
    problems.always(spec.metrics()).each(validate_metric);
    if least == 0 && !spec.metrics().iter().any(|metric| matches!(*metric.type_(), "Object" | "External")) {
        problems.forbidden(spec.metrics(), "only an Object or External metric can scale to zero");
    }
    validate_behavior(spec.behavior().or_blank(), problems);
}

struct Status;

impl Update<shape::HorizontalPodAutoscaler> for Status {
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, autoscaler: &mut AutoscalerDraft, old: Autoscaler<'_>, _: &Context<'_>) {
        autoscaler.spec().assign(old.spec());
    }

    fn validate(&self, autoscaler: Autoscaler<'_>, _: Autoscaler<'_>, problems: &mut Problems) {
        validate_finalizers(autoscaler.metadata(), problems);
        problems.always(autoscaler.status().current_replicas()).non_negative();
        problems.always(autoscaler.status().desired_replicas()).non_negative();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn with(fields: &str) -> String {
        format!(
            "{{spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, maxReplicas: 3, {fields}}}}}"
        )
    }

    #[test]
    fn it_aims_for_cpu_and_completes_a_behavior() {
        let made = Trial::of(Autoscalers).create(&with("behavior: {scaleDown: {selectPolicy: Min, tolerance: 1}}"));
        assert_eq!(made.at("spec.metrics.0.resource.target"), r#"{"averageUtilization":80,"type":"Utilization"}"#);
        assert_eq!(made.at("spec.behavior.scaleUp.policies.0"), r#"{"periodSeconds":15,"type":"Pods","value":4}"#);
        assert_eq!(
            made.at("spec.behavior.scaleDown"),
            r#"{"policies":[{"periodSeconds":15,"type":"Percent","value":100}],"selectPolicy":"Min"}"#
        );
    }

    #[test]
    fn its_bounds_metrics_and_behavior_are_checked() {
        let both = "{type: External, external: {metric: {name: q}, target: {type: Value, value: 1, averageValue: 0}}}";
        Trial::of(Autoscalers).judges(&[
            (&with(""), &[]),
            (&with("minReplicas: 4"), &["Invalid spec.maxReplicas"]),
            (&with("minReplicas: 0"), &["Forbidden spec.metrics", "Invalid spec.minReplicas"]),
            (&with("").replace("apps/v1", "v1"), &["Invalid spec.scaleTargetRef.apiVersion"]),
            (&with("behavior: {scaleUp: {policies: []}}"), &["Required spec.behavior.scaleUp.policies"]),
            (
                &with(&format!("metrics: [{both}]")),
                &["Forbidden spec.metrics[0].external.target.value", "Invalid spec.metrics[0].external.target.averageValue"],
            ),
            (
                &with("metrics: [{type: Pods, resource: {name: cpu, target: {type: Utilization, averageUtilization: 1}}}]"),
                &["Required spec.metrics[0].pods"],
            ),
        ]);
    }

    #[test]
    fn its_row_shows_two_targets() {
        let queue = "{type: External, external: {target: {averageValue: 5}}}";
        let text = with(&format!(
            "metrics: [{{type: Resource, resource: {{name: cpu, target: {{averageUtilization: 50}}}}}}, {queue}, {queue}]"
        ));
        let text =
            text.replacen('{', "{status: {currentMetrics: [{resource: {current: {averageUtilization: 7}}}]}, ", 1);
        assert_eq!(
            Trial::of(Autoscalers).row(&text),
            "a | Deployment/web | cpu: 7%/50%, <unknown>/5 (avg) + 1 more... | 1 | 3 | 0 | <unknown>"
        );
    }
}
