//! Why a workload lacks pods, has stopped or has failed, and which budgets and claims stand in the way.

use std::collections::{HashMap, HashSet};

use coracle_api::core::v1::Pod;
use coracle_api::policy::v1::PodDisruptionBudget;
use coracle_object::Map;
use coracle_policy::references::volume_claims;

use super::{Cause, Finding, Survey};
use crate::call::{address, within};
use crate::loose::Loose;
use crate::read::columns::holds;
use crate::read::rollout::{Progress, progress};

pub(super) fn examine(survey: &Survey) -> Vec<Finding> {
    let makers = ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"].into_iter().flat_map(|kind| survey.all(kind));
    let mut findings = Vec::from_iter(makers.filter_map(|maker| refusal(survey, maker)));
    for deployment in survey.all("Deployment") {
        if let Some(Progress::Stuck(why)) = progress(deployment) {
            findings
                .push(Cause::StuckRollout.of(deployment, why).then(format!("rollout history {}", address(deployment))));
        }
    }
    findings.extend(failed_jobs(survey).chain(survey.all("PodDisruptionBudget").iter().filter_map(budget)));
    findings.extend(unbound_claims(survey));
    findings
}

fn refusal(survey: &Survey, maker: &Map) -> Option<Finding> {
    let is_short = match maker.kind() {
        "DaemonSet" => maker.int("status.currentNumberScheduled") < maker.int("status.desiredNumberScheduled"),
        "Job" => {
            maker.int("status.active") == 0 && !["Complete", "Failed", "Suspended"].iter().any(|it| holds(maker, it))
        }
        _ => maker.int("status.replicas") < maker.int("spec.replicas"),
    };
    let stated = holds(maker, "ReplicaFailure").then(|| maker.condition("ReplicaFailure").text("message"));
    let message = stated.or(survey.warning(maker, &["FailedCreate"])).filter(|_| is_short)?;
    let why = message.split_once("is forbidden: ").map_or(message, |(_, why)| why);
    Some(if why.contains("exceeded quota") || why.contains("failed quota") {
        Cause::QuotaExceeded.of(maker, why).then(format!("get resourcequotas{}", within(maker.namespace())))
    } else if why.contains("failed calling webhook") {
        Cause::DeadWebhook
            .of(maker, why)
            .then("get validatingwebhookconfigurations,mutatingwebhookconfigurations".into())
    } else {
        Cause::CreationRefused.of(maker, why)
    })
}

fn failed_jobs(survey: &Survey) -> impl Iterator<Item = Finding> {
    let mut last_success = HashMap::new();
    for job in survey.all("Job").iter().filter(|job| holds(job, "Complete")) {
        if let Some(owner) = job.meta().controller() {
            let latest = last_success.entry(*owner.uid()).or_insert(None);
            *latest = job.meta().creation_timestamp().get().max(*latest);
        }
    }
    // A CronJob keeps its last failure long after it has recovered.
    let is_outdone = move |job: &Map| {
        let later = job.meta().controller().and_then(|owner| last_success.get(*owner.uid()));
        later.is_some_and(|success| *success > *job.meta().creation_timestamp())
    };
    survey.all("Job").iter().filter(move |job| holds(job, "Failed") && !is_outdone(job)).map(|job| {
        let [reason, message] = ["reason", "message"].map(|key| job.condition("Failed").text(key));
        Cause::JobFailed.of(job, format_args!("{reason}. {message}")).then(format!("logs {}", address(job)))
    })
}

fn budget(object: &Map) -> Option<Finding> {
    let status = PodDisruptionBudget::of(object).status();
    let (healthy, needed) = (status.current_healthy(), status.desired_healthy());
    let evidence = format!("no pod may be evicted, so drains will wait: {healthy} are healthy and {needed} must be");
    (status.disruptions_allowed() == 0 && status.expected_pods() > 0)
        .then(|| Cause::BlockingBudget.of(object, evidence))
}

fn unbound_claims(survey: &Survey) -> impl Iterator<Item = Finding> {
    let used = survey.all("Pod").iter().flat_map(|pod| volume_claims(Pod::of(pod)).map(|name| (pod.namespace(), name)));
    let used = HashSet::<_>::from_iter(used);
    survey.all("PersistentVolumeClaim").iter().filter_map(move |claim| {
        let class_name = claim.text("spec.storageClassName");
        let class = survey.all("StorageClass").iter().find(|class| class.name() == class_name);
        let awaits_pod = class.is_some_and(|class| class.text("volumeBindingMode") == "WaitForFirstConsumer");
        let why = match (
            claim.text("status.phase"),
            survey.warning(claim, &["ProvisioningFailed", "FailedBinding", "VolumeMismatch"]),
        ) {
            ("Lost", _) => "its volume is gone".to_owned(),
            ("Bound", _) => return None,
            _ if awaits_pod && !used.contains(&(claim.namespace(), claim.name().into())) => return None,
            _ if class_name.is_empty() => "it names no StorageClass, and no free volume fits".to_owned(),
            _ if class.is_none() && survey.has("StorageClass") => format!("there is no StorageClass {class_name}"),
            (_, Some(message)) => message.to_owned(),
            _ => format!("it is waiting for a volume of the class {class_name}"),
        };
        Some(Cause::UnboundClaim.of(claim, why).then("get storageclasses".into()))
    })
}
