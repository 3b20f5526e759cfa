//! What makes a plan one that a person must approve.

use coracle_api::core::v1::PodTemplateSpec;
use coracle_object::Map;
use coracle_policy::pod_security::{Level, Standard};
use itertools::Itertools;

use super::{Action, Step};
use crate::loose::Loose;

const GATEKEEPERS: [&str; 3] =
    ["admissionregistration.k8s.io", "apiregistration.k8s.io", "flowcontrol.apiserver.k8s.io"];
const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) struct Risk {
    pub(super) text: String,
    /// It can give someone more power than they had, so it needs the grant too.
    pub(super) escalates: bool,
}

pub(super) fn of(step: &Step) -> Vec<Risk> {
    let (kind, [before, after]) = (&step.target.kind, step.images());
    let is_delete = matches!(step.action, Action::Delete { .. });
    let [old, new] = [before, after].map(|image| image.unwrap_or(Map::empty()));
    let security_labels = |it: &'_ Map| {
        let labels = it
            .entries("metadata.labels")
            .iter()
            .filter(|(key, _)| key.starts_with("pod-security.kubernetes.io/enforce"));
        labels.map(|(key, value)| (key.clone(), value.clone())).collect_vec()
    };
    let holds_data =
        ["namespaces", "persistentvolumes", "persistentvolumeclaims", "customresourcedefinitions.apiextensions.k8s.io"];
    let drops_finalizer = after.is_some()
        && old.texts("metadata.finalizers").any(|name| !new.texts("metadata.finalizers").contains(&name));
    let owners =
        |it: &Map| it.items("metadata.ownerReferences").iter().map(|owner| owner.text("uid").to_owned()).collect_vec();
    let gains_owner = before.is_some() && owners(new).iter().any(|uid| !owners(old).contains(uid));
    let retains = |volume: &Map| volume.text("spec.persistentVolumeReclaimPolicy") == "Retain";
    let is_node = kind.full_name() == "nodes";
    let dangers = [
        (is_delete && holds_data.contains(&kind.full_name().as_str()), false, "is deleted with all that it holds"),
        (is_delete && is_node, false, "is deleted, and its pods with it"),
        (
            matches!(step.action, Action::Delete { grace_seconds: Some(0), .. }),
            false,
            "is deleted without waiting for it to stop",
        ),
        (matches!(step.action, Action::Apply { is_forced: true, .. }), false, "is applied by force"),
        // The garbage collector would otherwise delete for whoever may only write.
        (gains_owner, false, "gets a new owner, and is deleted once its owners are gone"),
        (after.is_some() && retains(old) && !retains(new), false, "will lose its data once it has no claim"),
        (drops_finalizer, false, "loses a finalizer, so its clean-up is skipped"),
        (
            is_node && evicting_taints(new).any(|taint| !evicting_taints(old).contains(&taint)),
            false,
            "gets a taint that evicts its pods",
        ),
        (kind.group == RBAC && !is_delete, true, "grants access"),
        (step.target.url() == "/api/v1/namespaces/kube-system/configmaps/aws-auth", true, "decides who may log in"),
        (GATEKEEPERS.contains(&kind.group.as_str()), true, "decides what becomes of others' requests"),
        (
            new.find("spec.conversion.webhook") != old.find("spec.conversion.webhook") && after.is_some(),
            true,
            "changes a conversion webhook",
        ),
        (
            step.target.subresource == "approval" && new.condition("Approved").text("status") == "True",
            true,
            "is approved, which issues a credential",
        ),
        (
            kind.full_name() == "namespaces"
                && before.is_some()
                && after.is_some()
                && security_labels(old) != security_labels(new),
            true,
            "changes which pods it lets in",
        ),
        (
            kind.full_name() == "persistentvolumes"
                && new.find("spec.hostPath") != old.find("spec.hostPath")
                && after.is_some(),
            true,
            "opens a node's files to pods",
        ),
    ];
    let title = step.target.title();
    let found = dangers.into_iter().filter(|(applies, ..)| *applies);
    let mut risks =
        Vec::from_iter(found.map(|(_, escalates, text)| Risk { text: format!("{title} {text}"), escalates }));

    let entered = matches!(&step.action, Action::Session(session) if session.enters_container()).then_some(old);
    let pod_spec = |object: &'_ Map| object.template().map(|template| template.find("spec").clone());
    let breaches = |object: &Map| {
        let template = PodTemplateSpec::of(object.template().unwrap_or(Map::empty()));
        Standard { level: Level::Baseline, release: None }.violations(template).iter().map(|it| it.control).join(", ")
    };
    let controls = breaches(entered.unwrap_or(new));
    // An annotation alone can turn AppArmor off.
    if !controls.is_empty() && (entered.is_some() || pod_spec(old) != pod_spec(new) || breaches(old) != controls) {
        risks.push(Risk { text: format!("{title} can reach its node: {controls}"), escalates: true });
    }
    risks
}

fn evicting_taints(node: &Map) -> impl Iterator<Item = &coracle_object::Value> {
    node.items("spec.taints").iter().filter(|taint| taint.text("effect") == "NoExecute")
}
