//! Holds pods to the standard that their namespace's labels name, and warns of workloads whose pods would fail it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::apps::v1::{ReplicaSet, shape as apps};
use coracle_api::batch::v1::{CronJob, shape as batch};
use coracle_api::core::v1::{Pod, PodTemplate, PodTemplateSpec, shape};
use coracle_object::{Map, Status};
use coracle_policy::pod_security::{Level, Policy, Standard};
use foldhash::HashSet;
use itertools::Itertools;

use super::{Attempt, Plugin};

/// How many of a namespace's pods are checked when its standard is raised.
const PODS_CHECKED: usize = 3000;

pub(super) struct PodSecurity;

#[async_trait]
impl Plugin for PodSecurity {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        is_for_pod(attempt) || attempt.writes::<shape::Namespace>() || template_reader(attempt).is_some()
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let Some(object) = object else { return Ok(()) };
        if attempt.writes::<shape::Namespace>() {
            return check_namespace(attempt, object);
        }
        let namespace = attempt.registry.objects::<shape::Namespace>().get("", attempt.request.namespace);
        match (namespace.map(|namespace| Policy::of(namespace.labels())), template_reader(attempt)) {
            (Some(policy), Some(template_of)) => {
                audit(attempt, policy.audit, template_of(object));
                warn(attempt, policy.warn, template_of(object));
            }
            (Some(policy), None) => check_pod(attempt, &policy, Pod::of(object))?,
            (None, Some(_)) => {}
            (None, None) => {
                return Err(Status::internal(format_args!("there is no namespace {:?}", attempt.request.namespace)));
            }
        }
        Ok(())
    }
}

fn is_for_pod(attempt: &Attempt<'_>) -> bool {
    attempt.writes::<shape::Pod>() || attempt.updates_part::<shape::Pod>("ephemeralcontainers")
}

fn template_reader(attempt: &Attempt<'_>) -> Option<fn(&Map) -> PodTemplateSpec<'_>> {
    let has_it_in_spec = attempt.writes::<apps::ReplicaSet>()
        || attempt.writes::<apps::Deployment>()
        || attempt.writes::<apps::StatefulSet>()
        || attempt.writes::<apps::DaemonSet>()
        || attempt.writes::<batch::Job>()
        || attempt.writes::<shape::ReplicationController>();
    if has_it_in_spec {
        Some(|workload| ReplicaSet::of(workload).spec().template())
    } else if attempt.writes::<batch::CronJob>() {
        Some(|schedule| CronJob::of(schedule).spec().job_template().spec().template())
    } else if attempt.writes::<shape::PodTemplate>() {
        Some(|template| PodTemplate::of(template).template())
    } else {
        None
    }
}

fn check_pod(attempt: &Attempt<'_>, policy: &Policy, pod: Pod<'_>) -> Result<(), Status> {
    let is_lenient = policy.enforce.level.max(policy.audit.level).max(policy.warn.level) == Level::Privileged;
    if !is_lenient && attempt.old.is_some_and(|old| !runs_new_image(pod, Pod::of(old))) {
        return Ok(());
    }
    attempt.request.annotate("pod-security.kubernetes.io/enforce-policy", policy.enforce);
    if is_lenient {
        return Ok(());
    }
    audit(attempt, policy.audit, pod.cast());
    if let Some(failures) = failures(policy.enforce, pod.cast()) {
        return Err(attempt.refuse(pod, format_args!("violates {failures}")));
    }
    if policy.warn != policy.enforce {
        warn(attempt, policy.warn, pod.cast());
    }
    Ok(())
}

/// A pod from before its namespace's standard can still be labelled, resized and finalized.
fn runs_new_image(pod: Pod<'_>, old: Pod<'_>) -> bool {
    let running: HashSet<_> =
        old.spec().all_containers().map(|container| (*container.name(), *container.image())).collect();
    pod.spec().all_containers().any(|container| !running.contains(&(*container.name(), *container.image())))
}

fn warn(attempt: &Attempt<'_>, standard: Standard, pod: PodTemplateSpec<'_>) {
    if let Some(failures) = failures(standard, pod) {
        attempt.request.warn(format_args!("would violate {failures}"));
    }
}

fn audit(attempt: &Attempt<'_>, standard: Standard, pod: PodTemplateSpec<'_>) {
    if attempt.request.is_audited
        && let Some(failures) = failures(standard, pod)
    {
        attempt
            .request
            .annotate("pod-security.kubernetes.io/audit-violations", format_args!("would violate {failures}"));
    }
}

fn failures(standard: Standard, pod: PodTemplateSpec<'_>) -> Option<String> {
    let violations = standard.violations(pod);
    (!violations.is_empty()).then(|| format!("PodSecurity \"{standard}\": {}", violations.iter().join(", ")))
}

/// Bad labels that a namespace already had do not stand in the way of other changes.
fn check_namespace(attempt: &Attempt<'_>, namespace: &Map) -> Result<(), Status> {
    let policy_of =
        |namespace| Policy::of(AnyObject::of(namespace).metadata().labels().iter().map(|(key, value)| (key, *value)));
    let (name, policy, old) =
        (*AnyObject::of(namespace).metadata().name(), policy_of(namespace), attempt.old.map(policy_of));
    if !policy.problems.is_empty() && old.as_ref().is_none_or(|old| old.problems != policy.problems) {
        return Err(Status::invalid(attempt.request.served.qualified_kind(), name, &policy.problems));
    }
    if old.is_some_and(|old| policy.enforce.may_refuse_more_than(old.enforce)) {
        warn_of_pods(attempt, name, policy.enforce);
    }
    Ok(())
}

/// One warning for each set of controls that some pods fail.
fn warn_of_pods(attempt: &Attempt<'_>, namespace: &str, standard: Standard) {
    let (pods, mut controllers) =
        (attempt.registry.objects::<shape::Pod>().in_namespace(namespace), HashSet::default());
    if pods.len() > PODS_CHECKED {
        attempt.request.warn(format_args!("only {PODS_CHECKED} of the {} existing pods were checked", pods.len()));
    }
    // One controller's pods are alike, so a second of them tells less than any other pod.
    let (first, replicas): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pod.controller().is_none_or(|owner| controllers.insert(owner.uid.to_owned())));
    let mut failing: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for pod in first.into_iter().chain(replicas).take(PODS_CHECKED) {
        let controls =
            standard.violations(pod.decode().view().cast()).iter().map(|violation| violation.control).join(", ");
        failing.entry(controls).or_default().push(pod.name());
    }
    failing.remove("");
    if !failing.is_empty() {
        let heading = format!(
            "existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{standard}\""
        );
        attempt.request.warn(heading);
    }
    for (controls, names) in failing {
        let others = if names.len() > 1 { format!(" (and {} more)", names.len() - 1) } else { String::new() };
        attempt.request.warn(format_args!("{}{others}: {controls}", names[0]));
    }
}
