//! Why a pod is not running and ready.

use coracle_api::core::v1::{ContainerStatus, Pod};
use coracle_object::Map;

use super::{Cause, Finding, Survey};
use crate::call::{safe, within};
use crate::loose::Loose;

/// A container that has restarted this often, and lately, is in a loop even while it runs.
const RESTARTS_OF_A_LOOP: i32 = 3;
const LATELY_SECONDS: i64 = 600;

pub(super) fn examine(survey: &Survey, object: &Map) -> Option<Finding> {
    let (pod, status) = (Pod::of(object), Pod::of(object).status());
    if pod.metadata().is_being_deleted() || status.phase() == "Succeeded" {
        return None;
    }
    let mut containers = status.init_container_statuses().iter().chain(status.container_statuses().iter());
    if status.phase() == "Failed" {
        let killed = containers.find_map(|it| crash(survey, object, it).filter(|it| it.cause == Cause::OutOfMemory));
        // A controller replaces its failed pods, or fails itself.
        return killed.or_else(|| pod.metadata().controller().is_none().then(|| failure(object)));
    }
    if let Some(condition) = status.conditions().of_type("PodScheduled").filter(|it| it.reason() == "Unschedulable") {
        let is_for_claim = condition.message().to_lowercase().contains("persistentvolumeclaim");
        let verdict = condition.message().get().split(" preemption:").next().unwrap_or_default().trim_end_matches(',');
        return Some(match is_for_claim {
            true => Cause::UnboundClaim.of(object, verdict).then(format!("get pvc{}", within(object.namespace()))),
            false => Cause::Unschedulable.of(object, verdict),
        });
    }
    let stuck = containers.find_map(|it| crash(survey, object, it).or_else(|| blockage(survey, object, it)));
    stuck.or_else(|| status.container_statuses().iter().find_map(|container| unready(survey, object, container)))
}

fn logs(pod: &Map, container: ContainerStatus<'_>, flags: &str) -> String {
    format!("logs {} -c {}{flags}{}", safe(pod.name()), safe(&container.name()), within(pod.namespace()))
}

fn failure(object: &Map) -> Finding {
    let status = Pod::of(object).status();
    let failed = status.all_containers().find(|it| it.state().terminated().or_blank().exit_code() != 0);
    match failed.filter(|_| status.reason().is_empty()) {
        Some(container) => {
            let code = container.state().terminated().or_blank().exit_code();
            Cause::PodFailed
                .of(object, format_args!("{} exited {code}", container.name()))
                .then(logs(object, container, ""))
        }
        None => Cause::PodFailed.of(object, format_args!("{} {}", status.reason(), status.message())),
    }
}

fn crash(survey: &Survey, pod: &Map, container: ContainerStatus<'_>) -> Option<Finding> {
    let (name, restarts, state) = (container.name(), *container.restart_count(), container.state());
    let end = state.terminated().or(*container.last_state().terminated())?;
    let is_recent = survey.seconds_since(*end.finished_at()) < LATELY_SECONDS;
    let is_killed = end.reason() == "OOMKilled";
    let is_looping = state.waiting().or_blank().reason() == "CrashLoopBackOff"
        || state.terminated().is_some() && end.exit_code() != 0
        || state.running().is_some() && is_recent && (is_killed || restarts >= RESTARTS_OF_A_LOOP);
    if !is_looping {
        return None;
    }
    let probe =
        survey.warning(pod, &["Unhealthy"]).filter(|it| it.starts_with("Liveness") || it.starts_with("Startup"));
    let finding = match probe {
        _ if is_killed => {
            let spec = Pod::of(pod).spec().all_containers().find(|it| *it.name() == *name)?;
            let limit = spec.as_map().find("resources.limits.memory").as_str().unwrap_or("none");
            Cause::OutOfMemory.of(pod, format_args!("{name} was OOMKilled; memory limit {limit}; {restarts} restarts"))
        }
        Some(message) => Cause::ProbeFailing.of(pod, format_args!("{name} restarted {restarts} times; {message}")),
        None => Cause::CrashLoop
            .of(pod, format_args!("{name} exited {}; {restarts} restarts {}", end.exit_code(), end.message())),
    };
    Some(finding.then(logs(pod, container, if state.running().is_some() { " --previous" } else { "" })))
}

fn blockage(survey: &Survey, pod: &Map, container: ContainerStatus<'_>) -> Option<Finding> {
    let waiting = container.state().waiting().get()?;
    let message = match *waiting.reason() {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            let mut events = survey.warnings(pod.uid()).iter().map(|event| event.text("message"));
            let why = events.find(|message| message.starts_with("Failed to pull")).unwrap_or(*waiting.message());
            let image = *container.image();
            return Some(
                Cause::ImagePull.of(pod, if why.contains(image) { why.into() } else { format!("{image}: {why}") }),
            );
        }
        "ContainerCreating" | "PodInitializing" | "" => {
            survey.warning(pod, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"])?
        }
        _ => *waiting.message(),
    };
    let lowered = message.to_lowercase();
    let lacks = |kind| lowered.contains(&format!("{kind} \"")) || lowered.contains(&format!("in {kind} "));
    let listing = |plural| format!("get {plural}{}", within(pod.namespace()));
    Some(match (lacks("secret"), lacks("configmap")) {
        (true, _) => Cause::MissingSecret.of(pod, message).then(listing("secrets")),
        (_, true) => Cause::MissingConfigMap.of(pod, message).then(listing("configmaps")),
        _ => Cause::CannotStart.of(pod, format_args!("{} {message}", waiting.reason())),
    })
}

fn unready(survey: &Survey, pod: &Map, container: ContainerStatus<'_>) -> Option<Finding> {
    let running = container.state().running().get().filter(|_| !*container.ready())?;
    let spec = Pod::of(pod).spec().containers().iter().find(|it| *it.name() == *container.name())?;
    let probes = [*spec.startup_probe(), *spec.readiness_probe()].into_iter().flatten();
    let patience = probes.map(|it| {
        i64::from(*it.initial_delay_seconds()) + i64::from(*it.period_seconds()) * i64::from(*it.failure_threshold())
    });
    let (patience, warning) = (patience.fold(0, i64::saturating_add), survey.warning(pod, &["Unhealthy"]));
    let is_overdue = patience == 0 || survey.seconds_since(*running.started_at()) > patience;
    let evidence = format!("{} runs but is not ready. {}", container.name(), warning.unwrap_or_default());
    (is_overdue || warning.is_some()).then(|| Cause::ProbeFailing.of(pod, evidence).then(logs(pod, container, "")))
}
