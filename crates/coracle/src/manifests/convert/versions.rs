//! What became of each kind in each version that is not served.

use coracle_kinds::Kind;
use coracle_object::Value;
use coracle_object::protobuf::TypeMeta;

use super::{autoscaler, definition, others, workloads};
use crate::manifests::Remark;

/// Changes an object so that it means in the new version what it did in the old.
type Adapt = fn(&mut Value) -> Result<(), Remark>;

pub(super) enum Fate {
    Moved(&'static str, Adapt),
    /// With what to do about it.
    Stranded(&'static str),
}

pub(in crate::manifests) const KUSTOMIZE: &str = "kustomize.config.k8s.io";

const SAME: Adapt = |_| Ok(());

pub(super) fn fate(TypeMeta { api_version, kind }: TypeMeta<'_>) -> Option<Fate> {
    use Fate::{Moved, Stranded};

    let (group, version) = api_version.split_once('/')?;
    let (apps, networking) = ("apps/v1", "networking.k8s.io/v1");
    let (rbac, flow_control) = ("rbac.authorization.k8s.io/v1", "flowcontrol.apiserver.k8s.io/v1");
    Some(match (group, version, kind) {
        ("extensions", "v1beta1", "Deployment") => Moved(apps, workloads::extensions_deployment),
        ("extensions", "v1beta1", "DaemonSet") => Moved(apps, workloads::daemon_set),
        ("extensions", "v1beta1", "ReplicaSet") => Moved(apps, workloads::select_by_template),
        ("apps", "v1beta1", "Deployment") => Moved(apps, workloads::apps_deployment),
        ("apps", "v1beta1", "StatefulSet") => Moved(apps, workloads::stateful_set),
        ("apps", "v1beta1" | "v1beta2", "ControllerRevision")
        | ("apps", "v1beta2", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet") => Moved(apps, SAME),
        ("batch", "v2alpha1", "CronJob") => Moved("batch/v1", workloads::cron_job),
        ("batch", "v1beta1", "CronJob") => Moved("batch/v1", SAME),

        ("autoscaling", "v2beta1", "HorizontalPodAutoscaler") => Moved("autoscaling/v2", autoscaler::adapt),
        ("autoscaling", "v2beta2", "HorizontalPodAutoscaler") => Moved("autoscaling/v2", SAME),

        ("extensions" | "networking.k8s.io", "v1beta1", "Ingress") => Moved(networking, others::ingress),
        ("extensions", "v1beta1", "NetworkPolicy")
        | ("networking.k8s.io", "v1beta1", "IngressClass")
        | ("networking.k8s.io", "v1alpha1" | "v1beta1", "IPAddress" | "ServiceCIDR") => Moved(networking, SAME),

        ("policy", "v1beta1", "PodDisruptionBudget") => Moved("policy/v1", others::disruption_budget),
        ("policy", "v1beta1", "Eviction") => Moved("policy/v1", SAME),
        ("extensions" | "policy", "v1beta1", "PodSecurityPolicy") => {
            Stranded("it has no successor; label namespaces with pod-security.kubernetes.io/enforce instead")
        }

        ("rbac.authorization.k8s.io", "v1alpha1", "ClusterRoleBinding" | "RoleBinding") => Moved(rbac, others::binding),
        ("rbac.authorization.k8s.io", "v1beta1", "ClusterRoleBinding" | "RoleBinding")
        | ("rbac.authorization.k8s.io", "v1alpha1" | "v1beta1", "ClusterRole" | "Role") => Moved(rbac, SAME),

        ("node.k8s.io", "v1alpha1", "RuntimeClass") => Moved("node.k8s.io/v1", others::runtime_class),
        ("node.k8s.io", "v1beta1", "RuntimeClass") => Moved("node.k8s.io/v1", SAME),
        ("scheduling.k8s.io", "v1alpha1" | "v1beta1", "PriorityClass") => Moved("scheduling.k8s.io/v1", SAME),

        ("flowcontrol.apiserver.k8s.io", "v1alpha1" | "v1beta1" | "v1beta2" | "v1beta3", _) => match kind {
            "FlowSchema" => Moved(flow_control, SAME),
            "PriorityLevelConfiguration" => Moved(flow_control, others::priority_level),
            _ => return None,
        },

        (
            "admissionregistration.k8s.io",
            "v1beta1",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => Moved("admissionregistration.k8s.io/v1", others::webhooks),
        (
            "admissionregistration.k8s.io",
            "v1beta1",
            "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding",
        ) => Moved("admissionregistration.k8s.io/v1", SAME),
        ("apiregistration.k8s.io", "v1beta1", "APIService") => Moved("apiregistration.k8s.io/v1", SAME),
        ("coordination.k8s.io", "v1beta1", "Lease") => Moved("coordination.k8s.io/v1", SAME),
        ("storage.k8s.io", "v1beta1", "CSIDriver" | "CSINode" | "StorageClass")
        | (
            "storage.k8s.io",
            "v1alpha1" | "v1beta1",
            "CSIStorageCapacity" | "VolumeAttachment" | "VolumeAttributesClass",
        ) => Moved("storage.k8s.io/v1", SAME),

        ("apiextensions.k8s.io", "v1beta1", "CustomResourceDefinition") => {
            Moved("apiextensions.k8s.io/v1", definition::adapt)
        }
        ("certificates.k8s.io", "v1beta1", "CertificateSigningRequest") => {
            Moved("certificates.k8s.io/v1", others::signing_request)
        }
        ("discovery.k8s.io", "v1alpha1" | "v1beta1", "EndpointSlice") => {
            Moved("discovery.k8s.io/v1", others::endpoint_slice)
        }
        ("events.k8s.io", "v1beta1", "Event") => Moved("events.k8s.io/v1", SAME),
        _ => return None,
    })
}

pub(super) fn successor(type_meta: TypeMeta<'_>) -> Option<&'static str> {
    match fate(type_meta)? {
        Fate::Moved(successor, _) => Some(successor),
        Fate::Stranded(_) => None,
    }
}

/// The error for an object in a version that is known, but not served.
pub(in crate::manifests) fn advice(type_meta: TypeMeta<'_>) -> Option<Remark> {
    if type_meta.api_version.split('/').next() == Some(KUSTOMIZE) {
        return Some(Remark::error(
            "kind",
            "this is kustomize's own file: pipe in what `kubectl kustomize` makes of it",
        ));
    }
    let remedy = match fate(type_meta)? {
        Fate::Moved(successor, _) => format!("`coracle convert` rewrites it to {successor}"),
        Fate::Stranded(remedy) => remedy.to_owned(),
    };
    let TypeMeta { api_version, kind } = type_meta;
    Some(Remark::error("apiVersion", format_args!("{kind} is not served in {api_version}: {remedy}")))
}

/// A warning for a type with no [`fate`] that is in one of Kubernetes' own groups, and yet is not among the `served`.
pub(super) fn doubt(type_meta: TypeMeta<'_>, served: &[Kind]) -> Option<Remark> {
    let TypeMeta { api_version, kind } = type_meta;
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    // A custom group has a dot. Files of other tools, such as a Helm chart's, may have a version and no group.
    let is_own = !group.is_empty() && (!group.contains('.') || served.iter().any(|kind| kind.group() == group));
    (is_own && served.iter().all(|kind| kind.type_.meta() != type_meta)).then(|| {
        Remark::warning("kind", format_args!("{kind:?} is not served in {api_version:?}, and has no known successor"))
    })
}
