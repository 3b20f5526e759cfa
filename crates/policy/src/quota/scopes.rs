//! What a quota's scopes can ask about an object.

use coracle_api::core::v1::{PersistentVolumeClaim, Pod, PodAffinity, PodAffinityTerm, PodSpec, ResourceQuotaSpec};
use coracle_api::{At, Items};
use coracle_object::Text;

use crate::resources::QosClass;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scopes {
    None,
    Pod {
        has_deadline: bool,
        is_best_effort: bool,
        looks_across_namespaces: bool,
        priority_class: Option<Text>,
    },
    /// While a volume is being modified, it has more than one class.
    VolumeClaim {
        attributes_classes: Vec<Text>,
    },
}

impl Scopes {
    pub(super) fn of_pod(pod: Pod<'_>) -> Self {
        let spec = pod.spec();
        let qos = Some(*pod.status().qos_class()).filter(|stated| !stated.is_empty());
        Self::Pod {
            has_deadline: spec.active_deadline_seconds().is_some(),
            is_best_effort: qos.unwrap_or_else(|| QosClass::of(spec).name()) == QosClass::BestEffort.name(),
            looks_across_namespaces: looks_across_namespaces(spec),
            priority_class: Some(Text::new(*spec.priority_class_name())).filter(|name| !name.is_empty()),
        }
    }

    pub(super) fn of_volume_claim(claim: PersistentVolumeClaim<'_>) -> Self {
        let classes = [
            claim.spec().volume_attributes_class_name().unwrap_or_default(),
            claim.status().current_volume_attributes_class_name().unwrap_or_default(),
            *claim.status().modify_volume_status().or_blank().target_volume_attributes_class_name(),
        ];
        Self::VolumeClaim {
            attributes_classes: classes.into_iter().filter(|name| !name.is_empty()).map(Text::new).collect(),
        }
    }

    pub(super) fn satisfy(&self, quota: ResourceQuotaSpec<'_>) -> bool {
        let mut expressions = quota.scope_selector().or_blank().match_expressions().iter();
        quota.scopes().texts().all(|scope| self.is_in(scope, "Exists", None))
            && expressions.all(|one| self.is_in(&one.scope_name(), &one.operator(), Some(one.values())))
    }

    fn is_in(&self, scope: &str, operator: &str, values: Option<Items<'_, At<'_, &str>>>) -> bool {
        let is_listed = |class: &Text| values.is_some_and(|values| values.contains(class));
        let selects = |classes: &[Text]| match operator {
            "In" => classes.iter().any(is_listed),
            "NotIn" => classes.is_empty() || !classes.iter().all(is_listed),
            "DoesNotExist" => classes.is_empty(),
            _ => !classes.is_empty(),
        };
        match (self, scope) {
            (Self::Pod { has_deadline, .. }, "Terminating") => *has_deadline,
            (Self::Pod { has_deadline, .. }, "NotTerminating") => !has_deadline,
            (Self::Pod { is_best_effort, .. }, "BestEffort") => *is_best_effort,
            (Self::Pod { is_best_effort, .. }, "NotBestEffort") => !is_best_effort,
            (Self::Pod { looks_across_namespaces, .. }, "CrossNamespacePodAffinity") => *looks_across_namespaces,
            (Self::Pod { priority_class, .. }, "PriorityClass") => selects(priority_class.as_slice()),
            (Self::VolumeClaim { attributes_classes }, "VolumeAttributesClass") => selects(attributes_classes),
            _ => false,
        }
    }
}

fn looks_across_namespaces(spec: PodSpec<'_>) -> bool {
    let affinity = spec.affinity().or_blank();
    let rules: [PodAffinity<'_>; 2] =
        [affinity.pod_affinity().or_blank(), affinity.pod_anti_affinity().or_blank().cast()];
    let looks_across = |term: PodAffinityTerm<'_>| !term.namespaces().is_empty() || term.namespace_selector().is_some();
    rules.into_iter().any(|rules| {
        let preferred = rules.preferred_during_scheduling_ignored_during_execution().iter();
        let required = rules.required_during_scheduling_ignored_during_execution().iter();
        required.chain(preferred.map(|weighted| weighted.pod_affinity_term())).any(looks_across)
    })
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::{PersistentVolumeClaimDraft, PodDraft, ResourceQuotaSpecDraft};

    use super::*;

    #[test]
    fn an_object_must_be_in_every_scope() {
        let pod = |spec| Scopes::of_pod(PodDraft::from_yaml(&format!("spec: {{{spec}}}")).unwrap().view());
        let apart =
            "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{namespaceSelector: {}}]}}";
        let claim = "{spec: {volumeAttributesClassName: a}, status: {currentVolumeAttributesClassName: b}}";
        let claim = Scopes::of_volume_claim(PersistentVolumeClaimDraft::from_yaml(claim).unwrap().view());
        let objects = [pod(""), pod("priorityClassName: a, activeDeadlineSeconds: 1"), pod(apart), claim, Scopes::None];
        let select = |scope, rest| format!("scopeSelector: {{matchExpressions: [{{scopeName: {scope}, {rest}}}]}}");
        for (quota, want) in [
            ("{}", "yyyyy"),
            ("scopes: [BestEffort, NotTerminating]", "y-y--"),
            ("scopes: [NotBestEffort]", "-----"),
            ("scopes: [Terminating, PriorityClass]", "-y---"),
            ("scopes: [CrossNamespacePodAffinity]", "--y--"),
            (&select("PriorityClass", "operator: NotIn, values: [a]"), "y-y--"),
            (&select("PriorityClass", "operator: DoesNotExist"), "y-y--"),
            (&select("VolumeAttributesClass", "operator: In, values: [b]"), "---y-"),
            (&select("VolumeAttributesClass", "operator: NotIn, values: [a, b]"), "-----"),
        ] {
            let spec = ResourceQuotaSpecDraft::from_yaml(quota).unwrap();
            assert_eq!(
                String::from_iter(objects.iter().map(|one| if one.satisfy(spec.view()) { 'y' } else { '-' })),
                want,
                "{quota}"
            );
        }
    }
}
