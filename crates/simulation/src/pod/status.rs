//! The status that a kubelet would give a pod.

use coracle_api::core::v1::{HostIPDraft, Pod, PodDraft, PodIPDraft};
use coracle_clock::after;
use coracle_object::ToText;
use foldhash::HashSet;
use jiff::Timestamp;

use super::container::Order;
use super::containers::{self, Progress};
use super::resize::Room;
use super::scene::{Findings, Scene};
use crate::host::in_each_family;

const OVERDUE: &str = "The pod ran for longer than its activeDeadlineSeconds";

/// Brings the status of a pod that has not ended up to date. If it was, nothing changes.
pub(super) fn report(pod: &mut PodDraft, scene: &Scene<'_>) -> Findings {
    let (old, mut findings) = (pod.clone(), Findings::default());
    let (old, status, &Scene { now, host, address, .. }) = (old.view(), pod.status(), scene);
    status.start_time().or(now);
    let allowed = old.spec().active_deadline_seconds().zip(*status.view().start_time());
    let is_overdue = allowed.is_some_and(|(seconds, start)| findings.has_come(after(start, seconds), now));
    let stop = if is_overdue { Some(Order::Halt) } else { old.metadata().is_being_deleted().then_some(Order::Stop) };
    let mut progress = containers::report(status, old, scene, stop, &mut findings);
    if is_overdue {
        progress.phase = "Failed";
        findings.troubles.push(("DeadlineExceeded", OVERDUE.into()));
    }
    status.phase().set(progress.phase);
    status.reason().set(is_overdue.then_some("DeadlineExceeded"));
    status.message().set(is_overdue.then_some(OVERDUE));
    status.observed_generation().set(old.metadata().generation());
    status.host_ip().set(host.to_smolstr());
    let both = |address| in_each_family(address, scene.ranges).map(|address| address.to_smolstr());
    status.host_ips().set(Vec::from_iter(both(host).map(|ip| HostIPDraft::build(|entry| entry.ip().set(ip)))));
    status.pod_ip().set(address.map(|address| address.to_smolstr()));
    let addresses = address.into_iter().flat_map(both).map(|ip| PodIPDraft::build(|entry| entry.ip().set(ip)));
    status.pod_ips().set(Vec::from_iter(addresses));
    report_conditions(pod, old, &progress, address.is_some(), now);
    report_resize(pod, scene.room, now);
    findings.next_change.take_if(|_| pod.view().status().is_finished());
    findings
}

/// The reason and message of a condition that does not hold.
type Objection = (&'static str, String);

fn report_conditions(pod: &mut PodDraft, old: Pod<'_>, progress: &Progress, has_address: bool, now: Timestamp) {
    let listing = |reason, what: &str, names: &[String]| -> Option<Objection> {
        (!names.is_empty()).then(|| (reason, format!("containers with {what} status: [{}]", names.join(" "))))
    };
    let ending = match progress.phase {
        "Succeeded" => Some("PodCompleted"),
        "Failed" => Some("PodFailed"),
        _ => None,
    };
    let uninitialized = listing("ContainersNotInitialized", "incomplete", &progress.uninitialized);
    let unready = ending.map(|reason| (reason, String::new()));
    let unready = unready.or_else(|| listing("ContainersNotReady", "unready", &progress.unready));
    let gated = closed_gates(old)
        .map(|gates| ("ReadinessGatesNotReady", format!("these readiness gates are not True: {gates}")));

    let is_first = old.status().start_time().is_none();
    if is_first {
        pod.status().conditions().remove_type("PodScheduled");
    }
    pod.set_condition("PodReadyToStartContainers", has_address && ending.is_none(), "", "", now);
    let completed = ending.filter(|_| progress.phase == "Succeeded").unwrap_or_default();
    for (type_, objection, usual_reason) in [
        ("Initialized", uninitialized.as_ref(), completed),
        ("Ready", unready.as_ref().or(gated.as_ref()), ""),
        ("ContainersReady", unready.as_ref(), ""),
    ] {
        let (reason, message) = objection.map_or((usual_reason, ""), |(reason, message)| (reason, message));
        pod.set_condition(type_, objection.is_none(), reason, message, now);
    }
    if is_first {
        // A kubelet lists this one last, though it came first.
        pod.status().conditions().extend(old.status().conditions().of_type("PodScheduled"));
    }
    pod.set_condition("PodScheduled", true, "", "", now);
}

fn report_resize(pod: &mut PodDraft, room: Room, now: Timestamp) {
    const PENDING: &str = "PodResizePending";
    let (reason, message) = match room {
        Room::Enough => return pod.status().conditions().remove_type(PENDING),
        Room::Deferred(resource) => ("Deferred", format!("the node has too little {resource} to spare")),
        Room::Infeasible(resource) => ("Infeasible", format!("the whole node has too little {resource}")),
    };
    pod.set_condition(PENDING, true, reason, &message, now);
}

fn closed_gates(pod: Pod<'_>) -> Option<String> {
    let gates = pod.spec().readiness_gates();
    gates.first()?;
    let holding = pod.status().conditions().iter().filter(|condition| condition.status() == "True");
    let open: HashSet<_> = holding.map(|condition| *condition.type_()).collect();
    let closed: Vec<_> = gates.iter().map(|gate| *gate.condition_type()).filter(|gate| !open.contains(gate)).collect();
    (!closed.is_empty()).then(|| closed.join(", "))
}

#[cfg(test)]
mod tests;
